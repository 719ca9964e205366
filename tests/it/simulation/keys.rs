//! Where a scenario's idempotency keys come from, and its reconcile hook.

use serde_json::json;
use tower_toolcall::{
    Call, Error, ErrorKind,
    layer::{IdempotencyLayer, idempotency::Settlement},
};

use super::{
    function::dawdle,
    intent::Intent,
    store::FlakyStore,
    world::{Finding, Inquiry, Ticket, World},
};
use crate::support::{
    random::{chance, one_of},
    secs,
};

/// Requests with equal keys must write once between them. It is worked out from what the caller means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key(Option<&'static str>, i64, Option<u32>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeySource {
    TheCall,
    TheOrder,
    AllArguments,
}

#[derive(Clone, Copy, Debug)]
pub struct Keying {
    pub source: KeySource,
    pub reconciles: bool,
}

impl Keying {
    pub fn random() -> Self {
        let source = one_of(&[KeySource::TheCall, KeySource::TheOrder, KeySource::AllArguments]);
        Self { source, reconciles: fastrand::bool() }
    }

    pub fn key_of(self, intent: Intent) -> Option<Key> {
        let key = |count| Key(intent.caller, intent.order, count);
        match self.source {
            KeySource::TheCall => intent.sends_a_key.then(|| key(None)),
            KeySource::TheOrder => Some(key(None)),
            KeySource::AllArguments => Some(key(Some(intent.count))),
        }
    }

    pub fn layer(self, world: &World) -> IdempotencyLayer {
        // No record expires within a scenario.
        let layer = IdempotencyLayer::new().allow_anonymous().keep(secs(365 * 24 * 60 * 60));
        let layer = layer.store(FlakyStore::new(world.clone()));
        let layer = match self.source {
            KeySource::TheCall => layer,
            KeySource::TheOrder => layer.key_from(|arguments| Some(arguments.get("order")?.to_string())),
            KeySource::AllArguments => layer.keyed_by_arguments(),
        };
        let world = world.clone();
        if self.reconciles { layer.reconcile(move |call| reconcile(world.clone(), call)) } else { layer }
    }
}

/// Tells the truth about the world as it is now. Like a real hook, it cannot see a write that has yet to land.
async fn reconcile(world: World, call: Call) -> Result<Settlement, Error> {
    let (ticket, fault_rate) = (Ticket::of(&call), world.rates().functions / 4.0);
    if chance(fault_rate) {
        return Err(ErrorKind::Transient.into());
    }
    let found = {
        let mut record = world.record();
        let effects = || record.runs.iter().filter(|run| run.ticket.key == ticket.key && run.took_effect);
        let found = match effects().rfind(|run| run.parent.is_none()) {
            Some(run) => Finding::Run(run.index),
            None if effects().next().is_some() => Finding::HalfDone,
            None => Finding::Nothing,
        };
        let runs_before = record.runs.len();
        record.inquiries.push(Inquiry { ticket, at: world.now(), runs_before, found });
        found
    };
    dawdle(fault_rate, 6000).await;
    Ok(match found {
        Finding::Run(index) => Settlement::Happened(json!({"run": index})),
        Finding::HalfDone => Settlement::Unknown,
        Finding::Nothing => Settlement::DidNotHappen,
    })
}
