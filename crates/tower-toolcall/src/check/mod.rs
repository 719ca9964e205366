//! Reads, repairs, validates and explains arguments.
//!
//! Text goes in, and out comes a value that satisfies the schema, or a list of problems. Valid
//! input is read and validated, and is walked only if a float in it, such as `4.0`, may have to be an integer.

mod advice;
mod canonical;
mod explain;
mod fault;
mod measure;
pub(crate) mod names;
mod pattern;
mod read;
mod repair;
mod result;
mod schema;
mod shape;
mod written;

use std::sync::Arc;

use jsonschema::Validator;
use serde_json::{Map, Value};

use self::{
    canonical::Spellings,
    fault::Fault,
    measure::{measure, too_large},
    read::{Options, Read, Spelling, read},
    repair::{Finding, MAX_PROBLEMS},
    shape::Shape,
};
pub(crate) use self::{repair::Holes, result::ResultShape, schema::as_parameters, shape::Types, written::Written};
use crate::{
    Arguments, Error, ErrorKind, Problem, Repair, RepairKind,
    arguments::SharedSchema,
    arguments::{Given, as_given},
    call::{Binding, Parameters, Reading},
    definition::Absence,
    util::text::shortened,
};

/// A compiled schema.
#[derive(Debug)]
pub(crate) struct Checker {
    validator: Validator,
    shape: Arc<Shape>,
    /// What the arguments that pass remember of this schema.
    spellings: SharedSchema,
}

impl Parameters for Checker {
    fn accept(&self, arguments: Arguments, reading: Reading) -> Option<Arguments> {
        self.check_quietly(arguments, reading).ok()
    }

    fn instead_of(&self, pointer: &str) -> Option<String> {
        self.shape.types_at(pointer).err()
    }
}

impl Checker {
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        Self::of_parameters(schema, &Absence::default())
    }

    pub(crate) fn of_parameters(schema: &Value, absence: &Absence) -> Result<Self, String> {
        measure(schema, Reading { max_bytes: usize::MAX, max_depth: Reading::DEEPEST, strict: true })
            .map_err(|fault| fault.message().to_owned())?;
        let validator = schema::compile(schema)?;
        let shape = Arc::new(Shape::new(schema, validator.draft())?);
        for pointer in &absence.significant {
            let mistake = |why| format!("the significant defaults at {pointer:?} are not there: {why}");
            if !pointer.is_empty() && !pointer.starts_with('/') {
                return Err(mistake("a JSON Pointer starts with `/`".into()));
            }
            shape.types_at(pointer).map_err(|instead| mistake(format!("the schema {instead}")))?;
        }
        Ok(Self { validator, spellings: Arc::new(Box::new(Spellings::new(shape.clone(), absence))), shape })
    }

    pub(crate) fn check(&self, arguments: Arguments, binding: &Binding) -> Result<Arguments, Error> {
        if arguments.passed(&self.spellings) {
            return Ok(arguments);
        }
        let checked = self.check_quietly(arguments, binding.reading)?;
        checked.repairs().iter().for_each(|repair| crate::telemetry::repaired(&binding.definition, repair));
        Ok(checked)
    }

    pub(crate) fn check_quietly(&self, arguments: Arguments, reading: Reading) -> Result<Arguments, Error> {
        if arguments.passed(&self.spellings) {
            return Ok(arguments);
        }
        let mut repairs = Vec::new();
        let checked = match arguments.given() {
            Given::Text(text) => self.check_text(text, reading, &mut repairs),
            Given::Value(value) => match measure(value, reading) {
                Ok(has_whole_float)
                    if !(has_whole_float && self.shape.wants_integers) && self.validator.is_valid(value) =>
                {
                    Ok(arguments.into_value())
                }
                Ok(_) => self.repair_arguments(arguments.into_value(), &Spelling::Plain, reading, &mut repairs),
                Err(fault) => Err(vec![fault.into()]),
            },
        };
        let value = checked.map_err(|problems| Error::from(ErrorKind::InvalidArguments).with_problems(problems))?;
        Ok(Arguments::checked(value, self.spellings.clone(), repairs))
    }

    /// Checks a value that is not a function's arguments, and may be of any type.
    pub(crate) fn check_written(&self, written: Written, reading: Reading) -> Result<Value, Vec<Problem>> {
        self.repair(written.value, &written.spelling, reading, &mut Vec::new())
    }

    /// Checks and repairs all but the holes. The whole has to be checked once they are filled.
    pub(crate) fn check_around(
        &self,
        written: &Written,
        holes: &Holes,
        reading: Reading,
    ) -> Result<Value, Vec<Problem>> {
        let finding = repair::inspect(&self.shape, &written.value, &written.spelling, holes, reading);
        Ok(without_faults(finding)?.fix.applied_to(&written.value))
    }

    fn check_text(&self, text: &str, reading: Reading, repairs: &mut Vec<Repair>) -> Result<Value, Vec<Problem>> {
        if text.len() <= reading.max_bytes && text.chars().all(char::is_whitespace) {
            if reading.strict {
                return Err(vec![Problem::new("the arguments are blank; give an object, or {} for none")]);
            }
            return self.repair_arguments(Value::Null, &Spelling::Plain, reading, repairs);
        }
        let first = read_text(text, reading, false).map_err(|fault| vec![fault.into()])?;
        if first.loose {
            repairs.push(Repair::new("", RepairKind::Syntax));
        }
        let is_in_doubt =
            first.largest_whole_float.is_some_and(|size| self.shape.wants_integers || size >= i64::MAX as f64);
        if !is_in_doubt && self.validator.is_valid(&first.value) {
            return Ok(first.value);
        }
        drop(first);
        let Read { value, spelling, .. } = read_text(text, reading, true).map_err(|fault| vec![fault.into()])?;
        self.repair_arguments(value, &spelling, reading, repairs)
    }

    fn repair_arguments(
        &self,
        value: Value,
        spelling: &Spelling,
        reading: Reading,
        repairs: &mut Vec<Repair>,
    ) -> Result<Value, Vec<Problem>> {
        if value.is_null() && !reading.strict {
            repairs.push(Repair::new("", RepairKind::Empty));
            return self.repair(Map::new().into(), &Spelling::Plain, reading, repairs);
        }
        self.repair(value, spelling, reading, repairs)
    }

    fn repair(
        &self,
        mut value: Value,
        spelling: &Spelling,
        reading: Reading,
        repairs: &mut Vec<Repair>,
    ) -> Result<Value, Vec<Problem>> {
        without_faults(repair::inspect(&self.shape, &value, spelling, &Holes::new(), reading))?
            .fix
            .apply(&mut value, repairs);
        if self.validator.is_valid(&value) {
            return Ok(value);
        }
        // Only the keywords that repair does not know are left.
        if !self.shape.errors_can_be_listed(&value) {
            return Err(vec![Problem::new(explain::TOO_INTRICATE)]);
        }
        let mut errors = self.validator.iter_errors(&value);
        let explained = errors.by_ref().take(MAX_PROBLEMS).map(|error| {
            let error = explain::closest_cause(&error);
            let message = explain::broken_keyword(error, &as_given(error.instance()));
            Problem::new(message).at(shortened(error.instance_path().as_str(), 1000))
        });
        let problems: Vec<_> = explained.collect();
        let count = problems.len() + errors.count();
        Err(first_few(problems, count))
    }
}

fn without_faults(finding: Finding) -> Result<Finding, Vec<Problem>> {
    match finding.fault_count {
        0 => Ok(finding),
        count => Err(first_few(finding.faults.into_iter().map(Problem::from).collect(), count)),
    }
}

#[inline]
fn read_text(text: &str, reading: Reading, keep_spelling: bool) -> Result<Read, Fault> {
    if text.len() > reading.max_bytes {
        return Err(too_large(reading.max_bytes));
    }
    read(text, Options { max_depth: reading.max_depth, strict: reading.strict, keep_spelling })
}

/// `problems`, and a count of the rest if there were `total` in all.
fn first_few(mut problems: Vec<Problem>, total: usize) -> Vec<Problem> {
    match total - problems.len() {
        0 => {}
        1 => problems.push(Problem::new("and 1 more problem")),
        more => problems.push(Problem::new(format!("and {more} more problems"))),
    }
    problems
}
