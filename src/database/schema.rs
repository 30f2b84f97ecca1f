//! Brings the database's tables up to this release's version.
//!
//! A migration only adds, so that the release before can run beside it. One that cannot keep to
//! that raises `oldest_reader`.

use std::io;

use super::{connection::failure, pool::Database};

/// The first makes version 1. None is ever changed once it is released.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];

/// Returns the fleet's id. Replicas that start together take turns.
pub fn migrate(database: &Database) -> io::Result<String> {
    let ours = MIGRATIONS.len() as i64;
    database.transaction(|connection| {
        connection.lock("schema")?;
        let exists = connection.query("select to_regclass('provisionerd_fleet') is not null", &[])?;
        let mut version = 0_i64;
        if exists.iter().any(|row| row.get(0)) {
            for row in connection.query("select version, oldest_reader from provisionerd_fleet", &[])? {
                version = row.get(0);
                if row.get::<_, i64>(1) > ours {
                    return Err(failure(format_args!(
                        "its schema has version {version}, and this release knows only {ours}; upgrade this replica"
                    )));
                }
            }
        }
        for (_, script) in (1..).zip(MIGRATIONS).filter(|(made, _)| *made > version) {
            connection.run(script)?;
        }
        let sql = "update provisionerd_fleet set version = greatest(version, $1) returning id";
        let fleet = connection.query(sql, &[&ours])?.pop();
        Ok(fleet.ok_or_else(|| failure("the table provisionerd_fleet is empty"))?.get(0))
    })
}
