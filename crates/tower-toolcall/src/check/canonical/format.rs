//! One spelling for each value of the formats that have several.

use uuid::Uuid;

/// `text` in the canonical spelling of a JSON Schema `format`, if it is of that format.
pub(super) fn respell(format: &str, text: &str) -> Option<String> {
    match format {
        "uuid" => Uuid::try_parse(text).ok().map(|uuid| uuid.to_string()),
        "date-time" | "partial-date-time" => date_time(text),
        _ => None,
    }
}

/// Two times with one instant and one offset show the same clock time, so no calendar is needed.
fn date_time(text: &str) -> Option<String> {
    let (date, rest) = text.split_once(['T', 't', ' ']).filter(|(date, _)| is_like(date, "0000-00-00"))?;
    let (time, offset) = rest.split_at(rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len()));
    let (clock, fraction) = time.split_once(['.', ',']).unwrap_or((time, "0"));
    let seconds = match clock {
        _ if fraction.is_empty() || !fraction.bytes().all(|digit| digit.is_ascii_digit()) => return None,
        _ if is_like(clock, "00:00:00") => "",
        _ if is_like(time, "00:00") => ":00",
        _ => return None,
    };
    let fraction = fraction.trim_end_matches('0');
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!("{date}T{clock}{seconds}{point}{fraction}{}", utc_offset(offset)?))
}

fn utc_offset(text: &str) -> Option<String> {
    let (hours, minutes) = match text {
        "" => return Some(String::new()),
        "Z" | "z" => ("00", "00"),
        _ if !text.starts_with(['+', '-']) => return None,
        _ if is_like(&text[1..], "00:00") => (&text[1..3], &text[4..]),
        _ if is_like(&text[1..], "0000") => (&text[1..3], &text[3..]),
        _ if is_like(&text[1..], "00") => (&text[1..], "00"),
        _ => return None,
    };
    Some(if (hours, minutes) == ("00", "00") { "Z".to_owned() } else { format!("{}{hours}:{minutes}", &text[..1]) })
}

/// Whether `text` is `model` with any digit for each `0`.
fn is_like(text: &str, model: &str) -> bool {
    text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).eq(model.bytes())
}
