//! Tells the relays of this process that a commit is near.
//!
//! No driver has an after-commit hook, and NOTIFY would serialise business transactions. So `enqueue`
//! only makes relays poll fast for a while. Polling alone delivers everything.

use std::sync::LazyLock;

use tokio::sync::watch;

static ENQUEUED: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

pub(crate) fn signal() {
    ENQUEUED.send(()).ok();
}

#[cfg(feature = "kafka")]
pub(crate) fn subscribe() -> watch::Receiver<()> {
    ENQUEUED.subscribe()
}
