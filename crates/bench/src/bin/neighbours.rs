//! The rows on a paused clock, each with one thing about its work changed, to show where the defaults stop helping.

use std::time::Duration;

use bench::paused::{
    Side, faults,
    overload::{self, Scene},
    tail::{self, Latencies},
};

const SIDES: [Side; 2] = [Side::Ours, Side::Peer];

fn print_row(change: &str, values: &[f64]) {
    println!("| {change} |{}", String::from_iter(values.iter().map(|value| format!(" {value:.3} |"))));
}

fn main() {
    let usual = overload::USUAL;
    println!("| overload, changed to | our goodput | the peer's |\n|---|--:|--:|");
    for (change, scene) in [
        ("4 workers, then 2", Scene { workers: [4, 2], ..usual }),
        ("100 workers, then 50", Scene { workers: [100, 50], ..usual }),
        ("20 workers, then 4", Scene { workers: [20, 4], ..usual }),
        ("10 workers, then 20, under the same calls", Scene { workers: [10, 20], load: 2.0 * usual.load, ..usual }),
        ("requests of 0 to 100 ms", Scene { spread: 1.0, ..usual }),
        ("requests of about 2 s, for 40 minutes", Scene { latency: Duration::from_secs(2), ..usual }),
        ("1.2 times the capacity", Scene { load: 1.2, ..usual }),
    ] {
        print_row(change, &SIDES.map(|side| overload::goodput(scene, side)));
    }

    let usual = tail::USUAL;
    println!("\n| hedging, changed to | our p99 | our load | the peer's p99 | its load |\n|---|--:|--:|--:|--:|");
    for (change, latencies) in [
        ("4.5% slow", Latencies { slow_share: 0.045, ..usual }),
        ("10% slow", Latencies { slow_share: 0.1, ..usual }),
        ("all ten times as long", Latencies { usual: usual.usual * 10, slow: usual.slow * 10, ..usual }),
        ("all a tenth as long", Latencies { usual: usual.usual / 10, slow: usual.slow / 10, ..usual }),
    ] {
        print_row(change, SIDES.map(|side| tail::run(latencies, side)).map(|it| [it.p99, it.load]).as_flattened());
    }

    println!("\n| the quiet service, changed to | we answer | our load | the peer answers | its load |");
    println!("|---|--:|--:|--:|--:|");
    for (change, failure_rate, between_calls) in [
        ("one call a second", 0.5, Duration::from_secs(1)),
        ("one call a minute", 0.5, Duration::from_secs(60)),
        ("70% failing", 0.7, faults::QUIET),
        ("all failing", 1.0, faults::QUIET),
    ] {
        let outcomes = SIDES.map(|side| faults::run(failure_rate, between_calls, side));
        print_row(change, outcomes.map(|it| [it.answered, it.load]).as_flattened());
    }
}
