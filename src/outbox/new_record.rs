//! Defines what an encoder of the user's own sees of the record that it makes the value of.

use crate::model::header::{self, Header};

/// A record that is being enqueued, for [`Outbox::custom_record`](crate::Outbox::custom_record).
#[derive(Debug)]
pub struct NewRecord<'a> {
    pub(super) topic: &'a str,
    pub(super) id: &'a str,
    pub(super) key: Option<&'a [u8]>,
    pub(super) headers: &'a mut Vec<Header>,
}

impl NewRecord<'_> {
    /// The outbox's topic.
    pub fn topic(&self) -> &str {
        self.topic
    }

    /// The message id.
    pub fn id(&self) -> &str {
        self.id
    }

    /// The key, unless it is null.
    pub fn key(&self) -> Option<&[u8]> {
        self.key
    }

    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        header::last(self.headers, name)
    }

    /// Sets a header, in place of any with this name. The limits of [`Entry::header`](crate::Entry::header) apply.
    pub fn set_header(&mut self, name: impl Into<String>, value: impl AsRef<[u8]>) {
        header::set(self.headers, Header::new(name, value.as_ref()));
    }
}
