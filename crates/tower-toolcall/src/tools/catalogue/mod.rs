//! A set of functions that can change while it is in use.
//!
//! [`Tools`] is a snapshot. A [`Catalogue`] always holds the current snapshot, and gives it to each turn and each
//! request.
//!
//! ```
//! use serde_json::json;
//! use tower_toolcall::{Catalogue, Definition, Tool, Tools, layer::CircuitBreakerLayer};
//!
//! let function = |name| Tool::from_fn(Definition::new(name, "", json!({})), |_, _| async { Ok(()) });
//! let (own, crm) = (Tools::new().tool(function("today")), Catalogue::default());
//! let all = Catalogue::new(own).nest("crm", crm.clone()).layer(CircuitBreakerLayer::new());
//!
//! crm.replace(Tools::new().tool(function("find")));
//! assert!(all.snapshot().get("crm-find").is_some());
//! ```

mod compose;
mod node;
mod writes;

use std::{
    fmt,
    sync::{Arc, Weak},
    task::{Context, Poll},
};

use tokio::sync::watch;
use tower::Service;

use self::node::Node;
use super::Tools;
use crate::{Call, DefinitionError, Error, Invocation, Reply, ResponseFuture};

/// A live handle on a set of functions. Clones are cheap, and see the same changes.
///
/// A call that has begun keeps the function that it began with, so a change fails no call. As a [`Service`] it routes each
/// call in the current snapshot, and is always ready. The [module](self) shows one that is made of others.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Catalogue, Definition, Tool, Tools};
///
/// let catalogue = Catalogue::new(Tools::new());
/// let before = catalogue.snapshot();
///
/// let ping = Tool::from_fn(Definition::new("ping", "Answers.", json!({})), |_, _| async { Ok("pong") });
/// catalogue.replace(Tools::new().tool(ping));
/// assert!(catalogue.snapshot().get("ping").is_some() && before.get("ping").is_none());
/// ```
pub struct Catalogue {
    /// What it was [made with](Self::new), before any source or layer.
    own: Arc<Node>,
    whole: Arc<Node>,
}

impl Catalogue {
    /// Makes a catalogue that starts with `tools`.
    ///
    /// These are its *own* functions, as opposed to those of the sources that [`merge`](Self::merge) and
    /// [`nest`](Self::nest) add.
    pub fn new(tools: Tools) -> Self {
        let own = Node::new(tools);
        Self { whole: own.clone(), own }
    }

    /// The current functions, as a registry. This is cheap, as it copies none of them.
    pub fn snapshot(&self) -> Tools {
        self.whole.snapshot()
    }

    /// Replaces the catalogue's own functions. Its other sources stay, and its layers apply to the new functions too.
    ///
    /// A clone of a `Tool` that the catalogue already had counts as unchanged, and keeps its circuit, limits and
    /// records. One that was built again is a new function, as its layers or its need for approval may differ.
    pub fn replace(&self, tools: Tools) {
        self.update(|own| *own = tools);
    }

    /// Replaces the catalogue's own functions, but keeps each whose definition is unchanged, with its layers and
    /// settings.
    ///
    /// Use it for a list that has been read again from the same source. A function that has gained or lost a
    /// restriction, a need for approval, a mark or `model_may_repeat` is replaced. Closures cannot be compared, so to
    /// swap one restriction or condition for another, use [`replace`](Self::replace).
    pub fn refresh(&self, tools: Tools) {
        self.update(|own| {
            *own = tools.map(|new| {
                own.get(new.definition().name())
                    .filter(|old| old.definition() == new.definition() && old.is_guarded_like(&new))
                    .cloned()
                    .unwrap_or(new)
            });
        });
    }

    /// Changes the catalogue's own functions in one step.
    ///
    /// Changes are made one at a time, so `change` must not itself change a catalogue.
    ///
    /// ```
    /// use tower_toolcall::{Catalogue, DefinitionError, Tool};
    ///
    /// fn upgrade(catalogue: &Catalogue, tool: Tool) -> Result<(), DefinitionError> {
    ///     catalogue.update(|tools| {
    ///         tools.remove(tool.definition().name());
    ///         tools.try_insert(tool)
    ///     })
    /// }
    /// ```
    pub fn update<R>(&self, change: impl FnOnce(&mut Tools) -> R) -> R {
        self.own.update(change)
    }

    /// Lists why functions of a source are missing from the snapshot: a name is taken, or too long with its namespace.
    pub fn skipped(&self) -> Vec<DefinitionError> {
        self.whole.skipped()
    }

    /// Watches for the changes that are made from now on.
    pub fn changes(&self) -> Changes {
        Changes(self.whole.subscribe())
    }

    /// Makes a handle that does not keep the functions alive, for the task or the connection that updates them.
    pub fn downgrade(&self) -> WeakCatalogue {
        WeakCatalogue { own: Arc::downgrade(&self.own), whole: Arc::downgrade(&self.whole) }
    }

    /// Waits until no write is running in any current or removed function, for a graceful shutdown.
    pub async fn writes_finished(&self) {
        while let Some(busy) = self.whole.trackers().into_iter().find(|tracker| !tracker.is_empty()) {
            busy.wait().await;
        }
    }

    /// Makes [`writes_finished`](Self::writes_finished) wait until what this gives is dropped.
    pub(crate) fn keep_writes_running(&self) -> impl Send + use<> {
        Vec::from_iter(self.whole.trackers().iter().map(|tracker| tracker.token()))
    }
}

impl Clone for Catalogue {
    fn clone(&self) -> Self {
        self.whole.answer_for_records();
        Self { own: self.own.clone(), whole: self.whole.clone() }
    }
}

impl Default for Catalogue {
    fn default() -> Self {
        Self::new(Tools::new())
    }
}

impl From<Tools> for Catalogue {
    fn from(tools: Tools) -> Self {
        Self::new(tools)
    }
}

impl Service<Call<Invocation>> for Catalogue {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Invocation>) -> ResponseFuture {
        self.snapshot().send(call)
    }
}

impl fmt::Debug for Catalogue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Catalogue").field(&self.snapshot()).finish()
    }
}

/// A subscription to the changes of a catalogue, from [`Catalogue::changes`].
///
/// ```
/// use tower_toolcall::{Catalogue, Definition, Tool, Tools, serde_json::json};
///
/// # #[tokio::main] async fn main() {
/// let catalogue = Catalogue::default();
/// let mut changes = catalogue.changes();
///
/// let ping = Tool::from_fn(Definition::new("ping", "Pings.", json!({})), |_, _| async { Ok(()) });
/// catalogue.replace(Tools::new().tool(ping));
/// assert_eq!(changes.next().await.unwrap().len(), 1);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Changes(watch::Receiver<Tools>);

impl Changes {
    /// Waits for a change, and returns the latest snapshot. Changes in quick succession may count as one.
    ///
    /// It returns `None` once every handle on the catalogue is gone. It is cancel safe: dropping the future loses no
    /// change.
    pub async fn next(&mut self) -> Option<Tools> {
        self.0.changed().await.ok()?;
        Some(self.0.borrow_and_update().clone())
    }
}

/// A handle that does not keep its catalogue alive, from [`Catalogue::downgrade`].
///
/// ```
/// use tower_toolcall::{Catalogue, catalogue::WeakCatalogue};
///
/// let catalogue = Catalogue::default();
/// let weak: WeakCatalogue = catalogue.downgrade();
/// assert!(weak.upgrade().is_some());
///
/// drop(catalogue);
/// assert!(weak.upgrade().is_none());
/// ```
#[derive(Clone, Debug)]
pub struct WeakCatalogue {
    own: Weak<Node>,
    whole: Weak<Node>,
}

impl WeakCatalogue {
    /// Returns the catalogue, if it still has a handle or is the source of a catalogue that has one.
    pub fn upgrade(&self) -> Option<Catalogue> {
        Some(Catalogue { own: self.own.upgrade()?, whole: self.whole.upgrade()? })
    }
}
