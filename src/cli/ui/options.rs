//! This module has the flags of `oncebox ui`, which say where the page listens and who may use it.
//!
//! The doc comments on the fields are the text of `--help`.

use std::net::SocketAddr;
use std::path::PathBuf;

use axum::http::HeaderName;

use crate::cli::flags::{Producer, address};

#[derive(clap::Args)]
pub struct Ui {
    /// An address other than loopback needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8686", value_parser = address)]
    pub listen: SocketAddr,
    /// What the page must be given before it shows anything
    #[arg(long, env = "ONCEBOX_UI_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// A file that holds the token, and is read again for each request
    #[arg(long, value_name = "FILE", env = "ONCEBOX_UI_TOKEN_FILE", conflicts_with = "token")]
    pub token_file: Option<PathBuf>,
    /// A host name that the page is reached by, besides localhost; may be repeated
    #[arg(long, value_name = "NAME")]
    pub allow_host: Vec<String>,
    /// The header in which a proxy that you trust names the user for the audit log, such as X-Forwarded-User
    /// [default: the page asks for a name]
    #[arg(long, value_name = "NAME", env = "ONCEBOX_UI_USER_HEADER")]
    pub user_header: Option<HeaderName>,
    #[command(flatten)]
    pub producer: Producer,
}
