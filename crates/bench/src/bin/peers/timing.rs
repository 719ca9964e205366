//! Turns one call into a batch that is long enough to time, and batches into rows.

use std::hint::black_box;

use bench::{median_times, work::runtime};

const SAMPLES: usize = 75;
const BATCH: usize = 2_500;

/// Nanoseconds for one call of ours, and for what it is compared with.
pub struct Row {
    pub name: String,
    pub ours: f64,
    pub other: f64,
}

impl Row {
    pub fn new(name: &str, yields: bool, [ours, other]: [f64; 2]) -> Self {
        Self { name: format!("{name}{}", if yields { "_yielding" } else { "" }), ours, other }
    }

    pub fn ratio(&self) -> f64 {
        self.ours / self.other
    }
}

/// A job that makes [`BATCH`] calls, one after another.
pub fn batch(mut call: impl AsyncFnMut()) -> impl FnMut() {
    let runtime = runtime();
    move || {
        runtime.block_on(async {
            for _ in 0..BATCH {
                call().await;
            }
        })
    }
}

/// The median nanoseconds of one call in each batch.
pub fn per_call<const N: usize>(batches: [&mut dyn FnMut(); N]) -> [f64; N] {
    median_times(SAMPLES, batches).map(|time| time.as_secs_f64() * 1e9 / BATCH as f64)
}

/// Shows whether tokio's `test-util`, which the paused rows need, made the clock dearer for the timed ones.
pub fn clock() -> Row {
    let mut tokio = batch(async || _ = black_box(tokio::time::Instant::now()));
    let mut std = batch(async || _ = black_box(std::time::Instant::now()));
    Row::new("tokio_clock_vs_std", false, per_call([&mut tokio, &mut std]))
}
