use std::{
    fmt::Debug,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use tokio_util::task::TaskTracker;

use crate::{Arguments, Definition};

/// The function that a call was routed to, and its settings.
///
/// It travels with the call, so that a name or a timeout given to a tool after its layers still
/// reaches the function beneath them.
#[derive(Clone, Debug)]
pub(crate) struct Binding {
    pub(crate) definition: Definition,
    pub(crate) parameters: Arc<dyn Parameters>,
    pub(crate) timeout: Duration,
    pub(crate) ready_timeout: Duration,
    pub(crate) reading: Reading,
    pub(crate) ends_run: bool,
    pub(crate) records_content: bool,
    /// It polls or cancels a job, and so must not become one.
    pub(crate) follows_jobs: bool,
    /// The check that stops a model from repeating a write does not apply to it.
    pub(crate) model_may_repeat: bool,
    /// An agent has added it to the user's functions, and it calls none of those.
    pub(crate) is_built_in: bool,
    pub(crate) marks: Marks,
    /// Whether any `Tool` made from this function can write. This is used when a layer has replaced the call, and so
    /// lost its binding.
    pub(crate) may_write: Arc<AtomicBool>,
    pub(crate) running_writes: TaskTracker,
}

/// The marks that the guard against untrusted text reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Marks {
    pub(crate) is_untrusted: bool,
    pub(crate) sends_out: bool,
    /// It is an agent, whose conversation says when it has read such text.
    pub(crate) is_agent: bool,
    /// That agent is untrusted only through its functions, so it has no such text until one of them is called.
    pub(crate) is_inherited: bool,
    /// JSON Pointers to the arguments that may hold such text.
    pub(crate) takes_untrusted: Vec<String>,
}

impl Binding {
    pub(crate) const DEFAULT_WAIT: Duration = Duration::from_secs(30);

    pub(crate) fn new(definition: Definition, parameters: Arc<dyn Parameters>) -> Self {
        let running_writes = TaskTracker::new();
        // A closed tracker still takes tasks, and its `wait` ends whenever it has none.
        running_writes.close();
        Self {
            may_write: Arc::new(AtomicBool::new(definition.effect() != crate::Effect::ReadOnly)),
            definition,
            parameters,
            timeout: Self::DEFAULT_WAIT,
            ready_timeout: Self::DEFAULT_WAIT,
            reading: Reading::default(),
            ends_run: false,
            records_content: false,
            follows_jobs: false,
            model_may_repeat: false,
            is_built_in: false,
            marks: Marks::default(),
            running_writes,
        }
    }

    pub(crate) fn is_same_function(&self, other: &Self) -> bool {
        TaskTracker::ptr_eq(&self.running_writes, &other.running_writes)
    }
}

/// A function's schema, compiled.
pub(crate) trait Parameters: Debug + Send + Sync {
    /// `arguments` as the function would get them, if they can run. No repair is counted.
    fn accept(&self, arguments: Arguments, reading: Reading) -> Option<Arguments>;

    /// Describes what the schema has in its place, if there is no argument at a JSON Pointer.
    fn instead_of(&self, pointer: &str) -> Option<String>;
}

/// How arguments are read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub(crate) strict: bool,
    pub(crate) max_bytes: usize,
    pub(crate) max_depth: usize,
}

impl Reading {
    /// As deep as serde_json goes, which is safe for the stack.
    pub(crate) const DEEPEST: usize = 128;
}

impl Default for Reading {
    fn default() -> Self {
        Self { strict: false, max_bytes: 1 << 20, max_depth: 64 }
    }
}
