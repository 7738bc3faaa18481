//! This folder is the `oncebox` command line. It uses only the crate's public API, so any program can do the same.
//!
//! [`arguments`] lists the commands, and [`run`] hands each to its code in [`commands`] or [`ui`]. The other files are
//! what those share, and import none of them.

mod arguments;
mod commands;
mod context;
mod database;
mod escape;
mod flags;
mod output;
mod stop;
mod tables;
mod telemetry;
mod terminal;
mod ui;

use oncebox::Settings;
use oncebox::operator::{Action, Operator};

pub use self::arguments::Arguments;
use self::arguments::{Alerts, Command, DeadLetters, Held, Losses, Outbox, Scheduled};
use self::commands::{relay, schema};
use self::context::Context;
use self::output::Output;
pub use self::stop::Stop;

pub async fn run(Arguments { config, json, actor, command }: Arguments) -> Result<(), Stop> {
    let _telemetry = telemetry::start(matches!(command, Command::Relay { .. }));
    let settings = config.map_or_else(Settings::from_env, Settings::from_file)?;
    let name = |name: Result<String, _>| name.unwrap_or_else(|_| "unknown".to_owned());
    let actor = actor.unwrap_or_else(|| format!("{}@{}", name(whoami::username()), name(whoami::hostname())));
    let context = Context { operator: Operator::new(&settings), actor, out: Output { json } };
    match command {
        Command::Migrate(options) => context.migrate(options, &settings).await,
        Command::Schema(schema::Schema::Check(check)) => context.check_schema(check).await,
        Command::Cdc(command) => context.cdc(command).await,
        Command::Relay { listen } => relay::run(&settings, listen).await,
        Command::Ui(options) => ui::serve(context.operator, context.actor, options, oncebox::shutdown_signal()?).await,
        Command::Status { check } => context.status(check).await,
        Command::Trace(options) => context.trace(options).await,
        Command::Doctor => context.doctor().await,
        Command::Topics(options) => context.topics(options).await,
        Command::Alerts(Alerts::Test) => context.test_alerts().await,
        Command::Audit(paging) => context.out.list(&paging, async |page| context.operator.audit(page).await).await,
        Command::Cleanup(consent) => context.clean_up(&consent).await,
        Command::Forget { key, consent } => context.forget(&key, &consent).await,
        Command::Pause(scope) => context.pause(&scope).await,
        Command::Resume(scope) => context.resume(&scope).await,
        Command::Rebuild(options) => context.rebuild(options).await,
        Command::Seek(options) => context.seek(options).await,
        Command::Verify(options) => context.verify(options).await,
        Command::Retire { consumer, .. } => context.retire(&consumer).await,
        Command::Losses(Losses::List(listing)) => context.list_losses(listing).await,
        Command::Losses(Losses::Acknowledge(change)) => context.change(Action::AcknowledgeLosses, &change).await,
        Command::DeadLetters(command) => match command {
            DeadLetters::List(listing) => context.list_dead_letters(listing).await,
            DeadLetters::Groups(filter) => context.group_dead_letters(&filter).await,
            DeadLetters::Show(filter) => context.show_dead_letter(&filter).await,
            DeadLetters::Redrive { change, mark_only: false } => context.change(Action::Redrive, &change).await,
            DeadLetters::Redrive { change, mark_only: true } => context.change(Action::MarkAgain, &change).await,
            DeadLetters::Discard(change) => context.change(Action::DiscardDeadLetters, &change).await,
        },
        Command::Held(command) => match command {
            Held::List(listing) => context.list_held_keys(listing).await,
            Held::Retry(change) => context.change(Action::RetryHeld, &change).await,
            Held::GiveUp(change) => context.change(Action::GiveUpHeld, &change).await,
        },
        Command::Scheduled(command) => match command {
            Scheduled::List(listing) => context.list_scheduled(listing).await,
            Scheduled::Show(filter) => context.show_scheduled(&filter).await,
            Scheduled::Cancel(change) => context.change(Action::CancelScheduled, &change).await,
        },
        Command::Outbox(command) => match command {
            Outbox::List { listing, state } => context.list_events(listing, state).await,
            Outbox::Show(filter) => context.show_event(&filter).await,
            Outbox::Retry(change) => context.change(Action::RetryOutbox, &change).await,
            Outbox::Discard(change) => context.change(Action::DiscardOutbox, &change).await,
            Outbox::Index { drop } => context.index_archive(!drop).await,
            Outbox::Replay(change) => context.change(Action::Replay, &change).await,
        },
    }
}
