use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{BackgroundLayer, Jobs};
use crate::layer::settings::{SettingsError, above_zero, at_least_one, duration};

/// The settings of [`Jobs`], as data. Every key has a default.
///
/// ```
/// # use tower_toolcall::background::{BackgroundSettings, JobsSettings};
/// let jobs = serde_json::from_str::<JobsSettings>(r#"{"expire_after": "2h"}"#)?.build()?;
/// let layer = serde_json::from_str::<BackgroundSettings>(r#""10s""#)?.build(&jobs);
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of settings for jobs")]
#[non_exhaustive]
pub struct JobsSettings {
    /// How many jobs are kept in all. See [`Jobs::capacity`].
    pub capacity: usize,
    /// How many of one caller's jobs may be open.
    pub capacity_per_caller: usize,
    /// See [`Jobs::expire_after`].
    #[serde(with = "duration")]
    pub expire_after: Duration,
}

impl Default for JobsSettings {
    fn default() -> Self {
        Self { capacity: 1024, capacity_per_caller: 16, expire_after: Duration::from_secs(3600) }
    }
}

impl JobsSettings {
    /// Makes an empty set of jobs. When settings are read again, use [`apply_to`](Self::apply_to).
    ///
    /// # Errors
    ///
    /// If a number or `expire_after` is zero.
    pub fn build(&self) -> Result<Jobs, SettingsError> {
        self.apply_to(&Jobs::new())
    }

    /// Returns a handle on the same table as `jobs`, with these settings for the jobs that start from now on.
    ///
    /// # Errors
    ///
    /// Fails if a capacity or `expire_after` is zero.
    pub fn apply_to(&self, jobs: &Jobs) -> Result<Jobs, SettingsError> {
        let capacity = at_least_one("capacity", self.capacity)?;
        let per_caller = at_least_one("capacity_per_caller", self.capacity_per_caller)?;
        Ok(jobs.clone().capacity(capacity, per_caller).expire_after(above_zero("expire_after", self.expire_after)?))
    }
}

/// The settings of a [`BackgroundLayer`], as data: the duration after which a call becomes a job.
///
/// See [`JobsSettings`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BackgroundSettings(#[serde(with = "duration")] Duration);

impl BackgroundSettings {
    /// The settings of [`Jobs::layer`].
    pub fn new(wait: Duration) -> Self {
        Self(wait)
    }

    /// Builds a layer that adds to `jobs`. Any wait will do, so this cannot fail.
    pub fn build(&self, jobs: &Jobs) -> BackgroundLayer {
        jobs.layer(self.0)
    }
}
