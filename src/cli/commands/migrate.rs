//! This module has `oncebox migrate`, which applies oncebox's migrations, prints them, or writes them for diesel.
//!
//! It never replaces a migration file that exists.

use std::fs;
use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use oncebox::operator::DieselMigration;
use oncebox::{ErrorKind, Settings};
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::database::Database;
use crate::cli::escape::printable;
use crate::cli::stop::Stop;

#[derive(clap::Args)]
pub struct Migrate {
    /// On PostgreSQL, put the tables into this schema, which the search_path must then name
    #[arg(long, value_name = "NAME", conflicts_with = "offline", value_parser = NonEmptyStringValueParser::new())]
    schema: Option<String>,
    /// Change no database, and write the SQL into this diesel migrations folder
    #[arg(long, value_name = "FOLDER", group = "offline")]
    diesel: Option<PathBuf>,
    /// Change no database, and print the SQL
    #[arg(long, group = "offline")]
    print: bool,
    /// Whose SQL [default: that of DATABASE_URL]
    #[arg(long, value_enum, requires = "offline")]
    database: Option<Database>,
}

impl Context {
    pub async fn migrate(&self, options: Migrate, settings: &Settings) -> Result<(), Stop> {
        let Migrate { schema, diesel, print, database } = options;
        if diesel.is_none() && !print {
            return self.apply_migrations(schema.as_deref()).await;
        }
        let unnamed = |_| Stop::Usage("say whose SQL: add --database postgres or --database mysql".to_owned());
        let migrations = match database.map_or_else(|| Database::of(settings).map_err(unnamed), Ok)? {
            Database::Postgres => DieselMigration::for_postgres(),
            Database::Mysql => DieselMigration::for_mysql(),
        };
        let Some(folder) = diesel else {
            return self.out.print(&migrations, |all| all.iter().map(|migration| &*migration.up).collect());
        };
        let mut written = Vec::new();
        for migration in &migrations {
            let path = folder.join(&migration.name);
            let is_new =
                write(&path, migration).map_err(|error| Stop::Error(format!("{}: {error}", path.display())))?;
            written.extend(is_new.then(|| path.display().to_string()));
        }
        self.out.print(&json!({ "written": written }), |_| match written.is_empty() {
            true => "the folder has all of oncebox's migrations".to_owned(),
            false => written.iter().map(|path| format!("wrote {}", printable(path))).collect::<Vec<_>>().join("\n"),
        })
    }

    async fn apply_migrations(&self, schema: Option<&str>) -> Result<(), Stop> {
        let applied = self.operator.migrate(schema).await?;
        self.out.print(&json!({ "applied": applied }), |_| match applied {
            0 => "oncebox's tables are up to date".to_owned(),
            applied => format!("applied {applied} migration(s)"),
        })?;
        if let Some(schema) = schema
            && self.operator.status().await.is_err_and(|error| error.kind() == ErrorKind::NotMigrated)
        {
            let schema = printable(&schema.replace('"', r#""""#));
            eprintln!(
                r#"This role's search_path does not find them yet. For each role that uses oncebox, run:
  ALTER ROLE its_name SET search_path = "$user", public, "{schema}";"#
            );
        }
        Ok(())
    }
}

/// Returns whether it wrote a file. One that the user has changed is never replaced.
fn write(folder: &Path, DieselMigration { up, down, .. }: &DieselMigration) -> std::io::Result<bool> {
    fs::create_dir_all(folder)?;
    let mut wrote = false;
    for (name, text) in [("up.sql", up), ("down.sql", down)] {
        let file = folder.join(name);
        if !file.try_exists()? {
            fs::write(file, text)?;
            wrote = true;
        } else if !fs::read_to_string(file)?.lines().eq(text.lines()) {
            return Err(std::io::Error::other(format!("its {name} differs from oncebox's, and is left as it is")));
        }
    }
    Ok(wrote)
}
