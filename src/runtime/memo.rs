//! Keeps a value that is slow to build, such as a TLS client, for as long as what it was built from stays the same.

use std::sync::{Mutex, PoisonError};

pub(crate) struct Memo<I, V>(Mutex<Option<(I, V)>>);

impl<I, V> Default for Memo<I, V> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<I: PartialEq, V: Clone> Memo<I, V> {
    pub(crate) fn get<E>(&self, input: I, build: impl FnOnce(&I) -> Result<V, E>) -> Result<V, E> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = last.as_ref().filter(|(known, _)| *known == input) {
            return Ok(value.clone());
        }
        let value = build(&input)?;
        *last = Some((input, value.clone()));
        Ok(value)
    }
}
