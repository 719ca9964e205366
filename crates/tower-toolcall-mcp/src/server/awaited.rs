//! The calls that are under way, for a client that gives up on one in a way that does not cancel it.
//!
//! Such a call goes on and is answered. It is only [marked](CallContext::declare_unawaited), so that a gate keeps the
//! result of a write for the repeat.

use std::{
    collections::HashMap,
    io,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard},
    task::{Context, Poll, ready},
    time::Duration,
};

use rmcp::model::RequestId;
use tokio::{
    io::{AsyncRead, ReadBuf},
    time::Instant,
};
use tower_toolcall::{CallContext, Caller};

use crate::lock;

/// A pipe closes right behind its last request, and still waits for the answer.
const PIPED: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub(super) struct Awaited(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    calls: HashMap<u64, Underway>,
    added: u64,
}

struct Underway {
    request: RequestId,
    call: CallContext,
    arrived: Instant,
}

/// A call's place in the table.
pub(super) struct Listed<'a>(&'a Awaited, u64);

impl Awaited {
    pub(super) fn list(&self, request: RequestId, call: CallContext) -> Listed<'_> {
        let mut table = self.lock();
        table.added += 1;
        let place = table.added;
        table.calls.insert(place, Underway { request, call, arrived: Instant::now() });
        Listed(self, place)
    }

    /// Without sessions, two clients of one caller may use the same id. That is why neither's call is cancelled.
    pub(super) fn give_up(&self, caller: Option<&Caller>, request: &RequestId) {
        self.mark(|underway| underway.request == *request && underway.call.caller() == caller);
    }

    /// To close its end of the input is how a client on stdio leaves.
    pub(super) fn until_the_end_of<R>(&self, input: R) -> Input<R> {
        Input { input, awaited: Some(self.clone()) }
    }

    fn mark(&self, picks: impl Fn(&Underway) -> bool) {
        self.lock().calls.values().filter(|underway| picks(underway)).for_each(|it| it.call.declare_unawaited());
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        lock(&self.0)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        // A call's extensions are dropped with it, which is not to happen under the lock.
        let _removed = self.0.lock().calls.remove(&self.1);
    }
}

pub(super) struct Input<R> {
    input: R,
    awaited: Option<Awaited>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Input<R> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let read = ready!(Pin::new(&mut self.input).poll_read(cx, buffer));
        if let Some(awaited) = self.awaited.take_if(|_| room > 0 && buffer.remaining() == room) {
            awaited.mark(|underway| underway.arrived.elapsed() > PIPED);
        }
        Poll::Ready(read)
    }
}
