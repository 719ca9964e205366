//! Accepts connections. `axum::serve` would keep one that sends nothing for ever, before any token is asked for.

use std::{pin::pin, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

/// How long a connection may be without a whole request head. Load balancers commonly keep an idle one for 60 s.
const IDLE: Duration = Duration::from_secs(75);

/// Serves until `stop` is cancelled, and gives the connections that are still answering. To drop them closes them.
pub async fn accept(mut listener: TcpListener, router: Router, stop: &CancellationToken) -> JoinSet<()> {
    let (mut http, mut open) = (http1::Builder::new(), JoinSet::new());
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    // This builds the routes now, and not for each request.
    let service = TowerToHyperService::new(router.with_state::<()>(()));
    while let Some((stream, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        // Progress over MCP is many small writes, which Nagle's algorithm would hold up.
        let _ = stream.set_nodelay(true);
        let (connection, stop) = (http.serve_connection(TokioIo::new(stream), service.clone()), stop.child_token());
        open.spawn(async move {
            let mut connection = pin!(connection);
            if stop.run_until_cancelled(&mut connection).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
        while open.try_join_next().is_some() {}
    }
    open
}
