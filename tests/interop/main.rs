//! Our side of `.ci/mcp-interop`: a server for the official clients, and a client for the official servers.

mod client;
mod server;

use std::{env, path::Path};

#[tokio::main]
async fn main() -> Result<(), tower::BoxError> {
    match Vec::from_iter(env::args().skip(1)).iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["stdio"] => Ok(server::server().serve_stdio().await?),
        ["http"] => Ok(server::over_http().await?),
        ["drive", packages, folder, url] => client::drive(Path::new(packages), Path::new(folder), url).await,
        _ => Err("usage: mcp-interop stdio | http | drive PACKAGES EMPTY_FOLDER EVERYTHING_URL".into()),
    }
}
