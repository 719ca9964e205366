use tokio::signal;

/// Waits for Ctrl-C, or for the SIGTERM that a deploy sends.
///
/// # Panics
///
/// If the handler for SIGTERM cannot be installed.
pub async fn stop_signal() {
    #[cfg(unix)]
    let mut terminate = signal::unix::signal(signal::unix::SignalKind::terminate()).expect("SIGTERM can be handled");
    #[cfg(unix)]
    let terminate = terminate.recv();
    #[cfg(not(unix))]
    let terminate = std::future::pending::<()>();
    tokio::select! {
        _ = signal::ctrl_c() => {}
        _ = terminate => {}
    }
}
