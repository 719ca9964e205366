//! Reads JSON as models write it: also fenced, as JSON5, or with Python's literals.
//!
//! Strict JSON is read here too, as serde_json would hide a duplicate key and round a long integer.

mod number;
mod spelling;
mod string;

use std::borrow::Cow;

use serde_json::{Map, Value, map::Entry};

pub(super) use self::{
    number::{exact_integer, is_long_integer, json_number},
    spelling::Spelling,
};
use super::fault::Fault;
use crate::arguments::verbatim;

/// A value, and how it was written.
#[derive(Debug)]
pub(crate) struct Read {
    pub(crate) value: Value,
    pub(super) spelling: Spelling,
    /// The text was not strict JSON.
    pub(super) loose: bool,
    /// A validator cannot tell whether a whole float was written as an exact integer.
    pub(super) largest_whole_float: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) max_depth: usize,
    pub(super) strict: bool,
    /// Only repair needs it, so the first reading goes without.
    pub(super) keep_spelling: bool,
}

#[inline]
pub(super) fn read(text: &str, options: Options) -> Result<Read, Fault> {
    let mut reader =
        Reader { text, at: 0, options, spelling: Spelling::Plain, loose: false, largest_whole_float: None };
    reader.skip_space()?;
    let fenced = reader.open_fence()?;
    let mut value = Value::Null;
    reader.value(0, &mut value)?;
    reader.skip_space()?;
    if fenced {
        reader.close_fence()?;
    }
    if reader.at < text.len() {
        return Err(reader.unexpected("nothing more after the value"));
    }
    Ok(Read { value, spelling: reader.spelling, loose: reader.loose, largest_whole_float: reader.largest_whole_float })
}

pub(super) fn too_deep(max_depth: usize) -> Fault {
    Fault::of_whole(format!("the value is nested more than {max_depth} levels deep, which is the limit"))
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    options: Options,
    /// That of the value which was read last, until the array or object around it takes it.
    spelling: Spelling,
    loose: bool,
    largest_whole_float: Option<f64>,
}

impl<'a> Reader<'a> {
    /// Reads into `place`, as moving a `Value` through each caller costs more than reading a short one.
    fn value(&mut self, depth: usize, place: &mut Value) -> Result<(), Fault> {
        match self.peek() {
            Some(b'{' | b'[') if depth >= self.options.max_depth => return Err(too_deep(self.options.max_depth)),
            Some(b'{') => *place = Value::Object(self.object(depth + 1)?),
            Some(b'[') => *place = Value::Array(self.array(depth + 1)?),
            Some(b'"' | b'\'') => *place = Value::String(self.string()?.into_owned()),
            Some(b'0'..=b'9' | b'-' | b'+' | b'.') => *place = self.number()?,
            _ => *place = self.literal()?,
        }
        Ok(())
    }

    fn object(&mut self, depth: usize) -> Result<Map<String, Value>, Fault> {
        let (mut object, mut spelling) = (Map::new(), Spelling::Plain);
        while self.next_part(b'}', object.is_empty())? {
            let key = self.key()?;
            self.skip_space()?;
            if !self.eat(":") {
                return Err(self.unexpected("`:` after the key"));
            }
            self.skip_space()?;
            let Entry::Vacant(entry) = object.entry(&*key) else {
                return Err(Fault::new("this key is given more than once; give it once").within(&key));
            };
            self.value(depth, entry.insert(Value::Null)).map_err(|fault| fault.within(&key))?;
            spelling.set(|| key.to_string(), &mut self.spelling);
        }
        self.spelling = spelling;
        Ok(object)
    }

    fn array(&mut self, depth: usize) -> Result<Vec<Value>, Fault> {
        let (mut items, mut spelling) = (Vec::new(), Spelling::Plain);
        while self.next_part(b']', items.is_empty())? {
            let index = items.len();
            self.value(depth, items.push_mut(Value::Null)).map_err(|fault| fault.within(&index.to_string()))?;
            spelling.set(|| index.to_string(), &mut self.spelling);
        }
        self.spelling = spelling;
        Ok(items)
    }

    /// Steps over the bracket or comma before a part. Gives `false` after the closing bracket.
    #[inline]
    fn next_part(&mut self, close: u8, is_first: bool) -> Result<bool, Fault> {
        self.at += usize::from(is_first);
        self.skip_space()?;
        if !is_first && self.peek() != Some(close) {
            if !self.eat(",") {
                return Err(self.unexpected(&format!("`,` or `{}`", char::from(close))));
            }
            self.skip_space()?;
            if self.peek() == Some(close) {
                self.loosen("a value after the comma")?;
            }
        }
        let closed = self.peek() == Some(close);
        self.at += usize::from(closed);
        Ok(!closed)
    }

    #[inline]
    fn key(&mut self) -> Result<Cow<'a, str>, Fault> {
        const WANTED: &str = "a key in double quotes";
        if matches!(self.peek(), Some(b'"' | b'\'')) {
            return self.string();
        }
        let word = self.word();
        if word.chars().next().is_none_or(char::is_numeric) {
            return Err(self.unexpected(WANTED));
        }
        self.loosen(WANTED)?;
        self.at += word.len();
        Ok(word.into())
    }

    fn literal(&mut self) -> Result<Value, Fault> {
        let word = self.word();
        let value = match word {
            "true" | "True" => Value::Bool(true),
            "false" | "False" => Value::Bool(false),
            "null" | "None" => Value::Null,
            "NaN" | "Infinity" | "nan" | "inf" => return Err(number::not_finite(word)),
            _ if self.at > 0 && word.len() == self.rest().len() => return Err(cut_off()),
            _ => {
                return Err(self
                    .arithmetic()
                    .unwrap_or_else(|| self.unexpected("a JSON value (a string needs quotes)")));
            }
        };
        if word.starts_with(char::is_uppercase) {
            self.loosen("`true`, `false` or `null`")?;
            self.note_spelling(word);
        }
        self.at += word.len();
        Ok(value)
    }

    #[inline]
    fn skip_space(&mut self) -> Result<(), Fault> {
        loop {
            match self.peek() {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                Some(b'/' | 0x0b | 0x0c | 0x80..) => return self.skip_loose_space(),
                _ => return Ok(()),
            }
        }
    }

    /// Also skips comments, and the spaces that only JSON5 allows.
    #[cold]
    fn skip_loose_space(&mut self) -> Result<(), Fault> {
        loop {
            let skipped = match self.peek() {
                Some(b' ' | b'\n' | b'\r' | b'\t') => {
                    self.at += 1;
                    continue;
                }
                Some(b'/') if self.rest().starts_with("//") => {
                    self.rest().find(['\n', '\r']).unwrap_or(self.rest().len())
                }
                Some(b'/') if self.rest().starts_with("/*") => self.rest()[2..].find("*/").ok_or_else(cut_off)? + 4,
                Some(0x0b | 0x0c | 0x80..) => match self.rest().chars().next() {
                    Some(c) if c.is_whitespace() || c == '\u{feff}' => c.len_utf8(),
                    _ => return Ok(()),
                },
                _ => return Ok(()),
            };
            self.loosen("plain JSON")?;
            self.at += skipped;
        }
    }

    fn open_fence(&mut self) -> Result<bool, Fault> {
        if !self.rest().starts_with("```") {
            return Ok(false);
        }
        self.loosen("plain JSON, with no code fence")?;
        self.skip_while(|c| c == '`');
        let language = self.word();
        if language.starts_with(char::is_alphabetic) && !matches!(language, "true" | "false" | "null") {
            self.at += language.len();
        }
        self.skip_space()?;
        Ok(true)
    }

    fn close_fence(&mut self) -> Result<(), Fault> {
        if !self.eat("```") {
            return Err(self.unexpected("the end of the code fence"));
        }
        self.skip_while(|c| c == '`');
        self.skip_space()
    }

    /// Notes that the text here is not strict JSON, which would have had `wanted`.
    fn loosen(&mut self, wanted: &str) -> Result<(), Fault> {
        self.loose = true;
        if self.options.strict { Err(self.unexpected(wanted)) } else { Ok(()) }
    }

    fn unexpected(&self, wanted: &str) -> Fault {
        // The text may also stop half-way through the mark of a comment or a fence.
        if matches!(self.rest(), "" | "/" | "`" | "``") {
            return cut_off();
        }
        let found = verbatim(&self.rest()[..self.rest().floor_char_boundary(20)]);
        let before = &self.text[self.text.ceil_char_boundary(self.at.saturating_sub(20))..self.at];
        let place = if before.is_empty() { "at the start".to_owned() } else { format!("after {}", verbatim(before)) };
        Fault::new(format!("this is not valid JSON: {place}, expected {wanted} but found {found}"))
    }

    fn note_spelling(&mut self, token: &str) {
        if self.options.keep_spelling {
            self.spelling = Spelling::Token(token.into());
        }
    }

    fn word(&self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '$').unwrap_or(rest.len())]
    }

    fn skip_while(&mut self, skip: impl Fn(char) -> bool) {
        self.at = self.text.len() - self.rest().trim_start_matches(skip).len();
    }

    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        let found = self.text.as_bytes()[self.at..].starts_with(token.as_bytes());
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }
}

fn cut_off() -> Fault {
    Fault::new("the JSON is cut off before its end; send all of it, or less if it is too long")
}
