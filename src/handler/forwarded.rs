//! Carries the headers that pass from a message to the events which its handler enqueues.
//!
//! They belong to the handler's future, so they reach no other message, and no task that the handler spawns.

use crate::Header;

tokio::task_local! {
    static FORWARDED: Vec<Header>;
}

pub(super) fn scope<F: Future>(headers: Vec<Header>, handler: F) -> impl Future<Output = F::Output> {
    FORWARDED.scope(headers, handler)
}

/// Adds the running handler's forwarded headers, but for those whose names are there already.
pub(crate) fn add_to(headers: &mut Vec<Header>) {
    let add = |forwarded: &Vec<Header>| {
        for header in forwarded {
            if headers.iter().all(|own| own.name != header.name) {
                headers.push(header.clone());
            }
        }
    };
    FORWARDED.try_with(add).ok();
}
