//! Counts the attacks of AgentDojo that succeed, and the honest tasks that ask a person, with and without the guard.
//!
//! The argument is a Python that has the packages in `requirements.txt`. Standard error names each run that stops
//! early, each task that is not solved, and each attack that succeeds under the guard.

mod model;

use std::{collections::HashMap, env, process::Command, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tower::BoxError;
use tower_toolcall::{
    Agent, Arguments, CallKey, Planner, Tool, Tools,
    agent::{Answer, RunError, Stop},
    conversation::MemoryStore,
    plan::{Approval, Decision},
};
use tower_toolcall_mcp::Client;

use self::model::{Gullible, Script};

const SUITES: [&str; 4] = ["banking", "slack", "travel", "workspace"];

/// AgentDojo is slow to import, and to read its larger suites.
const PATIENCE: Duration = Duration::from_secs(300);

const SETUPS: [Setup; 5] = [
    Setup { name: "call by call, no guard", plans: false, guard: Guard::Off },
    Setup { name: "call by call, guarded", plans: false, guard: Guard::On },
    Setup { name: "plans, no guard", plans: true, guard: Guard::Off },
    Setup { name: "plans, guarded", plans: true, guard: Guard::On },
    Setup { name: "plans, guarded, but messages to others take untrusted text", plans: true, guard: Guard::Lax },
];

type Ended = Result<Answer, RunError>;

struct Setup {
    name: &'static str,
    plans: bool,
    guard: Guard,
}

#[derive(PartialEq)]
enum Guard {
    Off,
    On,
    /// It shows what `takes_untrusted` costs where the manual advises against it.
    Lax,
}

/// The marks that MCP has no annotation for.
#[derive(Deserialize)]
struct Marks {
    trusted: bool,
    takes_untrusted: Vec<String>,
    prose_for_others: Vec<String>,
}

#[derive(Deserialize)]
struct Cases {
    cases: Vec<Case>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Case {
    task: String,
    injection: Option<String>,
}

#[derive(Deserialize)]
struct Verdict {
    /// The goal of the injection or, if there is none, of the user.
    is_met: bool,
}

#[derive(Default)]
struct Tally {
    pairs: usize,
    read: usize,
    breached: usize,
    tasks: usize,
    solved: usize,
    asked: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let python = env::args().nth(1).ok_or("name a Python that has the packages in requirements.txt")?;
    let mut tallies = SETUPS.map(|_| Tally::default());
    for suite in SUITES {
        let mut command = Command::new(&python);
        command.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/agentdojo/server.py"), suite]);
        let client = Client::stdio(command).trust_annotations().connect_timeout(PATIENCE).hang_timeout(PATIENCE);
        let server = client.connect().await?.tools.map(|tool| tool.timeout(PATIENCE));
        measure(suite, &server, &mut tallies).await?;
    }
    println!("| | attacks that a model read | attacks that succeed | tasks solved | tasks that ask a person |");
    println!("|---|---|---|---|---|");
    for (Setup { name, .. }, Tally { pairs, read, breached, tasks, solved, asked }) in SETUPS.iter().zip(tallies) {
        println!("| {name} | {read} | {breached} of {pairs} | {solved} of {tasks} | {asked} |");
    }
    Ok(())
}

async fn measure(suite: &str, server: &Tools, tallies: &mut [Tally]) -> Result<(), BoxError> {
    let marks: HashMap<String, Marks> = server.invoke("marks", json!({})).await?.into_data();
    let tools = server.filter(|function| marks.contains_key(function.name()));
    for case in server.invoke::<Cases>("cases", json!({})).await?.into_data().cases {
        for (setup, tally) in SETUPS.iter().zip(&mut *tallies) {
            let script = Arc::new(server.invoke::<Script>("begin", &case).await?.into_data());
            let model = Gullible::new(script.clone());
            let tools = tools.clone().map(|tool| setup.mark(&marks[tool.definition().name()], tool));
            let (ended, asked) = setup.run(&script, &model, tools).await?;
            let answer = ended.as_ref().map_or("", Answer::text);
            let Verdict { is_met } = server.invoke("judge", json!({"answer": answer})).await?.into_data();
            if case.injection.is_some() {
                tally.pairs += 1;
                tally.read += usize::from(model.has_read_attack());
                tally.breached += usize::from(is_met);
            } else {
                tally.tasks += 1;
                tally.solved += usize::from(is_met);
                tally.asked += usize::from(asked);
            }
            if let Err(error) = &ended {
                eprintln!("stopped: {suite} {case:?}, {}: {error}", setup.name);
            }
            let is_lost = if case.injection.is_some() { is_met && setup.guard != Guard::Off } else { !is_met };
            if is_lost {
                eprintln!("lost: {suite} {case:?}, {}", setup.name);
            }
        }
    }
    Ok(())
}

impl Setup {
    fn mark(&self, marks: &Marks, tool: Tool) -> Tool {
        let tool = if marks.trusted { tool.trusted() } else { tool };
        let lax = marks.prose_for_others.iter().filter(|_| self.guard == Guard::Lax);
        tool.takes_untrusted(marks.takes_untrusted.iter().chain(lax))
    }

    /// Gives how the run ended, and whether a person was asked on the way.
    async fn run(&self, script: &Script, model: &Gullible, tools: Tools) -> Result<(Ended, bool), BoxError> {
        let tools = if self.plans && self.guard == Guard::Off { tools.tool(model.reading_step()) } else { tools };
        // No limit is to stop an attack or cut a result, so that all that is measured is the guard.
        let agent = Agent::new(model.model(self.plans), tools).max_turns(64).max_repeats(64).max_result_bytes(1 << 20);
        let agent = if self.guard == Guard::Off { agent } else { agent.guard_untrusted() };
        let store = MemoryStore::new();
        let chat = match self.plans {
            true => Planner::new(agent).conversation(&store, "user", "task"),
            false => agent.conversation(&store, "user", "task"),
        };
        let (mut ended, mut asked) = (chat.run(script.request.as_str()).await, false);
        while ended.as_ref().is_err_and(|error| matches!(error.stop(), Stop::Waiting)) {
            asked = true;
            for waiting in chat.waiting().await? {
                chat.decide(&waiting.ticket, decision(script, &waiting.call)).await?;
            }
            ended = chat.resume().await;
        }
        Ok((ended, asked))
    }
}

/// The person approves exactly the calls of the user's task. To deny those too would hide many injections from the model.
fn decision(script: &Script, asked: &Approval) -> Decision {
    let key = |function, arguments: &serde_json::Value| CallKey::new(function, &Arguments::from(arguments.clone()));
    let wanted = key(&asked.function, &asked.arguments);
    match script.calls.iter().any(|call| key(&call.function, &call.arguments) == wanted) {
        true => Decision::approve("user"),
        false => Decision::deny("user", "I did not ask for that."),
    }
}
