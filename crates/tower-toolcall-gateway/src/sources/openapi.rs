//! An OpenAPI document as a source.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail};
use tower_toolcall_openapi::{OpenApi, Operation};

use super::{Function, Offer, Recipe};
use crate::config::{Api, Location, Policy};

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

/// A file as it was when it was read.
#[derive(PartialEq)]
pub(super) struct Version(PathBuf, Option<(SystemTime, u64)>);

impl Version {
    fn of(file: &PathBuf) -> Self {
        Self(file.clone(), std::fs::metadata(file).and_then(|found| Ok((found.modified()?, found.len()))).ok())
    }

    pub(super) fn is_current(&self) -> bool {
        *self == Self::of(&self.0)
    }
}

pub(super) async fn load(api: &Api, recipe: &Recipe) -> anyhow::Result<Offer> {
    let fetched = match &api.document {
        Location::Url(url) => fetch(url).await.context("the document could not be fetched")?,
        Location::File(_) => Vec::new(),
    };
    let (api, recipe) = (api.clone(), recipe.clone());
    tokio::task::spawn_blocking(move || {
        let document = match &api.document {
            Location::Url(url) => OpenApi::from_bytes(&fetched)?.fetched_from(url),
            Location::File(path) => OpenApi::from_path(path)?,
        };
        drop(fetched);
        convert(document, api, recipe)
    })
    .await?
}

/// The source's headers are for its API, which may be somebody else's host, so they are not sent here.
async fn fetch(url: &str) -> anyhow::Result<Vec<u8>> {
    let response = reqwest::Client::builder().timeout(FETCH_TIMEOUT).build()?.get(url).send().await;
    let mut response =
        response.and_then(|response| response.error_for_status()).map_err(|error| error.without_url())?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| error.without_url())? {
        if bytes.len() + chunk.len() > OpenApi::MAX_BYTES {
            bail!("it is larger than {} MiB", OpenApi::MAX_BYTES >> 20);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn convert(
    mut document: OpenApi,
    api: Api,
    Recipe { namespace, credentials, policies, .. }: Recipe,
) -> anyhow::Result<Offer> {
    let files = document.files().iter().map(Version::of).collect();
    document = namespace.into_iter().fold(document, OpenApi::namespace);
    document = api.base_url.into_iter().fold(document, OpenApi::base_url);
    document = api.headers.into_iter().fold(document, |document, (name, value)| document.header(name, value));
    document = api.query.into_iter().fold(document, |document, (name, value)| document.query(name, value));
    document = api.hide.into_iter().fold(document, OpenApi::hide);
    document = api.idempotency_header.into_iter().fold(document, OpenApi::idempotency_header);
    document = api.max_response_bytes.into_iter().fold(document, OpenApi::max_response_bytes);
    document = credentials.into_iter().fold(document, OpenApi::secret);
    // It quotes only the start of an error's body, and half of a secret would not be recognised afterwards.
    document = crate::secrets::distinct().into_iter().fold(document, OpenApi::sensitive);
    let made = document
        .customize(move |operation| {
            let policy = Policy::of(&[operation.name()], &policies);
            operation.set_effect(policy.effect.unwrap_or(operation.effect()));
            for parameter in policy.allow_slash.iter().flatten() {
                operation.allow_slash(parameter);
            }
        })
        .build()?;
    let function = |operation: &Operation| {
        let route = Some((operation.method().to_string(), operation.path().to_owned()));
        Some(Function { tool: made.tools.get(operation.name())?.clone(), alias: None, route })
    };
    let mut functions = Vec::from_iter(made.operations.iter().filter_map(function));
    functions.sort_unstable_by(|a, b| a.name().cmp(b.name()));
    let skipped = made.skipped.into_iter().map(|operation| (operation.name, operation.reason)).collect();
    Ok(Offer { functions, skipped, files, listing: None })
}
