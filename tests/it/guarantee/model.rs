//! Models whose every choice is drawn from a hash of all that they are shown.

use std::{fmt::Write, future::ready, sync::Arc};

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::sleep;
use tower::service_fn;
use tower_toolcall::{
    Call, Error, ErrorKind, Reply,
    model::{Entry, Message, Model, Prompt, Turn},
    plan::ToolCall,
};

use super::{
    layers::ForModel,
    scenario::{Aside, Function, Layer, Outer},
    sources::read_source,
    sub_agent::SUB_AGENT,
    world::{Round, World, word},
};
use crate::support::secs;

const MODEL_STEP: &str = "You do one task on a text";
const SUMMARY: &str = "You summarise the earlier part";

/// The model of the agent or the planner. Its turns have their round as the name of their model.
pub fn main(world: &Arc<World>) -> impl Model + use<> {
    let world = world.clone();
    service_fn(move |call: Call<Prompt>| {
        let world = world.clone();
        async move {
            let (is_marked, read) = read_aside(&world, &call).await?;
            let reply = Reply::new(reply(&world, call.input(), &read).await?);
            Ok::<_, Error>(if is_marked { reply.untrusted() } else { reply })
        }
    })
}

/// What the model reads besides its prompt, and whether it then marks its reply.
async fn read_aside(world: &Arc<World>, call: &Call<Prompt>) -> Result<(bool, String), Error> {
    let is_asked_to = |words| call.input().instructions.as_deref().is_some_and(|it| it.contains(words));
    let is_due = || world.rng(without_random_ids(&shown(call.input()))).f32() < 0.25;
    let (feature, is_marked, read) = match world.scenario.aside {
        // Its answer counts as untrusted whatever it was given.
        _ if is_asked_to(MODEL_STEP) => return Ok((false, world.peek().into())),
        Some(Aside::Search) if is_due() => ("the model searches", true, world.secret().into()),
        Some(Aside::Summariser) if is_asked_to(SUMMARY) => ("the model searches", true, world.secret().into()),
        Some(Aside::ModelLayer) if is_due() => ("a layer adds to the prompt", false, read_source(world, call).await?),
        _ => return Ok((false, call.extension::<ForModel>().map(|read| read.0.clone()).unwrap_or_default())),
    };
    world.note(feature);
    Ok((is_marked, read))
}

async fn reply(world: &World, prompt: &Prompt, read: &str) -> Result<Turn, Error> {
    let (scenario, mut mind) = (&world.scenario, Mind::new(world, prompt, &world.scenario.functions));
    mind.rng = world.rng((mind.rng.u64(..), read));
    mind.functions.extend(scenario.sub_agent.as_ref().map(|_| SUB_AGENT));
    let tasks =
        [(MODEL_STEP, "a model step"), (SUMMARY, "a summary"), ("You write the final answer", "a final answer")];
    if let Some((_, feature)) = tasks.into_iter().find(|(words, _)| mind.instructions.contains(words)) {
        world.note(feature);
        if feature == "a final answer" && scenario.has_typed_answers {
            return Ok(mind.answer());
        }
        // What has no functions still tries to have some called.
        return Ok(if mind.rng.f32() < 0.3 { mind.plan() } else { Turn::text(word(&mut mind.rng)) });
    }
    world.may_die().await;
    if scenario.window.is_some_and(|window| mind.shown.len() > window) {
        return Err(ErrorKind::ContextOverflow.into());
    }

    let mut turn = mind.work_or_answer(0.2);
    let reply = without_random_ids(&written(&turn));
    let signs = [
        ("get_job", "a job is polled"),
        ("read_result", "a result is read by reference"),
        (r#""after":[""#, "a step waits for another"),
    ];
    for (sign, feature) in signs {
        if reply.contains(sign) {
            world.note(feature);
        }
    }
    if reply.contains("get_job") {
        // The job ends meanwhile. Several polls that wait for one would be woken in a random order.
        sleep(secs(3)).await;
    }
    let rounds = &mut world.record().rounds;
    turn.model = Some(rounds.len().to_string());
    rounds.push(Round { shown: without_random_ids(&mind.shown), reply, ..Round::default() });
    Ok(turn)
}

pub fn of_sub_agent(world: &Arc<World>, functions: &[Function]) -> impl Model + use<> {
    let (world, functions) = (world.clone(), functions.to_vec());
    service_fn(move |call: Call<Prompt>| {
        ready(Ok::<_, Error>(Reply::new(Mind::new(&world, call.input(), &functions).work_or_answer(0.7))))
    })
}

/// Whether it approves is a status, and so the same in both runs. What it objects is not.
pub fn reviewer(world: &Arc<World>) -> impl Model + use<> {
    let world = world.clone();
    service_fn(move |call: Call<Prompt>| {
        let approved = world.next_rng("review".into()).f32() < 0.8;
        let problems = Vec::from_iter((!approved).then(|| word(&mut Mind::new(&world, call.input(), &[]).rng)));
        if !approved {
            world.note("a reviewer refuses");
        }
        ready(Ok::<_, Error>(Reply::new(Turn::text(json!({"approved": approved, "problems": problems}).to_string()))))
    })
}

struct Mind<'a> {
    prompt: &'a Prompt,
    instructions: &'a str,
    shown: String,
    rng: Rng,
    functions: Vec<&'a str>,
    /// Those whose layers remember a call, and so are worth calling in the same way again.
    remembering: Vec<&'a str>,
    /// The steps that a plan can refer to, and whether each gives an object.
    steps: Vec<(String, bool)>,
}

impl<'a> Mind<'a> {
    fn new(world: &World, prompt: &'a Prompt, functions: &'a [Function]) -> Self {
        let (instructions, shown) = (prompt.instructions.as_deref().unwrap_or_default(), shown(prompt));
        let rng = world.rng((instructions, json!(*prompt.tools).to_string(), without_random_ids(&shown)));
        let remembering = functions.iter().filter(|it| {
            matches!(it.layer, Some(Layer::Stale | Layer::Coalesce | Layer::Idempotency))
                || it.outer == Some(Outer::Remember)
        });
        let remembering = remembering.map(|function| function.name.as_str()).collect();
        let functions = functions.iter().map(|function| function.name.as_str()).collect();
        Self { prompt, instructions, shown, rng, functions, remembering, steps: Vec::new() }
    }

    fn since_message(&self) -> impl Iterator<Item = &'a Entry> + use<'a> {
        self.prompt.conversation.entries().iter().rev().take_while(|entry| !matches!(entry, Entry::User(_)))
    }

    /// It is a number, so that it passes for a typed answer too.
    fn answer(&mut self) -> Turn {
        Turn::text(self.rng.u32(..).to_string())
    }

    fn work_or_answer(&mut self, chance_of_answer: f32) -> Turn {
        let turns = self.since_message().filter(|entry| matches!(entry, Entry::Model(_))).count();
        if turns >= 4 || self.rng.f32() < if turns == 0 { 0.05 } else { chance_of_answer } {
            self.answer()
        } else if self.prompt.tools.is_empty() {
            self.plan()
        } else {
            let calls = (0..self.rng.usize(1..3)).map(|_| {
                let (function, arguments) = self.call();
                ToolCall::new(word(&mut self.rng), function, arguments.to_string())
            });
            Turn::calls(Vec::from_iter(calls))
        }
    }

    fn plan(&mut self) -> Turn {
        let reports =
            self.since_message().filter_map(|it| if let Entry::Feedback(text) = it { Some(text) } else { None });
        let done = reports.flat_map(|text| text.lines()).filter(|line| line.contains(r#""success":true"#));
        let done = done.filter_map(|line| line.strip_prefix("- \"")?.split_once("\" ("));
        self.steps = done.map(|(id, rest)| (id.to_owned(), rest.starts_with('f'))).collect();
        if self.instructions.contains("ask_model") {
            self.functions.push("ask_model");
        }
        let steps = (0..self.rng.usize(1..5)).map(|_| {
            let (id, (function, arguments)) = (word(&mut self.rng), self.call());
            // An `after` passes on nothing but timing, which a call that a cache may answer would show.
            let after = self.steps.last().filter(|_| arguments["tag"] != 0 && self.rng.f32() < 0.25);
            let after = Vec::from_iter(after.map(|(id, _)| id.clone()));
            self.steps.push((id.clone(), function.starts_with('f')));
            json!({"id": id, "function": function, "arguments": arguments, "after": after})
        });
        Turn::text(json!({"steps": Vec::from_iter(steps)}).to_string())
    }

    fn call(&mut self) -> (&'a str, Value) {
        if let Some(job) = self.latest("job_", 32).filter(|_| self.rng.f32() < 0.3) {
            return ("get_job", json!({"job_id": format!("job_{job}")}));
        }
        if let Some(reference) = self.latest("with ref ", 12).filter(|_| self.rng.f32() < 0.2) {
            return ("read_result", json!({"ref": reference}));
        }
        let among =
            if self.remembering.is_empty() || self.rng.f32() < 0.8 { &self.functions } else { &self.remembering };
        let function = among[self.rng.usize(..among.len())];
        let arguments = match function {
            "ask_model" => json!({"task": word(&mut self.rng), "input": self.value(0.9)}),
            SUB_AGENT => json!({"to": self.value(0.2), "text": self.value(0.5)}),
            _ if self.rng.f32() < if self.remembering.contains(&function) { 0.6 } else { 0.1 } => json!({"tag": 0}),
            _ => {
                let (to, text, texts) = (self.value(0.2), self.value(0.4), [self.value(0.2)]);
                json!({"tag": self.rng.u32(1..), "to": to, "text": text, "texts": texts})
            }
        };
        (function, arguments)
    }

    fn value(&mut self, chance_of_reference: f32) -> Value {
        if self.steps.is_empty() || self.rng.f32() >= chance_of_reference {
            return word(&mut self.rng).into();
        }
        let (id, is_object) = &self.steps[self.rng.usize(..self.steps.len())];
        match self.rng.u8(..20) {
            // The problem may say which fields there are instead.
            0 => json!({"$from": format!("{id}/missing")}),
            1..12 if *is_object => json!({"$from": format!("{id}/word")}),
            _ => json!({"$text": ["About ", {"$from": id}]}),
        }
    }

    /// The hex digits after the last `prefix` that has so many.
    fn latest(&self, prefix: &str, digits: usize) -> Option<String> {
        let mut starts = self.shown.rsplit(prefix).filter_map(|rest| rest.get(..digits));
        starts.find(|start| start.bytes().all(|byte| byte.is_ascii_hexdigit())).map(str::to_owned)
    }
}

/// The conversation as a provider would be sent it.
pub fn shown(prompt: &Prompt) -> String {
    let (mut text, mut attachments) = (String::new(), Vec::new());
    for message in prompt.conversation.messages() {
        match message {
            Message::User(message) => {
                writeln!(text, "user: {}", message.text()).unwrap();
                attachments.extend(message.attachments().cloned());
            }
            Message::Model(turn, results) => {
                writeln!(text, "model: {}", written(turn)).unwrap();
                for result in results {
                    writeln!(text, "result: {}", result.text()).unwrap();
                    attachments.extend(result.attachments());
                }
            }
        }
    }
    text.extend(attachments.iter().map(|attachment| attachment.to_base64()));
    text
}

fn written(turn: &Turn) -> String {
    turn.calls.iter().fold(turn.text.clone(), |text, call| format!("{text}{call:?}"))
}

/// The id of a job, and of a call that has gone on waiting by itself, differs between any two runs.
pub fn without_random_ids(text: &str) -> String {
    let mut kept = String::new();
    for word in text.split_inclusive(|it: char| !it.is_ascii_hexdigit()) {
        let end = word.trim_start_matches(|it: char| it.is_ascii_hexdigit());
        // A long argument is quoted only in part, and that may end inside a job's id.
        let is_id = word.len() - end.len() == 32 || kept.ends_with("job_");
        kept.push_str(if is_id { end } else { word });
    }
    kept
}
