//! Holds what every Kafka client has in common: its [`properties`] with the brokers' [`addresses`] and the [`secrets`],
//! the [`context`] that serves its callbacks, the wording of its [`errors`], and the [`threads`] on which it may block.

mod addresses;
mod context;
mod errors;
mod properties;
mod secrets;
mod threads;

pub(super) use self::context::{Context, common_callbacks, log};
use self::errors::creation_error;
pub(super) use self::errors::{denied, unreachable};
pub(super) use self::properties::{config, login, non_member_config, takes_token};
pub(crate) use self::secrets::SecretWatch;
pub(super) use self::secrets::{create, with_secrets};
pub(super) use self::threads::{Detached, on_own_thread};
