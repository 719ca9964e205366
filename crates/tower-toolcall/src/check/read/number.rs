use serde_json::{Number, Value};

use super::{Options, Read, Reader, cut_off};
use crate::{check::fault::Fault, util::text::shortened};

impl Reader<'_> {
    pub(super) fn number(&mut self) -> Result<Value, Fault> {
        // The token takes in operators too, so that `5*11` is refused whole.
        let is_part =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.' | b'*' | b'_' | b'%' | b'^');
        let rest = self.rest();
        let token = &rest[..rest.bytes().take_while(is_part).count()];
        if !matches!(rest.as_bytes().get(token.len()), Some(b',' | b'}' | b']' | b'\n'))
            && let Some(fault) = self.arithmetic()
        {
            return Err(fault);
        }
        // Most numbers are plain integers, which need no taking apart.
        if let [b'1'..=b'9', ..] = token.as_bytes()
            && let Ok(integer) = token.parse::<u64>()
        {
            self.at += token.len();
            return Ok(integer.into());
        }
        let Some((number, is_strict)) = parse(token) else {
            return Err(if token.len() == rest.len() && self.at > 0 {
                cut_off()
            } else {
                self.arithmetic().unwrap_or_else(|| not_a_number(token))
            });
        };
        if !is_strict {
            self.loosen("a plain JSON number")?;
        }
        self.at += token.len();
        if let Some(float) = number.as_f64().filter(|float| number.is_f64() && float.fract() == 0.0) {
            self.largest_whole_float = Some(float.abs().max(self.largest_whole_float.unwrap_or_default()));
        }
        // A short `20.0` is held exactly and prints as it was written, as an integer does.
        let prints_as_written = is_strict && (!number.is_f64() || (token.ends_with(".0") && token.len() <= 15));
        if !prints_as_written {
            self.note_spelling(token);
        }
        Ok(number.into())
    }

    /// The fault of a calculation that stands here in place of a number, such as `5 * 28` or `(1 + 2) / 3`.
    #[cold]
    pub(super) fn arithmetic(&self) -> Option<Fault> {
        let is_operator = |c: char| matches!(c, '+' | '-' | '*' | '/' | '^' | '%' | '×' | '÷');
        let is_part = |c: char| c.is_alphanumeric() || is_operator(c) || matches!(c, '.' | '(' | ')' | ' ' | '_');
        let (text, after) = self.rest().split_at(self.rest().find(|c| !is_part(c))?);
        let text =
            ["//", "/*"].into_iter().fold(text, |text, comment| text.split(comment).next().unwrap_or(text)).trim_end();
        // A sign, an exponent, a date and a telephone number have operators too, but no spaces around them.
        let calculates = text.contains(['*', '/', '^', '×', '÷', '(']) || text.contains(" + ") || text.contains(" - ");
        let is_value = after.starts_with([',', '}', ']', '\n', '\r']) && text.contains(|c: char| c.is_ascii_digit());
        (self.at > 0 && calculates && is_value).then(|| {
            let text = shortened(text, 40);
            let advice = "work it out and write the result as one plain number (or, if it is text, put it in quotes)";
            Fault::new(format!("{text} is not a JSON number; {advice}"))
        })
    }
}

/// The number that `text` is, if it is exactly a JSON number.
pub(crate) fn json_number(text: &str) -> Option<Read> {
    let options = Options { max_depth: 0, strict: true, keep_spelling: true };
    parse(text).and_then(|_| super::read(text, options).ok())
}

/// A JSON5 number that is finite, and whether it is strict JSON too.
fn parse(token: &str) -> Option<(Number, bool)> {
    let parts = Parts::of(token)?;
    let integer = match parts.hex {
        Some(digits) => Some(signed(u64::from_str_radix(digits, 16).ok()?, parts.negative)?),
        // Minus zero is a float, as it is to serde_json.
        None if parts.is_integer() && token != "-0" => {
            parts.whole.parse().ok().and_then(|size| signed(size, parts.negative))
        }
        None => None,
    };
    let number = integer.or_else(|| Number::from_f64(token.parse().ok()?))?;
    let is_strict =
        !token.starts_with('+') && parts.hex.is_none() && !parts.whole.is_empty() && parts.fraction != Some("");
    Some((number, is_strict))
}

/// The 64-bit integer that a decimal token is exactly, such as 4 for `4.0` and 1000 for `1e3`.
pub(crate) fn exact_integer(token: &str) -> Option<Number> {
    let parts = Parts::of(token)?;
    let fraction = parts.fraction.unwrap_or_default();
    let digits = format!("{}{fraction}", parts.whole);
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(0.into());
    }
    let exponent = parts.exponent.map_or(Some(0), |exponent| exponent.parse::<i64>().ok())?;
    let zeros = exponent.checked_add((digits.len() - significant.len()) as i64 - fraction.len() as i64)?;
    let size = significant.parse::<u64>().ok()?.checked_mul(10u64.checked_pow(zeros.try_into().ok()?)?)?;
    signed(size, parts.negative)
}

/// Whether `token` is an integer whose digits `float` does not keep.
pub(crate) fn is_long_integer(token: &str, float: f64) -> bool {
    Parts::of(token).is_some_and(|parts| parts.is_integer() && parts.whole != float.abs().to_string())
}

fn signed(size: u64, negative: bool) -> Option<Number> {
    if negative { 0i64.checked_sub_unsigned(size).map(Number::from) } else { Some(size.into()) }
}

#[derive(Default)]
struct Parts<'a> {
    negative: bool,
    hex: Option<&'a str>,
    whole: &'a str,
    fraction: Option<&'a str>,
    exponent: Option<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(token: &'a str) -> Option<Self> {
        let negative = token.starts_with('-');
        let unsigned = token.strip_prefix(['-', '+']).unwrap_or(token);
        let all_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let has_leading_zero = |whole: &str| whole.len() > 1 && whole.starts_with('0');
        if all_digits(unsigned) {
            return (!unsigned.is_empty() && !has_leading_zero(unsigned)).then(|| Self {
                negative,
                whole: unsigned,
                ..Self::default()
            });
        }
        if let Some(hex) = unsigned.strip_prefix("0x").or_else(|| unsigned.strip_prefix("0X")) {
            return hex.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| Self {
                negative,
                hex: Some(hex),
                ..Self::default()
            });
        }
        let split =
            |text: &'a str, at: &[char]| text.split_once(at).map_or((text, None), |(head, tail)| (head, Some(tail)));
        let (mantissa, exponent) = split(unsigned, &['e', 'E']);
        let (whole, fraction) = split(mantissa, &['.']);
        let is_number = all_digits(whole) && !has_leading_zero(whole) && fraction.is_none_or(all_digits);
        is_number.then_some(Self { negative, hex: None, whole, fraction, exponent })
    }

    fn is_integer(&self) -> bool {
        self.hex.is_none() && self.fraction.is_none() && self.exponent.is_none()
    }
}

fn not_a_number(token: &str) -> Fault {
    if token.parse::<f64>().is_ok_and(|float| !float.is_finite()) {
        return not_finite(token);
    }
    let token = shortened(token, 40);
    Fault::new(format!("{token} is not a JSON number; write the number itself, or put text in double quotes"))
}

pub(super) fn not_finite(token: &str) -> Fault {
    Fault::new(format!("{} is not a finite number; give one that is", shortened(token, 40)))
}
