//! This module has `oncebox seek`, `verify` and `retire`, the commands about a consumer's progress through its topics.
//!
//! Each works on one consumer, which must have tried to start on this database.

use std::io::{Write, stdout};

use chrono::{DateTime, Utc};
use oncebox::operator::{Missing, Move, SeekTarget, Unjudged, Verification, Verified};
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::escape::printable;
use crate::cli::flags::{Consent, Producer, time};
use crate::cli::output::{self, table};
use crate::cli::stop::Stop;
use crate::cli::terminal::{confirm, has_terminal};

#[derive(clap::Args)]
pub struct Seek {
    #[arg(long, value_name = "NAME")]
    consumer: String,
    #[arg(long)]
    topic: String,
    /// Only this partition [default: all]
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// earliest, latest, an offset, or a time such as 2026-01-31T09:00:00Z, 2026-01-31 (UTC) or 2h for two hours ago
    #[arg(long, value_name = "WHERE", value_parser = target)]
    to: SeekTarget,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct Verify {
    #[arg(long, value_name = "NAME")]
    consumer: String,
    #[arg(long)]
    topic: String,
    /// Only records from this time on, as in 2026-01-31T09:00:00Z, 2026-01-31 (UTC), or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<DateTime<Utc>>,
    #[command(flatten)]
    producer: Producer,
}

fn target(text: &str) -> Result<SeekTarget, String> {
    match (&*text.trim().to_lowercase(), text.trim().parse()) {
        ("earliest", _) => Ok(SeekTarget::Earliest),
        ("latest", _) => Ok(SeekTarget::Latest),
        (_, Ok(offset)) => Ok(SeekTarget::Offset(offset)),
        _ => time(text).map(SeekTarget::Time).map_err(|hint| format!("write earliest, latest or an offset, or {hint}")),
    }
}

impl Context {
    /// A script needs no `--yes`: it has named the consumer and the target.
    pub async fn seek(&self, Seek { consumer, topic, partition, to, consent }: Seek) -> Result<(), Stop> {
        const CONSEQUENCE: &str =
            "Records that are passed never take effect, and those that are read again are dropped if they have.";
        let seek = oncebox::operator::Seek::new(&consumer, &topic, to);
        let seek = partition.into_iter().fold(seek, oncebox::operator::Seek::partition);
        if !consent.dry_run && !consent.yes && has_terminal() {
            confirm(&format!("move {consumer} {}", distance(&self.operator.preview_seek(&seek).await?)), CONSEQUENCE)?;
        }
        let (moves, done) = match consent.dry_run {
            true => (self.operator.preview_seek(&seek).await?, "would move"),
            false => (self.operator.seek(&seek, &self.actor).await?, "moved"),
        };
        self.out.print(&moves, |moves| {
            let rows = moves.iter().map(|it| vec![it.partition.to_string(), it.from.to_string(), it.to.to_string()]);
            format!(
                "{}\n\n{done} {consumer} {}. {CONSEQUENCE}",
                table(&["PARTITION", "FROM", "TO"], rows),
                distance(moves)
            )
        })
    }

    /// The missing records are printed as they are found, so that any number of them takes little memory.
    pub async fn verify(&self, Verify { consumer, topic, since, producer }: Verify) -> Result<(), Stop> {
        let verification = since.into_iter().fold(Verification::new(&consumer, &topic), Verification::since);
        let verification = producer.operator()?.into_iter().fold(verification, Verification::producer);
        let (mut printed, mut is_first) = (Ok(()), true);
        let print = |missing: Missing| {
            if printed.is_ok() {
                printed = self.print_missing(&missing, std::mem::take(&mut is_first));
            }
        };
        let verified = self.operator.verify(&verification, print).await?;
        let printed = printed.and_then(|()| match self.out.json {
            true => {
                let opening = if is_first { r#"{"records":["# } else { "\n" };
                Ok(writeln!(stdout(), r#"{opening}],"summary":{}}}"#, output::json(&verified)?)?)
            }
            false => self.out.print(&verified, summary),
        });
        if verified.missing > 0 { Err(Stop::Trouble) } else { printed }
    }

    fn print_missing(&self, missing: &Missing, is_first: bool) -> Result<(), Stop> {
        let Missing { partition, offset, message_id, reason, .. } = missing;
        if self.out.json {
            return Ok(write!(
                stdout(),
                "{}\n{}",
                if is_first { r#"{"records":["# } else { "," },
                output::json(missing)?
            )?);
        }
        Ok(writeln!(
            stdout(),
            "missing: partition {partition}, offset {offset}, id {}: {reason}",
            printable(message_id)
        )?)
    }

    pub async fn retire(&self, consumer: &str) -> Result<(), Stop> {
        if !self.operator.retire(consumer, &self.actor).await? {
            return Err(Stop::NotFound("this database knows no such consumer: see `oncebox status`".to_owned()));
        }
        self.out.print(&json!({ "retired": consumer }), |_| {
            format!(
                "retired {}. Its ids and dead letters stay, and it goes on if it is started again",
                printable(consumer)
            )
        })
    }
}

fn distance(moves: &[Move]) -> String {
    let total = |step: fn(&Move) -> i64| moves.iter().map(|it| step(it).max(0)).sum::<i64>();
    format!("{} offsets forward and {} back", total(|it| it.to - it.from), total(|it| it.from - it.to))
}

fn summary(
    Verified { checked, done, queued, dead, discarded, not_yet_read, missing, unjudged, .. }: &Verified,
) -> String {
    let line = |Unjudged { partition, offsets, count, reason, .. }: &Unjudged| match partition.zip(*offsets) {
        Some((partition, (first, last))) => {
            format!("cannot judge {count} of partition {partition}, offsets {first} to {last}: {reason}\n")
        }
        None => format!("cannot judge: {reason}\n"),
    };
    let ahead = if *not_yet_read > 0 { format!(", {not_yet_read} not yet read") } else { String::new() };
    format!(
        "{}checked {checked}: {done} done, {queued} queued, {dead} dead, {discarded} discarded{ahead}, {missing} missing",
        unjudged.iter().map(line).collect::<String>()
    )
}
