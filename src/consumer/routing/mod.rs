//! Finds the handler for a record, and decodes the record for it.
//!
//! A `route` is the decoder and the functions that the user gave for one type of event. `dispatch` chooses among the
//! routes of a topic. Of the user's code, only a decoder runs here.

pub(super) mod dispatch;
pub(super) mod route;
