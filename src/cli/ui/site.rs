//! This module has [`Site`], the state that all requests to the web page share.
//!
//! It is kept only in memory, so a restart empties the charts and drops the changes that wait for a confirmation.

use std::collections::VecDeque;

use oncebox::operator::{Operator, Plan};
use tokio::sync::Mutex;

use super::history::History;

pub struct Site {
    pub operator: Operator,
    pub actor: String,
    pub history: History,
    /// Dry runs that wait for their confirmation, newest first.
    pub plans: Mutex<VecDeque<(String, Plan)>>,
}
