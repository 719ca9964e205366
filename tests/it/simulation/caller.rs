//! Callers that leave, set deadlines, follow their jobs, and send a call again.

use std::{cell::Cell, thread, time::Duration};

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower::ServiceExt;
use tower_toolcall::{Arguments, Call, Envelope, Error, Invocation, Reply, Tools};

use super::{
    function::BAD_ORDER,
    intent::Intent,
    keys::{KeySource, Keying},
    world::{Ticket, World},
};
use crate::support::{
    Boxed, ms,
    random::{chance, one_of},
    send,
};

/// Longer than any stack here can take, if all of its waits are bounded.
pub const FOR_EVER: Duration = Duration::from_secs(24 * 60 * 60);

/// Orders from here on are sent once, with arguments that are spoilt or may be.
pub const ONE_OFF: i64 = 100;

/// Asks a `Part::Garble` to spoil the call's arguments.
#[derive(Clone, Copy)]
pub struct GarbleTo(pub i64);

pub struct Request {
    pub ticket: Ticket,
    pub intent: Intent,
    pub text: String,
    /// It was sent alone, long after the faults had stopped.
    pub is_afterwards: bool,
    pub started: Duration,
    /// When the stack answered, or the caller left.
    pub answered: Duration,
    /// How many runs had started by then.
    pub runs_before: usize,
    /// When the caller had the `outcome`.
    pub ended: Duration,
    /// The last that the caller heard, from the stack or of its job. `None` if it left first.
    pub outcome: Option<Result<Reply, Error>>,
    pub became_a_job: bool,
    pub hung: bool,
}

pub struct Callers {
    pub world: World,
    pub service: Boxed,
    /// `get_job` and `cancel_job`.
    pub job_tools: Tools,
    /// Set if an idempotency layer guards a write.
    pub keying: Option<Keying>,
    /// They call close together and for one order, so that their reads meet.
    pub is_a_crowd: bool,
    pub sent: Cell<usize>,
}

impl Callers {
    /// Sends one call up to three times, whatever the answers are.
    pub async fn insist(&self) -> Vec<Request> {
        let needs_a_key = self.keying.is_some_and(|keying| keying.source == KeySource::TheCall);
        let intent = Intent::random(chance(if needs_a_key { 0.9 } else { 0.1 }));
        let (intent, pause) = if self.is_a_crowd { (Intent { order: 5, ..intent }, 500) } else { (intent, 6000) };
        let mut requests = Vec::new();
        for _ in 0..fastrand::u8(1..=3) {
            sleep(ms(one_of(&[0, 1, 1, 4]) * fastrand::u64(..pause))).await;
            requests.push(self.send_carelessly(intent).await);
        }
        requests
    }

    pub async fn send_afterwards(&self, intent: Intent) -> Request {
        Request { is_afterwards: true, ..self.send(intent, intent.plainly(), FOR_EVER, |call| call).await }
    }

    async fn send_carelessly(&self, mut intent: Intent) -> Request {
        let (mishap, soon) = (fastrand::u8(..12), ms(fastrand::u64(..3000)));
        // Spoilt arguments are another call, so they get an order that no other request has.
        let own_order = ONE_OFF + self.sent.get() as i64;
        match mishap {
            0 => intent.order = BAD_ORDER + own_order,
            1 => intent.order = own_order,
            _ => {}
        }
        let text = if fastrand::bool() { intent.respelt() } else { intent.plainly() };
        let prepare = |call: Call| match mishap {
            1 => call.with_extension(GarbleTo(BAD_ORDER + own_order)),
            2 => call.with_deadline(Instant::now() + soon),
            _ => call,
        };
        self.send(intent, text, if matches!(mishap, 3 | 4) { soon } else { FOR_EVER }, prepare).await
    }

    async fn send(&self, intent: Intent, text: String, patience: Duration, prepare: impl Fn(Call) -> Call) -> Request {
        let number = self.sent.replace(self.sent.get() + 1);
        let ticket = Ticket { number, key: self.keying.and_then(|keying| keying.key_of(intent)) };
        let mut call = prepare(by(intent, Call::new(Arguments::from_text(&text))).with_extension(ticket));
        if intent.sends_a_key {
            call = call.with_idempotency_key(format!("order-{}", intent.order));
        }

        let started = self.world.now();
        let mut outcome = timeout(patience, send(&self.service, call)).await.ok();
        let (answered, hung) = (self.world.now(), outcome.is_none() && patience == FOR_EVER);
        let runs_before = self.world.record().runs.len();
        let job = outcome.as_ref().and_then(|outcome| Some(outcome.as_ref().err()?.job_id()?.to_owned()));
        if let Some(job) = &job {
            outcome = self.follow(intent, job).await.or(outcome);
        }
        let (ended, became_a_job) = (self.world.now(), job.is_some());
        Request {
            ticket,
            intent,
            text,
            is_afterwards: false,
            started,
            answered,
            runs_before,
            ended,
            outcome,
            became_a_job,
            hung,
        }
    }

    /// Polls or cancels a job a few times, or never. Gives its outcome, unless it is still running or has expired.
    async fn follow(&self, intent: Intent, job: &str) -> Option<Result<Reply, Error>> {
        for _ in 0..fastrand::u8(..4) {
            sleep(ms(one_of(&[0, 0, 1, 4]) * fastrand::u64(..1500))).await;
            let invocation = Invocation::new(one_of(&["get_job", "cancel_job"]), json!({"job_id": job}));
            let mut report = self.job_tools.clone().oneshot(by(intent, Call::new(invocation))).await.ok()?.into_data();
            if report["status"] == "ended" {
                return Some(serde_json::from_value::<Envelope>(report["outcome"].take()).unwrap().into_result());
            }
        }
        None
    }
}

fn by<T>(intent: Intent, call: Call<T>) -> Call<T> {
    // The process remembers who has written, and other threads run other seeds.
    let name = intent.caller.map(|caller| format!("{caller}/{:?}", thread::current().id()));
    name.into_iter().fold(call, Call::with_caller)
}
