//! Where the records of writes and approvals are kept.

use std::{fs::DirBuilder, path::Path};

use anyhow::{Context, anyhow};
use etcetera::BaseStrategy;
use tower_toolcall_sql::SqlStore;

use crate::config::Config;

const DEFAULT: &str = "sqlite:toolcall.db";

/// Opens the store that the file names. With no file, it is in the user's data folder.
pub async fn open(config: &Config) -> anyhow::Result<SqlStore> {
    let url = match &config.folder {
        Some(folder) => within(folder, config.store.as_deref().unwrap_or(DEFAULT)),
        None => {
            let user = etcetera::choose_base_strategy().context("there is no data folder for the store; set HOME")?;
            let (folder, mut builder) = (user.data_dir().join("toolcall"), DirBuilder::new());
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
            within(&folder, DEFAULT)
        }
    };
    let opened = SqlStore::open(url).await;
    opened
        .map_err(|error| anyhow!(config.at("store", format!("cannot open the store: {}", crate::sources::why(&error)))))
}

/// Makes the path in a SQLite URL relative to `folder`.
fn within(folder: &Path, url: &str) -> String {
    match url.strip_prefix("sqlite:").map(|path| path.strip_prefix("//").unwrap_or(path)) {
        Some(path) if !path.is_empty() && !path.starts_with(":memory:") && Path::new(path).is_relative() => {
            format!("sqlite:{}/{path}", folder.to_string_lossy().replace('%', "%25").replace('?', "%3F"))
        }
        _ => url.to_owned(),
    }
}
