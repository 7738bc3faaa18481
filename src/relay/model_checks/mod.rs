//! These model checks of the relay's order try every interleaving of small cases. The window and the readers are the
//! real ones, while the broker and the outbox table are models. Each check also has variants that break a rule, and
//! those must be caught.
//!
//! [`pipelines`] checks several rows of one key in flight. [`set_aside`] checks floors, readers and rows that are set
//! aside.

mod pipelines;
mod set_aside;

use std::sync::LazyLock;
use std::time::Instant;

use crate::store::outbox::pending::{PendingRow, RowIdentity};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

fn row(id: i64, key: u8) -> PendingRow {
    let (identity, topic) = (RowIdentity { id, ..RowIdentity::default() }, "orders".to_owned());
    PendingRow { identity, topic, key: Some(vec![key]), key_hash: key.into(), ..PendingRow::default() }
}

/// Makes a state comparable by its `fingerprint`, which leaves out what cannot change its future.
macro_rules! by_fingerprint {
    ($state:ty) => {
        impl std::hash::Hash for $state {
            fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
                self.fingerprint().hash(hasher);
            }
        }

        impl PartialEq for $state {
            fn eq(&self, other: &Self) -> bool {
                self.fingerprint() == other.fingerprint()
            }
        }

        impl std::fmt::Debug for $state {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.fingerprint().fmt(f)
            }
        }
    };
}
use by_fingerprint;
