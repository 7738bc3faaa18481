//! Defines a handler that is bound to its messages and has yet to run. A hook gets one, and so does the consumer.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::{DeadLetter, Failure, Handler, HandlerError, Message, Record};

pub(crate) type Run<C> = Box<dyn for<'c> FnOnce(&'c mut C) -> BoxFuture<'c, Result<(), Failure>> + Send>;

/// What a [hook](crate::Consumer::around) gets: the handler, ready to run, and what is known about its messages.
///
/// There is one message, unless it is a bulk handler.
#[must_use = "the message counts as handled, with no effect, unless this is run"]
pub struct Next<C> {
    pub(crate) input: Input,
    pub(crate) run: Run<C>,
}

/// What a handler is called with, without the events.
#[derive(Clone, Default)]
pub struct Input {
    /// Each with its id. There are none if a record is skipped, and has no handler.
    pub(crate) records: Vec<(String, Arc<Record>)>,
    attempt: u32,
    is_dead_letter: bool,
}

/// The second argument of a handler, a bulk handler or a DLT handler.
pub trait Argument: Send + 'static {
    fn input(&self) -> Input;
}

impl<C> Next<C> {
    pub(crate) fn new<M: Argument, E: HandlerError>(handler: impl Handler<C, M, E>, argument: M) -> Self {
        let input = argument.input();
        Self { input, run: Box::new(|conn| handler.start(conn, argument).map_err(|error| Failure::of(&error)).boxed()) }
    }

    /// Whether it stands for a record that has no handler.
    pub(crate) fn is_skipped(&self) -> bool {
        self.input.records.is_empty()
    }

    /// Runs the handler, inside any hooks that were added later. A failure has the verdict and the text of its error.
    pub fn run(self, conn: &mut C) -> impl Future<Output = Result<(), Failure>> + Send {
        (self.run)(conn)
    }

    /// The original topic.
    pub fn topic(&self) -> &str {
        self.records().next().map_or("", Record::topic)
    }

    /// The value of the last header with this name, if every message has that same value.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let value = self.records().next()?.header(name);
        value.filter(|_| self.records().all(|record| record.header(name) == value))
    }

    /// The ids of the messages.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = &str> {
        self.input.records.iter().map(|(id, _)| &**id)
    }

    /// Their records.
    pub fn records(&self) -> impl ExactSizeIterator<Item = &Record> {
        self.input.records.iter().map(|(_, record)| &**record)
    }

    /// Counts from 1. For a DLT handler it is how often the handler has failed.
    pub fn attempt(&self) -> u32 {
        self.input.attempt
    }

    /// Whether it is a DLT handler.
    pub fn is_dead_letter(&self) -> bool {
        self.input.is_dead_letter
    }
}

impl<C> fmt::Debug for Next<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.ids().collect();
        f.debug_struct("Next").field("topic", &self.topic()).field("ids", &ids).finish_non_exhaustive()
    }
}

fn input_of<T>(messages: &[Message<T>]) -> Input {
    Input {
        records: messages.iter().map(|it| (it.envelope.id.clone(), it.envelope.record.clone())).collect(),
        attempt: messages.first().map_or(1, Message::attempt),
        is_dead_letter: false,
    }
}

impl<T: Send + 'static> Argument for Message<T> {
    fn input(&self) -> Input {
        input_of(std::slice::from_ref(self))
    }
}

impl<T: Send + 'static> Argument for Vec<Message<T>> {
    fn input(&self) -> Input {
        input_of(self)
    }
}

impl<T: Send + 'static> Argument for DeadLetter<T> {
    fn input(&self) -> Input {
        Input { records: vec![(self.id.clone(), self.record.clone())], attempt: self.attempts, is_dead_letter: true }
    }
}
