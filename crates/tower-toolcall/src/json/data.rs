//! A reply's data, which becomes a [`Value`] only if somebody looks into it.

use std::{fmt, sync::OnceLock};

use serde_json::Value;

use super::Tree;

pub(crate) enum Data<U> {
    Ready(U),
    Deferred(Box<Deferred<U>>),
}

pub(crate) struct Deferred<U> {
    tree: Tree,
    value: OnceLock<Value>,
    // `U` is `Value`. These two do nothing but let code that is generic over `U` know it.
    borrow: fn(&Value) -> &U,
    own: fn(Value) -> U,
}

impl Data<Value> {
    #[inline]
    pub(crate) fn deferred(tree: Tree) -> Self {
        Self::Deferred(Box::new(Deferred { tree, value: OnceLock::new(), borrow: |value| value, own: |value| value }))
    }

    pub(crate) fn tree(&self) -> Option<&Tree> {
        match self {
            Self::Ready(_) => None,
            Self::Deferred(deferred) => Some(&deferred.tree),
        }
    }
}

impl<U> Data<U> {
    pub(crate) fn get(&self) -> &U {
        match self {
            Self::Ready(data) => data,
            Self::Deferred(data) => (data.borrow)(data.value.get_or_init(|| data.tree.clone().into())),
        }
    }

    #[inline]
    pub(crate) fn into_inner(self) -> U {
        match self {
            Self::Ready(data) => data,
            Self::Deferred(data) => {
                let Deferred { tree, value, own, .. } = *data;
                own(value.into_inner().unwrap_or_else(|| tree.into()))
            }
        }
    }
}

impl<U: Clone> Clone for Data<U> {
    fn clone(&self) -> Self {
        match self {
            Self::Deferred(data) if data.value.get().is_none() => {
                Self::Deferred(Box::new(Deferred { tree: data.tree.clone(), value: OnceLock::new(), ..**data }))
            }
            // A copy, which a cache may keep, never holds both forms.
            _ => Self::Ready(self.get().clone()),
        }
    }
}

impl<U: PartialEq> PartialEq for Data<U> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<U: fmt::Debug> fmt::Debug for Data<U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
