//! A message on each line of a stream. One task serves the stream, however many messages there are.

mod exchange;

use std::{
    io,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{Notify, watch},
};
use tower_toolcall::ErrorKind;

use self::exchange::{CHECKS_UNTIL_SILENT, Exchange};
use super::{MAX_MESSAGE_BYTES, Request, Status, message::Message, salvage::Outline};
use crate::{
    client::failure::{self, Failure},
    lock,
};

/// The stream closes when this is dropped.
pub(in crate::client) struct Lines(Arc<Shared>);

struct Shared {
    exchange: Mutex<Exchange>,
    has_output: Notify,
    is_unwanted: Notify,
}

impl Shared {
    fn exchange(&self) -> MutexGuard<'_, Exchange> {
        lock(&self.exchange)
    }

    /// Makes a change that may leave something to write.
    fn change<T>(&self, change: impl FnOnce(&mut Exchange) -> T) -> T {
        let changed = change(&mut self.exchange());
        self.has_output.notify_one();
        changed
    }
}

impl Lines {
    /// `afterwards` runs once the stream has been closed.
    pub(super) fn new(
        output: impl AsyncRead + Send + 'static,
        input: impl AsyncWrite + Send + 'static,
        status: watch::Sender<Status>,
        hang_timeout: Duration,
        afterwards: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let exchange = Mutex::new(Exchange::new(status));
        let shared = Arc::new(Shared { exchange, has_output: Notify::new(), is_unwanted: Notify::new() });
        let served = Closing(shared.clone());
        tokio::spawn(async move {
            let ended = tokio::select! {
                biased;
                () = served.0.is_unwanted.notified() => Ok(()),
                () = check(&served.0, hang_timeout) => Ok(()),
                ended = write(&served.0, input) => ended,
                ended = read(&served.0, output) => ended,
            };
            tracing::debug!(error = ended.err().map(tracing::field::display), "an MCP connection has closed");
            drop(served);
            afterwards.await;
        });
        Self(shared)
    }

    pub(super) async fn request(&self, mut request: Request<'_>) -> Result<Value, Failure> {
        let id = self.0.exchange().next_id();
        let line = request.encode(id);
        request.params.take();
        let (mut progress, reply) = self.0.change(|exchange| exchange.ask(id, line, &request));
        let _abandon = Abandon(&self.0, id);
        while let Some((progress, call)) = progress.recv().await.zip(request.call) {
            call.report_progress(progress).await;
        }
        reply.await.unwrap_or_else(|_| Err(Failure::Other(ErrorKind::NetworkError.into())))
    }

    pub(super) fn begin(&self, initialized: Option<Value>, probe: Request<'static>) {
        self.0.change(|exchange| exchange.begin(initialized, probe));
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        self.0.is_unwanted.notify_one();
    }
}

/// Fails the requests that wait, even if the task ends because its runtime does.
struct Closing(Arc<Shared>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.exchange().close();
    }
}

struct Abandon<'a>(&'a Shared, u64);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.0.change(|exchange| exchange.abandon(self.1));
    }
}

/// Ends when the server is given up.
async fn check(shared: &Shared, hang_timeout: Duration) {
    loop {
        tokio::time::sleep((hang_timeout / CHECKS_UNTIL_SILENT).max(Duration::from_millis(1))).await;
        if !shared.change(Exchange::check) {
            return tracing::warn!("an MCP server that hangs or floods its client is being stopped");
        }
    }
}

async fn write(shared: &Shared, input: impl AsyncWrite) -> io::Result<()> {
    let mut input = pin!(input);
    loop {
        let next = shared.exchange().next_line();
        let Some((line, departure)) = next else {
            shared.has_output.notified().await;
            continue;
        };
        let written = match input.write(line.as_bytes()).await {
            Ok(written) => written,
            Err(error) => {
                departure.come_back();
                // The replies that the server wrote before it went are still to be read.
                shared.exchange().retire();
                tokio::time::sleep(Duration::from_millis(100)).await;
                return Err(error);
            }
        };
        input.write_all(&line.as_bytes()[written..]).await?;
        input.flush().await?;
    }
}

async fn read(shared: &Shared, output: impl AsyncRead) -> io::Result<()> {
    let mut output = pin!(BufReader::new(output));
    let is_cut = |line: &[u8]| line.len() > MAX_MESSAGE_BYTES && !line.ends_with(b"\n");
    let limit = MAX_MESSAGE_BYTES as u64 + 1;
    loop {
        let mut line = Vec::new();
        if output.as_mut().take(limit).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let messages = if is_cut(&line) {
            let mut outline = Outline::default();
            outline.feed(&line);
            while is_cut(&line) {
                line.clear();
                output.as_mut().take(limit).read_until(b'\n', &mut line).await?;
                outline.feed(&line);
            }
            Vec::from_iter(outline.reply().map(|id| Message::Reply(id, Err(failure::too_large().into()))))
        } else {
            Message::read(&line)
        };
        for message in messages {
            shared.change(|exchange| exchange.receive(message));
        }
        // One read can hold many lines, and the calls that they are for need their turn.
        tokio::task::coop::consume_budget().await;
    }
}
