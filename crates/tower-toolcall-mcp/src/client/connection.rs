use std::sync::{Arc, Mutex};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tower_toolcall::Error;

use super::{Timeouts, session::Session, task::Task, transport::Endpoint};
use crate::lock;

pub(super) type Connecting = Shared<BoxFuture<'static, Result<Arc<Session>, Error>>>;

/// The one session that all of a server's tools share, opened again when it is found dead.
pub(super) struct Connection {
    endpoint: Arc<Endpoint>,
    timeouts: Timeouts,
    current: Mutex<Option<(Connecting, Task)>>,
}

impl Connection {
    pub(super) fn new(endpoint: Endpoint, timeouts: Timeouts) -> Self {
        Self { endpoint: Arc::new(endpoint), timeouts, current: Mutex::default() }
    }

    pub(super) fn session(&self) -> Connecting {
        let mut current = lock(&self.current);
        if let Some((connecting, _)) = &*current {
            match connecting.peek() {
                Some(Ok(session)) if !session.is_usable() => session.peer().retire(),
                Some(Err(_)) => {}
                _ => return connecting.clone(),
            }
        }
        let (endpoint, timeouts) = (self.endpoint.clone(), self.timeouts);
        let connecting = async move { Session::open(&endpoint, timeouts).await.map(Arc::new) }.boxed().shared();
        // It goes on when a caller gives up, or a slow start would never be seen through.
        *current = Some((connecting.clone(), Task::spawn(connecting.clone().map(drop))));
        connecting
    }
}
