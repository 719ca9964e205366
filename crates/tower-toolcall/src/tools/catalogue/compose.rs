//! Catalogues that are made from others, and follow them.

use std::sync::Arc;

use foldhash::HashMap;
use tower::{BoxError, Layer, Service};

use super::{Catalogue, Node};
use crate::{
    Call, CallContext, Definition, DefinitionError, Reply, Tool, Tools,
    definition::name::check_name,
    tool::{Inner, Restriction},
    tools::{approved_if_it_writes, in_namespace, only_for},
    util::or_panic,
};

impl Catalogue {
    /// Adds the functions of `source`, now and whenever they change. One whose name is taken is [left out](Self::skipped).
    ///
    /// As with [`Tools`], the layers, restrictions and approvals that were added before this do not apply to `source`.
    #[must_use]
    pub fn merge(self, source: impl Into<Catalogue>) -> Self {
        let whole = Node::following(vec![self.whole, source.into().whole], |sources, skipped| {
            let mut all = sources[0].clone();
            skipped.extend(sources[1].iter().filter_map(|tool| all.try_insert(tool.clone()).err()));
            all
        });
        Self { whole, ..self }
    }

    /// Like [`merge`](Self::merge), with each function named `{namespace}-{name}`.
    ///
    /// # Panics
    ///
    /// If the namespace is not a legal name.
    #[must_use]
    #[track_caller]
    pub fn nest(self, namespace: &str, source: impl Into<Catalogue>) -> Self {
        or_panic(self.try_nest(namespace, source))
    }

    /// Like [`nest`](Self::nest), for a namespace that comes from outside the program.
    ///
    /// # Errors
    ///
    /// Returns [`DefinitionError::IllegalName`] if the namespace is not a legal name. A function whose name is taken or
    /// too long is no error, and is [left out](Self::skipped).
    pub fn try_nest(self, namespace: &str, source: impl Into<Catalogue>) -> Result<Self, DefinitionError> {
        check_name(namespace)?;
        let namespace = namespace.to_owned();
        Ok(self.merge(source.into().each(move |tool| in_namespace(&namespace, tool).map(Some))))
    }

    /// Applies a layer once to each function, now and when it is added or changed. An unchanged one keeps its state.
    #[must_use]
    pub fn layer<L>(self, layer: L) -> Self
    where
        L: Layer<Inner> + Send + 'static,
        L::Service: Service<Call, Response = Reply> + Clone + Send + Sync + 'static,
        <L::Service as Service<Call>>::Error: Into<BoxError>,
        <L::Service as Service<Call>>::Future: Send,
    {
        self.map(move |tool| tool.layer(&layer))
    }

    /// Changes each function once, now and when it is added or changed. `f` must not change a catalogue.
    #[must_use]
    pub fn map(self, mut f: impl FnMut(Tool) -> Tool + Send + 'static) -> Self {
        self.each(move |tool| Ok(Some(f(tool))))
    }

    /// Makes a catalogue of the functions that `keep` picks, now and later. They share their state with the originals.
    #[must_use]
    pub fn filter(&self, mut keep: impl FnMut(&Definition) -> bool + Send + 'static) -> Self {
        self.clone().each(move |tool| Ok(keep(tool.definition()).then_some(tool)))
    }

    /// Restricts which calls may see and use each function, as [`Tools::restrict`] does, also for functions added
    /// later.
    #[must_use]
    pub fn restrict(self, may_use: impl Fn(&CallContext, &Definition) -> bool + Send + Sync + 'static) -> Self {
        let may_use: Restriction = Arc::new(may_use);
        self.map(move |tool| only_for(&may_use, tool))
    }

    /// Makes each function that is not read-only [need approval](Tool::needs_approval), also one that is added later.
    #[must_use]
    pub fn writes_need_approval(self) -> Self {
        self.map(approved_if_it_writes)
    }

    /// Asks `make` once about each function, and keeps what it made for as long as that function is unchanged.
    fn each(self, mut make: impl FnMut(Tool) -> Made + Send + 'static) -> Self {
        let mut known = HashMap::<String, (Tool, Made)>::default();
        let whole = Node::following(vec![self.whole], move |sources, skipped| {
            known.retain(|name, (given, _)| sources[0].get(name).is_some_and(|now| now.is_clone_of(given)));
            let mut all = Tools::new();
            for tool in sources[0].iter() {
                let entry = known.entry(tool.definition().name().to_owned());
                let (_, made) = entry.or_insert_with(|| (tool.clone(), make(tool.clone())));
                skipped.extend(made.clone().and_then(|made| made.map_or(Ok(()), |tool| all.try_insert(tool))).err());
            }
            all
        });
        Self { whole, ..self }
    }
}

/// What stands for one function of a source, if anything does.
type Made = Result<Option<Tool>, DefinitionError>;
