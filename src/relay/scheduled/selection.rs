//! Decides which of the events that are due one transaction moves. Nothing here does I/O.
//!
//! An event that another transaction has locked may yet be published: another relay is moving it, or its cancellation
//! will roll back. So the later events of its key wait for it.

use foldhash::HashSet;

use crate::store::scheduled::due::DueEvent;

/// The first events, up to the one that reaches `most_bytes`.
pub(super) fn within_bytes(events: &[DueEvent], most_bytes: i64) -> &[DueEvent] {
    let mut bytes = 0;
    let fits = |event: &&DueEvent| {
        let before = bytes;
        bytes += event.payload_bytes;
        before < most_bytes
    };
    &events[..events.iter().take_while(fits).count()]
}

/// Returns the ids of the events that may be moved, in order, and the keys that must wait.
pub(super) fn in_order(events: &[DueEvent], locked_by_us: Vec<i64>) -> (Vec<i64>, Vec<i64>) {
    let (locked_by_us, mut busy_keys, mut ids) = (HashSet::from_iter(locked_by_us), HashSet::default(), Vec::new());
    for DueEvent { id, key_hash, .. } in events {
        if locked_by_us.contains(id) && !busy_keys.contains(key_hash) {
            ids.push(*id);
        } else {
            busy_keys.insert(*key_hash);
        }
    }
    (ids, busy_keys.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(keys: &[i64]) -> Vec<DueEvent> {
        (1..).zip(keys).map(|(id, &key_hash)| DueEvent { id, key_hash, payload_bytes: 10 }).collect()
    }

    #[test]
    fn an_event_that_another_has_locked_holds_only_the_later_ones_of_its_key() {
        assert_eq!(in_order(&events(&[7, 7, 8, 7, 8]), vec![5, 4, 3, 1]), (vec![1, 3, 5], vec![7]));
    }

    #[test]
    fn a_batch_ends_at_its_bytes_and_has_one_event_at_least() {
        assert_eq!([1, 25, 99].map(|bytes| within_bytes(&events(&[7; 4]), bytes).len()), [1, 3, 4]);
    }
}
