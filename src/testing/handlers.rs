//! Runs each shape of handler as a consumer would, through the real inbox.

use super::expect;
use crate::driver::connection;
use crate::driver::session::HandlerSession;
use crate::handler::next::Argument;
use crate::model::names::stored_id;
use crate::store::inbox::{self, Identity};
use crate::{Call, Connection, Error, Failure, Handler, HandlerError, HandlerWith, Inbox, Message, Next, Outcome};

/// Runs a handler through the real inbox: a known id is a duplicate, and an error rolls everything back.
///
/// # Panics
///
/// If the inbox fails, as when the tables are missing or the handler ignored an SQL error.
pub async fn handle<C: Connection, T: Send, E: Send>(
    conn: &mut C,
    message: Message<T>,
    handler: impl Handler<C, Message<T>, E>,
) -> Result<Outcome<()>, E> {
    plain(&mut *connection::session(conn), message, handler).await
}

/// Like [`handle`], for the two functions of [`on_with_call`](crate::Consumer::on_with_call). The call is not made for
/// a duplicate. The failure has the verdict and the text of whichever function has failed.
///
/// # Panics
///
/// If the inbox fails.
pub async fn handle_with_call<C: Connection, T: Send, R: Send, CallError: HandlerError, E: HandlerError>(
    conn: &mut C,
    message: Message<T>,
    call: impl Call<T, R, CallError>,
    handler: impl HandlerWith<C, T, R, E>,
) -> Result<Outcome<()>, Failure> {
    with_call(&mut *connection::session(conn), message, call, handler).await
}

/// Like [`handle`], for a bulk handler. It gets the messages that are no duplicates, and the outcome says how many.
/// Nothing is halved after an error.
///
/// # Panics
///
/// If the inbox fails.
pub async fn handle_bulk<C: Connection, T: Send, E: Send>(
    conn: &mut C,
    messages: impl IntoIterator<Item = Message<T>>,
    handler: impl Handler<C, Vec<Message<T>>, E>,
) -> Result<Outcome<usize>, E> {
    bulk(&mut *connection::session(conn), messages.into_iter().collect(), handler).await
}

/// What a [hook](crate::Consumer::around) would get for this handler, so that a test can call the hook. `argument` is a
/// message, a `Vec` of messages, or a dead letter.
pub fn next<C, M: Argument, E: HandlerError>(argument: M, handler: impl Handler<C, M, E>) -> Next<C> {
    Next::new(handler, argument)
}

pub(super) async fn plain<C, T: Send, E: Send>(
    db: &mut dyn HandlerSession<C>,
    message: Message<T>,
    handler: impl Handler<C, Message<T>, E>,
) -> Result<Outcome<()>, E> {
    let Some(depth) = open(db, &message).await else { return Ok(Outcome::Duplicate) };
    let handled = handler.start(for_handler(db), message).await;
    close(db, depth, handled).await
}

pub(super) async fn with_call<C, T: Send, R: Send, CallError: HandlerError, E: HandlerError>(
    db: &mut dyn HandlerSession<C>,
    message: Message<T>,
    call: impl Call<T, R, CallError>,
    handler: impl HandlerWith<C, T, R, E>,
) -> Result<Outcome<()>, Failure> {
    let Some(depth) = open(db, &message).await else { return Ok(Outcome::Duplicate) };
    let handled = match call.start(&message).await {
        Ok(answer) => handler.start(for_handler(db), message, answer).await.map_err(|error| Failure::of(&error)),
        Err(error) => Err(Failure::of(&error)),
    };
    close(db, depth, handled).await
}

pub(super) async fn bulk<C, T: Send, E: Send>(
    db: &mut dyn HandlerSession<C>,
    messages: Vec<Message<T>>,
    handler: impl Handler<C, Vec<Message<T>>, E>,
) -> Result<Outcome<usize>, E> {
    let (mut depth, mut new) = (None, Vec::new());
    for message in messages {
        let is_new = if depth.is_none() {
            depth = open(db, &message).await;
            depth.is_some()
        } else {
            let (consumer, topic) = (&*message.envelope.consumer, message.record().topic());
            expect(
                inbox::record_done(db, Identity { consumer, topic, message_id: &stored_id(message.id().as_bytes()) })
                    .await,
            )
        };
        new.extend(is_new.then_some(message));
    }
    let (Some(depth), count) = (depth, new.len()) else { return Ok(Outcome::Duplicate) };
    let handled = handler.start(for_handler(db), new).await;
    close(db, depth, handled.map(|()| count)).await
}

/// Begins and records the id. Returns how many transactions were open before, or `None` for a duplicate.
fn open<'a, C, T>(
    db: &'a mut dyn HandlerSession<C>,
    message: &Message<T>,
) -> impl Future<Output = Option<u32>> + use<'a, C, T> {
    let (inbox, id) = (Inbox::new(&*message.envelope.consumer, message.record().topic()), message.id().to_owned());
    async move {
        expect(inbox.check(id.as_bytes()));
        expect(inbox.open_at_any_depth(db, id.as_bytes()).await)
    }
}

fn for_handler<C>(db: &mut dyn HandlerSession<C>) -> &mut C {
    db.for_handler().expect("diesel and sqlx hand on their connection")
}

async fn close<C, T, E>(db: &mut dyn HandlerSession<C>, depth: u32, handled: Result<T, E>) -> Result<Outcome<T>, E> {
    crate::inbox::close(db, depth, handled.map_err(Stopped::Handler)).await.or_else(|stopped| match stopped {
        Stopped::Handler(error) => Err(error),
        Stopped::Inbox(error) => expect(Err(error)),
    })
}

enum Stopped<E> {
    Handler(E),
    Inbox(Error),
}

impl<E> From<Error> for Stopped<E> {
    fn from(error: Error) -> Self {
        Self::Inbox(error)
    }
}
