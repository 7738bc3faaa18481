//! This module asks the operator to confirm a change, and shows its progress.
//!
//! Both go to standard error, so standard output has only the result. With no terminal, a question counts as declined.

use std::io::{IsTerminal, stderr, stdin};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::stop::Stop;

/// How often a log gets a line of progress.
const LOG_INTERVAL: Duration = Duration::from_secs(2);

pub fn has_terminal() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

pub fn confirm(what: &str, consequence: &str) -> Result<(), Stop> {
    if !has_terminal() {
        return Err(Stop::Usage(format!("this would {what}: add --yes to do it, or --dry-run. {consequence}")));
    }
    let question = dialoguer::Confirm::new().with_prompt(format!("This will {what}. {consequence} Go on?"));
    match question.default(false).wait_for_newline(true).interact() {
        Ok(true) => Ok(()),
        _ => Err(Stop::Usage("nothing was changed".to_owned())),
    }
}

/// A bar on a terminal, which goes when the closure is dropped, and else a line now and then.
pub fn progress(total: Option<usize>) -> impl FnMut(usize) + Send {
    let bar = match total {
        Some(total) => ProgressBar::new(total as u64),
        None => ProgressBar::no_length()
            .with_style(ProgressStyle::with_template("{pos} rows so far").unwrap_or(ProgressStyle::default_spinner())),
    };
    let mut last_line = Instant::now();
    move |rows| {
        bar.inc(rows as u64);
        if bar.is_hidden() && last_line.elapsed() >= LOG_INTERVAL {
            last_line = Instant::now();
            eprintln!("{}{} rows so far", bar.position(), total.map_or(String::new(), |total| format!(" of {total}")));
        }
    }
}
