//! Checks arguments against the schema that the model was shown.

pub(crate) mod names;
mod schema;

use std::sync::atomic::{AtomicU64, Ordering};

use jsonschema::Validator;
use serde_json::Value;

pub(crate) use self::schema::close_top_level;
use crate::{
    Arguments, Error, ErrorKind, Problem,
    arguments::{Given, SchemaId},
};

/// A compiled schema.
#[derive(Debug)]
pub(crate) struct Checker {
    id: SchemaId,
    validator: Validator,
}

impl Checker {
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Ok(Self { id: SchemaId(NEXT_ID.fetch_add(1, Ordering::Relaxed)), validator: schema::compile(schema)? })
    }

    pub(crate) fn check(&self, arguments: Arguments) -> Result<Arguments, Error> {
        if arguments.passed(self.id) {
            return Ok(arguments);
        }
        let value = match arguments.given() {
            Given::Text(_) => arguments.parse()?,
            Given::Value(_) => arguments.into_value(),
        };
        if self.validator.is_valid(&value) {
            return Ok(Arguments::checked(value, self.id));
        }
        let errors = self.validator.iter_errors(&value).take(10);
        let problems = errors.map(|error| Problem::new(error.to_string()).at(error.instance_path().as_str()));
        Err(Error::from(ErrorKind::InvalidArguments).with_problems(problems))
    }
}
