//! This module has `oncebox schema check`, which compares an Avro schema file with the versions in the registry.
//!
//! It is meant for CI, so it fails for an incompatible schema, and by default for a subject that does not exist.

use std::path::{Path, PathBuf};

use oncebox::AvroSchema;
use oncebox::operator::Compatibility;

use crate::cli::context::Context;
use crate::cli::escape::printable;
use crate::cli::stop::Stop;

#[derive(clap::Subcommand)]
pub enum Schema {
    /// Say whether a schema is compatible with the registered one, and why not; exits with 4 if not
    Check(Check),
}

#[derive(clap::Args)]
pub struct Check {
    /// An .avsc file
    file: PathBuf,
    /// The topic that it is for, whose subject follows from `registry.subject-strategy`
    #[arg(long, required_unless_present = "subject")]
    topic: Option<String>,
    /// The subject, in place of a topic
    #[arg(long, conflicts_with = "topic")]
    subject: Option<String>,
    /// The subject of a schema that it names, by default in its newest version; may be repeated
    #[arg(long, value_name = "SUBJECT[=VERSION]", value_parser = reference)]
    reference: Vec<(String, Option<u32>)>,
    /// Check every version, not only the newest, as a transitive level does
    #[arg(long)]
    all_versions: bool,
    /// Pass if the subject has no version yet
    #[arg(long)]
    allow_new: bool,
    /// Demand this direction, and one record type, whatever the registry allows
    #[arg(long, value_name = "DIRECTION")]
    require: Option<Direction>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Direction {
    /// A consumer with the new schema reads old events
    Backward,
    /// A consumer with the old schema reads new events
    Forward,
    /// Both
    Full,
}

impl Direction {
    fn holds_for(self, one: &Compatibility) -> bool {
        (self == Self::Forward || one.backward.is_empty())
            && (self == Self::Backward || one.forward.is_empty())
            && one.other_type.is_none()
    }
}

impl Context {
    pub async fn check_schema(&self, check: Check) -> Result<(), Stop> {
        let mut schema = read(&check.file)?;
        for (subject, version) in check.reference {
            schema = schema.reference(&subject, self.operator.registered_schema(&subject, version).await?);
        }
        let subject = match check.subject {
            Some(subject) => subject,
            None => self.operator.subject(&check.topic.unwrap_or_default(), &schema)?,
        };
        let mut all =
            self.operator.check_schema(&subject, &schema, if check.all_versions { usize::MAX } else { 1 }).await?;
        // A mistyped subject would pass every check.
        if all.is_empty() && !check.allow_new {
            return Err(Stop::NotFound(format!(
                "the registry has no subject {subject}: if the producer names it in another way, give --subject, \
                 and before its first start, --allow-new"
            )));
        }
        for one in &mut all {
            one.compatible &= check.require.is_none_or(|direction| direction.holds_for(one));
        }
        for oncebox::operator::OtherType { name, version, .. } in self.operator.other_types(&subject, &schema).await? {
            eprintln!(
                "warning: version {version} of {} is another record type, {name}: if this one replaces it, add an alias; \
                 if both are in use, set `registry.subject-strategy` to topic-record",
                printable(&subject)
            );
        }
        self.out.print(&all, |all| match all.is_empty() {
            true => format!("compatible: the subject {} has no version yet", printable(&subject)),
            false => all.iter().map(report).collect::<Vec<_>>().join("\n"),
        })?;
        if all.iter().all(|one| one.compatible) { Ok(()) } else { Err(Stop::Trouble) }
    }
}

fn report(one: &Compatibility) -> String {
    let Compatibility { subject, version, compatible, backward, forward, registry, other_type, .. } = one;
    let verdict = if *compatible { "compatible" } else { "incompatible" };
    let mut lines = vec![format!("{verdict} with version {version} of {subject}")];
    for (what, reasons) in [
        ("a consumer with the new schema cannot read old events", backward),
        ("a consumer with the old schema cannot read new events", forward),
        ("the registry says", registry),
        ("that version is another record type", &Vec::from_iter(other_type.clone())),
    ] {
        lines.extend(reasons.iter().map(|reason| format!("  {what}: {reason}")));
    }
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

fn read(file: &Path) -> Result<AvroSchema, Stop> {
    let unreadable = |error| Stop::Error(format!("cannot read {}: {error}", file.display()));
    std::fs::read_to_string(file).map(AvroSchema::new).map_err(unreadable)
}

fn reference(text: &str) -> Result<(String, Option<u32>), &'static str> {
    let Some((subject, version)) = text.rsplit_once('=') else { return Ok((text.to_owned(), None)) };
    Ok((subject.to_owned(), Some(version.parse().map_err(|_| "the version must be a number, as in money=2")?)))
}
