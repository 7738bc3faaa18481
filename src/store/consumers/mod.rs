//! This folder has the tables that describe each consumer, as opposed to its messages.
//!
//! They hold its topics ([`subscriptions`]), its running processes ([`instances`]), which of those reads a partition
//! ([`owners`]), how far it has come ([`positions`]), what it has passed unread ([`skips`] and [`losses`]), and
//! which topics it must leave alone ([`pauses`]).

pub(crate) mod instances;
pub(crate) mod losses;
pub(crate) mod owners;
pub(crate) mod pauses;
pub(crate) mod positions;
pub(crate) mod skips;
pub(crate) mod subscriptions;
