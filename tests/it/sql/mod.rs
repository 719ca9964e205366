//! `tower-toolcall-sql`. The tests that need Postgres are ignored, and `.ci/postgres` runs them.

mod sqlite;
