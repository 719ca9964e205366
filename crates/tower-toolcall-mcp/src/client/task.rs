//! Work that goes on beside the calls.

use std::time::Duration;

use tokio::{task::AbortHandle, time::Instant};

/// A task that ends when this is dropped.
pub(super) struct Task(AbortHandle);

impl Task {
    pub(super) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

const SHORTEST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(15);

/// Waits that double while they follow each other closely.
#[derive(Default)]
pub(super) struct Backoff(Option<(Duration, Instant)>);

impl Backoff {
    pub(super) async fn wait(&mut self) {
        let recent = self.0.filter(|(_, ended)| ended.elapsed() < LONGEST);
        let wait = recent.map_or(SHORTEST, |(last, _)| (last * 2).min(LONGEST));
        tokio::time::sleep(wait).await;
        self.0 = Some((wait, Instant::now()));
    }
}
