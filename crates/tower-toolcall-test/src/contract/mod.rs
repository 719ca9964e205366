//! The suite that every layer has to pass.

mod rules;
mod service;
mod strict;
mod upstream;
mod writes;

use std::{panic::AssertUnwindSafe, thread, time::Duration};

use futures_util::FutureExt;
use tokio::time::{Instant, timeout};
use tower::{BoxError, Layer, Service, ServiceExt, util::BoxCloneSyncService};
use tower_toolcall::{Call, Error, Reply};

use self::rules::{RULES, Rule};

const HOUR: Duration = Duration::from_secs(60 * 60);
const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

type Boxed = BoxCloneSyncService<Call, Reply, BoxError>;

/// Applies a new instance of the layer under test.
type Wrap<'a> = &'a dyn Fn(Boxed) -> Boxed;

/// What a check saw, if the layer broke its rule.
type Verdict = Result<(), String>;

/// Tests that a layer keeps tower's contract, and is as safe with writes as the library's own.
///
/// ```
/// use tower_toolcall::layer::from_fn;
/// use tower_toolcall_test::check_layer;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// check_layer(|| {
///     from_fn(|call, next| {
///         println!("calling {:?}", call.function());
///         next.run(call)
///     })
/// })
/// .await;
/// # }
/// ```
///
/// `make` is called for each trial, and must give a layer that shares no state with the earlier ones. Choose settings
/// under which its state shows within ten calls, its first three calls get through even if two fail, and a healthy call
/// succeeds an hour after any failure. The calls have no caller and no idempotency key.
///
/// The suite waits for hours, so run it in a `#[tokio::test(start_paused = true)]`.
///
/// # Panics
///
/// If the layer breaks a rule. The message lists each such rule, what was seen, and how to keep it. It also panics if
/// tokio's clock is not paused.
pub async fn check_layer<L>(make: impl Fn() -> L)
where
    L: Layer<BoxCloneSyncService<Call, Reply, BoxError>>,
    L::Service: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    let start = Instant::now();
    thread::sleep(Duration::from_millis(1));
    assert!(start.elapsed().is_zero(), "`check_layer` needs a paused clock: use `#[tokio::test(start_paused = true)]`");

    let mut broken = Vec::new();
    for rule in RULES {
        if let Err(seen) = check(rule, &|inner| boxed(make().layer(inner))).await {
            broken.push(format!("rule: {}\nseen: {seen}\nhelp: {}", rule.text, rule.help));
        }
    }
    assert!(broken.is_empty(), "the layer breaks its contract\n\n{}\n", broken.join("\n\n"));
}

async fn check(rule: &Rule, wrap: Wrap<'_>) -> Verdict {
    match timeout(YEAR, AssertUnwindSafe((rule.check)(wrap)).catch_unwind()).await {
        Ok(Ok(verdict)) => verdict,
        Ok(Err(panic)) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(format!("a panic: {}", text.unwrap_or("(no text)")))
        }
        Err(_) => Err("a call never ended".into()),
    }
}

fn ensure(holds: bool, seen: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(seen.into()) }
}

fn boxed<S>(service: S) -> Boxed
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    Boxed::new(service.map_err(Into::into))
}

async fn send(service: &Boxed, call: Call) -> Result<Reply, Error> {
    service.clone().oneshot(call).await.map_err(Error::from)
}

/// The code of the error that a call ended in, or `OK`.
fn code(result: &Result<Reply, Error>) -> &'static str {
    result.as_ref().map_or_else(|error| error.kind().code(), |_| "OK")
}
