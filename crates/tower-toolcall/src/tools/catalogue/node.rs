//! One stage of a catalogue. A change is passed on to the stages that follow it before it returns, so it needs no task.

use std::sync::{Arc, Mutex, Weak};

use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::writes::Writes;
use crate::{DefinitionError, Tools, util::lock};

/// Makes a snapshot from those of the sources, and notes what it had to leave out.
type Recipe = Box<dyn FnMut(&[Tools], &mut Vec<DefinitionError>) -> Tools + Send>;

pub(super) struct Node {
    current: watch::Sender<Tools>,
    sources: Vec<Arc<Node>>,
    /// Held while a snapshot is made and published, so that an older one never replaces a newer. No call waits for it.
    recipe: Mutex<Option<Recipe>>,
    skipped: Mutex<Vec<DefinitionError>>,
    followers: Mutex<Vec<Weak<Node>>>,
    writes: Mutex<Writes>,
}

impl Node {
    pub(super) fn new(tools: Tools) -> Arc<Self> {
        let node = Self::empty(Vec::new(), None);
        node.publish(tools);
        node
    }

    pub(super) fn following(
        sources: Vec<Arc<Self>>,
        recipe: impl FnMut(&[Tools], &mut Vec<DefinitionError>) -> Tools + Send + 'static,
    ) -> Arc<Self> {
        let node = Self::empty(sources, Some(Box::new(recipe)));
        for source in &node.sources {
            let mut followers = lock(&source.followers);
            followers.retain(|follower| follower.strong_count() > 0);
            followers.push(Arc::downgrade(&node));
        }
        node.follow();
        node
    }

    fn empty(sources: Vec<Arc<Self>>, recipe: Option<Recipe>) -> Arc<Self> {
        let (current, skipped, followers, writes) = Default::default();
        Arc::new(Self { current, sources, recipe: Mutex::new(recipe), skipped, followers, writes })
    }

    pub(super) fn snapshot(&self) -> Tools {
        self.current.borrow().clone()
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Tools> {
        self.current.subscribe()
    }

    pub(super) fn answer_for_records(&self) {
        self.current.borrow().records.answer();
    }

    pub(super) fn skipped(&self) -> Vec<DefinitionError> {
        let own = lock(&self.skipped).clone();
        self.sources.iter().flat_map(|source| source.skipped()).chain(own).collect()
    }

    /// Those of the sources too, whose functions may have been removed before this stage was made.
    pub(super) fn trackers(&self) -> Vec<TaskTracker> {
        let own = lock(&self.writes).trackers();
        self.sources.iter().flat_map(|source| source.trackers()).chain(own).collect()
    }

    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Tools) -> R) -> R {
        let _turn = lock(&self.recipe);
        let mut tools = self.snapshot();
        let result = change(&mut tools);
        self.publish(tools);
        result
    }

    fn follow(&self) {
        let mut turn = lock(&self.recipe);
        let Some(recipe) = turn.as_mut() else { return };
        let mut skipped = Vec::new();
        let tools = recipe(&Vec::from_iter(self.sources.iter().map(|source| source.snapshot())), &mut skipped);
        let before = std::mem::replace(&mut *lock(&self.skipped), skipped.clone());
        let logged: foldhash::HashSet<_> = before.iter().map(ToString::to_string).collect();
        for error in skipped.iter().map(ToString::to_string).filter(|error| !logged.contains(error)) {
            tracing::warn!(%error, "a function is left out of the catalogue");
        }
        self.publish(tools);
    }

    /// Locks are taken from source to follower only, and a follower is made after its sources, so they form no cycle.
    fn publish(&self, tools: Tools) {
        let before = self.snapshot();
        let is_unchanged =
            |(name, tool): (&String, &crate::Tool)| before.get(name).is_some_and(|old| old.is_clone_of(tool));
        if tools.is_clone_of(&before) || (tools.len() == before.len() && tools.table.by_name.iter().all(is_unchanged)) {
            return;
        }
        lock(&self.writes).track(&tools);
        self.current.send_replace(tools);
        let followers: Vec<_> = lock(&self.followers).iter().filter_map(Weak::upgrade).collect();
        followers.iter().for_each(|follower| follower.follow());
    }
}
