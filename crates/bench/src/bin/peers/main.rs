//! Measures this library and its peers on the same work. `docs/performance.md` says what each row is.

mod dispatch;
mod layers;
mod rig;
mod rmcp;
mod timing;
mod turn;

use std::process::{Command, Stdio};

/// Builds and runs the binary that counts the heap, and gives its lines.
///
/// It is built without rig's `preserve_order`, as serde_json's default map is the larger for a few keys.
fn heap_rows() -> String {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let output = Command::new(env!("CARGO"))
        .args(["run", "--quiet", "--release", "--no-default-features", "--bin", "heap", "--manifest-path", manifest])
        .stderr(Stdio::inherit())
        .output()
        .expect("cargo should start");
    assert!(output.status.success(), "the heap benchmark failed");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn main() {
    let mut timed = Vec::new();
    for yields in [false, true] {
        timed.extend([layers::stack(yields), layers::contended_breaker(yields)]);
        timed.extend(dispatch::beside_peers(yields));
    }
    timed.extend(dispatch::growth());
    timed.extend([turn::beside_rig(), turn::run_growth(), timing::clock()]);

    println!("| name | ns | over ns | ratio |\n|---|--:|--:|--:|");
    for row in &timed {
        println!("| `{}` | {:.0} | {:.0} | {:.2} |", row.name, row.ours, row.other, row.ratio());
    }
    println!();
    for row in &timed {
        println!("{} {:.3}", row.name, row.ratio());
    }
    print!("{}", heap_rows());

    // These come last, as they pause the clock.
    bench::paused::print_rows();
}
