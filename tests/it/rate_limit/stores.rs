use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use tokio::time::Instant;
use tower::BoxError;
use tower_toolcall::{
    Effect::ReadOnly,
    layer::{
        RateLimitLayer,
        rate_limit::{Admission, Rate, RateLimitStore},
    },
};

use super::limits::admitted;
use crate::support::*;

pub struct Unreachable;

impl RateLimitStore for Unreachable {
    async fn take(&self, _: &str, _: Rate) -> Result<Admission, BoxError> {
        Err("connection refused".into())
    }
}

/// Admits this many calls, and then never answers.
struct HangsAfter(u32, AtomicU32);

impl RateLimitStore for HangsAfter {
    async fn take(&self, _: &str, _: Rate) -> Result<Admission, BoxError> {
        if self.1.fetch_add(1, SeqCst) < self.0 { Ok(Admission::Admitted) } else { std::future::pending().await }
    }
}

#[tokio::test(start_paused = true)]
async fn without_its_store_a_replica_applies_the_limit_itself() {
    let layer = RateLimitLayer::new(3, secs(3600)).store(Unreachable, "test");
    assert_eq!(admitted(&Upstream::new([Act::Answer]).tool(ReadOnly).layer(layer), 5, || call(0)).await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_hangs_brings_no_new_burst_and_holds_no_call_past_its_deadline() {
    let layer = RateLimitLayer::new(3, secs(3600)).store(HangsAfter(2, 0.into()), "test");
    let tool = Upstream::new([Act::Answer]).tool(ReadOnly).layer(layer);
    assert_eq!(admitted(&tool, 5, || call(0)).await, 3);

    let deadline = Instant::now() + ms(100);
    assert!(send(&tool, call(0).with_deadline(deadline)).await.is_err());
    assert_eq!(Instant::now(), deadline);
}
