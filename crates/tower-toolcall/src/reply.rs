use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Error, ErrorKind, Repair};

/// What a call gave, and where it came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply<U = Value> {
    data: U,
    source: Source,
    repairs: Vec<Repair>,
}

/// Where the data of a [`Reply`] came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The service that was asked.
    #[default]
    Live,
    /// An earlier answer of that service, which has failed since.
    Stale {
        /// How long ago it was live.
        age: Duration,
    },
    /// A fixed answer, or another service.
    Fallback,
}

impl<U> Reply<U> {
    /// A live reply.
    pub fn new(data: U) -> Self {
        Self { data, source: Source::Live, repairs: Vec::new() }
    }

    /// Says where the data came from.
    pub fn with_source(mut self, source: Source) -> Self {
        self.source = source;
        self
    }

    /// The result.
    pub fn data(&self) -> &U {
        &self.data
    }

    /// Takes the result.
    pub fn into_data(self) -> U {
        self.data
    }

    /// Where the result came from.
    pub fn source(&self) -> Source {
        self.source
    }

    /// What was put right in the call before it ran. The model is not told.
    pub fn repairs(&self) -> &[Repair] {
        &self.repairs
    }

    pub(crate) fn with_repairs(mut self, repairs: Vec<Repair>) -> Self {
        self.repairs = repairs;
        self
    }

    /// Changes the result, and keeps the rest.
    pub fn map<V>(self, f: impl FnOnce(U) -> V) -> Reply<V> {
        Reply { data: f(self.data), source: self.source, repairs: self.repairs }
    }

    pub(crate) fn try_map<V, E>(self, f: impl FnOnce(U) -> Result<V, E>) -> Result<Reply<V>, E> {
        Ok(Reply { data: f(self.data)?, source: self.source, repairs: self.repairs })
    }
}

impl Reply {
    /// Reads the result as a `T`.
    pub fn parse<T: DeserializeOwned>(self) -> Result<Reply<T>, Error> {
        self.try_map(serde_json::from_value).map_err(|error| {
            Error::new(ErrorKind::Internal, "The call succeeded, but its result is not of the expected type.")
                .with_source(error)
        })
    }
}

impl Source {
    /// The more degraded of the two.
    pub(crate) fn or_worse(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |source| match *source {
            Self::Live => (false, None),
            Self::Stale { age } => (false, Some(age)),
            Self::Fallback => (true, None),
        })
    }
}
