//! Says when the file should be read again.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind};
use tokio::{sync::Notify, time::timeout};

use crate::signals::Hangups;

/// A file that is half written may be valid, and lack its last policies. So it is read once it has been left alone.
const QUIET: Duration = Duration::from_millis(200);

pub struct Reloads {
    hangups: Hangups,
    touched: Arc<Notify>,
    /// The file, and what it held when that was last looked at.
    file: Option<(PathBuf, Option<Vec<u8>>)>,
    _watcher: Option<RecommendedWatcher>,
}

impl Reloads {
    /// Make it before the file is first read, so that no change is missed.
    pub fn of(file: Option<&Path>) -> anyhow::Result<Self> {
        let touched = Arc::new(Notify::new());
        let watcher = file.filter(|file| file.exists()).and_then(|file| {
            let failed = |error: &_| tracing::warn!("{error:#}; send SIGHUP after a change");
            watch(file, touched.clone()).context("the file cannot be watched").inspect_err(failed).ok()
        });
        let file = file.map(|file| (file.to_owned(), std::fs::read(file).ok()));
        Ok(Self { hangups: Hangups::new()?, touched, file, _watcher: watcher })
    }

    /// Waits for SIGHUP, or for the file to hold something else.
    pub async fn next(&mut self) {
        loop {
            let is_asked_for = tokio::select! {
                () = self.hangups.next() => true,
                () = self.touched.notified() => false,
            };
            let Some((path, seen)) = &mut self.file else { return };
            let mut now = std::fs::read(&path).ok();
            if now == *seen && !is_asked_for {
                continue;
            }
            while !is_asked_for && timeout(QUIET, changed(path, &mut now, &self.touched)).await.is_ok() {}
            *seen = now;
            return;
        }
    }
}

async fn changed(path: &Path, seen: &mut Option<Vec<u8>>, touched: &Notify) {
    loop {
        touched.notified().await;
        if std::mem::replace(seen, std::fs::read(path).ok()) != *seen {
            return;
        }
    }
}

/// Watches the folder, as editors and Kubernetes replace a file, or a link on the way to it, in place of writing to it.
fn watch(file: &Path, touched: Arc<Notify>) -> anyhow::Result<RecommendedWatcher> {
    let paths = [std::path::absolute(file)?, file.canonicalize()?];
    let names = paths.clone().map(|path| path.file_name().map(ToOwned::to_owned));
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        let is_ours = |path: &PathBuf| names.iter().any(|name| name.as_deref() == path.file_name());
        let matters = event.map_or(true, |event| match event.kind {
            EventKind::Access(_) => false,
            // The store is in the same folder, and changes with every write.
            EventKind::Modify(ModifyKind::Data(_)) => event.paths.iter().any(is_ours),
            _ => true,
        });
        if matters {
            touched.notify_one();
        }
    })?;
    for folder in paths.iter().filter_map(|path| path.parent()) {
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
}
