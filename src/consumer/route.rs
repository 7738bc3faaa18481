//! One event type's decoder and functions, with the user's types erased.

use std::any::Any;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::avro::Schema;
use crate::handler::decoder::{Decode, Format};
use crate::handler::message::Envelope;
use crate::text::tame;
use crate::{Call, Cause, DeadLetter, Handler, HandlerError, HandlerWith, Message, Verdict};

/// The error of a user's function.
pub(super) struct Complaint {
    pub verdict: Verdict,
    pub error: String,
}

fn complaint(error: impl HandlerError) -> Complaint {
    // The alternate form makes anyhow and eyre show their causes.
    Complaint { verdict: error.verdict(), error: tame(&format!("{error:#}")) }
}

/// What runs inside the transaction.
pub(super) type Effect<C> = Box<dyn for<'c> FnOnce(&'c mut C) -> BoxFuture<'c, Result<(), Complaint>> + Send>;

/// A decoded message, bound to its functions. Nothing of the user's has run yet but the decoder.
pub(super) enum Work<C> {
    Direct(Effect<C>),
    AfterCall(BoxFuture<'static, Result<Effect<C>, Complaint>>),
}

pub(super) fn no_effect<C>() -> Effect<C> {
    Box::new(|_| async { Ok(()) }.boxed())
}

/// The DLT handler's turn.
pub(super) struct Marking<C> {
    pub effect: Effect<C>,
    /// Without the event, no business record is known to be marked.
    pub is_readable: bool,
}

type BindWork<C> = dyn Fn(Option<&Schema>, Envelope) -> Result<Work<C>, String> + Send + Sync;
type BindMarking<C> = dyn Fn(Option<&Schema>, DeadLetter<()>) -> Marking<C> + Send + Sync;

pub(super) struct Route<C> {
    pub format: Format,
    pub calls_out: bool,
    pub work: Box<BindWork<C>>,
    pub marking: Option<Box<BindMarking<C>>>,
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
        Self { format, calls_out: false, work: Box::new(work), marking: None, decode: erased }
    }

    pub(super) fn direct<T: Send + 'static, E: HandlerError>(
        decoder: (Format, Decode<T>),
        handler: impl Handler<C, Message<T>, E>,
    ) -> Self {
        Self::new(decoder, move |message| Work::Direct(effect(handler.clone(), message)))
    }

    pub(super) fn with_call<T: Send + Sync + 'static, R: Send + 'static, CallError: HandlerError, E: HandlerError>(
        decoder: (Format, Decode<T>),
        call: impl Call<T, R, CallError>,
        handler: impl HandlerWith<C, T, R, E>,
    ) -> Self {
        let route = Self::new(decoder, move |message| {
            let (call, handler) = (call.clone(), handler.clone());
            Work::AfterCall(Box::pin(async move {
                let answer = call.start(&message).map_err(complaint).await?;
                let effect: Effect<C> =
                    Box::new(|conn| handler.start(conn, message, answer).map_err(complaint).boxed());
                Ok(effect)
            }))
        });
        Self { calls_out: true, ..route }
    }

    /// Returns `false` if this route is for another type, or has a DLT handler already.
    pub(super) fn adopt_dlt_handler<T: Send + 'static, E: HandlerError>(
        &mut self,
        handler: &impl Handler<C, DeadLetter<T>, E>,
    ) -> bool {
        let Some(decode) = self.decode.downcast_ref::<Decode<T>>().filter(|_| self.marking.is_none()) else {
            return false;
        };
        let (decode, handler) = (decode.clone(), handler.clone());
        self.marking = Some(Box::new(move |writer, letter| {
            let DeadLetter { id, record, cause, error, attempts, .. } = letter;
            // A record of another type might decode by chance.
            let event = (cause != Cause::UnknownType).then(|| decode.event(writer, &record).ok()).flatten();
            let is_readable = event.is_some();
            let letter = DeadLetter { event: event.flatten(), id, record, cause, error, attempts };
            Marking { effect: effect(handler.clone(), letter), is_readable }
        }));
        true
    }
}

fn effect<C, M: Send + 'static, E: HandlerError>(handler: impl Handler<C, M, E>, message: M) -> Effect<C> {
    Box::new(|conn| handler.start(conn, message).map_err(complaint).boxed())
}
