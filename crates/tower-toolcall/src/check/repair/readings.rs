//! The other ways to read a string, a number or a boolean that fails as given.

use std::rc::Rc;

use serde_json::Value;

use super::{At, Finding, Fix, Miss, Walk, fix::Interpretation, scalar::may_be_rounded};
use crate::{
    RepairKind,
    check::{
        fault::Fault,
        names::folded_member,
        read::{Options, Read, Spelling, json_number, read},
        shape::{Demand, Types},
    },
};

impl<'s> Walk<'s> {
    pub(super) fn reread(&mut self, at: At<'_>, demand: &Demand<'s>, as_given: Finding) -> Finding {
        let readings = match self.readings(at, demand) {
            Ok(readings) => readings,
            Err(fault) if as_given.miss == Miss::Kind => {
                return at
                    .fault(Miss::None, || format!("{} is a string, and inside it {}", at.shown(), fault.message()));
            }
            Err(_) => return as_given,
        };
        let (mut sound, mut closest) = (Vec::new(), as_given);
        for reading in readings {
            let mut finding =
                self.as_given(At { value: &reading.read.value, spelling: &reading.read.spelling, ..at }, demand);
            if finding.is_sound() {
                finding.is_repaired = true;
                finding.fix = Fix::Reread(Rc::new(reading), Rc::new(finding.fix));
                sound.push(finding);
            } else if finding.miss < closest.miss {
                closest = finding;
            }
        }
        match sound.len() {
            0 => closest,
            1 => sound.remove(0),
            _ => Finding { ambiguities: closest.fault_count, ..closest },
        }
    }

    fn readings(&mut self, at: At<'_>, demand: &Demand<'s>) -> Result<Vec<Interpretation>, Fault> {
        let types = demand.types();
        let mut readings = Vec::new();
        match at.value {
            Value::String(text) => {
                let boolean = || [true, false].into_iter().find(|value| text.eq_ignore_ascii_case(&value.to_string()));
                let scalar = json_number(text).or_else(|| boolean().map(|value| plain(value.into()))).map(Rc::new);
                let held = if scalar.is_none() { self.unquote(at, text, types)? } else { scalar };
                readings.extend(held.map(|read| {
                    let repairs = [RepairKind::FromString].into_iter().chain(read.loose.then_some(RepairKind::Syntax));
                    Interpretation { repairs: repairs.collect(), read }
                }));
                readings
                    .extend(members_like(text, demand).map(|member| reading(member.clone(), &[RepairKind::Member])));
            }
            Value::Number(_) if may_be_rounded(at) => {}
            // Where anything goes, a number is not made a string merely because it is too long.
            Value::Number(_) | Value::Bool(_) if types.meets(Types::STRING) && types != Types::ANY => {
                let text = at.spelling.text(at.value);
                if demand.members().is_none_or(|members| members.iter().any(|member| *member == text)) {
                    readings.push(reading(text.into(), &[RepairKind::ToString]));
                } else {
                    let repairs = [RepairKind::ToString, RepairKind::Member];
                    readings.extend(members_like(&text, demand).map(|member| reading(member.clone(), &repairs)));
                }
            }
            _ => {}
        }
        Ok(readings)
    }

    /// The array or object in a string, if one is wanted and the string starts like one.
    fn unquote(&mut self, at: At<'_>, text: &str, types: Types) -> Result<Option<Rc<Read>>, Fault> {
        let starts_like = match text.trim_start().as_bytes() {
            [b'[', ..] => Types::ARRAY,
            [b'{', ..] => Types::OBJECT,
            [b'`', b'`', b'`', ..] => Types::ARRAY | Types::OBJECT,
            _ => Types::NONE,
        };
        if !types.meets(starts_like) {
            return Ok(None);
        }
        let options = Options { max_depth: self.reading.max_depth - at.depth, strict: false, keep_spelling: true };
        let read = self.unquoted.entry(at.value).or_insert_with(|| read(text, options).map(Rc::new)).clone()?;
        Ok(starts_like.meets(Types::of(&read.value)).then_some(read))
    }
}

fn members_like<'s>(text: &str, demand: &Demand<'s>) -> impl Iterator<Item = &'s Value> + use<'s> {
    let members = demand.members().unwrap_or_default();
    let folded = if members.is_empty() { String::new() } else { folded_member(text) };
    let is_like = move |member: &Value| member.as_str().is_some_and(|member| folded_member(member) == folded);
    // An enum may list a member twice, which is still one reading.
    members
        .iter()
        .enumerate()
        .filter(move |(at, member)| is_like(member) && !members[..*at].contains(member))
        .map(|(_, member)| member)
}

fn plain(value: Value) -> Read {
    Read { value, spelling: Spelling::Plain, loose: false, largest_whole_float: None }
}

fn reading(value: Value, repairs: &[RepairKind]) -> Interpretation {
    Interpretation { read: Rc::new(plain(value)), repairs: repairs.to_vec() }
}
