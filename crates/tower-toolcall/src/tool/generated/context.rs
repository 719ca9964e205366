//! Fills in the parameters that the model never sees.

use std::any::type_name;

use crate::{CallContext, Caller, Error, ErrorKind, Extension};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the state of a tool",
    label = "each call gets a clone of this",
    note = "it must be `Clone + Send + Sync + 'static`: wrap it in an `Arc`"
)]
pub trait SharedState {
    fn for_call(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<S: Clone + Send + Sync + 'static> SharedState for S {
    fn for_call(&self) -> Self {
        self.clone()
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be taken from the call's context",
    note = "the `T` of an `Extension<T>` must be `Clone + Send + Sync + 'static`",
    note = "if this is a type of your own that the model should give, mark the parameter with `#[arg]`"
)]
pub trait FromContext: Sized {
    fn from_context(context: &CallContext) -> Result<Self, Error>;
}

#[diagnostic::do_not_recommend]
impl FromContext for CallContext {
    fn from_context(context: &CallContext) -> Result<Self, Error> {
        Ok(context.clone())
    }
}

#[diagnostic::do_not_recommend]
impl FromContext for Caller {
    fn from_context(context: &CallContext) -> Result<Self, Error> {
        context.caller().cloned().ok_or_else(|| missing("caller"))
    }
}

#[diagnostic::do_not_recommend]
impl FromContext for Option<Caller> {
    fn from_context(context: &CallContext) -> Result<Self, Error> {
        Ok(context.caller().cloned())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> FromContext for Extension<T> {
    fn from_context(context: &CallContext) -> Result<Self, Error> {
        context.extension().cloned().map(Self).ok_or_else(|| missing(&format!("extension `{}`", type_name::<T>())))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> FromContext for Option<Extension<T>> {
    fn from_context(context: &CallContext) -> Result<Self, Error> {
        Ok(context.extension().cloned().map(Extension))
    }
}

fn missing(what: &str) -> Error {
    Error::from(ErrorKind::Denied).with_source(format!("the call has no {what}")).nothing_written()
}
