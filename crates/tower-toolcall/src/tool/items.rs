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

/// A function's result as a stream.
///
/// Each item goes to the reader of the call's [events](crate::Event::Item) as it comes, and the
/// stream of a read-only function is not polled while that reader is far behind. The model gets the first items as a list,
/// `{"items": […], "omitted": 0}`. An error ends the call, and the function's timeout covers all of it.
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
    /// The items of `stream`, of which the model gets the first 100.
    pub fn new<E: Into<Error>>(stream: impl Stream<Item = Result<T, E>> + Send + 'static) -> Self {
        Self { stream: stream.map(|item| item.map_err(Into::into)).boxed(), listed: 100 }
    }

    /// Sets how many items the model gets.
    pub fn listed(self, items: usize) -> Self {
        Self { listed: items, ..self }
    }

    /// Runs the stream to its end for the call of `context`. `#[tool]` does this for you.
    pub async fn collect(self, context: &CallContext) -> Result<Reply, Error> {
        self.into_json().drain(context).await
    }

    pub(super) fn into_json(self) -> JsonItems {
        let stream = self.stream.map(|item| Ok(json::to_value(&item?))).boxed();
        JsonItems(Items { stream, listed: self.listed })
    }
}

/// [`Items`] of any type.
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
