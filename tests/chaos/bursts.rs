//! One account's bursts, which are longer than a relay's window and a consumer's read-ahead, and an operator
//! who mends the rows that Kafka refuses.

use std::time::Duration;

use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use fastrand::Rng;
use oncebox::BoxError;
use tokio::time::{sleep, timeout};

use crate::checker::Burst;
use crate::database::Database;
use crate::history::until_quiet;
use crate::ledger::{ACCOUNTS, Fate, Posted};
use crate::producer::Teller;
use crate::stage::Stage;

const LENGTH: usize = 2500;
const INTERVAL: Duration = Duration::from_secs(30);
const NEIGHBOURS: i64 = 20;
const NEIGHBOURS_PACE: Duration = Duration::from_millis(50);
const OPERATORS_PACE: Duration = Duration::from_secs(1);
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);

fn posting(rng: &mut Rng, account: i64, fate: Fate) -> Posted {
    Posted { id: rng.i64(1..), account, amount: rng.i64(1..10_000), fate: fate.into() }
}

async fn commit<D: Database>(stage: &Stage, teller: &Teller, postings: &[Posted]) -> Result<(), BoxError> {
    let mut conn = D::Conn::establish(stage.database.url().as_str()).await?;
    conn.batch_execute("BEGIN").await?;
    teller.post(&mut conn, postings).await?;
    Ok(conn.batch_execute("COMMIT").await?)
}

/// Posts bursts for ever. Each has a row that Kafka refuses, and postings that fail.
pub async fn keep_posting<D: Database>(stage: &Stage, teller: &Teller, mut rng: Rng) {
    loop {
        sleep(INTERVAL.mul_f64(rng.f64())).await;
        let (account, mut fates) = (rng.i64(0..ACCOUNTS), [Fate::Fails(0); LENGTH]);
        for fate in [Fate::Oversized, Fate::Fails(1), Fate::Fails(1), Fate::Invalid] {
            fates[rng.usize(0..LENGTH)] = fate;
        }
        // Whether a failed transaction committed is for the checker to read.
        timeout(GIVE_UP_AFTER, commit::<D>(stage, teller, &fates.map(|fate| posting(&mut rng, account, fate))))
            .await
            .ok();
        sleep(INTERVAL / 2).await;
    }
}

/// For when all faults have healed: a burst of slow postings, and right behind it postings to other accounts.
pub async fn post_beside_neighbours<D: Database>(
    stage: &Stage,
    teller: &Teller,
    mut rng: Rng,
) -> Result<Burst, BoxError> {
    let mut neighbours =
        || (1..=NEIGHBOURS).map(|account| posting(&mut rng, account, Fate::Fails(0))).collect::<Vec<_>>();
    let (earlier, neighbours) = (neighbours(), neighbours());
    // The leases and the sessions of killed processes have ended once these are through.
    commit::<D>(stage, teller, &earlier).await?;
    until_quiet(stage.database.url()).await;
    let fate = |at| {
        if at == LENGTH - 10 {
            Fate::Oversized
        } else if at < LENGTH / 2 {
            Fate::Slow
        } else {
            Fate::Fails(0)
        }
    };
    let burst: Vec<_> = (0..LENGTH).map(|at| posting(&mut rng, 0, fate(at))).collect();
    commit::<D>(stage, teller, &burst).await?;
    for neighbour in &neighbours {
        commit::<D>(stage, teller, &[*neighbour]).await?;
        sleep(NEIGHBOURS_PACE).await;
    }
    Ok(Burst { midpoint: burst[LENGTH / 2].id, neighbours: neighbours.iter().map(|posting| posting.id).collect() })
}

/// Takes the oversized header off each DEAD row and retries it, for ever.
pub async fn mend_dead_rows<D: Database>(stage: &Stage) {
    loop {
        sleep(OPERATORS_PACE).await;
        let mend = async {
            let mut conn = D::Conn::establish(stage.database.url().as_str()).await.ok()?;
            let retry = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
                         UPDATE oncebox_outbox SET headers = NULL, state = 'PENDING', retry_at = NULL WHERE state = 'DEAD'";
            conn.batch_execute(retry).await.ok()
        };
        timeout(GIVE_UP_AFTER, mend).await.ok();
    }
}
