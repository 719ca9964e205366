//! A property of every stream: cut anywhere, it gives its whole turn or fails, and its chunks change nothing.
//!
//! `replay cuts` runs it over recorded streams. It opens no socket.

use std::{
    collections::BTreeSet,
    future::ready,
    io,
    ops::{AddAssign, Range},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Call, Definition, Error, ErrorKind, Event, Reply, Tool, Tools,
    model::{Client, Prompt, Turn},
};

/// How many cuts were tried, by what came of them.
#[derive(Debug, Default)]
pub struct Tally {
    pub failed: usize,
    pub whole: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        (self.failed, self.whole) = (self.failed + other.failed, self.whole + other.whole);
    }
}

/// What one turn of an agent made of a stream.
#[derive(Debug, PartialEq)]
struct Outcome {
    turn: Result<Turn, (ErrorKind, bool)>,
    ran: BTreeSet<String>,
    answer: Option<String>,
    /// The text that the run's reader is left with.
    shown: String,
}

/// Cuts `body` before, after and inside each event, and says how the property is broken if it is.
pub async fn check(client: &Client, body: &str, rng: &mut Rng) -> Result<Tally, String> {
    let client = client.clone().base_url("http://model.test").streaming(true);
    let (events, body) = (events(body), Bytes::from(body.to_owned()));
    let first = serving(&client, vec![body.clone()], false).oneshot(Call::new(Prompt::new("Go."))).await;
    let functions = Functions::of(first.map(Reply::into_data).unwrap_or_default());
    let whole = functions.run(serving(&client, vec![body.clone()], false)).await;

    for longest in [1, 7, 300] {
        let chunked = functions.run(serving(&client, chunks(body.clone(), longest, rng), false)).await;
        if chunked != whole {
            return Err(format!("chunks of up to {longest} bytes gave {chunked:?}, and one chunk {whole:?}"));
        }
    }

    let mut endings = events.iter().filter(|event| event.is_ending);
    let (first, last) = (endings.clone().next(), endings.next_back());
    let may_end = first.map_or(body.len(), |event| event.data.end);
    let has_ended = last.map_or(body.len(), |event| event.end);
    let mut cuts = BTreeSet::from([0, body.len()]);
    for Sent { data, end, .. } in &events {
        cuts.extend([rng.usize(data.clone()), data.end - 1, data.end, *end]);
    }
    let mut tally = Tally::default();
    for at in cuts {
        // A reset may have lost more than is known, so it is never wrong to fail after one.
        let also_reset = at >= may_end || rng.u8(..4) == 0;
        for is_reset in [false].into_iter().chain(also_reset.then_some(true)) {
            let longest = rng.choice([64, 1024, 16384]).unwrap_or(64);
            let cut = functions.run(serving(&client, chunks(body.slice(..at), longest, rng), is_reset)).await;
            let did_nothing = cut.ran.is_empty() && cut.answer.is_none();
            let is_right = match (&cut.turn, &whole.turn) {
                (Ok(turn), Ok(full)) => {
                    tally.whole += 1;
                    at >= may_end
                        && (&turn.text, &turn.calls, turn.finish) == (&full.text, &full.calls, full.finish)
                        && (&cut.ran, &cut.answer, &cut.shown) == (&whole.ran, &whole.answer, &whole.shown)
                }
                // A stream may say that it was cut off or filtered, and then give an error as well.
                (Ok(_), Err(_)) => {
                    tally.failed += 1;
                    at >= may_end && did_nothing
                }
                (Err((_, is_retryable)), _) => {
                    tally.failed += 1;
                    did_nothing
                        && cut.shown.is_empty()
                        && (cut.turn == whole.turn || (*is_retryable && (at < has_ended || is_reset)))
                }
            };
            if !is_right {
                let how = if is_reset { "reset" } else { "closed" };
                return Err(format!("{how} at byte {at} of {}, it gave {cut:?}, and whole {whole:?}", body.len()));
            }
        }
    }
    Ok(tally)
}

/// Where an event's data is, and where the empty line after it ends.
struct Sent {
    data: Range<usize>,
    end: usize,
    is_ending: bool,
}

fn events(body: &str) -> Vec<Sent> {
    let (mut events, mut at) = (Vec::<Sent>::new(), 0);
    for line in body.split_inclusive('\n') {
        if let Some(data) = line.strip_prefix("data:") {
            let is_ending = match serde_json::from_str(data) {
                Ok(event) => says_why_it_ends(&event),
                Err(_) => data.trim() == "[DONE]" && !events.iter().any(|event| event.is_ending),
            };
            events.push(Sent { data: at..at + line.trim_end().len(), end: body.len(), is_ending });
        }
        at += line.len();
        if let Some(event) = events.last_mut().filter(|_| line.trim().is_empty()) {
            event.end = event.end.min(at);
        }
    }
    events
}

/// Read from each API's documents, and not from its client.
fn says_why_it_ends(event: &Value) -> bool {
    let reasons = [
        &event["choices"][0]["finish_reason"],
        &event["delta"]["stop_reason"],
        &event["candidates"][0]["finishReason"],
        &event["promptFeedback"]["blockReason"],
    ];
    reasons.iter().any(|reason| reason.as_str().is_some_and(|reason| !reason.is_empty()))
        || ["response.completed", "response.incomplete"].iter().any(|kind| event["type"] == *kind)
}

fn chunks(mut body: Bytes, longest: usize, rng: &mut Rng) -> Vec<Bytes> {
    std::iter::from_fn(|| (!body.is_empty()).then(|| body.split_to(rng.usize(1..=longest).min(body.len())))).collect()
}

fn serving(client: &Client, chunks: Vec<Bytes>, is_reset: bool) -> Client {
    client.clone().http_service(tower::service_fn(move |_| {
        let reset = is_reset.then(|| Err(io::Error::from(io::ErrorKind::ConnectionReset)));
        let frames = stream::iter(chunks.clone()).map(|chunk| Ok(Frame::data(chunk))).chain(stream::iter(reset));
        ready(http::Response::builder().header("content-type", "text/event-stream").body(StreamBody::new(frames)))
    }))
}

/// A write for each function that the whole turn calls, which takes any arguments, even those of half a call.
struct Functions {
    tools: Tools,
    ran: Arc<Mutex<BTreeSet<String>>>,
}

impl Functions {
    fn of(turn: Turn) -> Self {
        let (mut tools, ran) = (Tools::new(), Arc::<Mutex<BTreeSet<_>>>::default());
        for name in turn.calls.into_iter().map(|call| call.name).collect::<BTreeSet<_>>() {
            let (definition, ran) = (Definition::new(&name, "Writes.", json!({"type": "object"})), ran.clone());
            let write = tower::service_fn(move |call: Call| {
                ran.lock().unwrap().insert(format!("{name}({})", json!(call.input().as_value())));
                ready(Ok::<_, Error>(Reply::new(Value::Null)))
            });
            // A model may write a name that no function can have.
            _ = Tool::try_new(definition, write).map(|tool| tools.try_insert(tool));
        }
        Self { tools, ran }
    }

    async fn run(&self, client: Client) -> Outcome {
        let turn = Arc::new(Mutex::new(None));
        let seen = turn.clone();
        let model = client.map_result(move |outcome: Result<Reply<Turn>, Error>| {
            let turn = outcome.as_ref().map(|reply| reply.data().clone());
            *seen.lock().unwrap() = Some(turn.map_err(|error| (error.kind(), error.is_retryable())));
            outcome
        });
        let (mut run, mut shown) =
            (Agent::new(model, self.tools.clone()).max_turns(1).run("Go.").stream(), String::new());
        while let Some(event) = run.next().await {
            match event {
                Event::Text(text) => shown += &text,
                Event::TextDiscarded(text) => shown.truncate(shown.len() - text.len()),
                _ => {}
            }
        }
        let answer = run.finish().await.ok().map(|answer| answer.text().to_owned());
        let turn = turn.lock().unwrap().take().expect("the model was asked");
        Outcome { turn, ran: std::mem::take(&mut self.ran.lock().unwrap()), answer, shown }
    }
}
