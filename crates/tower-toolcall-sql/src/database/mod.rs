//! Runs one dialect of SQL on either database. All that differs between the two is in this folder.

mod migration;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;

use tower::BoxError;

#[cfg(feature = "postgres")]
pub(crate) use self::postgres::Postgres;
#[cfg(feature = "sqlite")]
pub(crate) use self::sqlite::Sqlite;
pub(crate) use self::statement::{Entries, Row, Statement};
use crate::Risk;

pub(crate) enum Database {
    #[cfg(feature = "sqlite")]
    Sqlite(Sqlite),
    #[cfg(feature = "postgres")]
    Postgres(Postgres),
}

impl Database {
    pub(crate) fn risk(&self) -> Option<Risk> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => None,
            #[cfg(feature = "postgres")]
            Self::Postgres(postgres) => (!postgres.has_fsync).then_some(Risk::NoFsync),
        }
    }

    pub(crate) async fn read<T>(
        &self,
        select: Statement,
        read: impl Fn(&dyn Row) -> Result<T, BoxError>,
    ) -> Result<Vec<T>, BoxError> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(sqlite) => sqlite.read(select).await?.iter().map(|row| read(row)).collect(),
            #[cfg(feature = "postgres")]
            Self::Postgres(postgres) => postgres.read(select).await?.iter().map(|row| read(row)).collect(),
        }
    }

    /// Runs `change` as a transaction that is on disk when this returns, and says how many rows it changed.
    ///
    /// If the future is dropped the change may still be made, but never after a later one [of its owner](Statement::of).
    pub(crate) async fn write(&self, change: Statement) -> Result<u64, BoxError> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(sqlite) => sqlite.write(change).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(postgres) => postgres.write(change).await,
        }
    }
}
