//! What a run may call, and what its model is told of that.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use super::{Exit, Session};
use crate::{
    Arguments, CallContext, Definition, Invocation, Search, Tool, Tools,
    agent::{Agent, planner::model_step::model_step, reader::reader},
    conversation::{Entry, Next, Origin, Progress, RunStarted, Turn},
    plan::{Dispatcher, ReaderName},
    util::Timestamp,
};

/// The functions of a run, all from one snapshot.
pub(super) struct Offer {
    /// The agent's, with the functions that it had then.
    dispatcher: Dispatcher,
    /// Those that this process would let the caller use.
    visible: Tools,
    /// Those of them that the run was offered.
    own: Tools,
    narrowed_to: Option<Arc<[String]>>,
    /// Those that have become visible while this process had the run, and that it has not been offered yet.
    gained: BTreeSet<String>,
    reader: Option<Tool>,
    model_step: Option<Tool>,
    /// The run's own functions and the built-in ones.
    tools: Tools,
    pub(super) manifest: Arc<[Definition]>,
    /// `tools` and `manifest` have yet to follow a change in the rest.
    is_stale: bool,
}

impl Offer {
    pub(super) fn new(agent: &Agent, context: &CallContext) -> Self {
        let dispatcher = agent.dispatcher.snapshot();
        let own = dispatcher.offered().visible_to(context);
        Self {
            visible: own.clone(),
            tools: own.clone(),
            manifest: Arc::default(),
            narrowed_to: None,
            gained: BTreeSet::new(),
            reader: None,
            model_step: None,
            is_stale: true,
            dispatcher,
            own,
        }
    }

    pub(super) fn tools(&self) -> &Tools {
        &self.tools
    }

    pub(super) fn visible(&self) -> &Tools {
        &self.visible
    }

    /// A call that had waited was offered when the model asked for it, so it may be any that is visible.
    pub(super) fn dispatcher_for(&self, origin: &Origin) -> Dispatcher {
        self.dispatcher.offering(if *origin == Origin::Batch { &self.tools } else { &self.visible }.clone())
    }

    /// The name that the reader has or will have. A model that is given no function is not given that one either.
    pub(super) fn reader_name(&self) -> Option<ReaderName> {
        self.dispatcher.result_limits.reader.filter(|_| !self.manifest.is_empty())
    }

    /// `registry`, with the model step if the run has one: the functions whose steps a host and its rules are told of.
    pub(super) fn with_model_step<'r>(&self, mut registry: Cow<'r, Tools>) -> Cow<'r, Tools> {
        let Some(step) = &self.model_step else { return registry };
        registry.to_mut().remove(step.definition().name());
        Cow::Owned(registry.into_owned().tool(step.clone()))
    }

    /// Those of the user's functions.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.own.definitions().iter().map(Definition::name)
    }

    fn refresh(&mut self, agent: &Agent, context: &CallContext) {
        if agent.dispatcher.offered().is_clone_of(&self.dispatcher.offered()) {
            return;
        }
        let before = std::mem::replace(self, Self::new(agent, context));
        let (mut gained, known) = (before.gained, before.visible);
        gained.extend(self.names().filter(|name| known.get(name).is_none()).map(str::to_owned));
        (self.gained, self.reader) = (gained, before.reader);
    }

    /// An agent that `stands_in` for one that has stopped brings its own functions.
    fn narrow(&mut self, progress: &Progress, stands_in: bool) {
        let is_bound = progress.run.started.is_some() && !(stands_in && progress.run.ended.is_some());
        let Some(names) = progress.run.offered.as_ref().filter(|_| is_bound) else { return };
        if self.narrowed_to.replace(names.clone()).is_some_and(|known| Arc::ptr_eq(&known, names)) {
            return;
        }
        if !self.gained.is_empty() {
            names.iter().for_each(|name| _ = self.gained.remove(name));
        }
        if !self.names().eq(names.iter()) {
            let names: foldhash::HashSet<&str> = names.iter().map(String::as_str).collect();
            self.own = self.visible.filter(|function| names.contains(function.name()));
            self.is_stale = true;
        }
    }

    /// A built-in function takes the place of any other of its name.
    fn add_built_ins(&mut self, search: Option<&Search>) {
        let (registry, own) = (self.dispatcher.registry().into_owned(), self.own.clone());
        let fixed = search.map(|search| search.tools_over(move || (registry.clone(), own.clone())));
        let built_in: Tools = fixed
            .iter()
            .flat_map(Tools::iter)
            .chain(&self.reader)
            .chain(&self.model_step)
            .cloned()
            .map(Tool::built_in)
            .collect();
        let mut tools = self.own.clone();
        for name in built_in.definitions().iter().map(Definition::name) {
            if tools.remove(name).is_some() {
                tracing::warn!(function = name, "a built-in function hides one of the same name");
            }
        }
        self.tools = tools.merge(built_in.clone());
        self.manifest = if search.is_some() { &built_in } else { &self.tools }.definitions().clone();
        self.is_stale = false;
    }
}

impl Session {
    /// Brings the functions up to date before a step.
    pub(super) fn update_offer(&mut self, progress: &Progress) {
        // The calls of a turn, and the steps of a plan that is yet to be read, meet the definitions that the model was given.
        let is_unread = || matches!(progress.next(Timestamp::now()), Next::Consider(_));
        if self.turns == 0 || (progress.open_batch().is_none() && !is_unread()) {
            self.offer.refresh(&self.agent, &self.base);
        }
        self.offer.narrow(progress, self.stands_in);
        self.offer_reader();
        if self.hides_untrusted != self.offer.model_step.is_some() {
            self.offer.model_step = self.hides_untrusted.then(|| model_step(&self.agent));
            self.offer.is_stale = true;
        }
        if self.offer.is_stale {
            self.offer.add_built_ins(self.agent.search.as_ref());
        }
    }

    /// Adds the reader of results to the functions, for good, as each change to those empties a provider's cache.
    ///
    /// With a limit on the context, or with search, it is there from the first request. Otherwise most conversations
    /// never need it, and it comes with the first result that is cut or dropped.
    fn offer_reader(&mut self) {
        let (limits, has_search) = (self.agent.dispatcher.result_limits, self.agent.search.is_some());
        let Some(name) = limits.reader.filter(|_| has_search || !self.offer.own.is_empty()) else {
            self.offer.is_stale |= self.offer.reader.take().is_some();
            return;
        };
        let is_needed = || {
            has_search
                || self.agent.compaction.limit.is_some()
                || self.journal.read(|state| state.view().has_references())
        };
        if self.offer.reader.is_none() && is_needed() {
            self.offer.reader = Some(reader(name, self.journal.clone(), limits.max_bytes()));
            self.offer.is_stale = true;
        }
    }

    /// Whether there are new functions for the run. One that was resumed gains none, as its settings are not known here.
    pub(super) fn has_gained(&self, progress: &Progress) -> bool {
        self.has_message && !self.offer.gained.is_empty() && progress.run.is_under_way()
    }

    /// Records the new functions as offered, so that the run still has them if it is resumed.
    pub(super) async fn offer_gained(&mut self, progress: &Progress) -> Result<(), Exit> {
        let mut names = self.offer.gained.clone();
        names.extend(progress.run.offered.iter().flat_map(|offered| offered.iter().cloned()));
        let functions = Some(names.into_iter().collect());
        let run = progress.run.started.as_deref().cloned().map(|run| RunStarted { functions, continues: true, ..run });
        self.append(Vec::from_iter(run.map(Entry::RunStarted))).await
    }

    /// Notes the real call beside each that is wrapped. One that cannot be unwrapped gets the wrapper's own error.
    pub(super) fn unwrap_calls(&self, turn: &mut Turn) {
        for call in &mut turn.calls {
            call.set_wrapped(self.agent.search.as_ref().and_then(|search| {
                let written = Invocation::new(&call.name, Arguments::from_text(&call.arguments));
                search.unwrap_call(self.offer.tools(), &written, &self.base).ok()?
            }));
        }
    }
}
