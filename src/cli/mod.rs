//! The command line's face of the operator's API.

mod arguments;
mod cdc;
mod changes;
mod migrate;
mod output;
mod positions;
mod reports;
mod schema;
mod services;
mod tables;
mod ui;

use std::io;
use std::process::ExitCode;

pub use arguments::Arguments;
use oncebox::operator::{Action, Operator};
use oncebox::{ErrorKind, Settings};

use self::arguments::{Alerts, Command, DeadLetters, Held, Losses, Outbox};
use self::output::{Output, printable};

/// Why a command does not end with the exit code 0.
pub enum Stop {
    Error(String),
    Usage(String),
    NotFound(String),
    /// The output has said what the trouble is.
    Trouble,
    /// The reader of the output has gone, as `head` does.
    PipeClosed,
}

impl Stop {
    pub fn report(self) -> ExitCode {
        let (code, message) = match self {
            Self::Error(message) => (1, message),
            Self::Usage(message) => (2, message),
            Self::NotFound(message) => (3, message),
            Self::Trouble => return ExitCode::from(4),
            Self::PipeClosed => return ExitCode::SUCCESS,
        };
        eprintln!("error: {}", printable(&message));
        ExitCode::from(code)
    }
}

impl From<oncebox::Error> for Stop {
    fn from(error: oncebox::Error) -> Self {
        if error.kind() == ErrorKind::NotFound {
            Self::NotFound(error.to_string())
        } else {
            Self::Error(error.to_string())
        }
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::PipeClosed } else { Self::Error(error.to_string()) }
    }
}

/// What every command has.
struct Shell {
    operator: Operator,
    actor: String,
    out: Output,
}

pub async fn run(Arguments { config, json, actor, command }: Arguments) -> Result<(), Stop> {
    let settings = config.map_or_else(Settings::from_env, Settings::from_file)?;
    let name = |name: Result<String, _>| name.unwrap_or_else(|_| "unknown".to_owned());
    let actor = actor.unwrap_or_else(|| format!("{}@{}", name(whoami::username()), name(whoami::hostname())));
    let shell = Shell { operator: Operator::new(&settings), actor, out: Output { json } };
    match command {
        Command::Migrate(options) => shell.migrate(options, &settings).await,
        Command::Schema(schema::Schema::Check(check)) => shell.check_schema(check).await,
        Command::Cdc(command) => shell.cdc(command).await,
        Command::Relay { listen } => services::relay(&settings, listen).await,
        Command::Ui(options) => ui::serve(shell.operator, shell.actor, options, oncebox::shutdown_signal()?).await,
        Command::Status { check } => shell.status(check).await,
        Command::Trace { key_or_id } => shell.trace(&key_or_id).await,
        Command::Doctor => shell.doctor().await,
        Command::Topics(options) => shell.topics(options).await,
        Command::Alerts(Alerts::Test) => shell.test_alerts().await,
        Command::Audit(paging) => shell.out.list(&paging, async |page| shell.operator.audit(page).await).await,
        Command::Cleanup(consent) => shell.clean_up(&consent).await,
        Command::Forget { key, consent } => shell.forget(&key, &consent).await,
        Command::Seek(options) => shell.seek(options).await,
        Command::Verify(options) => shell.verify(options).await,
        Command::Retire { consumer, .. } => shell.retire(&consumer).await,
        Command::Losses(Losses::List(listing)) => shell.list_losses(listing).await,
        Command::Losses(Losses::Acknowledge(change)) => shell.change(Action::AcknowledgeLosses, &change).await,
        Command::DeadLetters(command) => match command {
            DeadLetters::List(listing) => shell.list_dead_letters(listing).await,
            DeadLetters::Groups(filter) => shell.group_dead_letters(&filter).await,
            DeadLetters::Show(filter) => shell.show_dead_letter(&filter).await,
            DeadLetters::Redrive { change, mark_only: false } => shell.change(Action::Redrive, &change).await,
            DeadLetters::Redrive { change, mark_only: true } => shell.change(Action::MarkAgain, &change).await,
            DeadLetters::Discard(change) => shell.change(Action::DiscardDeadLetters, &change).await,
        },
        Command::Held(command) => match command {
            Held::List(listing) => shell.list_held_keys(listing).await,
            Held::Retry(change) => shell.change(Action::RetryHeld, &change).await,
            Held::GiveUp(change) => shell.change(Action::GiveUpHeld, &change).await,
        },
        Command::Outbox(command) => match command {
            Outbox::List { listing, state } => shell.list_events(listing, state).await,
            Outbox::Show(filter) => shell.show_event(&filter).await,
            Outbox::Retry(change) => shell.change(Action::RetryOutbox, &change).await,
            Outbox::Discard(change) => shell.change(Action::DiscardOutbox, &change).await,
            Outbox::Replay(change) => shell.change(Action::Replay, &change).await,
        },
    }
}
