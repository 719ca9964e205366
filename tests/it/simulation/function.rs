//! Functions that fail at random, and record what they did.

use std::{panic::resume_unwind, time::Duration};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::{ServiceBuilder, ServiceExt};
use tower_toolcall::{Call, CallContext, Effect, Error, ErrorKind::*, Reply, State, Tool, tool};

use super::{
    threads::Threads,
    world::{Ending, Run, Site, Ticket, World},
};
use crate::support::{
    Boxed, boxed, ms,
    random::{chance, one_of},
    secs,
};

pub const SECRET: &str = "db.internal:5432";
pub const TIMEOUT: Duration = Duration::from_secs(4);
/// The least `order` that fails the schema. Its Rust type would take it.
pub const BAD_ORDER: i64 = 1000;

#[derive(Clone, Copy)]
struct ParentRun(usize);

#[derive(Clone)]
pub struct Function {
    pub world: World,
    pub site: Site,
    pub effect: Effect,
    pub child: Option<Tool>,
    /// Set for a plain `fn`.
    pub threads: Option<Threads>,
}

/// The macro makes the tools, as only it knows which parameters are a Rust `Option`.
macro_rules! probe {
    ($effect:ident, [$($kind:tt)*] $name:ident, |$function:ident, $order:ident, $context:ident| $body:expr) => {
        /// Does as the seed says.
        #[tool($effect, name = "probe")]
        $($kind)* $name(
            State($function): State<Function>,
            $context: CallContext,
            #[arg(range(max = 999), rename = "order")] $order: i64,
            #[arg(default = 1)] count: u32,
            note: Option<String>,
        ) -> Result<Value, Error> {
            let _ = (count, note);
            $body
        }
    };
}

probe!(read_only, [async fn] read, |function, order, context| function.run(Some(order), context).await);
probe!(idempotent, [async fn] set, |function, order, context| function.run(Some(order), context).await);
probe!(writes, [async fn] write, |function, order, context| function.run(Some(order), context).await);
probe!(idempotent, [fn] blocking_set, |function, order, context| function.block(order, context));
probe!(writes, [fn] blocking_write, |function, order, context| function.block(order, context));

/// Records the end of a run, however it comes.
struct Running {
    world: World,
    index: usize,
    ending: Ending,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.world.record().runs[self.index].ended = Some((self.world.now(), self.ending));
    }
}

impl Function {
    pub fn tool(self) -> Tool {
        let tool = match (self.effect, self.threads.is_some()) {
            (Effect::ReadOnly, _) => read::with_state(self),
            (Effect::Idempotent, false) => set::with_state(self),
            (Effect::Idempotent, true) => blocking_set::with_state(self),
            (_, false) => write::with_state(self),
            (_, true) => blocking_write::with_state(self),
        };
        tool.timeout(TIMEOUT)
    }

    /// A service that tells the layers nothing of its effect, and has a timeout of its own.
    pub fn plain_service(self) -> Boxed {
        boxed(ServiceBuilder::new().timeout(TIMEOUT).service_fn(move |call: Call| {
            let running = self.clone().run(None, call.context().clone());
            async { running.await.map(Reply::new) }
        }))
    }

    fn block(self, order: i64, context: CallContext) -> Result<Value, Error> {
        self.threads.clone().expect("a plain function has threads").block_on(self.run(Some(order), context))
    }

    fn start(&self, order: Option<i64>, context: &CallContext) -> Running {
        let (ticket, mut record) = (Ticket::of(context), self.world.record());
        let index = record.runs.len();
        let run = Run {
            index,
            ticket,
            parent: context.extension::<ParentRun>().map(|parent| parent.0),
            site: self.site,
            effect: self.effect,
            on_a_thread: self.threads.is_some(),
            is_blind: !record.arrivals.contains(&ticket.number),
            order,
            started: self.world.now(),
            ended: None,
            took_effect: false,
        };
        record.runs.push(run);
        Running { world: self.world.clone(), index, ending: Ending::Dropped }
    }

    async fn run(self, order: Option<i64>, context: CallContext) -> Result<Value, Error> {
        let mut running = self.start(order, &context);
        let (index, fault_rate) = (running.index, self.world.rates().functions);
        let take_effect = || self.world.record().runs[index].took_effect = self.effect != Effect::ReadOnly;

        dawdle(fault_rate, 2500).await;
        if self.threads.is_some() {
            // Past the timeout, and now and then past a lease.
            dawdle(fault_rate, one_of(&[8000, 8000, 8000, 30_000])).await;
        }
        if let Some(child) = &self.child {
            let call = context.child(json!({"order": 0}).into()).with_extension(ParentRun(index));
            child.clone().oneshot(call).await.inspect_err(|_| running.ending = Ending::Failed)?;
            dawdle(fault_rate, 2500).await;
        }
        if !chance(fault_rate) {
            take_effect();
            running.ending = Ending::Answered;
            return Ok(json!({"run": index}));
        }
        let fault = fastrand::u8(..10);
        if !(2..=6).contains(&fault) && fastrand::bool() {
            take_effect();
        }
        let any = |kinds: &[_]| Error::from(one_of(kinds)).with_source(SECRET);
        let (ending, error) = match fault {
            0 if self.threads.is_none() => std::future::pending().await,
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

pub async fn dawdle(share: f64, most_ms: u64) {
    if chance(share) {
        sleep(ms(fastrand::u64(..most_ms))).await;
    }
}
