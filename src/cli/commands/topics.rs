//! This module has `oncebox topics`, which prints the topics and ACLs that consumers or a producer need.
//!
//! With `--create` it creates the topics that are missing, and leaves the others as they are.

use crate::cli::context::Context;
use crate::cli::stop::Stop;
use crate::cli::tables;

#[derive(clap::Args)]
pub struct Topics {
    /// Only this consumer [default: all that have started on this database]
    #[arg(long, visible_alias = "group", value_name = "NAME")]
    pub consumer: Option<String>,
    /// A topic that it reads, if it has not started yet, or with no consumer a producer's; may be repeated
    #[arg(long)]
    pub topic: Vec<String>,
    /// Create those that do not exist
    #[arg(long)]
    pub create: bool,
    /// For a new source topic; its retry topics and DLT get as many as it has
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..))]
    pub partitions: u16,
    /// Say what would be created, and create nothing
    #[arg(long, requires = "create")]
    pub dry_run: bool,
}

impl Context {
    pub async fn topics(&self, Topics { consumer, topic, create, partitions, dry_run }: Topics) -> Result<(), Stop> {
        let mut all = match &consumer {
            _ if topic.is_empty() => self.operator.known_needs().await?,
            Some(consumer) => vec![self.operator.needs_of(consumer, &topic)?],
            None => vec![self.operator.needs_of_producer(&topic)?],
        };
        all.retain(|needs| consumer.is_none() || consumer == needs.consumer);
        if all.is_empty() {
            return Err(Stop::NotFound(
                "no such consumer has started on this database: give --topic, and for a consumer --consumer".to_owned(),
            ));
        }
        if !create {
            return self.out.print(&all, |all| tables::needs(all));
        }
        let mut created = Vec::new();
        for needs in &all {
            created.extend(match dry_run {
                true => self.operator.missing_topics(needs).await?,
                false => self.operator.create_topics(needs, partitions).await?,
            });
        }
        let line = |topic| format!("{} {topic}", if dry_run { "would create" } else { "created" });
        self.out.print(&created, |_| match created.is_empty() {
            true => "every topic exists".to_owned(),
            false => created.iter().map(line).collect::<Vec<_>>().join("\n"),
        })
    }
}
