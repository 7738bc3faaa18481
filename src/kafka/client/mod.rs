//! Holds what every Kafka client has in common: its [`properties`], the [`context`] that serves its callbacks, the
//! wording of its [`errors`], and the [`threads`] on which it may block.

mod context;
mod errors;
mod properties;
mod threads;

pub(super) use self::context::{Context, common_callbacks, log};
pub(super) use self::errors::{creation_error, denied, unreachable};
pub(super) use self::properties::{config, login, non_member_config};
pub(super) use self::threads::{Detached, on_own_thread};
