//! Functions that fail at random, and keep their own record of what they did.

use std::{
    panic::resume_unwind,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::ServiceExt;
use tower_toolcall::{CallContext, Effect, Error, ErrorKind::*, Tool};

use crate::support::{definition, ms, secs};

pub const SECRET: &str = "db.internal:5432";
pub const TIMEOUT: Duration = Duration::from_secs(4);

/// Ties a run to the request that caused it, by other means than those under test.
#[derive(Clone, Copy)]
pub struct RequestNumber(pub usize);

#[derive(Clone, Copy)]
struct ParentRun(usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    Primary,
    Backup,
    Child,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Answered,
    WroteNothing,
    Refused,
    Failed,
    Dropped,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub request: usize,
    pub parent: Option<usize>,
    pub site: Site,
    pub effect: Effect,
    pub arguments: Value,
    pub started: Duration,
    pub ended: Option<(Duration, Ending)>,
}

#[derive(Clone)]
pub struct World {
    start: Instant,
    pub fault_rate: Arc<Mutex<f64>>,
    pub runs: Arc<Mutex<Vec<Run>>>,
}

/// Records the end of a run, however it comes.
struct Running {
    world: World,
    index: usize,
    ending: Ending,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.world.runs.lock().unwrap()[self.index].ended = Some((self.world.now(), self.ending));
    }
}

impl World {
    pub fn new(fault_rate: f64) -> Self {
        Self { start: Instant::now(), fault_rate: Arc::new(Mutex::new(fault_rate)), runs: Arc::default() }
    }

    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn tool(&self, site: Site, effect: Effect, child: Option<Tool>) -> Tool {
        let world = self.clone();
        let function = move |arguments, context| world.clone().run(site, effect, child.clone(), arguments, context);
        Tool::from_fn(definition(effect), function).timeout(TIMEOUT)
    }

    async fn run(
        self,
        site: Site,
        effect: Effect,
        child: Option<Tool>,
        arguments: Value,
        context: CallContext,
    ) -> Result<Value, Error> {
        let request = context.extension::<RequestNumber>().unwrap().0;
        let parent = context.extension::<ParentRun>().map(|parent| parent.0);
        let index = {
            let mut runs = self.runs.lock().unwrap();
            runs.push(Run { request, parent, site, effect, arguments, started: self.now(), ended: None });
            runs.len() - 1
        };
        let fault_rate = *self.fault_rate.lock().unwrap();
        let mut running = Running { world: self, index, ending: Ending::Dropped };

        dawdle(fault_rate).await;
        if let Some(child) = child {
            let result = child.oneshot(context.child(json!({"n": 0}).into()).with_extension(ParentRun(index))).await;
            result.inspect_err(|_| running.ending = Ending::Failed)?;
            dawdle(fault_rate).await;
        }
        if fastrand::f64() >= fault_rate {
            running.ending = Ending::Answered;
            return Ok(json!({"run": index}));
        }
        let any = |kinds: &[_]| Error::from(kinds[fastrand::usize(..kinds.len())]).with_source(SECRET);
        let (ending, error) = match fastrand::u8(..10) {
            0 => std::future::pending().await,
            1 => {
                running.ending = Ending::Failed;
                // Unlike `panic!`, this prints nothing.
                resume_unwind(Box::new(SECRET))
            }
            2 => (Ending::Refused, any(&[NotFound, Denied])),
            3 => (Ending::WroteNothing, any(&[RateLimited]).with_retry_after(secs(fastrand::u64(..70)))),
            4..=6 => (Ending::WroteNothing, any(&[NetworkError, Transient, Rejected])),
            _ => (Ending::Failed, any(&[Transient, NetworkError, Timeout, Internal, UpstreamError])),
        };
        running.ending = ending;
        Err(if ending == Ending::WroteNothing { error.nothing_written() } else { error })
    }
}

async fn dawdle(chance: f64) {
    if fastrand::f64() < chance {
        sleep(ms(fastrand::u64(..2500))).await;
    }
}
