//! This module has `oncebox pause`, `resume` and `rebuild`, which stop and restart a consumer's work.
//!
//! A pause is undone at no cost, so only a rebuild asks first.

use oncebox::operator::{Move, Seek, SeekTarget};
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::escape::printable;
use crate::cli::flags::Consent;
use crate::cli::stop::Stop;
use crate::cli::terminal::{confirm, progress};

#[derive(clap::Args)]
pub struct Scope {
    #[arg(long, value_name = "NAME")]
    consumer: String,
    /// Only this topic, with its retries [default: all]
    #[arg(long)]
    topic: Option<String>,
    /// It never asks
    #[arg(long, short, hide = true)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct Rebuild {
    #[arg(long, value_name = "NAME")]
    consumer: String,
    #[arg(long)]
    topic: String,
    #[command(flatten)]
    consent: Consent,
}

impl Scope {
    fn describe(&self) -> String {
        let topic = self.topic.as_ref().map_or(String::new(), |topic| format!("topic {topic} of "));
        printable(&format!("{topic}{}", self.consumer))
    }
}

impl Context {
    pub async fn pause(&self, scope: &Scope) -> Result<(), Stop> {
        let changed = self.operator.pause(&scope.consumer, scope.topic.as_deref(), &self.actor).await?;
        self.out.print(&json!({ "paused": true, "changed": changed }), |_| match changed {
            true => {
                format!("paused {}. Within 2 s it starts no more handlers, until `oncebox resume`", scope.describe())
            }
            false => format!("{} is paused already", scope.describe()),
        })
    }

    pub async fn resume(&self, scope: &Scope) -> Result<(), Stop> {
        let changed = self.operator.resume(&scope.consumer, scope.topic.as_deref(), &self.actor).await?;
        self.out.print(&json!({ "paused": false, "changed": changed }), |_| match changed {
            true => format!("resumed {}", scope.describe()),
            false => format!("{} is not paused", scope.describe()),
        })
    }

    pub async fn rebuild(&self, Rebuild { consumer, topic, consent }: Rebuild) -> Result<(), Stop> {
        let moves = self.operator.preview_seek(&Seek::new(&consumer, &topic, SeekTarget::Earliest)).await?;
        let what = format!("make {consumer} forget its ids of topic {topic}, and handle all its records again");
        if consent.dry_run {
            let text = format!("would {what}. {}", consequence(&moves));
            return self.out.print(&json!({ "moves": moves, "dry_run": true }), |_| text);
        }
        if !consent.yes {
            let compaction = "On a compacted topic, only the records that compaction has left come back.";
            confirm(&what, &format!("{} {compaction}", consequence(&moves)))?;
        }
        let rebuilt = self.operator.rebuild(&consumer, &topic, &self.actor, progress(None)).await?;
        self.out.print(&rebuilt, |rebuilt| {
            let when = if rebuilt.is_paused { "after `oncebox resume`" } else { "now" };
            let done = format!("{consumer} has forgotten {} ids, and starts topic {topic} again", rebuilt.forgotten);
            format!("{done} {when}. {}", consequence(&rebuilt.moves))
        })
    }
}

fn consequence(moves: &[Move]) -> String {
    let gone = match moves.iter().map(|it| it.to).sum() {
        0_i64 => String::new(),
        offsets => format!(" Kafka no longer has the first {offsets} offsets, so their effects do not come back."),
    };
    format!("Every effect will be repeated, with its calls to outside services and the events that it enqueues.{gone}")
}
