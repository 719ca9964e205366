//! Measures time and memory for the benchmarks in `src/bin`.

pub mod paused;
pub mod runs;
pub mod work;

use std::time::{Duration, Instant};

use peak_alloc::PeakAlloc;

/// The median time of each job. The jobs take turns, so a change in the machine's load falls on all alike.
pub fn median_times<const N: usize>(samples: usize, mut jobs: [&mut dyn FnMut(); N]) -> [Duration; N] {
    let mut times = [(); N].map(|()| Vec::with_capacity(samples));
    for _ in 0..samples {
        for (job, times) in jobs.iter_mut().zip(&mut times) {
            // An untimed run first, so that a job does not pay for the heap and caches that the last one left.
            job();
            let start = Instant::now();
            job();
            times.push(start.elapsed());
        }
    }
    times.map(|mut times| *times.select_nth_unstable(samples / 2).1)
}

/// The most heap that `job` holds at once, in bytes. The binary must make [`PeakAlloc`] its global allocator.
pub fn peak_bytes(job: impl FnOnce()) -> usize {
    PeakAlloc.reset_peak_usage();
    let before = PeakAlloc.current_usage();
    job();
    PeakAlloc.peak_usage() - before
}
