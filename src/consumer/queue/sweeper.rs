//! Finds the held keys that no record will wake: after a crash, a long wait or a lost retry record.
//!
//! Every instance sweeps every key of its consumer. Claims keep them from running a message twice.

use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::sync::mpsc;

use crate::Result;
use crate::consumer::context::Context;
use crate::consumer::schedule::turns::TopicId;
use crate::driver::database::Database;
use crate::model::queue::KeyId;
use crate::store::queue::held_keys;

const PAGE: u32 = 1000;

/// A key whose oldest row is due after this wait.
pub(crate) type Due = (TopicId, KeyId, Duration);

/// Never returns.
pub(crate) async fn sweep<C: Send + 'static>(cx: &Context<C>, mut database: Database, overdue: mpsc::Sender<Due>) {
    let (mut wait, mut first_byte) = (cx.waits.begin(), 0_u8);
    loop {
        // A topic that is held back has no room for all keys, so each sweep offers others first.
        first_byte = first_byte.wrapping_add(157);
        let sweeping = async {
            sweep_part(cx, &mut database, &overdue, first_byte..=u8::MAX).await?;
            let Some(last_byte) = first_byte.checked_sub(1) else { return Ok(()) };
            sweep_part(cx, &mut database, &overdue, 0..=last_byte).await
        };
        match sweeping.await {
            Ok(()) => wait.end(),
            Err(error) => wait.report(&error),
        }
        cx.end_stale_schema_wait();
        tokio::time::sleep(cx.settings.sweep_interval).await;
    }
}

/// Sweeps the keys whose ids begin with one of `first_bytes`.
async fn sweep_part<C: Send + 'static>(
    cx: &Context<C>,
    database: &mut Database,
    overdue: &mpsc::Sender<Due>,
    first_bytes: RangeInclusive<u8>,
) -> Result<()> {
    // A key that has been due for less than this is left to its retry record, which may still come.
    let grace_ms = (cx.settings.sweep_interval / 2).as_millis() as i64;
    let mut after = vec![*first_bytes.start()];
    loop {
        let mut page = database.transact(|db| Box::pin(held_keys::list(db, &after, PAGE))).await?;
        page.retain(|held| first_bytes.contains(&held.key[0]));
        for held in page.iter().filter(|held| held.consumer == *cx.name) {
            let due_in_ms = held.due_in_ms.filter(|&millis| millis > 0 || millis <= -grace_ms);
            let wait = due_in_ms.map(|millis| Duration::from_millis((millis + 1).try_into().unwrap_or(0)));
            if let Some((topic, wait)) = cx.topic_id(&held.topic).zip(wait.filter(|&wait| wait <= cx.longest_timer())) {
                overdue.send((topic, held.key, wait)).await.ok();
            }
        }
        match page.last() {
            Some(last) if page.len() == PAGE as usize => after = last.key.to_vec(),
            _ => return Ok(()),
        }
    }
}
