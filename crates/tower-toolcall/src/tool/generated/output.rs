//! Turns what a function returns into a reply.

use std::marker::PhantomData;

use futures_util::future::Either;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{
    CallContext, Error, ErrorKind, Items, Reply,
    message::Attachment,
    tool::{
        items::{JsonItems, List},
        schema::schema_for_output,
    },
};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the result of a tool",
    label = "this is sent to the model as JSON",
    note = "add `#[derive(Serialize, JsonSchema)]` to it, or return a type that has both"
)]
pub trait Output {
    fn schema() -> Value;
    fn into_reply(self) -> Returned;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> Output for T {
    fn schema() -> Value {
        schema_for_output::<T>()
    }

    #[inline]
    fn into_reply(self) -> Returned {
        Reply::new(self).into_reply()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> Output for Reply<T> {
    fn schema() -> Value {
        schema_for_output::<T>()
    }

    #[inline]
    fn into_reply(self) -> Returned {
        Returned::Reply(self.into_json())
    }
}

#[diagnostic::do_not_recommend]
impl Output for Attachment {
    fn schema() -> Value {
        schema_for_output::<()>()
    }

    fn into_reply(self) -> Returned {
        Returned::Reply(crate::tool::IntoReply::into_reply(self))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema + 'static> Output for Items<T> {
    fn schema() -> Value {
        schema_for_output::<List<T>>()
    }

    fn into_reply(self) -> Returned {
        Returned::Items(self.into_json())
    }
}

pub enum Returned {
    Reply(Result<Reply, Error>),
    Items(JsonItems),
}

impl Returned {
    /// How a function ended that nobody waits for any more. A stream that is not read has not ended.
    pub(super) fn verdict(self) -> Result<(), Error> {
        match self {
            Self::Reply(reply) => reply.map(drop),
            Self::Items(_) => Err(ErrorKind::Timeout.into()),
        }
    }

    #[inline]
    pub fn finish(self, context: &CallContext) -> impl Future<Output = Result<Reply, Error>> + use<'_> {
        match self {
            Self::Reply(reply) => Either::Left(std::future::ready(reply)),
            // Boxed, so that the future of a function that returns no stream stays small.
            Self::Items(items) => Either::Right(Box::pin(items.drain(context))),
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the error of a tool",
    label = "the layers need to know what kind of failure this is",
    note = "return `tower_toolcall::Error`, or implement `From<{Self}>` for it",
    note = "`anyhow::Error` needs the `anyhow` feature of tower-toolcall"
)]
pub trait Failure {
    fn into_error(self) -> Error;
}

#[diagnostic::do_not_recommend]
impl<E: Into<Error>> Failure for E {
    fn into_error(self) -> Error {
        self.into()
    }
}

/// Tells a `Result` from other types, under any alias: a method on `self` wins over one on `&self`.
///
/// The bounds are on the methods, where they play no part in that choice. A `Result` with an
/// unusable error is therefore refused, and never taken for data that happens to serialize.
pub struct ReturnType<R>(PhantomData<fn(R)>);

impl<R> ReturnType<R> {
    pub const PROBE: Self = Self(PhantomData);
}

pub trait AResult<T, E>: Sized {
    fn returns(self) -> Returns<Result<T, E>>
    where
        T: Output,
        E: Failure,
    {
        Returns {
            schema: T::schema,
            reply: |result| result.map_or_else(|error| Returned::Reply(Err(error.into_error())), T::into_reply),
        }
    }
}

impl<T, E> AResult<T, E> for ReturnType<Result<T, E>> {}

pub trait NotAResult<T> {
    fn returns(&self) -> Returns<T>
    where
        T: Output,
    {
        Returns { schema: T::schema, reply: T::into_reply }
    }
}

impl<T> NotAResult<T> for ReturnType<T> {}

pub struct Returns<R> {
    schema: fn() -> Value,
    reply: fn(R) -> Returned,
}

impl<R> Returns<R> {
    pub fn schema(self) -> Value {
        (self.schema)()
    }

    #[inline]
    pub fn reply(self, returned: R) -> Returned {
        (self.reply)(returned)
    }
}
