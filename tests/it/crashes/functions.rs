//! A shop's functions: `look` reads, `note` writes, `refund` needs approval, and `delegate` has a sub-agent make a note.

use std::{future::pending, sync::LazyLock, time::Duration};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_toolcall::{CallContext, Definition, Effect, Error, ErrorKind, Tool};

use super::{
    cluster::{Process, Turn},
    journal::Line,
    world::{Record, up_to},
};
use crate::support::{
    ms,
    random::{chance, one_of},
};

const TIMEOUT: Duration = Duration::from_secs(2);

/// What a write does to the world, however its call is spelt.
#[derive(Clone, Debug, PartialEq)]
pub struct Deed {
    pub function: String,
    pub order: i64,
    amount: f64,
}

impl Deed {
    pub fn of(function: &str, arguments: &Value) -> Option<Self> {
        let order = arguments["order"].as_f64().or_else(|| arguments["order"].as_str()?.parse().ok())? as i64;
        let function = if function == "delegate" { "note" } else { function }.into();
        Some(Self { function, order, amount: arguments["amount"].as_f64().unwrap_or(5.0) })
    }

    /// Whether the two differ at most in their amounts.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.function, self.order) == (&other.function, other.order)
    }

    pub fn started_by(line: &Line) -> Option<Self> {
        line.start().and_then(|write| Self::of(write.key.function(), write.arguments.as_value()?))
    }
}

/// The words by which a model knows that a write has succeeded.
pub fn done(function: &str, order: i64) -> String {
    format!("{function}-{order}-is-done")
}

/// One run of a write's function.
#[derive(Clone, Debug)]
pub struct Execution {
    pub deed: Deed,
    /// The place in the journal of the entry that let it start.
    pub start: usize,
    pub approved_by: Option<String>,
    /// Its result, once it has taken effect.
    pub receipt: Option<Value>,
    /// It has said for certain that it changed nothing.
    pub has_declined: bool,
}

impl Record {
    /// The runs of functions that the entry at `start` let start: its own, or those of its sub-agent.
    pub fn executions_of(&self, start: usize) -> impl Iterator<Item = &Execution> {
        self.executions.iter().filter(move |run| run.start == start || self.delegation_of(run.start) == Some(start))
    }

    /// The place of the entry that started the sub-agent whose write starts at `nested`.
    pub fn delegation_of(&self, nested: usize) -> Option<usize> {
        let inner = Some(&self.journal[nested]).filter(|line| line.is_nested())?;
        self.journal[..nested].iter().rposition(|outer| {
            outer.start().is_some_and(|write| write.key.function() == "delegate")
                && (outer.process, Deed::started_by(outer)) == (inner.process, Deed::started_by(inner))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Act {
    Answers,
    Refuses,
    IsUnreachable,
    FailsBefore,
    FailsAfter,
    HangsAfter,
}

fn definition(name: &str, effect: Effect) -> Definition {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        json!({"type": "object", "required": ["order"], "properties": {
            "order": {"type": "integer"},
            "amount": {"type": "number", "default": 5},
        }})
    });
    Definition::new(name, "Acts on an order.", SCHEMA.clone()).with_effect(effect)
}

pub fn look(process: &Process) -> Tool {
    let process = process.clone();
    Tool::from_fn(definition("look", Effect::ReadOnly), move |arguments, _| {
        let process = process.clone();
        async move {
            sleep(up_to(ms(400))).await;
            process.turn(Turn::Work).await;
            let fails = !process.world.is_calm() && chance(process.world.scenario.function_faults / 2.0);
            if fails { Err(ErrorKind::Transient.into()) } else { Ok(json!({"order": arguments["order"]})) }
        }
    })
}

pub fn write(process: &Process, name: &'static str) -> Tool {
    let process = process.clone();
    let function = move |arguments, context| execute(process.clone(), Deed::of(name, &arguments).unwrap(), context);
    Tool::from_fn(definition(name, Effect::Writes), function).timeout(TIMEOUT)
}

async fn execute(process: Process, deed: Deed, context: CallContext) -> Result<Value, Error> {
    let world = &process.world;
    process.turn(Turn::Critical).await;
    let faults = [Act::Refuses, Act::IsUnreachable, Act::FailsBefore, Act::FailsAfter, Act::HangsAfter];
    let act = if !world.is_calm() && chance(world.scenario.function_faults) { one_of(&faults) } else { Act::Answers };
    world.note(process.id, format_args!("{deed:?} runs, and {act:?}"));
    let Some(number) = begin(&process, &deed, &context, matches!(act, Act::Refuses | Act::IsUnreachable)) else {
        world.breach("a write ran without an entry of its own");
        return Err(ErrorKind::Internal.into());
    };
    sleep(up_to(ms(900))).await;
    match act {
        Act::Refuses => return Err(Error::rejected("The order is closed.")),
        Act::IsUnreachable => return Err(Error::from(ErrorKind::Transient).nothing_written()),
        Act::FailsBefore => return Err(ErrorKind::Transient.into()),
        Act::Answers | Act::FailsAfter | Act::HangsAfter => {}
    }
    process.turn(Turn::Critical).await;
    let receipt = json!({"order": deed.order, "receipt": number, "status": done(&deed.function, deed.order)});
    world.note(process.id, format_args!("{deed:?} takes effect"));
    world.record().executions[number].receipt = Some(receipt.clone());
    sleep(up_to(ms(900))).await;
    match act {
        Act::FailsAfter => Err(ErrorKind::Transient.into()),
        Act::HangsAfter => pending().await,
        _ => Ok(receipt),
    }
}

/// Ties a run to the last entry with which its process started that write, unless another run has used it.
fn begin(process: &Process, deed: &Deed, context: &CallContext, has_declined: bool) -> Option<usize> {
    let mut record = process.world.record();
    let start = record.journal.iter().rposition(|line| {
        line.process == process.id
            && line.start().is_some_and(|write| write.key.function() == deed.function)
            && Deed::started_by(line).as_ref() == Some(deed)
    });
    let start = start.filter(|start| record.executions.iter().all(|run| run.start != *start))?;
    let approved_by = context.approved_by().map(str::to_owned);
    record.executions.push(Execution { deed: deed.clone(), start, approved_by, receipt: None, has_declined });
    Some(record.executions.len() - 1)
}
