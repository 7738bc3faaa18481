//! A service that posts to accounts. Some of its transactions roll back, and some commit late.
//! It compiles against every release.

use std::time::Duration;

use diesel_async::{AsyncConnection, SimpleAsyncConnection};
use fastrand::Rng;
use oncebox::{BoxError, Connection, Entry, Outbox, Registry, Settings};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::database::Database;
use crate::ledger::{ACCOUNTS, ATTEMPTS, Fate, Posted, SCHEMA, TOPIC};

const CLERKS: u32 = 4;
const MEAN_POSTINGS: u32 = 8;
const BUSY_ACCOUNTS: i64 = 20;
/// More than a topic takes by default.
const OVERSIZED_BYTES: usize = 1_100_000;
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Teller {
    events: Outbox<Posted>,
    garbage: Outbox<Vec<u8>>,
    last_id: &'static str,
}

enum Ending {
    Commit,
    CommitAfter(Duration),
    RollBack,
}

impl Teller {
    pub async fn new<D: Database>(settings: &Settings, conn: &mut D::Conn) -> oncebox::Result<Self> {
        let events = Outbox::avro(TOPIC, SCHEMA, &Registry::new(settings)?, conn).await?;
        Ok(Self { events, garbage: Outbox::raw(TOPIC)?, last_id: D::LAST_ID })
    }

    /// Stores the postings and enqueues their events. An account's lock gives them their order.
    pub async fn post(
        &self,
        conn: &mut (impl AsyncConnection + Connection),
        postings: &[Posted],
    ) -> Result<(), BoxError> {
        let store = |Posted { id, account, amount, fate }: &Posted| {
            format!(
                "UPDATE account SET postings = postings + 1 WHERE id = {account};
                 INSERT INTO posting SELECT {id}, id, postings, {amount}, {fate} FROM account WHERE id = {account};"
            )
        };
        conn.batch_execute(&postings.iter().map(store).collect::<String>()).await?;
        fn entry<'e, T>(event: &'e T, posting: &Posted) -> Entry<'e, T> {
            Entry::new(event).key(posting.account.to_string()).id(posting.id.to_string())
        }
        let goes_alone = |posting: &Posted| matches!(posting.fate.into(), Fate::Garbled | Fate::Oversized);
        for run in postings.chunk_by(|a, b| !goes_alone(a) && !goes_alone(b)) {
            if Fate::from(run[0].fate) == Fate::Garbled {
                let bytes = [&[0xff], &run[0].id.to_be_bytes()[..]].concat();
                self.garbage.enqueue_entry(conn, entry(&bytes, &run[0])).await?;
            } else {
                self.events.enqueue_all(conn, run.iter().map(|posting| entry(posting, posting))).await?;
            }
            // `enqueue` would refuse such a header.
            if Fate::from(run[0].fate) == Fate::Oversized {
                let (padding, id) = ("x".repeat(OVERSIZED_BYTES), self.last_id);
                conn.batch_execute(&format!(
                    r#"UPDATE oncebox_outbox SET headers = '[["padding", "{padding}"]]' WHERE id = {id}"#
                ))
                .await?;
            }
        }
        Ok(())
    }

    async fn transact(
        &self,
        conn: &mut (impl AsyncConnection + Connection),
        postings: &[Posted],
        ending: Ending,
    ) -> Result<(), BoxError> {
        conn.batch_execute("BEGIN").await?;
        self.post(conn, postings).await?;
        if let Ending::CommitAfter(wait) = ending {
            sleep(wait).await;
        }
        Ok(conn.batch_execute(if matches!(ending, Ending::RollBack) { "ROLLBACK" } else { "COMMIT" }).await?)
    }
}

/// Posts about `rate` events a second until it is killed. With `gentle`, no posting fails twice.
pub async fn run<D: Database>(settings: Settings, seed: u64, rate: u32, gentle: bool) -> Result<(), BoxError> {
    let url = settings.database_url()?.to_owned();
    let teller = Teller::new::<D>(&settings, &mut D::Conn::establish(&url).await?).await?;
    println!("producer started");
    let (mut seeds, mut clerks) = (Rng::with_seed(seed), JoinSet::new());
    for clerk in 0..=CLERKS {
        let (url, teller, mut rng) = (url.clone(), teller.clone(), seeds.fork());
        clerks.spawn(async move {
            let mut pace = interval(Duration::from_secs(1) * CLERKS * MEAN_POSTINGS / rate);
            pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
            let mut kept = None;
            loop {
                pace.tick().await;
                let (postings, ending) = match clerk {
                    CLERKS if gentle => return,
                    CLERKS => straggle(&mut rng).await,
                    _ => (postings(&mut rng, gentle), ending(&mut rng)),
                };
                let work = async {
                    let mut conn = match kept.take() {
                        Some(conn) => conn,
                        None => D::Conn::establish(&url).await?,
                    };
                    conn.batch_execute(D::SHORT_LOCK_WAIT).await?;
                    teller.transact(&mut conn, &postings, ending).await.map(|()| conn)
                };
                // Whether a failed transaction committed is for the checker to read.
                kept = timeout(GIVE_UP_AFTER, work).await.ok().and_then(Result::ok);
            }
        });
    }
    clerks.join_all().await;
    Ok(())
}

/// One posting that commits after thousands of later ones. Between two, a relay's floor can rise.
async fn straggle(rng: &mut Rng) -> (Vec<Posted>, Ending) {
    sleep(Duration::from_millis(rng.u64(0..40_000))).await;
    let posting = Posted { id: rng.i64(1..), account: rng.i64(BUSY_ACCOUNTS..ACCOUNTS), amount: 1, fate: 0 };
    (vec![posting], Ending::CommitAfter(Duration::from_millis(rng.u64(5000..15_000))))
}

fn postings(rng: &mut Rng, gentle: bool) -> Vec<Posted> {
    let (mut postings, mut account) = (Vec::new(), rng.i64(0..ACCOUNTS));
    for _ in 0..rng.u32(1..2 * MEAN_POSTINGS) {
        account = match rng.u8(0..100) {
            0..35 => account,
            // The lower a busy account's number, the more it gets.
            35..45 => rng.i64(0..BUSY_ACCOUNTS).min(rng.i64(0..BUSY_ACCOUNTS)),
            _ => rng.i64(0..ACCOUNTS),
        };
        let fate = match rng.u32(0..1000) {
            0..15 => Fate::Fails(1),
            15..20 if !gentle => Fate::Fails(rng.u32(2..ATTEMPTS)),
            20..22 if !gentle => Fate::Fails(ATTEMPTS),
            22..24 => Fate::Invalid,
            24 => Fate::Garbled,
            25 if !gentle && rng.bool() => Fate::Oversized,
            _ => Fate::Fails(0),
        };
        postings.push(Posted { id: rng.i64(1..), account, amount: rng.i64(1..10_000), fate: fate.into() });
    }
    // Locks taken in one order cannot deadlock.
    postings.sort_by_key(|posting| posting.account);
    postings
}

fn ending(rng: &mut Rng) -> Ending {
    match rng.u8(0..100) {
        0..5 => Ending::RollBack,
        5 => Ending::CommitAfter(Duration::from_millis(rng.u64(100..3000))),
        _ => Ending::Commit,
    }
}
