//! The functions that plans are checked against.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::{Catalogue, Definition, Tools};

/// A `registry`, all of which rules may name and ask, and the part of it that is `offered` to plans.
#[derive(Clone, Debug)]
pub(super) enum Functions {
    Fixed { registry: Tools, offered: Tools },
    Live { registry: Catalogue, offered: Option<Catalogue> },
}

impl Functions {
    pub(super) fn registry(&self) -> Cow<'_, Tools> {
        match self {
            Self::Fixed { registry, .. } => Cow::Borrowed(registry),
            Self::Live { registry, .. } => Cow::Owned(registry.snapshot()),
        }
    }

    pub(super) fn offered(&self) -> Cow<'_, Tools> {
        match self {
            Self::Fixed { offered, .. } => Cow::Borrowed(offered),
            Self::Live { registry, offered } => Cow::Owned(offered.as_ref().unwrap_or(registry).snapshot()),
        }
    }

    /// The registry and its offered part. Unless that is filtered, they are of one moment.
    pub(super) fn both(&self) -> (Cow<'_, Tools>, Cow<'_, Tools>) {
        let registry = self.registry();
        let offered = if matches!(self, Self::Live { offered: None, .. }) { registry.clone() } else { self.offered() };
        (registry, offered)
    }

    pub(super) fn catalogue(&self) -> Option<&Catalogue> {
        match self {
            Self::Fixed { .. } => None,
            Self::Live { registry, offered } => Some(offered.as_ref().unwrap_or(registry)),
        }
    }

    pub(super) fn filter(&self, keep: impl FnMut(&Definition) -> bool) -> Self {
        let kept = self.offered().filter(keep);
        match self {
            Self::Fixed { registry, .. } => Self::Fixed { registry: registry.clone(), offered: kept },
            Self::Live { registry, .. } => {
                // `keep` cannot be asked again, and has not seen a definition that comes later.
                let picked: HashMap<_, _> = kept.manifest().into_iter().map(|it| (it.name().to_owned(), it)).collect();
                let offered = registry.filter(move |function| picked.get(function.name()) == Some(function));
                Self::Live { registry: registry.clone(), offered: Some(offered) }
            }
        }
    }
}
