//! Defines the traits that users' handlers and DLT handlers implement, merely by having the right signature.
//!
//! Each trait has an `AsyncFnOnce` supertrait, from which rustc infers a closure's signature, and
//! a second bound that names the future in order to require `Send`.

use futures_util::future::BoxFuture;

use crate::Message;

/// `async fn(&mut Connection, Message<T>) -> Result<(), E>`, or the same with another second argument: a DLT handler takes
/// a [`DeadLetter<T>`](crate::DeadLetter), a bulk handler a `Vec<Message<T>>`, and a hook a [`Next`](crate::Next).
///
/// It runs inside a transaction that oncebox commits. [`State`](crate::State) hands it application state. So does an
/// `async move` closure, which is cloned for each message.
#[diagnostic::on_unimplemented(
    note = "a handler is an `async fn(&mut Connection, Message<T>) -> Result<(), E>` whose future is `Send`; \
            a closure must be `async move` and capture only what is `Clone + Send + Sync`"
)]
pub trait Handler<C, M, E>: AsyncFnOnce(&mut C, M) -> Result<(), E> + Clone + Send + Sync + 'static {
    #[doc(hidden)]
    fn start(self, conn: &mut C, message: M) -> BoxFuture<'_, Result<(), E>>;
}

/// `async fn(&Message<T>) -> Result<R, E>`: a call to an outside service, before the transaction.
pub trait Call<T, R, E>: AsyncFnOnce(&Message<T>) -> Result<R, E> + Clone + Send + Sync + 'static {
    #[doc(hidden)]
    fn start(self, message: &Message<T>) -> BoxFuture<'_, Result<R, E>>;
}

/// `async fn(&mut Connection, Message<T>, R) -> Result<(), E>`: a [`Handler`] that also takes
/// the result of a [`Call`].
pub trait HandlerWith<C, T, R, E>:
    AsyncFnOnce(&mut C, Message<T>, R) -> Result<(), E> + Clone + Send + Sync + 'static
{
    #[doc(hidden)]
    fn start(self, conn: &mut C, message: Message<T>, answer: R) -> BoxFuture<'_, Result<(), E>>;
}

/// A function of `Arguments` whose future is `Send`.
pub trait SendFn<'a, Arguments, Output> {
    fn call_boxed(self, arguments: Arguments) -> BoxFuture<'a, Output>;
}

macro_rules! send_fn {
    ($($argument:ident: $kind:ident),*) => {
        impl<'a, F, Fut, $($kind),*> SendFn<'a, ($($kind,)*), Fut::Output> for F
        where
            F: FnOnce($($kind),*) -> Fut,
            Fut: Future + Send + 'a,
        {
            fn call_boxed(self, ($($argument,)*): ($($kind,)*)) -> BoxFuture<'a, Fut::Output> {
                Box::pin(self($($argument),*))
            }
        }
    };
}

send_fn!(a: A);
send_fn!(a: A, b: B);
send_fn!(a: A, b: B, c: C);
send_fn!(a: A, b: B, c: C, d: D);

impl<F, C, M, E> Handler<C, M, E> for F
where
    F: AsyncFnOnce(&mut C, M) -> Result<(), E> + Clone + Send + Sync + 'static,
    F: for<'c> SendFn<'c, (&'c mut C, M), Result<(), E>>,
{
    fn start(self, conn: &mut C, message: M) -> BoxFuture<'_, Result<(), E>> {
        self.call_boxed((conn, message))
    }
}

impl<F, T, R, E> Call<T, R, E> for F
where
    F: AsyncFnOnce(&Message<T>) -> Result<R, E> + Clone + Send + Sync + 'static,
    F: for<'m> SendFn<'m, (&'m Message<T>,), Result<R, E>>,
{
    fn start(self, message: &Message<T>) -> BoxFuture<'_, Result<R, E>> {
        self.call_boxed((message,))
    }
}

impl<F, C, T, R, E> HandlerWith<C, T, R, E> for F
where
    F: AsyncFnOnce(&mut C, Message<T>, R) -> Result<(), E> + Clone + Send + Sync + 'static,
    F: for<'c> SendFn<'c, (&'c mut C, Message<T>, R), Result<(), E>>,
{
    fn start(self, conn: &mut C, message: Message<T>, answer: R) -> BoxFuture<'_, Result<(), E>> {
        self.call_boxed((conn, message, answer))
    }
}
