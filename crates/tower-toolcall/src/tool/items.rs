use futures_util::{Stream, StreamExt, stream::BoxStream};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{
    CallContext, Effect, Error, Event, Reply,
    json::{self, Unwritable},
};

/// However few the items, a list does not grow past this size.
const MAX_LIST_BYTES: usize = 1 << 20;

/// The result of a function that produces a stream of items.
///
/// Each item is sent to the reader of the call's [events](crate::Event::Item) as it comes. The stream of a read-only
/// function is not polled while that reader is far behind. The model gets the first items as a list,
/// `{"items": […], "omitted": 0}`. An error in the stream fails the call, and the function's timeout covers the whole
/// stream.
///
/// ```
/// use futures_util::stream;
/// use tower_toolcall::{Error, Items, tool};
///
/// /// The squares of the first numbers.
/// #[tool(read_only)]
/// async fn squares(count: u16) -> Items<u32> {
///     Items::new(stream::iter((1..=u32::from(count)).map(|n| Ok::<_, Error>(n * n)))).listed(20)
/// }
/// ```
///
/// A function that is not `async` may return `Items` too, but the stream is polled on the runtime and must not block.
/// In a function that is made without the macro, call [`collect`](Self::collect) to get the reply.
#[must_use]
pub struct Items<T> {
    stream: BoxStream<'static, Result<T, Error>>,
    listed: usize,
}

/// The first items of a stream.
#[derive(Serialize, JsonSchema)]
pub(super) struct List<T> {
    items: Vec<T>,
    /// How many more items there were.
    omitted: u64,
}

impl<T: Serialize + 'static> Items<T> {
    /// Wraps `stream`. The model gets its first 100 items.
    pub fn new<E: Into<Error>>(stream: impl Stream<Item = Result<T, E>> + Send + 'static) -> Self {
        Self { stream: stream.map(|item| item.map_err(Into::into)).boxed(), listed: 100 }
    }

    /// Sets how many items the model gets. Whatever the number, the list holds at most 1 MiB.
    pub fn listed(self, items: usize) -> Self {
        Self { listed: items, ..self }
    }

    /// Runs the stream to its end, sends each item as an event of the call, and returns the list.
    ///
    /// `#[tool]` does this for you. Call it in a function that is made without the macro.
    ///
    /// # Errors
    ///
    /// Returns the stream's first error, or `INTERNAL` if JSON cannot hold an item. In a write, the caller sees that
    /// `INTERNAL` as `RESULT_LOST`. Once a write has given an item, an error of the stream leaves its outcome unknown.
    pub async fn collect(self, context: &CallContext) -> Result<Reply, Error> {
        self.into_json().drain(context).await
    }

    pub(super) fn into_json(self) -> JsonItems {
        let stream = self.stream.map(|item| Ok(json::to_value(&item?))).boxed();
        JsonItems(Items { stream, listed: self.listed })
    }
}

/// [`Items`] of any type. It is `pub` only because the code that `#[tool]` generates passes it on.
pub struct JsonItems(Items<Result<Value, Unwritable>>);

impl JsonItems {
    pub(super) async fn drain(self, context: &CallContext) -> Result<Reply, Error> {
        let Items { mut stream, listed } = self.0;
        let (mut list, mut bytes) = (List { items: Vec::new(), omitted: 0 }, 0);
        let is_write = context.function().is_some_and(|function| function.effect() != Effect::ReadOnly);
        while let Some(item) = stream.next().await {
            // An item that a write has given is work that it has done.
            let has_written = is_write && (!list.items.is_empty() || list.omitted > 0);
            let item = match item.map_err(|error| if has_written { error.after_part_of_write() } else { error })? {
                Ok(item) => item,
                Err(fault) => {
                    // The stream is the write's work, which must not be left half done.
                    if is_write {
                        while stream.next().await.transpose().map_err(Error::after_part_of_write)?.is_some() {}
                    }
                    return Err(json::lost_result(fault.under(list.items.len() as u64 + list.omitted).under("items")));
                }
            };
            context.emit(|| Event::Item { id: context.id().to_owned(), item: item.clone() }).await;
            let has_place = list.omitted == 0 && list.items.len() < listed;
            if has_place {
                bytes += item.to_string().len();
            }
            if has_place && bytes <= MAX_LIST_BYTES {
                list.items.push(item);
            } else {
                list.omitted += 1;
            }
        }
        serde_json::to_value(list).map(Reply::new).map_err(Error::internal)
    }
}

opaque_debug!(Items<T>);
opaque_debug!(JsonItems);
