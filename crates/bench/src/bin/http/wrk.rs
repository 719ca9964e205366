//! Runs wrk with one of the scripts beside this file.

use std::process::{Command, Stdio};

/// wrk's report on 256 connections. It panics if a connection failed or a request timed out.
pub fn wrk(script: &str, url: &str, seconds: u64, arguments: &[&str]) -> String {
    let output = Command::new("wrk")
        .args(["--threads=1", "--connections=256", "--timeout=15s", &format!("--duration={seconds}s")])
        .arg(format!("--script={}/src/bin/http/{script}", env!("CARGO_MANIFEST_DIR")))
        .args([url, "--"])
        .args(arguments)
        .stderr(Stdio::inherit())
        .output()
        .expect("wrk is installed");
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && !report.contains("Socket errors"), "{report}");
    report
}
