//! How the cost of a turn grows with the length of its run, and what a database adds to it: `runs [POSTGRES_URL]`.

use std::{
    env, fs,
    io::Write,
    sync::Arc,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use bench::median_times;
use serde_json::json;
use tokio::runtime::Runtime;
use tower::{BoxError, service_fn};
use tower_toolcall::{
    Agent, Call, Definition, Effect, Error, Reply, Tool, Tools,
    conversation::{ConversationStore, MemoryStore},
    model::{Prompt, Turn},
    plan::ToolCall,
};
use tower_toolcall_sql::SqlStore;

const SAMPLES: usize = 11;
const GROWTH_BAR: f64 = 1.5;
const STORED_TURNS: usize = 100;
const EFFECTS: [(&str, Effect); 2] = [("read", Effect::ReadOnly), ("write", Effect::Writes)];

/// An agent whose model makes one new call in each turn, and answers in the last. The model does not read its prompt.
fn agent(effect: Effect, turns: usize) -> Agent {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let definition = Definition::new("echo", "Echoes.", schema).with_effect(effect);
    let tools = Tools::new().tool(Tool::from_fn(definition, |arguments, _| async { Ok(arguments) }));
    let asked = Arc::new(AtomicUsize::new(0));
    let model = service_fn(move |_: Call<Prompt>| {
        let turn = match (asked.fetch_add(1, Relaxed) + 1) % turns {
            0 => Turn::text("Done."),
            n => Turn::calls([ToolCall::new(format!("call_{n}"), "echo", format!(r#"{{"n":{n}}}"#))]),
        };
        async { Ok::<_, Error>(Reply::new(turn)) }
    });
    Agent::new(model, tools).max_turns(turns).max_calls(turns)
}

/// Runs a new conversation, in `store` if there is one.
fn run(runtime: &Runtime, agent: &Agent, store: Option<&impl ConversationStore>, turns: usize) {
    let run = match store {
        Some(store) => agent.conversation(store, "bench", fastrand::u128(..).to_string()).run("Count."),
        None => agent.run("Count."),
    };
    let answer = runtime.block_on(run.into_future()).expect("the run gave no answer");
    let succeeded = answer.conversation().results().filter(|result| result.envelope.result().is_ok());
    assert_eq!(succeeded.count(), turns - 1);
}

fn micros(time: Duration, turns: usize) -> f64 {
    time.as_secs_f64() * 1e6 / turns as f64
}

fn growth(runtime: &Runtime) {
    println!("| row | call | kept in | µs a turn, 100 turns | µs a turn, 1,000 turns | ratio | bar |");
    println!("|---|---|---|--:|--:|--:|--:|");
    for (call, effect) in EFFECTS {
        for (place, is_stored) in [("the run", false), ("`MemoryStore`", true)] {
            let (short, long) = (agent(effect, 100), agent(effect, 1000));
            let run = |agent, turns| run(runtime, agent, is_stored.then(MemoryStore::new).as_ref(), turns);
            // Ten short runs to a sample, so that both meet the same interruptions.
            let times =
                median_times(SAMPLES, [&mut || (0..10).for_each(|_| run(&short, 100)), &mut || run(&long, 1000)]);
            let [short, long] = times.map(|time| micros(time, 1000));
            println!("| run_growth | {call} | {place} | {short:.1} | {long:.1} | {:.2} | {GROWTH_BAR} |", long / short);
        }
    }
}

/// `probe` is a file on the disk under test. A bare sync of it is what each commit costs at the least.
fn added_by(runtime: &Runtime, row: &str, store: &SqlStore, mut probe: &fs::File) -> Result<(), Error> {
    for (call, effect) in EFFECTS {
        let agent = agent(effect, STORED_TURNS);
        let mut sync = || probe.write_all(&[0; 256]).and_then(|()| probe.sync_data()).expect("the disk failed");
        let times = median_times(
            SAMPLES,
            [
                &mut || run(runtime, &agent, Some(&MemoryStore::new()), STORED_TURNS),
                &mut || run(runtime, &agent, Some(store), STORED_TURNS),
                &mut || (0..STORED_TURNS).for_each(|_| sync()),
            ],
        );
        let [memory, stored, sync] = times.map(|time| micros(time, STORED_TURNS));
        let added = stored - memory;
        println!("| {row} | {call} | {memory:.0} | {stored:.0} | {added:.0} | {sync:.0} | {:.1} |", added / sync);
    }
    runtime.block_on(async {
        for id in store.conversations("bench").limit(10_000).await? {
            store.delete(&id).await.map_err(Error::internal)?;
        }
        Ok(())
    })
}

fn main() -> Result<(), BoxError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    growth(&runtime);

    let folder = env::temp_dir().join(format!("bench-runs-{}", fastrand::u64(..)));
    fs::create_dir(&folder)?;
    let probe = fs::File::create(folder.join("probe"))?;
    println!(
        "\n| row | call | µs a turn, `MemoryStore` | µs a turn, database | µs added | µs a bare sync | added, in syncs |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|");
    let sqlite = ("turn_sqlite", format!("sqlite:{}", folder.join("bench.db").display()));
    for (row, url) in [sqlite].into_iter().chain(env::args().nth(1).map(|url| ("turn_postgres", url))) {
        let _entered = runtime.enter();
        added_by(&runtime, row, &runtime.block_on(SqlStore::open(url))?, &probe)?;
    }
    Ok(fs::remove_dir_all(folder)?)
}
