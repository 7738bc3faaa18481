//! Writes the migrations as folders for diesel's own tool. Each does nothing where it is applied already.

use super::{CREATE_VERSIONS, Dialect, MYSQL_LOCK_NAME, POSTGRES_LOCK, Script, scripts};

/// One migration as a folder for diesel. It does nothing where it is applied already.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct DieselMigration {
    /// The folder's name. It sorts before every dated one, and no version of diesel's can equal its own.
    pub name: String,
    /// The text of `up.sql`.
    pub up: String,
    /// The text of `down.sql`.
    pub down: String,
}

impl DieselMigration {
    /// All of this release's, oldest first.
    pub fn for_postgres() -> Vec<Self> {
        Self::all(Dialect::Postgres, |version, up| {
            format!(
                "DO $oncebox$ BEGIN\nPERFORM {POSTGRES_LOCK};\n\
                 IF to_regclass('oncebox_migration') IS NULL THEN\n{CREATE_VERSIONS};\nEND IF;\n\
                 IF EXISTS (SELECT FROM oncebox_migration WHERE version = {version}) THEN RETURN; END IF;\n\n{up}\n\
                 INSERT INTO oncebox_migration (version) VALUES ({version});\nEND $oncebox$;\n"
            )
        })
    }

    /// All of this release's, oldest first.
    pub fn for_mysql() -> Vec<Self> {
        Self::all(Dialect::Mysql, |version, up| {
            format!(
                "DO get_lock({MYSQL_LOCK_NAME}, -1);\n{CREATE_VERSIONS};\n\n{up}\n\
                 INSERT IGNORE INTO oncebox_migration (version) VALUES ({version});\nDO release_lock({MYSQL_LOCK_NAME});\n"
            )
        })
    }

    fn all(dialect: Dialect, guard: fn(u32, &str) -> String) -> Vec<Self> {
        let one = |(version, Script { up, down }): (u32, &Script)| Self {
            name: format!("0000-oncebox-{version:04}_oncebox"),
            up: guard(version, up),
            down: (*down).to_owned(),
        };
        scripts(dialect).map(one).collect()
    }
}
