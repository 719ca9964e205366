use rmcp::{
    Peer, RoleServer,
    model::{ProgressNotificationParam, ProgressToken},
};
use tokio::sync::oneshot;
use tower_toolcall::{Event, Events};

/// Sends a call's progress and items to the client, each as a progress notification.
pub(super) struct Reporter {
    peer: Peer<RoleServer>,
    token: ProgressToken,
    call_id: String,
    last: Option<f64>,
    /// Items are counted as progress, unless the function has a measure of its own.
    has_measure: bool,
}

impl Reporter {
    pub(super) fn new(peer: Peer<RoleServer>, token: ProgressToken, call_id: &str) -> Self {
        Self { peer, token, call_id: call_id.to_owned(), last: None, has_measure: false }
    }

    /// Runs the call, and gives its result once all that it reported has been sent.
    pub(super) async fn during<T>(mut self, call: impl Future<Output = T>, mut events: Events) -> T {
        let (running, mut ended) = oneshot::channel::<()>();
        let call = async move {
            let _running = running;
            call.await
        };
        let report = async move {
            loop {
                let event = tokio::select! {
                    biased;
                    Some(event) = events.next() => event,
                    _ = &mut ended => return,
                };
                if let Some(notification) = self.notification(event)
                    && self.peer.notify_progress(notification).await.is_err()
                {
                    return;
                }
            }
        };
        tokio::join!(call, report).0
    }

    /// The events of the calls that a function makes are its own business, and are not sent.
    fn notification(&mut self, event: Event) -> Option<ProgressNotificationParam> {
        let (done, total, message) = match event {
            Event::Progress { id, progress, .. } if id == self.call_id => {
                self.has_measure = true;
                (progress.done, progress.total, progress.message)
            }
            Event::Item { id, item, .. } if id == self.call_id => {
                let done = self.last.unwrap_or(0.0) + if self.has_measure { 0.0 } else { 1.0 };
                (done, None, Some(item.to_string()))
            }
            _ => return None,
        };
        let done = if done.is_finite() { done } else { 0.0 };
        // MCP wants every value above the one before, and a second attempt starts again from nothing.
        let done = self.last.map_or(done, |last| done.max(last + last.abs().max(1.0) * 1e-9));
        self.last = Some(done);
        let mut notification = ProgressNotificationParam::new(self.token.clone(), done);
        notification.total = total.filter(|total| total.is_finite()).map(|total| total.max(done));
        notification.message = message;
        Some(notification)
    }
}
