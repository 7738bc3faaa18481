//! Hands application state to plain `async fn`s, by turning each into a handler that has it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::functions::SendFn;
use crate::{Call, Handler, HandlerWith, Message};

/// Application state that handlers share, such as outboxes and HTTP clients. Clones are cheap.
///
/// Its methods take an `async fn` whose first argument is `&S`, such as a method of `S`.
///
/// ```no_run
/// use diesel_async::AsyncPgConnection;
/// use oncebox::{Consumer, Decoder, Failure, Message, Outbox, State};
///
/// struct Shop {
///     shipments: Outbox<u64>,
/// }
///
/// async fn ship(shop: &Shop, conn: &mut AsyncPgConnection, paid: Message<u64>) -> Result<(), Failure> {
///     let order = paid.event().ok_or("no order")?;
///     shop.shipments.enqueue(conn, order.to_string(), order).await?;
///     Ok(())
/// }
///
/// # fn example(consumer: Consumer<AsyncPgConnection>) -> oncebox::Result<()> {
/// let shop = State::new(Shop { shipments: Outbox::json("shipments")? });
/// let consumer = consumer.on("payments", Decoder::json(), shop.handler(ship));
/// # Ok(())
/// # }
/// ```
pub struct State<S>(Arc<S>);

impl<S: Send + Sync + 'static> State<S> {
    /// Shares `state`.
    pub fn new(state: S) -> Self {
        Self(Arc::new(state))
    }

    /// Makes a handler, a bulk handler, a DLT handler or a hook of `async fn(&S, &mut Connection, M) -> Result<(), E>`.
    pub fn handler<C, M, E, F>(&self, function: F) -> impl Handler<C, M, E> + use<S, C, M, E, F>
    where
        C: Send + 'static,
        M: Send + 'static,
        E: 'static,
        F: AsyncFnOnce(&S, &mut C, M) -> Result<(), E> + Clone + Send + Sync + 'static,
        F: for<'a> SendFn<'a, (&'a S, &'a mut C, M), Result<(), E>>,
    {
        fn typed<C, M, T, F: FnOnce(&mut C, M) -> BoxFuture<'_, T>>(closure: F) -> F {
            closure
        }
        let state = self.0.clone();
        typed(move |conn: &mut C, message: M| {
            Box::pin(async move { function.call_boxed((&state, conn, message)).await })
        })
    }

    /// Makes the call of [`on_with_call`](crate::Consumer::on_with_call) of `async fn(&S, &Message<T>) -> Result<R, E>`.
    pub fn call<T, R, E, F>(&self, function: F) -> impl Call<T, R, E> + use<S, T, R, E, F>
    where
        T: Sync + 'static,
        R: 'static,
        E: 'static,
        F: AsyncFnOnce(&S, &Message<T>) -> Result<R, E> + Clone + Send + Sync + 'static,
        F: for<'a> SendFn<'a, (&'a S, &'a Message<T>), Result<R, E>>,
    {
        fn typed<M, T, F: FnOnce(&M) -> BoxFuture<'_, T>>(closure: F) -> F {
            closure
        }
        let state = self.0.clone();
        typed(move |message: &Message<T>| Box::pin(async move { function.call_boxed((&state, message)).await }))
    }

    /// Makes the handler that follows such a call of `async fn(&S, &mut Connection, Message<T>, R) -> Result<(), E>`.
    pub fn after_call<C, T, R, E, F>(&self, function: F) -> impl HandlerWith<C, T, R, E> + use<S, C, T, R, E, F>
    where
        C: Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
        E: 'static,
        F: AsyncFnOnce(&S, &mut C, Message<T>, R) -> Result<(), E> + Clone + Send + Sync + 'static,
        F: for<'a> SendFn<'a, (&'a S, &'a mut C, Message<T>, R), Result<(), E>>,
    {
        fn typed<C, M, R, T, F: FnOnce(&mut C, M, R) -> BoxFuture<'_, T>>(closure: F) -> F {
            closure
        }
        let state = self.0.clone();
        typed(move |conn: &mut C, message: Message<T>, answer: R| {
            Box::pin(async move { function.call_boxed((&state, conn, message, answer)).await })
        })
    }
}

impl<S> Deref for State<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

impl<S> Clone for State<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> fmt::Debug for State<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State").finish_non_exhaustive()
    }
}
