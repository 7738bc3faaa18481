//! Finds the keys that no record will wake: after a crash, a long wait or a lost retry record.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::turns::TopicId;
use super::worker::Worker;
use crate::Result;
use crate::store::link::Link;
use crate::store::queue::{self, KeyId};

const PAGE: u32 = 1000;
const SCHEMA_RETRY_MARGIN: Duration = Duration::from_secs(3);

/// A key whose head is due after this wait.
pub(super) type Due = (TopicId, KeyId, Duration);

impl<C: Send + 'static> Worker<C> {
    /// Every instance sweeps every key of its consumer. Takes keep them apart.
    pub(super) async fn sweep(&self, mut link: Link, overdue: mpsc::Sender<Due>) {
        let mut wait = self.waits.begin();
        loop {
            match self.sweep_once(&mut link, &overdue).await {
                Ok(()) => wait.end(),
                Err(error) => wait.report(&error),
            }
            // A message that still waits for its schema asks again by the next sweep at the latest.
            let is_over = |(_, last_seen): &mut (_, Instant)| {
                last_seen.elapsed() > 2 * self.settings.sweep_interval + SCHEMA_RETRY_MARGIN
            };
            self.schemas_withheld.lock().unwrap_or_else(PoisonError::into_inner).take_if(is_over);
            tokio::time::sleep(self.settings.sweep_interval).await;
        }
    }

    async fn sweep_once(&self, link: &mut Link, overdue: &mpsc::Sender<Due>) -> Result<()> {
        // Until then a key's retry record may still come.
        let grace_ms = (self.settings.sweep_interval / 2).as_millis() as i64;
        let mut after = Vec::new();
        loop {
            let page = link.transact(|db| Box::pin(queue::held_keys(db, &after, PAGE))).await?;
            for held in page.iter().filter(|held| held.consumer == *self.name) {
                let due_in_ms = held.due_in_ms.filter(|&millis| millis > 0 || millis <= -grace_ms);
                let wait = due_in_ms.map(|millis| Duration::from_millis((millis + 1).try_into().unwrap_or(0)));
                if let Some((topic, wait)) =
                    self.topic_id(&held.topic).zip(wait.filter(|&wait| wait <= self.timer_horizon()))
                {
                    overdue.send((topic, held.key, wait)).await.ok();
                }
            }
            match page.last() {
                Some(last) if page.len() == PAGE as usize => after = last.key.to_vec(),
                _ => return Ok(()),
            }
        }
    }
}
