//! Lets a model search for functions, when there are too many to send it every definition.
//!
//! With a [`Search`], the model is given `find_functions`, which returns definitions, and `call_function`, which calls
//! what it found. A call of `call_function` is unwrapped before any check, so rules, effects, approvals and telemetry
//! see the real function.
//!
//! ```
//! use tower_toolcall::{Agent, Catalogue, Search, model::Model};
//!
//! fn agent(model: impl Model, thousands: Catalogue) -> Agent {
//!     Agent::new(model, thousands).search(Search::new())
//! }
//! ```

mod bm25;
mod functions;
mod indexes;
mod terms;
mod unwrap;

use std::sync::Arc;

pub use self::bm25::{Bm25, Bm25Index};
use self::indexes::{Indexed, Indexes};
use super::{Tools, routing::is_for};
use crate::{CallContext, Definition, Error};

const MAX_QUERY_BYTES: usize = 4096;

/// Decides which functions fit a query best. [`Bm25`] is built in; implement this to use embeddings.
///
/// ```
/// use tower_toolcall::{Definition, Error, search::{Query, Ranker}};
///
/// # async fn embed(_: &str) -> Result<Vec<f32>, Error> { Ok(Vec::new()) }
/// struct Embeddings;
///
/// impl Ranker for Embeddings {
///     type Index = Vec<Vec<f32>>;
///
///     async fn index(&self, functions: &[Definition]) -> Result<Self::Index, Error> {
///         let mut vectors = Vec::new();
///         for function in functions {
///             vectors.push(embed(function.description()).await?);
///         }
///         Ok(vectors)
///     }
///
///     async fn rank(&self, index: &Self::Index, query: Query<'_>) -> Result<Vec<usize>, Error> {
///         let wanted = embed(query.text).await?;
///         let likeness = |place: &usize| index[*place].iter().zip(&wanted).map(|(a, b)| a * b).sum::<f32>();
///         let mut places = query.candidates.to_vec();
///         places.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
///         Ok(places)
///     }
/// }
/// ```
pub trait Ranker: Send + Sync + 'static {
    /// The data that is worked out once for each snapshot, and shared by all callers.
    type Index: Send + Sync + 'static;

    /// Indexes a snapshot, when it is first searched.
    ///
    /// # Errors
    ///
    /// An error fails the search, and so does taking more than 10 minutes. The next search tries again.
    fn index(&self, functions: &[Definition]) -> impl Future<Output = Result<Self::Index, Error>> + Send;

    /// Returns the positions of the candidates that fit the query, best first.
    ///
    /// A position is an index into the slice that [`index`](Self::index) was given. Positions that are not candidates,
    /// and those past the limit, are ignored. The order should not depend on functions that are not candidates, or it
    /// would tell a caller about them.
    ///
    /// # Errors
    ///
    /// An error fails the search, and the model reads it as the result of `find_functions`.
    fn rank(&self, index: &Self::Index, query: Query<'_>) -> impl Future<Output = Result<Vec<usize>, Error>> + Send;
}

/// One search, as a [`Ranker`] gets it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Query<'a> {
    /// The text that the model searched for.
    pub text: &'a str,
    /// The positions, among the functions that were indexed, of those that the caller may call, in ascending order.
    pub candidates: &'a [usize],
    /// How many results are wanted.
    pub limit: usize,
    /// The call that searches, with its caller and deadline.
    pub context: &'a CallContext,
}

/// A search over functions, for an [agent](crate::Agent::search), a planner or an MCP server. Clones share their
/// indexes.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Call, Definition, Error, Search, Tool, Tools};
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// let function = |name, what| Tool::from_fn(Definition::new(name, what, json!({})), |_, _| async { Ok(()) });
/// let tools = Tools::new().tool(function("refund", "Pays an order back.")).tool(function("ship", "Sends a parcel."));
///
/// let found = Search::new().max_results(3).find(&tools, "send parcels", &Call::new(())).await?;
/// assert_eq!(found[0].name(), "ship");
/// # Ok(()) }
/// ```
///
/// An agent's rules see `find_functions` as a read, and `Rules::allow` lets it pass. A built-in function hides one of
/// yours that has the same name. That includes a `read_result` that a catalogue gains after `Agent::new`.
#[derive(Clone)]
#[must_use]
pub struct Search {
    ranker: Arc<dyn Indexed>,
    max_results: usize,
    separates_reads: bool,
}

opaque_debug!(Search);

impl Search {
    /// Makes a search that ranks with [`Bm25`].
    pub fn new() -> Self {
        Self::with_ranker(Bm25::new())
    }

    /// Makes a search that ranks with `ranker`.
    pub fn with_ranker(ranker: impl Ranker) -> Self {
        Self { ranker: Arc::new(Indexes::new(ranker)), max_results: 5, separates_reads: false }
    }

    /// Sets how many definitions one search gives. The default is 5, and it is at least 1.
    pub fn max_results(self, results: usize) -> Self {
        Self { max_results: results.max(1), ..self }
    }

    /// Also gives the model `call_read_function`, which calls only read-only functions.
    ///
    /// An MCP server does this, so that a client which asks its user before a write can still tell reads from writes.
    ///
    /// ```
    /// use tower_toolcall::{Search, Tools};
    ///
    /// let offered = Search::new().separate_reads().tools(Tools::new());
    /// let names = offered.iter().map(|function| function.definition().name());
    /// assert!(names.eq(["call_function", "call_read_function", "find_functions"]));
    /// ```
    pub fn separate_reads(self) -> Self {
        Self { separates_reads: true, ..self }
    }

    /// Finds the functions that fit `query` best, among those that the caller of `context` may call.
    ///
    /// A function whose name is the query comes first.
    ///
    /// # Errors
    ///
    /// Returns `INVALID_ARGUMENTS` if the query is over 4 KiB, or the error of the [`Ranker`] if that fails.
    pub async fn find(&self, tools: &Tools, query: &str, context: &CallContext) -> Result<Vec<Definition>, Error> {
        self.find_among(tools, tools, query, context).await
    }

    /// Searches the `offered` part of `registry`, so that all of its parts share one index.
    async fn find_among(
        &self,
        registry: &Tools,
        offered: &Tools,
        query: &str,
        context: &CallContext,
    ) -> Result<Vec<Definition>, Error> {
        if query.len() > MAX_QUERY_BYTES {
            return Err(Error::invalid_argument("/query", format!("use at most {MAX_QUERY_BYTES} bytes")));
        }
        let (all, text, limit) = (registry.definitions(), query.trim(), self.max_results);
        let may_call = |name| !self.reserves(name) && offered.get(name).is_some_and(|tool| is_for(tool, context));
        let candidates: Vec<_> = (0..all.len()).filter(|place| may_call(all[*place].name())).collect();
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        let named = all.binary_search_by(|function| function.name().cmp(text)).ok();
        let ranked = self.ranker.rank(all, Query { text, candidates: &candidates, limit, context }).await?;
        let mut seen = foldhash::HashSet::default();
        let is_new_candidate = |place: &usize| candidates.binary_search(place).is_ok() && seen.insert(*place);
        Ok(named
            .into_iter()
            .chain(ranked)
            .filter(is_new_candidate)
            .take(limit)
            .map(|place| all[place].clone())
            .collect())
    }
}

impl Default for Search {
    fn default() -> Self {
        Self::new()
    }
}
