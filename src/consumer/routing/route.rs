//! Holds the decoder and the functions of one event type, with the user's types erased.
//!
//! Binding a record to a route runs only the decoder. The caller decides when the other functions run.

use std::any::Any;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::codec::avro::Schema;
use crate::consumer::failure::HandlerFailure;
use crate::handler::decoder::{Decode, Format};
use crate::handler::message::Envelope;
use crate::model::text::sanitize;
use crate::{Call, Cause, DeadLetter, Handler, HandlerError, HandlerWith, Message};

fn returned(error: impl HandlerError) -> HandlerFailure {
    // The alternate form makes anyhow and eyre show their causes.
    HandlerFailure::Returned { verdict: error.verdict(), error: sanitize(&format!("{error:#}")) }
}

/// What runs inside the transaction.
pub(crate) type Effect<C> = Box<dyn for<'c> FnOnce(&'c mut C) -> BoxFuture<'c, Result<(), HandlerFailure>> + Send>;

/// A decoded message, bound to its functions. Nothing of the user's has run yet but the decoder.
pub(crate) enum Work<C> {
    Direct(Effect<C>),
    AfterCall(BoxFuture<'static, Result<Effect<C>, HandlerFailure>>),
}

pub(crate) fn no_effect<C>() -> Effect<C> {
    Box::new(|_| async { Ok(()) }.boxed())
}

/// A dead letter, bound to its DLT handler.
pub(crate) struct DltWork<C> {
    pub effect: Effect<C>,
    /// Without the event, no business record is known to be marked.
    pub is_readable: bool,
}

type BindWork<C> = dyn Fn(Option<&Schema>, Envelope) -> Result<Work<C>, String> + Send + Sync;
type BindDltWork<C> = dyn Fn(Option<&Schema>, DeadLetter<()>) -> DltWork<C> + Send + Sync;

pub(crate) struct Route<C> {
    pub format: Format,
    pub has_outside_call: bool,
    pub work: Box<BindWork<C>>,
    pub dlt_work: Option<Box<BindDltWork<C>>>,
    /// A `Decode<T>`, by which a DLT handler finds the routes of its `T`.
    decode: Box<dyn Any + Send + Sync>,
}

impl<C: 'static> Route<C> {
    fn new<T: 'static>(
        (format, decode): (Format, Decode<T>),
        bind: impl Fn(Message<T>) -> Work<C> + Send + Sync + 'static,
    ) -> Self {
        let erased = Box::new(decode.clone());
        let work = move |writer: Option<&Schema>, envelope: Envelope| {
            Ok(bind(Message { event: decode.event(writer, &envelope.record)?, envelope }))
        };
        Self { format, has_outside_call: false, work: Box::new(work), dlt_work: None, decode: erased }
    }

    pub(crate) fn direct<T: Send + 'static, E: HandlerError>(
        decoder: (Format, Decode<T>),
        handler: impl Handler<C, Message<T>, E>,
    ) -> Self {
        Self::new(decoder, move |message| Work::Direct(effect(handler.clone(), message)))
    }

    pub(crate) fn with_call<T: Send + Sync + 'static, R: Send + 'static, CallError: HandlerError, E: HandlerError>(
        decoder: (Format, Decode<T>),
        call: impl Call<T, R, CallError>,
        handler: impl HandlerWith<C, T, R, E>,
    ) -> Self {
        let route = Self::new(decoder, move |message| {
            let (call, handler) = (call.clone(), handler.clone());
            Work::AfterCall(Box::pin(async move {
                let answer = call.start(&message).map_err(returned).await?;
                let effect: Effect<C> = Box::new(|conn| handler.start(conn, message, answer).map_err(returned).boxed());
                Ok(effect)
            }))
        });
        Self { has_outside_call: true, ..route }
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
        self.dlt_work = Some(Box::new(move |writer, letter| {
            let DeadLetter { id, record, cause, error, attempts, .. } = letter;
            // A record of another type might decode by chance.
            let event = (cause != Cause::UnknownType).then(|| decode.event(writer, &record).ok()).flatten();
            let is_readable = event.is_some();
            let letter = DeadLetter { event: event.flatten(), id, record, cause, error, attempts };
            DltWork { effect: effect(handler.clone(), letter), is_readable }
        }));
        true
    }
}

fn effect<C, M: Send + 'static, E: HandlerError>(handler: impl Handler<C, M, E>, message: M) -> Effect<C> {
    Box::new(|conn| handler.start(conn, message).map_err(returned).boxed())
}
