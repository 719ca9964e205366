//! An HTTP client cancels a request by leaving. rmcp would then log an error, as it has nobody to give the answer to.
//!
//! So the handler is cancelled from here, and its answer is read and thrown away.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, combinators::BoxBody};
use rmcp::{RoleServer, service::RequestContext};
use tokio::{runtime::Handle, sync::mpsc};

pub(super) type Answer = BoxBody<Bytes, Infallible>;
pub(super) type Answering = Pin<Box<dyn Future<Output = Result<Response<Answer>, Infallible>> + Send>>;

/// Cancels a handler when it is dropped.
type Guard = Box<dyn Send>;

#[derive(Clone)]
struct Guards(mpsc::UnboundedSender<Guard>);

/// For a handler that may run for long, before it takes the request's extensions.
pub(super) fn cancels(request: &RequestContext<RoleServer>) {
    if let Some(Guards(guards)) = request.extensions.get::<Parts>().and_then(|head| head.extensions.get()) {
        let _ = guards.send(Box::new(request.ct.clone().drop_guard()));
    }
}

pub(super) fn watch<B>(mut request: Request<B>, serve: impl FnOnce(Request<B>) -> Answering) -> Answering {
    let (sender, guards) = mpsc::unbounded_channel();
    request.extensions_mut().insert(Guards(sender));
    let mut head = AwaitedHead(Some((serve(request), guards)));
    Box::pin(async move {
        let Ok(response) = head.0.as_mut().expect("it was just set").0.as_mut().await;
        let guards = head.0.take().map(|(_, guards)| guards);
        Ok(response.map(|body| BoxBody::new(AwaitedBody { body, has_ended: false, _guards: guards })))
    })
}

struct AwaitedHead(Option<(Answering, mpsc::UnboundedReceiver<Guard>)>);

impl Drop for AwaitedHead {
    fn drop(&mut self) {
        // A request that has reached no handler must not go on to one.
        if let Some((response, _)) = self.0.take().filter(|(_, guards)| !guards.is_empty()) {
            discard(async {
                let Ok(response) = response.await;
                response.into_body()
            });
        }
    }
}

struct AwaitedBody {
    body: Answer,
    has_ended: bool,
    _guards: Option<mpsc::UnboundedReceiver<Guard>>,
}

impl Body for AwaitedBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.has_ended = frame.is_none();
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended || self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for AwaitedBody {
    fn drop(&mut self) {
        if !self.is_end_stream() {
            discard(std::future::ready(std::mem::take(&mut self.body)));
        }
    }
}

fn discard(body: impl Future<Output = Answer> + Send + 'static) {
    let reading = async {
        let mut body = body.await;
        while body.frame().await.is_some() {}
    };
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(async { tokio::time::timeout(Duration::from_secs(1), reading).await });
    }
}
