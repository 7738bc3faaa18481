//! This module has [`Site`], the state that all requests to the web page share.
//!
//! It is kept only in memory, so a restart empties the charts and drops the changes that wait for a confirmation.

use std::collections::VecDeque;
use std::sync::Arc;

use oncebox::operator::{Operator, Plan};
use tokio::sync::{Mutex, OnceCell};

use super::history::History;
use super::user::Users;

pub struct Site {
    pub operator: Operator,
    /// The producer's database, which a trace reads too.
    pub producer: Option<Operator>,
    pub users: Users,
    pub history: History,
    /// Newest first.
    pub plans: Mutex<VecDeque<Arc<OfferedPlan>>>,
}

/// A dry run that the page has asked its user about.
pub struct OfferedPlan {
    pub name: String,
    pub plan: Plan,
    /// How many rows it has changed. A second confirmation, as after a lost answer, gets the same answer.
    pub changed: OnceCell<usize>,
}
