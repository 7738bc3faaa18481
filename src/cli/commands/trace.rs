//! This module has `oncebox trace`, and `oncebox outbox index`, which makes it fast on a large archive.
//!
//! What a trace leaves out is said on standard error, so that `--json` prints a plain array.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::cli::context::Context;
use crate::cli::flags::Producer;
use crate::cli::stop::Stop;
use crate::cli::tables;

const SLOW: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Trace {
    #[arg(value_name = "KEY-OR-ID", allow_hyphen_values = true)]
    key_or_id: String,
    /// How many of a key's newest messages to show. Older ones that are dead letters or stuck are shown too
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=200))]
    limit: u32,
    #[command(flatten)]
    producer: Producer,
}

impl Context {
    pub async fn trace(&self, Trace { key_or_id, limit, producer }: Trace) -> Result<(), Stop> {
        let (trace, began) = (oncebox::operator::StoryQuery::new(&key_or_id).limit(limit), Instant::now());
        let producer = producer.operator()?;
        let searched = if producer.is_some() { "neither database knows a" } else { "this database knows no" };
        let found =
            self.operator.stories(&producer.into_iter().fold(trace, oncebox::operator::StoryQuery::producer)).await?;
        if self.out.json || !found.stories.is_empty() {
            self.out.print(&found.stories, |stories| tables::stories(stories))?;
        }
        if found.has_more {
            eprintln!("\nthe key has older messages: raise --limit, which is {limit}, or trace one by its id");
        }
        if began.elapsed() > SLOW {
            eprintln!("\nif that was slow because the archive is large, `oncebox outbox index` makes it fast");
        }
        match found.stories.is_empty() {
            true => Err(Stop::NotFound(format!("{searched} message with that key or id"))),
            false => Ok(()),
        }
    }

    pub async fn index_archive(&self, is_wanted: bool) -> Result<(), Stop> {
        self.operator.set_archive_indexes(is_wanted, &self.actor).await?;
        self.out.print(&json!({ "indexed": is_wanted }), |_| match is_wanted {
            true => "the archive is indexed by key and message id".to_owned(),
            false => "the archive has no index but that on its row ids".to_owned(),
        })
    }
}
