//! Three real workers share a database, and are stopped at random while customers write and staff decide.
//!
//! Each conversation books a return, which needs no approval, and asks for a refund, which does. The bank that takes
//! those writes is in this process, so it knows what really happened.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use axum::{Json, Router, routing::post};
use futures_util::{StreamExt, future::join_all, stream};
use serde::Serialize;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tower_toolcall::{
    Agent, Tools,
    agent::Chat,
    conversation::{ConversationId, ConversationStore, Entry},
};
use tower_toolcall_sql::SqlStore;
use tower_toolcall_test::ScriptedModel;

use super::{Folder, server::Server};
use crate::support::{
    ms, secs,
    servers::{Program, serve_on_loopback},
};

const NUDGE: &str = "Is anybody there?";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn workers_on_postgres_that_are_killed_repeat_no_write_and_lose_no_conversation() {
    let server = Server::start();
    play(&server.url(), 200, Ending::Kill).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn workers_on_postgres_that_shut_down_leave_no_write_in_doubt() {
    let server = Server::start();
    play(&server.url(), 60, Ending::Shutdown).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_on_sqlite_that_are_killed_repeat_no_write_and_lose_no_conversation() {
    let folder = Folder::new();
    play(&folder.sqlite_url(), 30, Ending::Kill).await;
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Kill,
    Shutdown,
}

#[derive(Default)]
struct Bank {
    writes: HashMap<(String, u32), usize>,
    /// The orders whose refund staff have approved so far.
    approved: HashSet<u32>,
    unapproved: Vec<u32>,
    /// How many writes each process is waiting for.
    in_flight: HashMap<u32, usize>,
}

async fn open_bank() -> (Arc<Mutex<Bank>>, String) {
    let bank = Arc::new(Mutex::new(Bank::default()));
    let shared = bank.clone();
    let write = async move |Json((function, order, approver, process)): Json<(String, u32, Option<String>, u32)>| {
        {
            let mut bank = shared.lock().unwrap();
            if function == "refund" && !(bank.approved.contains(&order) && approver.is_some()) {
                bank.unapproved.push(order);
            }
            *bank.writes.entry((function, order)).or_default() += 1;
            *bank.in_flight.entry(process).or_default() += 1;
        }
        sleep(ms(fastrand::u64(50..200))).await;
        *shared.lock().unwrap().in_flight.entry(process).or_default() -= 1;
    };
    let url = format!("http://{}", serve_on_loopback(Router::new().route("/", post(write))).await);
    (bank, url)
}

async fn start_worker(arguments: [String; 3]) -> Program {
    spawn_blocking(move || Program::start(env!("CARGO_BIN_EXE_worker"), &arguments)).await.unwrap()
}

struct Fleet {
    arguments: [String; 3],
    workers: Mutex<Vec<Program>>,
    client: reqwest::Client,
    bank: Arc<Mutex<Bank>>,
    store: SqlStore,
}

#[derive(Debug, Default)]
struct Counts {
    workers_stopped: usize,
    stopped_during_a_write: usize,
    writes: usize,
    unknown_and_written: usize,
    unknown_and_unwritten: usize,
    messages_while_waiting: usize,
}

fn conversation(order: u32) -> ConversationId {
    ConversationId::new(format!("customer/{}", order % 7), order.to_string())
}

fn deserves_refund(order: u32) -> bool {
    !order.is_multiple_of(5)
}

impl Fleet {
    /// Sends a request to one worker after another, until one has answered it.
    async fn send(&self, path: &str, body: impl Serialize) {
        loop {
            let address = fastrand::choice(self.workers.lock().unwrap().iter()).unwrap().address.clone();
            let request = self.client.post(format!("http://{address}/{path}")).json(&body);
            if let Ok(failure) = async { request.send().await?.text().await }.await {
                return assert_eq!(failure, "");
            }
            sleep(ms(20)).await;
        }
    }

    /// The second message comes at any point of the work on the first.
    async fn customer(&self, order: u32) {
        let nudge = async {
            while self.store.read(&conversation(order), 0).await.unwrap().is_empty() {
                sleep(ms(50)).await;
            }
            sleep(ms(fastrand::u64(..900))).await;
            self.send("say", (conversation(order), NUDGE)).await;
        };
        tokio::join!(self.send("say", (conversation(order), order.to_string())), nudge);
    }

    async fn staff(&self) -> ! {
        loop {
            sleep(ms(300)).await;
            let inbox = self.store.waiting().await.unwrap();
            let decisions = inbox.iter().filter(|_| fastrand::bool()).map(|waiting| {
                let order = waiting.conversation.name().parse().unwrap();
                self.bank.lock().unwrap().approved.extend(deserves_refund(order).then_some(order));
                self.send("decide", (&waiting.conversation, &waiting.ticket, deserves_refund(order)))
            });
            join_all(decisions).await;
        }
    }

    /// Every other stop falls on a worker that waits for the bank, so that no run of the test misses that case.
    async fn stop_workers(&self, ending: Ending, counts: &mut Counts) -> ! {
        loop {
            let is_writing =
                |worker: &Program| self.bank.lock().unwrap().in_flight.get(&worker.process.id()) > Some(&0);
            let is_aimed = counts.workers_stopped.is_multiple_of(2);
            let mut worker = loop {
                sleep(ms(5)).await;
                let mut workers = self.workers.lock().unwrap();
                let at = fastrand::usize(..workers.len());
                if !is_aimed || is_writing(&workers[at]) {
                    break workers.swap_remove(at);
                }
            };
            counts.workers_stopped += 1;
            counts.stopped_during_a_write += usize::from(is_writing(&worker));
            match ending {
                Ending::Kill => drop(worker),
                // `wait` closes its standard input.
                Ending::Shutdown => {
                    assert!(spawn_blocking(move || worker.process.wait()).await.unwrap().unwrap().success())
                }
            }
            let worker = start_worker(self.arguments.clone()).await;
            self.workers.lock().unwrap().push(worker);
            sleep(ms(fastrand::u64(100..700))).await;
        }
    }

    fn chat(&self, order: u32) -> Chat {
        let id = conversation(order);
        Agent::new(ScriptedModel::new(), Tools::new()).conversation(&self.store, id.caller().clone(), id.name())
    }

    async fn is_done(&self, order: u32) -> bool {
        let transcript = self.chat(order).transcript().await.unwrap();
        matches!(transcript.entries(), [.., Entry::Model(turn), Entry::RunEnded(_)] if turn.text == "Done.")
    }

    /// Compares what the conversation says with what the bank saw.
    async fn audit(&self, order: u32, counts: &mut Counts) {
        let chat = self.chat(order);
        let (transcript, unknown) = (chat.transcript().await.unwrap(), chat.unknown_writes().await.unwrap());
        let (mut messages, mut succeeded, mut is_waiting) = (Vec::new(), Vec::new(), false);
        for entry in transcript.entries() {
            let result = match entry {
                Entry::Result(result) => Some(result),
                Entry::CallEnded(ended) => Some(&ended.result),
                Entry::Settled(settled) => Some(&settled.result),
                _ => None,
            };
            succeeded.extend(result.filter(|result| result.envelope.result().is_ok()).map(|result| &*result.name));
            match entry {
                Entry::ApprovalAsked(_) => is_waiting = true,
                Entry::Approval(_) => is_waiting = false,
                Entry::User(text) => {
                    messages.push(text);
                    counts.messages_while_waiting += usize::from(is_waiting);
                }
                _ => {}
            }
        }
        assert_eq!(messages, [&order.to_string(), NUDGE], "{transcript:?}");
        for function in ["book", "refund"] {
            let writes = self.bank.lock().unwrap().writes.get(&(function.into(), order)).copied().unwrap_or(0);
            let is_unknown = unknown.iter().any(|write| write.function == function);
            let is_wanted = function == "book" || deserves_refund(order);
            match (is_wanted, writes, succeeded.contains(&function), is_unknown) {
                (true, 1, true, false) | (false, 0, false, false) => {}
                (true, 1, false, true) => counts.unknown_and_written += 1,
                (true, 0, false, true) => counts.unknown_and_unwritten += 1,
                found => {
                    panic!("{function} {order}: (wanted, writes, succeeded, unknown) is {found:?}: {transcript:?}")
                }
            }
            counts.writes += writes;
        }
    }
}

async fn play(database: &str, orders: u32, ending: Ending) {
    let (bank, bank_url) = open_bank().await;
    // A worker that shuts down must hand its conversations over, and not leave its leases to run out.
    let lease = if ending == Ending::Kill { "1" } else { "3600" };
    let arguments = [database.into(), bank_url, lease.into()];
    // They find no tables, and all make them at once.
    let workers = Mutex::new(join_all([(); 3].map(|()| start_worker(arguments.clone()))).await);
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let fleet = Fleet { arguments, workers, client, bank, store: SqlStore::open(database).await.unwrap() };

    let (mut counts, mut unfinished) = (Counts::default(), 0);
    let customers = async {
        stream::iter(0..orders).for_each_concurrent(10, |order| fleet.customer(order)).await;
        while unfinished < orders {
            if fleet.is_done(unfinished).await {
                unfinished += 1;
            } else {
                sleep(ms(100)).await;
            }
        }
    };
    let played = tokio::select! {
        played = timeout(secs(180), customers) => played,
        never = fleet.staff() => never,
        never = fleet.stop_workers(ending, &mut counts) => never,
    };
    assert!(played.is_ok(), "order {unfinished} was not finished: {:?}", fleet.chat(unfinished).transcript().await);

    for order in 0..orders {
        fleet.audit(order, &mut counts).await;
    }
    println!("{orders} conversations, {ending:?}: {counts:?}");
    assert_eq!(fleet.bank.lock().unwrap().unapproved, [0; 0]);
    assert!(fleet.store.waiting().await.unwrap().is_empty() && fleet.store.interrupted().await.unwrap().is_empty());
    assert!(counts.stopped_during_a_write > 0 && counts.messages_while_waiting > 0);
    match ending {
        Ending::Kill => assert!(counts.unknown_and_written > 0, "no kill hit a write in flight"),
        Ending::Shutdown => assert_eq!(counts.unknown_and_written + counts.unknown_and_unwritten, 0),
    }
}
