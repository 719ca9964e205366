//! The gateway at work: its sources, and the functions that it serves as they and the file change.

use std::{
    collections::{BTreeMap, HashSet},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use anyhow::{anyhow, bail};
use futures_util::future::join_all;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use tower_toolcall::{Catalogue, Effect, Search, Tools, layer::CircuitBreaker};
use tower_toolcall_mcp::Server;
use tower_toolcall_redis::RedisStore;
use tower_toolcall_sql::SqlStore;

use crate::{
    config::{Config, Origin, Policy, on},
    console::Latest,
    functions::{Functions, States, Unmatched},
    sources::{Function, Recipe, Source, State, count},
    watch::Reloads,
};

/// How long a server waits for its sources at start-up and in a reload. A slower one joins later.
pub const PATIENCE: Duration = Duration::from_secs(8);

/// What requests see. Clones are cheap.
#[derive(Clone)]
pub struct Gateway {
    pub catalogue: Catalogue,
    pub status: watch::Receiver<Status>,
    pub latest: Latest,
}

impl Gateway {
    pub fn config(&self) -> Arc<Config> {
        self.status.borrow().config.clone()
    }

    pub fn mcp_server(&self, search: bool) -> Server {
        let server = Server::new(self.catalogue.clone()).named("toolcall", env!("CARGO_PKG_VERSION"));
        if search { server.search(Search::new()) } else { server }
    }
}

/// The settings in force, and how the sources stand.
#[derive(Clone)]
pub struct Status {
    pub config: Arc<Config>,
    pub sources: BTreeMap<String, SourceStatus>,
}

#[derive(Clone)]
pub struct SourceStatus {
    pub state: State,
    /// How many of its functions are not served though it is up, and why.
    pub withheld: Option<String>,
    pub circuit: Option<CircuitBreaker>,
}

impl SourceStatus {
    pub fn is_served(&self) -> bool {
        self.state.offer().is_some() && self.withheld.is_none()
    }
}

/// Owns the sources, and makes every change to a [`Gateway`], one at a time.
pub struct Supervisor {
    config: Arc<Config>,
    sources: BTreeMap<String, Arc<Source>>,
    changed: Arc<Notify>,
    functions: Functions,
    catalogue: Catalogue,
    status: watch::Sender<Status>,
}

impl Supervisor {
    /// A gateway with no source yet. Calls that come with no token are `own_caller`'s.
    pub fn new(config: Config, store: SqlStore, own_caller: &str) -> anyhow::Result<Self> {
        let redis = config.redis.as_deref().map(|url| RedisStore::open(url, "toolcall")).transpose();
        let redis =
            redis.map_err(|_| anyhow!(config.at("redis", "`redis` must be a URL that begins with redis://.")))?;
        let config = Arc::new(config);
        Ok(Self {
            status: watch::Sender::new(Status { config: config.clone(), sources: BTreeMap::new() }),
            config,
            sources: BTreeMap::new(),
            changed: Arc::default(),
            functions: Functions::new(store, redis, own_caller.to_owned()),
            catalogue: Catalogue::default(),
        })
    }

    pub fn gateway(&self) -> Gateway {
        Gateway { catalogue: self.catalogue.clone(), status: self.status.subscribe(), latest: self.functions.latest() }
    }

    /// Starts the sources that `is_wanted` picks, and gives their states. It serves none of them yet.
    pub async fn connect(&mut self, patience: Duration, is_wanted: impl Fn(&str) -> bool) -> States {
        self.sources = self.sources_for(&self.config, patience, is_wanted).await;
        states(&self.sources)
    }

    /// Serves the sources, unless the settings do not fit them.
    pub fn accept(&mut self, states: States) -> anyhow::Result<()> {
        ensure_fit(&self.config, &states)?;
        self.publish(states)
    }

    /// All the functions of the sources, with none withheld, for a command that only shows them.
    pub fn preview(&mut self, states: &States) -> anyhow::Result<Tools> {
        Ok(self.functions.assemble(&self.config, states)?)
    }

    /// Follows the sources and the file until what this gives is dropped. `address` is the one that is listened on.
    pub fn spawn(mut self, origin: Origin, mut reloads: Reloads, address: Option<SocketAddr>) -> AbortOnDropHandle<()> {
        // The file is watched apart from the rest, so that no change is lost while another is handled.
        let (asked, changed) = (Arc::new(Notify::new()), self.changed.clone());
        let ask = asked.clone();
        let watching = async move {
            loop {
                reloads.next().await;
                ask.notify_one();
            }
        };
        let following = async move {
            loop {
                tokio::select! {
                    () = asked.notified() => self.reload(&origin, address).await,
                    () = changed.notified() => {
                        if let Err(error) = self.publish(states(&self.sources)) {
                            tracing::error!("the functions could not be updated: {error:#}");
                        }
                    }
                }
            }
        };
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::join!(watching, following);
        }))
    }

    async fn reload(&mut self, origin: &Origin, address: Option<SocketAddr>) {
        let reloaded = self.try_reload(origin, address).await;
        metrics::counter!("toolcall.reloads", "outcome" => if reloaded.is_ok() { "applied" } else { "refused" })
            .increment(1);
        match reloaded {
            Ok(()) => tracing::info!(functions = self.catalogue.snapshot().len(), "the file was read again"),
            Err(error) => {
                tracing::error!(error = format!("{error:#}"), "the file is bad, so the last good one stays in force")
            }
        }
    }

    async fn try_reload(&mut self, origin: &Origin, address: Option<SocketAddr>) -> anyhow::Result<()> {
        let config = origin.load()?;
        address.map(|address| config.ensure_safe_on(address)).transpose()?;
        let sources = self.sources_for(&config, PATIENCE, |_| true).await;
        let states = states(&sources);
        ensure_fit(&config, &states)?;
        for key in config.needs_restart_after(&self.config) {
            tracing::warn!("`{key}` has changed, which takes a restart");
        }
        (self.config, self.sources) = (Arc::new(config), sources);
        self.publish(states)
    }

    /// Keeps each source that has not changed, and starts the others.
    async fn sources_for(
        &self,
        config: &Config,
        patience: Duration,
        is_wanted: impl Fn(&str) -> bool,
    ) -> BTreeMap<String, Arc<Source>> {
        let (mut sources, mut started) = (BTreeMap::new(), Vec::new());
        for (name, settings) in config.sources.iter().filter(|(name, _)| is_wanted(name)) {
            let recipe = Recipe::new(settings, config);
            let source =
                self.sources.get(name).filter(|source| source.is_made_from(&recipe)).cloned().unwrap_or_else(|| {
                    let source = Arc::new(Source::start(name, recipe, self.changed.clone()));
                    started.push(source.clone());
                    source
                });
            sources.insert(name.clone(), source);
        }
        join_all(started.iter().map(|source| source.tried(patience))).await;
        sources
    }

    /// An approval's pattern that picks nothing may be a typo, so what it could be meant for is withheld. That spares
    /// only the reads that need no approval, at start-up and for as long as they and their source stay as they are.
    fn publish(&mut self, states: States) -> anyhow::Result<()> {
        let config = self.config.clone();
        let (before, served) = (self.status.borrow().clone(), self.catalogue.snapshot());
        let all = self.functions.assemble(&config, &states)?;
        let approvals = Vec::from_iter(Unmatched::all(&config, &states).into_iter().filter(|it| it.is_for_approval));
        let (mut sources, mut left_out) = (BTreeMap::new(), HashSet::new());
        for (name, state) in &states {
            let unmatched = approvals.iter().find(|approval| approval.could_be_for(&config.sources[name]));
            let withheld = unmatched.zip(state.offer()).and_then(|(approval, offer)| {
                let earlier = before.sources.get(name).and_then(|source| source.state.offer());
                let is_unchanged = earlier.is_some_and(|earlier| Arc::ptr_eq(earlier, offer));
                let is_spared = |function: &Function| {
                    let was_free = is_unchanged && is_free_read(function, &served, &before.config);
                    is_free_read(function, &all, &config) && (was_free || before.sources.is_empty())
                };
                let doubtful = offer.functions.iter().filter(|it| all.get(it.name()).is_some() && !is_spared(it));
                let names = Vec::from_iter(doubtful.map(Function::name));
                left_out.extend(names.iter().copied());
                let (total, reason) = (count(offer.functions.len()), approval.explain(&config, &states));
                (!names.is_empty()).then(|| format!("{} of {total} withheld: {reason}", names.len()))
            });
            let circuit = self.functions.circuit_of(name);
            sources.insert(name.clone(), SourceStatus { state: state.clone(), withheld, circuit });
        }
        self.catalogue.replace(all.filter(|function| !left_out.contains(function.name())));
        let status = Status { config, sources };
        self.status.send_replace(status.clone());
        report(&before, &status);
        Ok(())
    }
}

/// Whether `tools` has the function as a read, for which `config` asks no approval.
fn is_free_read(function: &Function, tools: &Tools, config: &Config) -> bool {
    tools.get(function.name()).is_some_and(|tool| tool.definition().effect() == Effect::ReadOnly)
        && on(&Policy::of(&function.names(), &config.policies).approval).is_none()
}

fn states(sources: &BTreeMap<String, Arc<Source>>) -> States {
    sources.iter().map(|(name, source)| (name.clone(), source.state())).collect()
}

/// Refuses a document on disk that cannot be read, and a pattern that picks nothing though its source is up.
fn ensure_fit(config: &Config, states: &States) -> anyhow::Result<()> {
    for (name, state) in states {
        if let State::Invalid(reason) = state {
            bail!(config.at(&format!("sources.{name}.openapi"), reason));
        }
    }
    let unmatched = Unmatched::all(config, states).into_iter().filter(|found| !found.awaits_a_source(config, states));
    let faults = Vec::from_iter(unmatched.map(|found| found.explain(config, states)));
    if faults.is_empty() { Ok(()) } else { Err(anyhow!(faults.join("\n"))) }
}

/// Logs and counts the sources that have joined, left or been withheld.
fn report(before: &Status, now: &Status) {
    let gauge = |name: &String| metrics::gauge!("toolcall.source.served", "source" => name.clone());
    before.sources.keys().filter(|name| !now.sources.contains_key(*name)).for_each(|name| gauge(name).set(0));
    for (name, source) in &now.sources {
        gauge(name).set(u8::from(source.is_served()));
        let earlier = before.sources.get(name);
        match (&source.withheld, source.state.offer()) {
            (Some(reason), _) if earlier.is_none_or(|earlier| earlier.withheld != source.withheld) => {
                tracing::error!(
                    source = name,
                    reason,
                    "a source is not served in full, since an approval may be meant for it"
                );
            }
            (None, Some(offer)) if !earlier.is_some_and(SourceStatus::is_served) => {
                tracing::info!(
                    source = name,
                    functions = offer.functions.len(),
                    skipped = offer.skipped.len(),
                    "a source is served"
                );
            }
            _ => {}
        }
    }
}
