//! The stores as a process reaches them: slowly, and not always.

use std::{future::pending, time::Duration};

use tokio::time::sleep;
use tower::BoxError;
use tower_toolcall::{
    conversation::{Append, ConversationId, ConversationStore, Query, StoredEntry},
    layer::idempotency::{Claim, IdempotencyStore, Lease},
};

use super::{
    cluster::{Process, Turn},
    journal::Line,
    world::{World, up_to},
};
use crate::support::{
    random::{chance, one_of},
    secs,
};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Fails,
    Stalls,
    AppliesLate,
    LosesReply,
}

#[derive(Clone)]
pub struct Remote(pub Process);

impl Remote {
    async fn send<T>(&self, name: &str, request: impl FnOnce(&World) -> T + Send + 'static) -> Result<T, BoxError> {
        let (process, world) = (&self.0, &self.0.world);
        self.travel().await;
        process.turn(Turn::Work).await;
        if !world.is_calm() && world.scenario.store_is_down.contains(&world.now()) {
            return Err("the store is down".into());
        }
        if world.is_calm() || !chance(world.scenario.store_faults) {
            let reply = request(world);
            self.travel().await;
            return Ok(reply);
        }
        let fault = one_of(&[Fault::Fails, Fault::Stalls, Fault::AppliesLate, Fault::LosesReply, Fault::LosesReply]);
        world.note(process.id, format_args!("{name}: {fault:?}"));
        match fault {
            Fault::Fails => {}
            Fault::Stalls => {
                sleep(up_to(secs(4))).await;
                process.turn(Turn::Work).await;
                return Ok(request(world));
            }
            Fault::AppliesLate => world.later(up_to(one_of(&[secs(1), secs(12)])), |world| drop(request(world))),
            Fault::LosesReply => drop(request(world)),
        }
        if chance(0.1) { pending().await } else { Err("the connection was lost".into()) }
    }

    async fn travel(&self) {
        let scenario = &self.0.world.scenario;
        if self.0.now() < scenario.storm {
            sleep(up_to(scenario.latency)).await;
        }
    }
}

impl ConversationStore for Remote {
    async fn read(&self, id: &ConversationId, from: u64) -> Result<Vec<StoredEntry>, BoxError> {
        let id = id.clone();
        self.send("read", move |world| world.ask(world.conversations.read(&id, from))).await
    }

    async fn append(&self, id: &ConversationId, append: Append<'_>) -> Result<bool, BoxError> {
        let Append { position, waits, due_in, is_finished, .. } = append;
        let (id, process) = (id.clone(), self.0.id);
        let (own, after, entries) = (append.id.to_owned(), append.after.map(str::to_owned), append.entries.to_vec());
        let reply = self.send("append", move |world| {
            let append =
                Append { id: &own, after: after.as_deref(), position, entries: &entries, waits, due_in, is_finished };
            let is_added = world.ask(world.conversations.append(&id, append));
            if is_added {
                let length = world.record().journal.len();
                world.ensure(position == length as u64, "an append named the wrong position");
                for (place, json) in (length..).zip(entries) {
                    let line = Line::new(json, process);
                    world.note(process, format_args!("#{place} {line}"));
                    world.record().journal.push(line);
                }
                world.record().waits = waits;
                world.record().is_finished = is_finished;
            }
            is_added
        });
        let reply = reply.await;
        self.0.turn(Turn::Critical).await;
        reply
    }

    async fn lease(&self, id: &ConversationId, owner: &str, duration: Duration) -> Result<bool, BoxError> {
        let (id, owner) = (id.clone(), owner.to_owned());
        let lease = move |world: &World| {
            world.scenario.ignores_leases || world.ask(world.conversations.lease(&id, &owner, duration))
        };
        self.send("lease", lease).await
    }

    async fn list(&self, query: Query<'_>) -> Result<Vec<ConversationId>, BoxError> {
        let (Query { filter, limit, .. }, caller, after) = (query, query.caller.cloned(), query.after.cloned());
        let list = move |world: &World| {
            world.ask(world.conversations.list(Query { filter, caller: caller.as_ref(), after: after.as_ref(), limit }))
        };
        self.send("list", list).await
    }

    async fn delete(&self, id: &ConversationId) -> Result<bool, BoxError> {
        let id = id.clone();
        self.send("delete", move |world| world.ask(world.conversations.delete(&id))).await
    }
}

impl IdempotencyStore for Remote {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        let (key, fingerprint, lease) = (key.to_owned(), fingerprint.to_owned(), OwnedLease::from(lease));
        self.send("claim", move |world| world.ask(world.keys.claim(&key, &fingerprint, lease.get()))).await
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        let (key, lease) = (key.to_owned(), OwnedLease::from(lease));
        self.send("take over", move |world| world.ask(world.keys.take_over(&key, lease.get()))).await
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        let (key, lease) = (key.to_owned(), OwnedLease::from(lease));
        self.send("renew", move |world| world.ask(world.keys.renew(&key, lease.get()))).await
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        let [key, owner, outcome] = [key, owner, outcome].map(str::to_owned);
        self.send("finish", move |world| world.ask(world.keys.finish(&key, &owner, &outcome, keep))).await
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        let [key, owner] = [key, owner].map(str::to_owned);
        self.send("release", move |world| world.ask(world.keys.release(&key, &owner))).await
    }
}

struct OwnedLease {
    owner: String,
    duration: Duration,
    keep: Duration,
}

impl From<Lease<'_>> for OwnedLease {
    fn from(Lease { owner, duration, keep }: Lease<'_>) -> Self {
        Self { owner: owner.into(), duration, keep }
    }
}

impl OwnedLease {
    fn get(&self) -> Lease<'_> {
        Lease { owner: &self.owner, duration: self.duration, keep: self.keep }
    }
}
