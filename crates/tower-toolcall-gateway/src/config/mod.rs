//! The settings: the file, and what the command line puts in its place.

mod callers;
mod document;
mod pattern;
mod policy;
mod source;
mod spelling;
mod switch;
mod variables;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use tower_toolcall::{background::JobsSettings, layer::SettingsError};
use tower_toolcall_openapi::__private::is_a_word;

use self::document::Document;
pub use self::{
    callers::{CallerSettings, Token},
    pattern::{Pattern, Patterns},
    policy::{Policy, on},
    source::{Api, Environment, Kind, Location, Server, SourceSettings},
    spelling::did_you_mean,
    switch::Switch,
};
use crate::{cli, secrets};

const DEFAULT_FILE: &str = "toolcall.toml";
const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

/// The file's top level.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    listen: Option<String>,
    store: Option<String>,
    redis: Option<String>,
    search: bool,
    console_token: Option<Token>,
    callers: BTreeMap<String, CallerSettings>,
    sources: BTreeMap<String, source::Table>,
    policy: Vec<Policy>,
    jobs: JobsSettings,
}

/// Settings that have passed every check which needs no source.
pub struct Config {
    /// The file's folder, if there is a file.
    pub folder: Option<PathBuf>,
    listen: String,
    pub store: Option<String>,
    pub redis: Option<String>,
    pub search: bool,
    pub console_token: Option<Token>,
    pub callers: BTreeMap<String, CallerSettings>,
    pub sources: BTreeMap<String, SourceSettings>,
    pub policies: Vec<Policy>,
    pub jobs: JobsSettings,
    document: Document,
}

impl Config {
    /// `problem`, after the file and the line of the key at a path such as `policy.0.match`.
    pub fn at(&self, path: &str, problem: impl Display) -> String {
        self.document.at(path, problem)
    }

    /// The address to listen on.
    pub fn address(&self) -> anyhow::Result<SocketAddr> {
        let problem = r#"`listen` must be a host and a port, such as "127.0.0.1:8080"."#;
        let found = self.listen.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
        let address = found.with_context(|| self.at("listen", problem))?;
        self.ensure_safe_on(address)?;
        Ok(address)
    }

    /// With no callers, anyone who can connect can call.
    pub fn ensure_safe_on(&self, address: SocketAddr) -> anyhow::Result<()> {
        if self.callers.is_empty() && !address.ip().to_canonical().is_loopback() {
            let problem = format!(
                "with no callers the gateway listens only on loopback, and not on {address}. \
                 Add a [callers.NAME] table with a `token`."
            );
            bail!(self.at("listen", problem));
        }
        Ok(())
    }

    /// The keys that differ from `earlier`, and are read only at start-up.
    pub fn needs_restart_after(&self, earlier: &Self) -> impl Iterator<Item = &'static str> + use<> {
        let keys = [
            ("listen", self.listen != earlier.listen),
            ("store", self.store != earlier.store),
            ("redis", self.redis != earlier.redis),
        ];
        keys.into_iter().filter_map(|(key, differs)| differs.then_some(key))
    }
}

/// Where the settings come from, so that they can be read again.
#[derive(Clone)]
pub struct Origin {
    file: Option<PathBuf>,
    /// A source from the command line, in place of the file's.
    only: Option<SourceSettings>,
    listen: Option<String>,
}

impl Origin {
    /// The file that `--config` names, or else the default one if it is there.
    pub fn new(file: Option<PathBuf>) -> Self {
        let file = file.or_else(|| Some(PathBuf::from(DEFAULT_FILE)).filter(|file| file.exists()));
        Self { file, only: None, listen: None }
    }

    pub fn with_api(self, api: cli::Api) -> anyhow::Result<Self> {
        let only = api.openapi.map(|document| SourceSettings::of_api(document, api.base_url)).transpose()?;
        Ok(Self { only, ..self })
    }

    pub fn with_only(self, source: SourceSettings) -> Self {
        Self { only: Some(source), ..self }
    }

    pub fn with_listen(self, listen: Option<String>) -> Self {
        Self { listen, ..self }
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub fn only(&self) -> Option<&SourceSettings> {
        self.only.as_ref()
    }

    pub fn load(&self) -> anyhow::Result<Config> {
        let config = self.read(|_| true)?;
        if config.sources.is_empty() {
            bail!(match self.file {
                Some(_) =>
                    config.at("", "there is no source. Add a [sources.NAME] table with `openapi`, `command` or `url`."),
                None =>
                    format!("there is no {DEFAULT_FILE} here. Name a file with --config, or an API with --openapi."),
            });
        }
        Ok(config)
    }

    /// Only where the store is, for the commands that need no source.
    pub fn load_store_only(&self) -> anyhow::Result<Config> {
        self.read(|key| key == "store")
    }

    /// Reads the top-level keys that `is_wanted` picks. The variables of the others need not be set.
    fn read(&self, is_wanted: impl Fn(&str) -> bool) -> anyhow::Result<Config> {
        let (mut file, document) = match &self.file {
            Some(path) => Document::read::<File>(path, is_wanted)?,
            None => Default::default(),
        };
        let folder =
            self.file.as_ref().map(std::path::absolute).transpose()?.and_then(|file| Some(file.parent()?.to_owned()));
        let located = |error: SettingsError| anyhow!(document.at(error.key(), format_args!("{error}.")));
        [&file.store, &file.redis].into_iter().flatten().for_each(|url| secrets::add_in_urls(url));
        callers::check(&file.callers, file.console_token.as_ref()).map_err(located)?;
        file.jobs.build().map_err(|error| located(error.under("jobs")))?;
        for (index, policy) in file.policy.iter().enumerate() {
            let at = |error: SettingsError| {
                document.at(&format!("policy.{index}.{}", error.key()), format_args!("{error}."))
            };
            policy.check().map_err(|error| anyhow!(at(error)))?;
        }
        let mut sources = BTreeMap::new();
        for (name, table) in std::mem::take(&mut file.sources) {
            let settings = table.into_settings(&name, folder.as_deref().unwrap_or(Path::new("")));
            let mut settings = settings.map_err(|error| located(error.under(&format!("sources.{name}"))))?;
            settings.credentials.extend(document.credentials_in(&["sources", &name]));
            sources.insert(name, settings);
        }
        // One source may read what another was given, as a file server can read this file or the environment.
        let given = sources.values().chain(&self.only).flat_map(SourceSettings::given_credentials);
        let everywhere: BTreeSet<_> = given.chain(document.credentials_in(&[])).filter(|it| !is_a_word(it)).collect();
        if let Some(mut only) = self.only.clone() {
            file.drop_patterns_for(&Vec::from_iter(sources.into_keys()));
            let is_wrapped = matches!(only.kind, Kind::Mcp { .. });
            if is_wrapped {
                // It inherits the variables that the file names.
                only.credentials.extend(document.credentials_in(&[]));
            }
            sources = BTreeMap::from([(if is_wrapped { "server" } else { "api" }.to_owned(), only)]);
        }
        sources.values_mut().for_each(|source| source.credentials.extend(everywhere.iter().cloned()));
        let File { listen, store, redis, search, console_token, callers, policy: policies, jobs, sources: _ } = file;
        let listen = self.listen.clone().or(listen).unwrap_or_else(|| DEFAULT_ADDRESS.to_owned());
        Ok(Config { folder, listen, store, redis, search, console_token, callers, sources, policies, jobs, document })
    }
}

impl File {
    /// A pattern such as `shop-*` is no typo when the command line has left out the source `shop`.
    fn drop_patterns_for(&mut self, sources: &[String]) {
        let of_policies = self.policy.iter_mut().map(|policy| &mut policy.patterns);
        for patterns in of_policies.chain(self.callers.values_mut().filter_map(|caller| caller.allow.as_mut())) {
            patterns.0.retain(|pattern| {
                !pattern.as_str().split_once('-').is_some_and(|(named, _)| sources.iter().any(|name| name == named))
            });
        }
    }
}
