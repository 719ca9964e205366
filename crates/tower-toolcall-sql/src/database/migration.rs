//! Brings the tables up to date. A released migration is never edited.

use sqlx::{Database, Executor, FromRow, IntoArguments, Transaction, query_scalar};
use tower_toolcall::Error;

use crate::error::misconfigured;

/// Runs the `migrations` that the tables have not had, and commits. The `transaction` must keep other processes out.
///
/// It creates nothing if the tables are up to date, so a role that may not create tables can open them.
pub(super) async fn apply<D>(
    mut transaction: Transaction<'_, D>,
    has_tables: &'static str,
    migrations: &[&'static str],
    cannot_open: fn(sqlx::Error) -> Error,
) -> Result<(), Error>
where
    D: Database<Arguments: IntoArguments<D>>,
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    (bool,): for<'r> FromRow<'r, D::Row>,
    (i64,): for<'r> FromRow<'r, D::Row>,
{
    let version: i64 = if query_scalar(has_tables).fetch_one(&mut *transaction).await.map_err(cannot_open)? {
        let version = query_scalar("SELECT max(version) FROM toolcall_schema");
        version.fetch_one(&mut *transaction).await.map_err(cannot_open)?
    } else {
        0
    };
    let missing = usize::try_from(version).ok().and_then(|version| migrations.get(version..)).ok_or_else(|| {
        misconfigured(format!(
            "The database's tables are of version {version}, and this release knows only up to {}. \
             Upgrade tower-toolcall-sql.",
            migrations.len()
        ))
    })?;
    for migration in missing {
        transaction.execute(*migration).await.map_err(cannot_open)?;
    }
    transaction.commit().await.map_err(cannot_open)
}
