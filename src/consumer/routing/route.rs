//! Holds the decoder and the functions of one event type, with the user's types erased.
//!
//! Binding a record to a route runs only the decoder. The caller decides when the other functions run.

use std::any::Any;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::handler::accepts::Accepts;
use crate::handler::decoder::{Decode, Writers};
use crate::handler::message::Envelope;
use crate::handler::next::{Argument, Input};
use crate::{Call, Cause, DeadLetter, Failure, Handler, HandlerError, HandlerWith, Message, Next};

/// A decoded message, bound to its functions. Nothing of the user's has run yet but the decoder.
pub(crate) enum Work<C> {
    Direct(Direct<C>),
    AfterCall(BoxFuture<'static, Result<Next<C>, Failure>>),
}

/// A message that needs only its handler, and so may share a transaction.
pub(crate) enum Direct<C> {
    Plain(Next<C>),
    Bulk(BulkHandler<C>, ErasedMessage),
}

/// A `Message<T>`.
pub(crate) type ErasedMessage = Box<dyn Any + Send>;
/// It takes only the messages that came with it.
pub(crate) type BulkHandler<C> = Arc<dyn Fn(Vec<ErasedMessage>) -> Next<C> + Send + Sync>;

impl<C> Direct<C> {
    /// For a record that is skipped.
    pub(crate) fn no_effect() -> Self {
        Self::Plain(Next { input: Input::default(), run: Box::new(|_| async { Ok(()) }.boxed()) })
    }

    pub(crate) fn is_skipped(&self) -> bool {
        matches!(self, Self::Plain(next) if next.is_skipped())
    }

    pub(crate) fn alone(self) -> Next<C> {
        match self {
            Self::Plain(next) => next,
            Self::Bulk(handler, message) => handler(vec![message]),
        }
    }

    /// Tells one bulk handler from another.
    pub(crate) fn bulk_handler(&self) -> Option<usize> {
        if let Self::Bulk(handler, _) = self { Some(Arc::as_ptr(handler).addr()) } else { None }
    }
}

/// A dead letter, bound to its DLT handler.
pub(crate) struct DltWork<C> {
    pub handler: Next<C>,
    /// Without the event, no business record is known to be marked.
    pub is_readable: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Plain,
    WithCall,
    Bulk,
}

type BindWork<C> = dyn Fn(&Writers, Envelope) -> Result<Work<C>, String> + Send + Sync;
/// Without writers, the record is not of this route.
type BindDltWork<C> = dyn Fn(Option<&Writers>, DeadLetter<()>) -> DltWork<C> + Send + Sync;

pub(crate) struct Route<C> {
    pub accepts: Accepts,
    pub shape: Shape,
    pub work: Box<BindWork<C>>,
    pub dlt_work: Option<Box<BindDltWork<C>>>,
    /// A `Decode<T>`, by which a DLT handler finds the routes of its `T`.
    decode: Box<dyn Any + Send + Sync>,
}

impl<C: 'static> Route<C> {
    fn new<T: 'static>(
        (accepts, decode): (Accepts, Decode<T>),
        shape: Shape,
        bind: impl Fn(Message<T>) -> Work<C> + Send + Sync + 'static,
    ) -> Self {
        let erased = Box::new(decode.clone());
        let work = move |writers: &Writers, envelope: Envelope| {
            Ok(bind(Message { event: decode.event(writers, &envelope.record)?, envelope }))
        };
        Self { accepts, shape, work: Box::new(work), dlt_work: None, decode: erased }
    }

    pub(crate) fn plain<T: Send + 'static, E: HandlerError>(
        decoder: (Accepts, Decode<T>),
        handler: impl Handler<C, Message<T>, E>,
    ) -> Self {
        Self::new(decoder, Shape::Plain, move |message| {
            Work::Direct(Direct::Plain(Next::new(handler.clone(), message)))
        })
    }

    pub(crate) fn bulk<T: Send + 'static, E: HandlerError>(
        decoder: (Accepts, Decode<T>),
        handler: impl Handler<C, Vec<Message<T>>, E>,
    ) -> Self {
        let handler: BulkHandler<C> = Arc::new(move |erased: Vec<ErasedMessage>| {
            let typed =
                |message: ErasedMessage| *message.downcast().expect("a bulk handler gets only its own messages");
            Next::new(handler.clone(), erased.into_iter().map(typed).collect::<Vec<Message<T>>>())
        });
        Self::new(decoder, Shape::Bulk, move |message| Work::Direct(Direct::Bulk(handler.clone(), Box::new(message))))
    }

    pub(crate) fn with_call<T: Send + Sync + 'static, R: Send + 'static, CallError: HandlerError, E: HandlerError>(
        decoder: (Accepts, Decode<T>),
        call: impl Call<T, R, CallError>,
        handler: impl HandlerWith<C, T, R, E>,
    ) -> Self {
        Self::new(decoder, Shape::WithCall, move |message| {
            let (call, handler) = (call.clone(), handler.clone());
            Work::AfterCall(Box::pin(async move {
                let answer = call.start(&message).map_err(|error| Failure::of(&error)).await?;
                Ok(Next {
                    input: message.input(),
                    run: Box::new(|conn| {
                        handler.start(conn, message, answer).map_err(|error| Failure::of(&error)).boxed()
                    }),
                })
            }))
        })
    }

    /// Returns `false` if this route is for another type, or has a DLT handler already.
    pub(crate) fn adopt_dlt_handler<T: Send + 'static, E: HandlerError>(
        &mut self,
        handler: &impl Handler<C, DeadLetter<T>, E>,
    ) -> bool {
        let Some(decode) = self.decode.downcast_ref::<Decode<T>>().filter(|_| self.dlt_work.is_none()) else {
            return false;
        };
        let (decode, handler) = (decode.clone(), handler.clone());
        self.dlt_work = Some(Box::new(move |writers, letter| {
            let DeadLetter { id, record, cause, error, attempts, .. } = letter;
            // A record of another type might decode by chance.
            let event = writers.filter(|_| cause != Cause::UnknownType).and_then(|it| decode.event(it, &record).ok());
            let is_readable = event.is_some();
            let letter = DeadLetter { event: event.flatten(), id, record, cause, error, attempts };
            DltWork { handler: Next::new(handler.clone(), letter), is_readable }
        }));
        true
    }
}
