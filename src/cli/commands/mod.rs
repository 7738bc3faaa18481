//! This folder has the code of the commands, each beside the flags that only it takes.
//!
//! The doc comments on clap's types are the text of `--help`. No file here imports another.

pub mod cdc;
pub mod changes;
pub mod flow;
pub mod migrate;
pub mod positions;
pub mod relay;
pub mod reports;
pub mod schema;
pub mod topics;
pub mod trace;
