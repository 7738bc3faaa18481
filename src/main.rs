//! This is the entry point of the `oncebox` command, whose code is in [`cli`].

mod cli;

use std::process::ExitCode;

use clap::Parser;

/// With the system's allocator, a fifth of a busy relay's time goes into it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    cli::run(cli::Arguments::parse()).await.map_or_else(cli::Stop::report, |()| ExitCode::SUCCESS)
}
