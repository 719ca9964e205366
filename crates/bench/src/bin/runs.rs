//! How the cost of a turn grows with the length of its run, and what a database adds to it: `runs [POSTGRES_URL]`.

use std::{env, fs, io::Write};

use bench::{
    median_times,
    runs::{self, EFFECTS, SAMPLES, agent, micros, run},
};
use tokio::runtime::Runtime;
use tower::BoxError;
use tower_toolcall::{
    Error,
    conversation::{ConversationStore, MemoryStore},
};
use tower_toolcall_sql::SqlStore;

const STORED_TURNS: usize = 100;

fn growth(runtime: &Runtime) {
    println!("| row | call | kept in | µs a turn, 100 turns | µs a turn, 1,000 turns | ratio |");
    println!("|---|---|---|--:|--:|--:|");
    for (call, place, [short, long]) in runs::growth(runtime) {
        println!("| run_growth | {call} | {place} | {short:.1} | {long:.1} | {:.2} |", long / short);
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
