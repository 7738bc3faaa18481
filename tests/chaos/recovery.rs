//! Measures how soon messages flow again after each fault alone.

use std::time::Duration;

use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use tokio::time::{Instant, sleep};

use crate::database::Database;
use crate::history::count;
use crate::ledger::{ACCOUNTS, Fate, GROUPS, Posted};
use crate::producer::Teller;
use crate::schedule::Strike;
use crate::stage::Stage;
use crate::support::plain_sql::value;

const GIVE_UP_AFTER: Duration = Duration::from_secs(120);

/// The clock runs from the healing until a new posting to every account has reached both groups.
pub async fn measure<D: Database>(stage: &Stage, teller: &Teller, strikes: &[Strike]) {
    let mut probes = 0;
    let mut probe = async || {
        let (start, ids) = (Instant::now(), -probes - ACCOUNTS..-probes);
        probes += ACCOUNTS;
        let url = stage.database.url();
        let seen = value(url, "SELECT coalesce(max(seq), 0) FROM effect").await;
        let posting = |(account, id)| Posted { id, account, amount: 1, fate: Fate::Fails(0).into() };
        let postings: Vec<_> = (0..).zip(ids.clone()).map(posting).collect();
        let mut conn = D::Conn::establish(url.as_str()).await.unwrap();
        for postings in postings.chunks(50) {
            conn.batch_execute("BEGIN").await.unwrap();
            teller.post(&mut conn, postings).await.unwrap();
            conn.batch_execute("COMMIT").await.unwrap();
        }
        let arrived = format!("effect WHERE seq > {seen} AND posting >= {} AND posting < {}", ids.start, ids.end);
        while count(url, &arrived).await < ACCOUNTS * GROUPS.len() as i64 && start.elapsed() < GIVE_UP_AFTER {
            sleep(Duration::from_millis(200)).await;
        }
        start.elapsed().as_secs_f32()
    };
    probe().await;
    println!("{:5.1} s  with no fault", probe().await);
    for strike in strikes {
        stage.strike::<D>(strike).await;
        println!("{:5.1} s  after {:?}", probe().await, strike.fault);
    }
}
