//! Runs librdkafka's blocking calls on threads of their own. tokio's blocking tasks would not do: a runtime waits for
//! those when it shuts down, and such a call can last as long as the broker is away.

use std::ops::Deref;

use tokio::sync::oneshot;

/// Makes blocking calls on a new thread, and returns their result.
pub(in crate::kafka) async fn on_own_thread<T: Send + 'static>(
    calls: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<T> {
    let (answer, answered) = oneshot::channel();
    std::thread::Builder::new().name("oncebox-ask".into()).spawn(move || answer.send(calls()).ok())?;
    answered.await.map_err(std::io::Error::other)
}

/// A client that is closed on a thread of its own, since that can block for as long as the broker is away.
pub(in crate::kafka) struct Detached<T: Send + 'static>(Vec<T>);

impl<T: Send + 'static> Detached<T> {
    pub(in crate::kafka) fn new(client: T) -> Self {
        Self(vec![client])
    }

    pub(in crate::kafka) async fn close(mut self) {
        self.start_closing().await.ok();
    }

    /// Nothing may use the client after this.
    pub(in crate::kafka) fn start_closing(&mut self) -> oneshot::Receiver<()> {
        let (done, closed) = oneshot::channel();
        if let Some(client) = self.0.pop() {
            let close = move || {
                drop(client);
                done.send(()).ok();
            };
            // If no thread can be had, the closure is dropped here, and so is the client.
            std::thread::Builder::new().name("oncebox-close".into()).spawn(close).ok();
        }
        closed
    }
}

impl<T: Send + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // Emptied only by closing, which ends its life.
        &self.0[0]
    }
}

impl<T: Send + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        drop(self.start_closing());
    }
}
