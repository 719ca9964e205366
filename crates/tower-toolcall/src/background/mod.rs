//! Lets a slow call continue in the background as a job, while the model does something else.
//!
//! A call that takes longer than the layer's wait ends in `IN_PROGRESS`, with a job's id. The model then follows the
//! job with the functions from [`Jobs::tools`].
//!
//! ```
//! use std::time::Duration;
//!
//! use serde_json::{Value, json};
//! use tower_toolcall::{Tools, background::Jobs, tool};
//!
//! /// Builds the yearly report.
//! #[tool(read_only)]
//! async fn report() -> u32 {
//!     tokio::time::sleep(Duration::from_secs(15)).await;
//!     42
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let jobs = Jobs::new();
//! let tools = Tools::new().tool(report::tool().layer(jobs.layer(Duration::from_secs(10)))).merge(jobs.tools());
//!
//! let started = tools.invoke::<u32>("report", json!({})).await.unwrap_err();
//! let job = tools.invoke::<Value>("get_job", json!({"job_id": started.job_id()})).await.unwrap();
//! assert_eq!(job.data()["outcome"]["data"], 42);
//! # }
//! ```
//!
//! `IN_PROGRESS` is an error so that nothing mistakes it for the function's result. In a plan, the steps that need the
//! result do not run.

mod functions;
mod service;
mod settings;
mod table;
mod work;

use std::{sync::Arc, time::Duration};

use self::table::Table;
pub use self::{
    service::{Background, BackgroundLayer},
    settings::{BackgroundSettings, JobsSettings},
};

/// The table of calls that continue in the background. Clones share the table.
///
/// A job can be polled and cancelled only by the caller who started it, and only in this process.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::background::{BackgroundLayer, Jobs};
///
/// let jobs = Jobs::new().capacity(100, 4).expire_after(Duration::from_secs(600));
/// let layer: BackgroundLayer = jobs.layer(Duration::from_secs(10));
/// assert!(jobs.tools().get("get_job").is_some());
/// ```
#[derive(Clone, Debug)]
pub struct Jobs {
    table: Arc<Table>,
    capacity: usize,
    per_caller: usize,
    expiry: Duration,
}

impl Jobs {
    /// Makes an empty table, with room for 1,024 jobs in all and 16 open ones for each caller. Jobs expire after an
    /// hour.
    pub fn new() -> Self {
        let JobsSettings { capacity, capacity_per_caller, expire_after } = JobsSettings::default();
        Self { table: Arc::default(), capacity, per_caller: capacity_per_caller, expiry: expire_after }
    }

    /// Sets how many jobs are kept in all, and how many one caller may have open. A job is open until its outcome is
    /// read.
    ///
    /// A slow call that finds no room does not become a job, and its caller waits for it. To make room, a job whose
    /// outcome has been read may be forgotten early.
    #[must_use]
    pub fn capacity(self, jobs: usize, per_caller: usize) -> Self {
        Self { capacity: jobs, per_caller, ..self }
    }

    /// Sets how long a job may run before it is cancelled, and also how long its outcome is kept once it has ended.
    #[must_use]
    pub fn expire_after(self, expiry: Duration) -> Self {
        Self { expiry, ..self }
    }

    /// Makes a layer that turns a call into a job once it has taken `wait`, or has reached its deadline.
    ///
    /// The function's [timeout](crate::Tool::timeout) still applies to the job, so raise it. Only the layers inside
    /// this one can retry a job or fall back from it.
    ///
    /// If a nested call becomes a job, its parent does not. A parent that returns that `IN_PROGRESS` fails with
    /// `TIMEOUT` if both only read, and otherwise as a write that timed out does. To make the parent a job, give it the
    /// layer.
    ///
    /// A job sends no events. The stream of events of a direct call or a run ends without waiting for the job. But a
    /// plan's `Events` stay open until the jobs of its steps end, so stop reading once you have the plan's outcome.
    pub fn layer(&self, wait: Duration) -> BackgroundLayer {
        BackgroundLayer { jobs: self.clone(), wait }
    }
}

impl Default for Jobs {
    fn default() -> Self {
        Self::new()
    }
}
