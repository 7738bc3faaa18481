//! A service that schedules events, and cancels or moves some of them just as they fall due.
//!
//! Each transaction writes down what oncebox has told it, in the table `timer`. An event's payload is its due time.

use std::time::{Duration, SystemTime};

use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use fastrand::Rng;
use oncebox::{BoxError, Entry, Outbox};
use tokio::time::{sleep, timeout};

use crate::database::Database;
use crate::ledger::{TIMERS_TOPIC, epoch_ms};

const GIVE_UP_AFTER: Duration = Duration::from_secs(20);

/// Goes on until it is killed.
pub async fn keep_scheduling<D: Database>(url: &str, mut rng: Rng) {
    let (outbox, mut kept) = (Outbox::json(TIMERS_TOPIC).unwrap(), None);
    loop {
        let work = async {
            let mut conn = match kept.take() {
                Some(conn) => conn,
                None => D::Conn::establish(url).await?,
            };
            conn.batch_execute(D::SHORT_LOCK_WAIT).await?;
            schedule_and_race::<D>(&outbox, &mut conn, &mut rng).await.map(|()| conn)
        };
        // Whether a failed transaction committed is for the checker to read.
        kept = timeout(GIVE_UP_AFTER, work).await.ok().and_then(Result::ok);
        sleep(Duration::from_millis(50)).await;
    }
}

fn entry(id: i64, key: i64, due_ms: &i64) -> Entry<'_, i64> {
    let due_at = SystemTime::UNIX_EPOCH + Duration::from_millis(due_ms.unsigned_abs());
    Entry::new(due_ms).key(key.to_string()).id(id.to_string()).due_at(due_at)
}

/// Schedules a few events of a new key, and then tries to cancel or move half of them.
async fn schedule_and_race<D: Database>(
    outbox: &Outbox<i64>,
    conn: &mut D::Conn,
    rng: &mut Rng,
) -> Result<(), BoxError> {
    let (key, first_due) = (rng.i64(1..), epoch_ms() + rng.i64(0..400));
    let mut timers: Vec<_> = (0..rng.u8(2..10)).map(|_| (rng.i64(1..), first_due + rng.i64(0..100))).collect();
    let rows: Vec<_> = timers.iter().map(|(id, due_ms)| format!("({id}, {key}, {due_ms}, 'scheduled')")).collect();
    conn.batch_execute(&format!("BEGIN; INSERT INTO timer VALUES {}", rows.join(", "))).await?;
    outbox.enqueue_all(conn, timers.iter().map(|(id, due_ms)| entry(*id, key, due_ms)).collect::<Vec<_>>()).await?;
    end(conn, rng).await?;
    timers.sort_by_key(|&(_, due_ms)| due_ms);
    for (id, due_ms) in timers {
        if rng.bool() {
            continue;
        }
        sleep(Duration::from_millis((due_ms + rng.i64(-20..40) - epoch_ms()).try_into().unwrap_or(0))).await;
        conn.batch_execute("BEGIN").await?;
        let (cancels, later) = (rng.u8(0..4) > 0, due_ms + rng.i64(1..500));
        let change = match cancels {
            true if outbox.cancel(conn, &id.to_string()).await? => "state = 'cancelled'".to_owned(),
            false if outbox.replace(conn, entry(id, key, &later)).await? => {
                format!("state = 'moved', due_ms = {later}")
            }
            _ => "state = 'too late'".to_owned(),
        };
        conn.batch_execute(&format!("UPDATE timer SET {change} WHERE id = {id}")).await?;
        end(conn, rng).await?;
    }
    Ok(())
}

/// Some transactions keep their locks past the due time, and some roll back.
async fn end(conn: &mut impl AsyncConnection, rng: &mut Rng) -> Result<(), BoxError> {
    if rng.u8(0..5) == 0 {
        sleep(Duration::from_millis(rng.u64(0..300))).await;
    }
    Ok(conn.batch_execute(if rng.u8(0..6) == 0 { "ROLLBACK" } else { "COMMIT" }).await?)
}
