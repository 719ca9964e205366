//! Lets a slow call go on in the background, while the model does something else.
//!
//! ```
//! use std::time::Duration;
//!
//! use tower_toolcall::{Tool, Tools, background::Jobs};
//!
//! fn with_reports(report: Tool) -> Tools {
//!     let jobs = Jobs::new();
//!     let report = report.timeout(Duration::from_secs(1800)).layer(jobs.layer(Duration::from_secs(10)));
//!     Tools::new().tool(report).merge(jobs.tools())
//! }
//! ```
//!
//! A call that outlasts the wait ends in `IN_PROGRESS`, with a job's id. That is an error, so that
//! nothing takes it for the function's result: in a plan, the steps that need the result do not run.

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

/// The calls that went into the background. Clones are the same jobs.
///
/// A job can be polled and cancelled only by the caller who started it, and only in this process.
#[derive(Clone, Debug)]
pub struct Jobs {
    table: Arc<Table>,
    capacity: usize,
    per_caller: usize,
    expiry: Duration,
}

impl Jobs {
    /// Room for 1,024 jobs and 16 open ones of each caller, which expire after an hour.
    pub fn new() -> Self {
        let JobsSettings { capacity, capacity_per_caller, expire_after } = JobsSettings::default();
        Self { table: Arc::default(), capacity, per_caller: capacity_per_caller, expiry: expire_after }
    }

    /// Sets how many jobs are kept in all, and how many of one caller's may be open: running, or ended and unread.
    ///
    /// A slow call that finds no room is simply waited for. To make room, a job whose outcome has
    /// been read may be forgotten early.
    pub fn capacity(self, jobs: usize, per_caller: usize) -> Self {
        Self { capacity: jobs, per_caller, ..self }
    }

    /// Sets how long a job may run before it is cancelled, and how long its outcome is kept after that.
    pub fn expire_after(self, expiry: Duration) -> Self {
        Self { expiry, ..self }
    }

    /// A layer that turns a call into a job once it has taken `wait`, or has reached its deadline.
    ///
    /// Raise the function's [timeout](crate::Tool::timeout). Only the layers inside this one can retry a job or fall
    /// back from it.
    pub fn layer(&self, wait: Duration) -> BackgroundLayer {
        BackgroundLayer { jobs: self.clone(), wait }
    }
}

impl Default for Jobs {
    fn default() -> Self {
        Self::new()
    }
}
