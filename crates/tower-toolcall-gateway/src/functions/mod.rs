//! Makes the functions that are served from the sources' offers and the policies.

mod memo;
mod stack;
mod unmatched;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use tower_toolcall::{
    Tool, Tools,
    background::{Jobs, JobsSettings},
    layer::{CircuitBreaker, CircuitBreakerSettings, GateLayer, SettingsError},
};
use tower_toolcall_openapi::__private::Secrets;
use tower_toolcall_redis::RedisStore;
use tower_toolcall_sql::SqlStore;

pub use self::unmatched::Unmatched;
use self::{
    memo::Memo,
    stack::{Shared, Stack},
};
use crate::{
    config::{Config, Policy, SourceSettings, on},
    console::Latest,
    sources::{Function, State},
};

/// The state of each source, by its name.
pub type States = BTreeMap<String, State>;

/// Remembers what it has made, so that a function which has not changed stays the very same.
pub struct Functions {
    shared: Shared,
    /// The caller of the calls that come with no token: from stdio, the command line, or a gateway with no callers.
    own_caller: String,
    sources: HashMap<String, OfSource>,
    polls: Memo<JobsSettings, Tools>,
}

#[derive(Default)]
struct OfSource {
    circuit: Memo<SourceSettings, CircuitBreaker>,
    functions: HashMap<String, OfFunction>,
}

#[derive(Default)]
struct OfFunction {
    stack: Stack,
    layered: Memo<Ingredients, Tool>,
    /// The same, for only the callers who may call it.
    restricted: Memo<(Same, BTreeSet<String>), Tool>,
}

/// All that a function's layers depend on.
#[derive(Clone, PartialEq)]
struct Ingredients {
    tool: Same,
    masked: Option<Arc<Secrets>>,
    policy: Policy,
    breaker: Option<CircuitBreakerSettings>,
    jobs: Option<JobsSettings>,
}

/// A tool that is equal only to its clones.
#[derive(Clone)]
struct Same(Tool);

impl PartialEq for Same {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_clone_of(&other.0)
    }
}

impl Functions {
    pub fn new(store: SqlStore, redis: Option<RedisStore>, own_caller: String) -> Self {
        let shared =
            Shared { gate: GateLayer::new().store(store), redis, jobs: Jobs::new(), latest: Latest::default() };
        Self { shared, own_caller, sources: HashMap::new(), polls: Memo::default() }
    }

    /// The functions of the sources, each under its policy. A source that has no offer keeps its state for its return.
    pub fn assemble(&mut self, config: &Config, states: &States) -> Result<Tools, SettingsError> {
        self.shared.jobs = config.jobs.apply_to(&self.shared.jobs)?;
        self.sources.retain(|name, _| config.sources.contains_key(name));
        let mut all = Tools::new();
        for (name, settings) in &config.sources {
            let source = self.sources.entry(name.clone()).or_default();
            let breaker = settings.breaker.clone().unwrap_or_default();
            let with_breaker = Some(settings).filter(|settings| settings.breaker.is_some());
            let circuit = source.circuit.get(with_breaker, |_| self.shared.circuit(name, &breaker))?;
            let Some(offer) = states.get(name).and_then(State::offer) else { continue };
            let masked = settings.masked_in_results().map(Arc::new);
            let mut earlier = std::mem::take(&mut source.functions);
            for function in &offer.functions {
                let kept = earlier.remove(function.name()).unwrap_or_default();
                let kept = source.functions.entry(function.name().to_owned()).or_insert(kept);
                let policy = Policy::of(&function.names(), &config.policies);
                let jobs = on(&policy.background).map(|_| config.jobs.clone());
                let wanted = Ingredients {
                    tool: Same(function.tool.clone()),
                    masked: masked.clone(),
                    policy,
                    breaker: settings.breaker.clone(),
                    jobs,
                };
                let layered = kept.layered.get(
                    Some(&wanted).filter(|wanted| wanted.policy.enabled != Some(false)),
                    |wanted| {
                        kept.stack.around(
                            function.tool.clone(),
                            masked.clone(),
                            &wanted.policy,
                            circuit.clone(),
                            &self.shared,
                        )
                    },
                )?;
                let Some(layered) = layered else { continue };
                let audience = audience(config, function, &self.own_caller).map(|names| (Same(layered.clone()), names));
                let restricted =
                    kept.restricted.get(audience.as_ref(), |(tool, names)| Ok(only_for(&tool.0, names.clone())))?;
                insert(&mut all, restricted.unwrap_or(layered));
            }
        }
        let has_jobs = config.policies.iter().any(|policy| on(&policy.background).is_some());
        let polls = self.polls.get(has_jobs.then_some(&config.jobs), |_| Ok(self.shared.jobs.tools()))?;
        polls.iter().flat_map(Tools::iter).for_each(|poll| insert(&mut all, poll.clone()));
        Ok(all)
    }

    pub fn latest(&self) -> Latest {
        self.shared.latest.clone()
    }

    pub fn circuit_of(&self, source: &str) -> Option<CircuitBreaker> {
        self.sources.get(source)?.circuit.value().cloned()
    }
}

/// Who may call a function, unless anybody may.
fn audience(config: &Config, function: &Function, own_caller: &str) -> Option<BTreeSet<String>> {
    let allowed = config.callers.iter().filter(|(_, caller)| caller.may_call(&function.names()));
    let own = Some(own_caller).filter(|own| !config.callers.contains_key(*own));
    (!config.callers.is_empty()).then(|| allowed.map(|(name, _)| &**name).chain(own).map(str::to_owned).collect())
}

fn only_for(tool: &Tool, names: BTreeSet<String>) -> Tool {
    let restricted = Tools::new().tool(tool.clone());
    let restricted =
        restricted.restrict(move |call, _| call.caller().is_some_and(|caller| names.contains(caller.as_str())));
    restricted.get(tool.definition().name()).expect("a restriction keeps the name").clone()
}

/// Only a source with no namespace can take the name of `get_job` or `cancel_job`.
fn insert(all: &mut Tools, tool: Tool) {
    if let Err(error) = all.try_insert(tool) {
        tracing::warn!(%error, "a function is left out");
    }
}
