//! Reads the parameters that the model gives.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{Parameters, Property};
use crate::{
    Arguments, Error,
    definition::{Nulls, View},
    tool::schema::schema_for_arguments,
};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a tool",
    label = "the model has to write this as JSON",
    note = "if the model should give it, add `#[derive(Deserialize, JsonSchema)]` to the type",
    note = "if the host should, take `State<T>`, `Extension<T>`, `Caller` or `CallContext`, by those names"
)]
pub trait Parameter: Sized {
    fn property(name: &'static str) -> Property;
    fn schema_of_all() -> Parameters;
    fn read(arguments: &Arguments, name: &str) -> Result<Self, Error>;
    fn read_if_given(arguments: &Arguments, name: &str) -> Result<Option<Self>, Error>;
    fn read_all(arguments: &Arguments) -> Result<Self, Error>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Parameter for T {
    fn property(name: &'static str) -> Property {
        Property::new::<T>(name, when_absent::<T>().is_none())
    }

    #[track_caller]
    fn schema_of_all() -> Parameters {
        Parameters { schema: schema_for_arguments::<T>(), nulls: Nulls::OfFields, views: vec![View::of::<T>(None)] }
    }

    fn read(arguments: &Arguments, name: &str) -> Result<Self, Error> {
        let value = Self::read_if_given(arguments, name)?.or_else(when_absent);
        value.ok_or_else(|| Error::invalid_argument("", format!("{name:?} is required")).nothing_written())
    }

    fn read_if_given(arguments: &Arguments, name: &str) -> Result<Option<Self>, Error> {
        let Some(value) = arguments.get(name) else { return Ok(None) };
        T::deserialize(value).map(Some).or_else(|_| {
            // Read again under its name, so that the problem has its whole path.
            let mut alone = BTreeMap::<String, T>::read_all(&json!({ name: value }).into())?;
            Ok(alone.remove(name))
        })
    }

    fn read_all(arguments: &Arguments) -> Result<Self, Error> {
        arguments.parse().map_err(Error::nothing_written)
    }
}

/// What serde makes of a missing field of this type: `None` for an `Option`, under any alias.
fn when_absent<T: DeserializeOwned>() -> Option<T> {
    #[derive(Deserialize)]
    struct Holder<T> {
        field: T,
    }
    Holder::deserialize(&json!({})).ok().map(|holder| holder.field)
}
