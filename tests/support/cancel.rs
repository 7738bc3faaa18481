//! Cancelling a future at a chosen point.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

/// Drops `work` when it has waited `waits` times. Returns whether it finished first.
pub async fn cancel_after(waits: usize, work: impl Future) -> bool {
    let (mut work, mut waited) = (pin!(work), 0);
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(_) => Poll::Ready(true),
        Poll::Pending if waited == waits => Poll::Ready(false),
        Poll::Pending => {
            waited += 1;
            Poll::Pending
        }
    })
    .await
}
