//! The gateway at work: its sources, and the functions that it serves as they and the file change.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{anyhow, bail};
use futures_util::future::join_all;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use tower_toolcall::{Catalogue, Search, layer::CircuitBreaker};
use tower_toolcall_mcp::Server;
use tower_toolcall_redis::RedisStore;
use tower_toolcall_sql::SqlStore;

use crate::{
    config::{Config, Origin, Policy, on},
    console::Latest,
    functions::{Functions, States, Unmatched},
    sources::{Function, Offer, Recipe, Source, State},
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
    /// Why it is not served, though it is up.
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
    /// The sources as they were when the settings were checked against them.
    checked: States,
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
            checked: States::new(),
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
        self.serve(states)
    }

    /// Serves the sources as they are, for a command that only shows them.
    pub fn serve(&mut self, states: States) -> anyhow::Result<()> {
        self.checked = states.clone();
        self.publish(states)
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
        self.ensure_approvals_stay(&config, &states)?;
        for key in config.needs_restart_after(&self.config) {
            tracing::warn!("`{key}` has changed, which takes a restart");
        }
        (self.config, self.sources) = (Arc::new(config), sources);
        self.serve(states)
    }

    /// An approval that picks nothing may be meant for a source that is down. That must not be how another source is
    /// let off: one that is withheld, or one with a function that needs approval now and would not.
    fn ensure_approvals_stay(&self, config: &Config, states: &States) -> anyhow::Result<()> {
        let status = self.status.borrow();
        let asks = |config: &Config, function: &Function| {
            on(&Policy::of(&function.names(), &config.policies).approval).cloned()
        };
        let is_let_off = |name: &String, offer: &Offer| {
            let is_eased = |function: &Function| {
                asks(&self.config, function).is_some_and(|now| asks(config, function) != Some(now))
            };
            status.sources.get(name).is_some_and(|source| source.withheld.is_some())
                || offer.functions.iter().any(is_eased)
        };
        for approval in Unmatched::all(config, states).iter().filter(|found| found.is_for_approval) {
            let mut candidates = states.iter().filter(|(name, _)| approval.could_be_for(&config.sources[*name]));
            if candidates.any(|(name, state)| state.offer().is_some_and(|offer| is_let_off(name, offer))) {
                bail!(approval.explain(config, states));
            }
        }
        Ok(())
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

    fn publish(&mut self, states: States) -> anyhow::Result<()> {
        let config = self.config.clone();
        let approvals = Vec::from_iter(Unmatched::all(&config, &states).into_iter().filter(|it| it.is_for_approval));
        let mut sources = BTreeMap::new();
        for (name, state) in &states {
            let checked = self.checked.get(name).and_then(State::offer);
            let is_new = state.offer().is_some_and(|offer| !checked.is_some_and(|checked| Arc::ptr_eq(offer, checked)));
            let unmatched = approvals.iter().find(|approval| is_new && approval.could_be_for(&config.sources[name]));
            let withheld = unmatched.map(|approval| approval.explain(&config, &states));
            sources.insert(name.clone(), SourceStatus { state: state.clone(), withheld, circuit: None });
        }
        let served = sources.iter().filter(|(_, source)| source.is_served());
        let offers = served.filter_map(|(name, source)| Some((&**name, &**source.state.offer()?))).collect();
        self.catalogue.replace(self.functions.assemble(&config, &offers)?);
        sources.iter_mut().for_each(|(name, source)| source.circuit = self.functions.circuit_of(name));
        let status = Status { config, sources };
        report(&self.status.send_replace(status.clone()), &status);
        Ok(())
    }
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
                tracing::error!(source = name, reason, "a source is not served, since an approval may be meant for it");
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
