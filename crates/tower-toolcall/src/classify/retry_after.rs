use std::time::{Duration, SystemTime};

use http::{
    HeaderMap,
    header::{DATE, RETRY_AFTER},
};

/// Over a century, and still safe to add to an `Instant`.
const LONGEST_WAIT: Duration = Duration::from_secs(u32::MAX as u64);

/// The wait that a response asks for, if it asks in a form that can be read.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name: &str| httpdate::parse_http_date(text(name)?).ok();

    let milliseconds = || Some(seconds(decimal(text("retry-after-ms")?)? / 1000.0));
    let delay = || Some(seconds(decimal(text(RETRY_AFTER.as_str())?)?));
    let until_date = || {
        let then = date(RETRY_AFTER.as_str())?;
        // The server's own clock, so that a difference between it and ours does not count.
        let now = date(DATE.as_str()).unwrap_or_else(SystemTime::now);
        Some(then.duration_since(now).unwrap_or_default())
    };
    milliseconds().or_else(delay).or_else(until_date).map(|wait| wait.min(LONGEST_WAIT))
}

/// Digits and a point only: `f64` alone would also take `-1`, `inf` and `NaN`.
fn decimal(text: &str) -> Option<f64> {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| text.parse().ok())?
}

fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count).unwrap_or(Duration::MAX)
}
