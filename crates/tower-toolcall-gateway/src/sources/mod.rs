//! A source at work: it connects, tries again while it is down, and says what it offers.

mod mcp;
mod openapi;
mod process;

use std::{error::Error as StdError, iter, sync::Arc, time::Duration};

use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use tower_toolcall::{Error, Tool};
use tower_toolcall_mcp::Listing;

pub use self::process::processes_ended;
use crate::{
    config::{Config, Kind, Location, Policy, SourceSettings},
    secrets,
};

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum State {
    Connecting,
    /// Why it could not be reached. It is being tried again.
    Down(String),
    /// What is wrong with its document on disk, which is a fault of the settings.
    Invalid(String),
    /// It stays so through a later outage, in which its calls fail.
    Up(Arc<Offer>),
}

impl State {
    pub fn offer(&self) -> Option<&Arc<Offer>> {
        if let Self::Up(offer) = self { Some(offer) } else { None }
    }
}

/// What a source has at one moment.
#[derive(Default)]
pub struct Offer {
    pub functions: Vec<Function>,
    /// The name of each that cannot be used, and why.
    pub skipped: Vec<(String, String)>,
    /// An MCP server's own words.
    pub listing: Option<Listing>,
    /// The files of an OpenAPI document.
    files: Vec<openapi::Version>,
}

/// A function with no layers yet.
pub struct Function {
    pub tool: Tool,
    /// Its name as an MCP server spells it, such as `files-read.text`.
    alias: Option<String>,
    /// An OpenAPI operation's method and path.
    pub route: Option<(String, String)>,
}

impl Function {
    pub fn name(&self) -> &str {
        self.tool.definition().name()
    }

    /// The names by which a pattern can pick it.
    pub fn names(&self) -> [&str; 2] {
        [self.name(), self.alias.as_deref().unwrap_or(self.name())]
    }
}

/// All that a source's functions are made from. While it stays the same, so does the source.
#[derive(Clone, PartialEq)]
pub struct Recipe {
    namespace: Option<String>,
    kind: Kind,
    /// Those that an OpenAPI source masks. An MCP server need not start again for a change in them.
    credentials: Vec<String>,
    /// Of each policy, the keys that change how an OpenAPI operation is sent.
    policies: Vec<Policy>,
}

impl Recipe {
    pub fn new(SourceSettings { namespace, kind, credentials, .. }: &SourceSettings, config: &Config) -> Self {
        let is_api = matches!(kind, Kind::OpenApi(_));
        let credentials = if is_api { credentials.clone() } else { Vec::new() };
        let applies = |policy: &&Policy| {
            is_api
                && (policy.effect.is_some() || policy.allow_slash.is_some())
                && policy.patterns.iter().any(|pattern| pattern.could_pick_in(namespace.as_deref()))
        };
        let policies = config.policies.iter().filter(applies).map(|policy| Policy {
            patterns: policy.patterns.clone(),
            effect: policy.effect,
            allow_slash: policy.allow_slash.clone(),
            ..Policy::default()
        });
        Self { namespace: namespace.clone(), kind: kind.clone(), credentials, policies: policies.collect() }
    }

    fn is_on_disk(&self) -> bool {
        matches!(&self.kind, Kind::OpenApi(api) if matches!(api.document, Location::File(_)))
    }
}

/// To drop it ends its connection, once the calls that use that have ended.
pub struct Source {
    recipe: Recipe,
    state: watch::Receiver<State>,
    _task: AbortOnDropHandle<()>,
}

impl Source {
    /// Tells `changed` whenever its state is another.
    pub fn start(name: &str, recipe: Recipe, changed: Arc<Notify>) -> Self {
        let (sender, state) = watch::channel(State::Connecting);
        let report = move |state| {
            sender.send_replace(state);
            changed.notify_one();
        };
        let task = tokio::spawn(keep_up(name.to_owned(), recipe.clone(), report));
        Self { recipe, state, _task: AbortOnDropHandle::new(task) }
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Whether starting it again from `recipe` would give the same source.
    pub fn is_made_from(&self, recipe: &Recipe) -> bool {
        let is_current = |offer: &Arc<Offer>| offer.files.iter().all(openapi::Version::is_current);
        self.recipe == *recipe && self.state().offer().is_none_or(is_current)
    }

    /// Waits for its first attempt to end. A document on disk is waited for to the end, as it may fail the settings.
    pub async fn tried(&self, patience: Duration) {
        let mut state = self.state.clone();
        let patience = if self.recipe.is_on_disk() { Duration::MAX } else { patience };
        let _ = tokio::time::timeout(patience, state.wait_for(|state| !matches!(state, State::Connecting))).await;
    }
}

async fn keep_up(name: String, recipe: Recipe, report: impl Fn(State) + Sync) {
    let (mut wait, mut last_reason) = (FIRST_WAIT, String::new());
    loop {
        let is_up = |offer| report(State::Up(Arc::new(offer)));
        let tried = match &recipe.kind {
            Kind::OpenApi(api) => openapi::load(api, &recipe).await.map(is_up),
            Kind::Mcp { server, trust_annotations } => {
                mcp::follow(&name, recipe.namespace.as_deref(), server, *trust_annotations, is_up).await
            }
        };
        let Err(error) = tried else { return };
        let reason = secrets::redact(&format!("{error:#}")).into_owned();
        if recipe.is_on_disk() {
            return report(State::Invalid(reason));
        }
        if reason != last_reason {
            tracing::warn!(source = name, reason, "a source is down, and will be tried again");
            report(State::Down(reason.clone()));
        }
        tokio::time::sleep(wait).await;
        (wait, last_reason) = ((wait * 2).min(LONGEST_WAIT), reason);
    }
}

/// An error's message and its causes, for an operator.
pub fn why(error: &Error) -> String {
    let causes = iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string);
    Vec::from_iter([error.message().trim_end_matches('.').to_owned()].into_iter().chain(causes)).join(": ")
}

/// A number of functions, in words.
pub fn count(functions: usize) -> String {
    format!("{functions} function{}", if functions == 1 { "" } else { "s" })
}
