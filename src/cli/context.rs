//! This module has [`Context`], which holds what the global flags and the settings give to every command.
//!
//! Most commands are methods of it, and are defined in the folder `commands`.

use oncebox::operator::Operator;

use super::output::Output;

pub struct Context {
    pub operator: Operator,
    /// Whom the audit log names for a change.
    pub actor: String,
    pub out: Output,
}
