//! The wait that an error's body asks for.

use std::time::Duration;

/// What comes before a wait, and the seconds in its unit if it names none. Fields come first, as they are exact.
const LEADS: [(&str, Option<f64>); 9] = [
    ("retrydelay", Some(1.0)),
    ("retry_delay", Some(1.0)),
    ("retry_after_ms", Some(0.001)),
    ("retry_after_seconds", Some(1.0)),
    ("retry_after", Some(1.0)),
    ("retryafter", Some(1.0)),
    ("try again in", None),
    ("retry in", None),
    ("retry after", None),
];

/// The body is searched as text, since a gateway may quote its upstream's JSON in a string.
pub(super) fn wait_in(body: &str) -> Option<Duration> {
    let body = body.to_ascii_lowercase();
    LEADS.into_iter().find_map(|(lead, unit)| {
        let (_, rest) = body.split_once(lead)?;
        duration(rest.trim_start_matches(['\\', '"', ':', ' ', '\n']), unit)
    })
}

/// Reads `3.5s`, `1m26.4s`, `250ms` or `20 seconds` from the start of `text`.
fn duration(mut text: &str, default_unit: Option<f64>) -> Option<Duration> {
    let mut seconds = None;
    loop {
        let (number, rest) = split_while(text, |c| c.is_ascii_digit() || c == '.');
        let (unit, rest) = split_while(rest.trim_start_matches(' '), |c| c.is_ascii_alphabetic());
        let unit = match unit {
            "" => default_unit,
            "ms" | "millisecond" | "milliseconds" => Some(0.001),
            "s" | "sec" | "second" | "seconds" => Some(1.0),
            "m" | "min" | "minute" | "minutes" => Some(60.0),
            "h" | "hour" | "hours" => Some(3600.0),
            _ => None,
        };
        let Some((number, unit)) = number.parse::<f64>().ok().zip(unit) else { break };
        (seconds, text) = (Some(seconds.unwrap_or(0.0) + number * unit), rest);
    }
    Duration::try_from_secs_f64(seconds?).ok()
}

fn split_while(text: &str, is_in: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !is_in(c)).unwrap_or(text.len()))
}
