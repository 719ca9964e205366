/// A way in which the database can lose what it has confirmed, after which a write could run again.
///
/// The store guards against each of them, unless it is given to [`accept_risk`](crate::SqlStore::accept_risk).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Risk {
    /// With `fsync = off`, Postgres loses commits when its machine crashes.
    ///
    /// Unless this is accepted, a store that was opened on such a server adds no entry and claims no key. Each attempt
    /// is `MISCONFIGURED`.
    NoFsync,
}
