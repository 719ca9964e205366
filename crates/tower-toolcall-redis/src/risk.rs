use tower::BoxError;
use tower_toolcall::{Error, ErrorKind};

/// A way in which the server could lose the record of a keyed write, so that a repeat would run the write again.
///
/// The store guards against each of them, unless it is given to [`accept_risk`](crate::RedisStore::accept_risk).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Risk {
    /// With any `maxmemory-policy` but `noeviction`, a full server drops live records.
    ///
    /// Unless this is accepted, a keyed write on such a server is `MISCONFIGURED`.
    Eviction,
    /// With `appendonly no`, a restart loses every record since the last snapshot.
    ///
    /// Unless this is accepted, a keyed write on such a server is `MISCONFIGURED`.
    NoAppendOnlyFile,
    /// A replica that is promoted may not have the latest records.
    ///
    /// Unless this is accepted, a keyed write starts only once the server's replicas have its record.
    Failover,
}

/// The refusal of a write on a server with this eviction policy, or with no append-only file.
pub(crate) fn refusal(policy: Option<String>, lacks_file: bool) -> BoxError {
    let eviction = policy.map(|policy| {
        format!("Redis has `maxmemory-policy {policy}`: set it to `noeviction`, or accept `Risk::Eviction`")
    });
    let restart =
        lacks_file.then_some("Redis has `appendonly no`: set it to `yes`, or accept `Risk::NoAppendOnlyFile`");
    let causes: Vec<_> = [eviction.as_deref(), restart].into_iter().flatten().collect();
    let cause = format!("a lost record would let a write repeat. {}", causes.join(". "));
    let message = "The service is not set up to record this call, so it did not run.";
    Error::new(ErrorKind::Misconfigured, message).with_source(cause).nothing_written().into()
}
