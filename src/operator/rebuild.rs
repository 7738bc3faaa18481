//! This module makes a consumer run a topic again under the same name, whether it is running or not.
//!
//! The rebuild pauses the topic, waits until no process works on it, forgets the ids, and seeks to the start. Its pause
//! ends only after all that. So one that is interrupted loses nothing and repeats nothing, and is simply run again.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::pause::recorder;
use super::{Move, Operator, Seek, SeekTarget, Selection};
use crate::driver::Session;
use crate::driver::database::{Database, Work};
use crate::kafka::{End, OffsetsClient};
use crate::model::text::sanitize;
use crate::store::admin::audit::Recorder;
use crate::store::admin::change::inbox;
use crate::store::admin::search::{Order, Rows};
use crate::store::admin::{dead_letters, held};
use crate::store::consumers::pauses::{self, RebuildPause};
use crate::store::consumers::{instances, losses};
use crate::store::inbox::horizon;
use crate::{Error, ErrorKind, Result};

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Longer than a call and a handler take at the default timeout.
const LONGEST_WAIT_FOR_HANDLERS: Duration = Duration::from_secs(90);
const BATCH_SIZE: usize = 200;

/// What a rebuild has done.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Rebuilt {
    /// How many message ids the consumer has forgotten.
    pub forgotten: usize,
    /// Where it was in each partition, and where it starts again.
    pub moves: Vec<Move>,
    /// Whether an operator's pause still holds the topic.
    pub is_paused: bool,
}

type Forget = for<'a> fn(&'a mut dyn Session, &'a [i64], &'a str) -> BoxFuture<'a, Result<usize>>;

/// One run of a rebuild.
struct Run<'a> {
    database: Database,
    pause: RebuildPause<'a>,
    recorder: Recorder,
    progress: &'a mut (dyn FnMut(usize) + Send),
    forgotten: usize,
}

impl Operator {
    /// Has a consumer handle every record of a topic again, from the oldest that Kafka has. **Every effect is repeated,**
    /// with its calls to outside services and the events that it enqueues.
    ///
    /// Queued messages and dead letters run again in their place too. Discarded ones stay discarded. A topic that was
    /// [paused](Self::pause) stays so. `progress` gets the size of each batch of ids.
    pub async fn rebuild(
        &self,
        consumer: &str,
        topic: &str,
        actor: &str,
        mut progress: impl FnMut(usize) + Send,
    ) -> Result<Rebuilt> {
        let (seek, token) = (Seek::new(consumer, topic, SeekTarget::Earliest), uuid::Uuid::now_v7().to_string());
        self.preview_seek(&seek).await?;
        self.check_members(consumer).await?;
        let mut run = Run {
            database: self.database(),
            pause: RebuildPause { consumer, topic, token: &token },
            recorder: recorder(actor, "rebuild", consumer, Some(topic)),
            progress: &mut progress,
            forgotten: 0,
        };
        let unfinished = |error: Error| {
            Error::new(error.kind(), format!("{error}; the topic may stay paused until a rebuild has run to its end"))
        };
        if let Some(instance) = run.stop_consumer(&sanitize(actor)).await.map_err(unfinished)? {
            let message =
                format!("instance {instance} is still running a handler of the topic, so nothing was changed");
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let rebuilt = async {
            run.forget_done().await?;
            // Queued messages may be forgotten only once the consumer is sure to read them again.
            let moves = self.seek(&seek, actor).await?;
            run.forget_unfinished(&moves).await?;
            let is_paused = run.end().await?;
            Ok(Rebuilt { forgotten: run.forgotten, moves, is_paused })
        };
        rebuilt.await.map_err(unfinished)
    }

    /// A process of release 0.1.0 ignores pauses, and shows only as a member of the group.
    async fn check_members(&self, consumer: &str) -> Result<()> {
        let members = OffsetsClient::new(&self.settings, consumer, End::Written)?.members().await?;
        let known = self.database().transact(|db| Box::pin(instances::list(db))).await?;
        if members <= known.iter().filter(|it| it.consumer == consumer && it.gone_for.is_none()).count() {
            return Ok(());
        }
        let message = format!(
            "the group {consumer} has members that cannot be paused: stop those of release 0.1.0, or if one is \
             starting or has just died, try again in a minute"
        );
        Err(Error::new(ErrorKind::Refused, message))
    }
}

impl Run<'_> {
    /// Returns the instance that does not stop, if it gives up.
    async fn stop_consumer(&mut self, actor: &str) -> Result<Option<String>> {
        let pause @ RebuildPause { consumer, topic, token } = self.pause;
        let beginning = self.database.transact_durably(|db| {
            Box::pin(async move {
                let earlier = pauses::of_consumer(db, consumer).await?;
                pause.begin(db, actor).await.map(|()| earlier.iter().any(|it| it.is_rebuild && it.covers(topic)))
            })
        });
        let (was_interrupted, began) = (beginning.await?, Instant::now());
        loop {
            // The first wait also lets a process that is just starting show itself.
            sleep(CHECK_INTERVAL).await;
            let busy =
                transact(&mut self.database, pause, |db| Box::pin(instances::not_ready_for(db, consumer, token)));
            let Some(instance) = busy.await? else { return Ok(None) };
            if began.elapsed() >= LONGEST_WAIT_FOR_HANDLERS {
                if !was_interrupted {
                    self.database.transact_durably(|db| Box::pin(pause.end(db))).await?;
                }
                return Ok(Some(instance));
            }
        }
    }

    async fn forget_done(&mut self) -> Result<()> {
        let (RebuildPause { consumer, topic, .. }, mut next) = (self.pause, Some(String::new()));
        while let Some(after) = next {
            let recorder = &mut self.recorder;
            let forgetting = transact(&mut self.database, self.pause, |db| {
                Box::pin(async {
                    let (count, next) = inbox::forget_done(db, consumer, topic, &after).await?;
                    recorder.add(db, count).await.map(|()| (count, next))
                })
            });
            let count;
            (count, next) = forgetting.await?;
            self.note(count);
        }
        Ok(())
    }

    /// Those before the start of Kafka's log stay, since they would not come again. One that compaction has removed
    /// gives way to the newer record of its key.
    async fn forget_unfinished(&mut self, moves: &[Move]) -> Result<()> {
        let RebuildPause { consumer, topic, .. } = self.pause;
        let log_since = self.database.transact(|db| Box::pin(losses::last_change_of_log(db, consumer, topic))).await?;
        let of_topic = log_since.into_iter().fold(Selection::all().consumer(consumer).topic(topic), Selection::since);
        self.forget(
            dead_letters::ALL,
            |db, ids, actor| Box::pin(inbox::forget_dead_letters(db, ids, actor)),
            &of_topic,
            moves,
        )
        .await?;
        self.forget(held::QUEUED, |db, ids, actor| Box::pin(inbox::forget_queued(db, ids, actor)), &of_topic, moves)
            .await
    }

    async fn forget(&mut self, rows: Rows, forget: Forget, of_topic: &Selection, moves: &[Move]) -> Result<()> {
        for Move { partition, to, .. } in moves {
            let selection = of_topic.clone().partition(*partition).offsets(*to..=i64::MAX);
            let ids = rows.find(&mut self.database, &selection, Order::OldestAfter(0), usize::MAX).await?;
            for batch in ids.chunks(BATCH_SIZE) {
                let recorder = &mut self.recorder;
                let forgetting = transact(&mut self.database, self.pause, |db| {
                    Box::pin(async {
                        let count = forget(db, batch, recorder.actor()).await?;
                        recorder.add(db, count).await.map(|()| count)
                    })
                });
                let count = forgetting.await?;
                self.note(count);
            }
        }
        Ok(())
    }

    /// Returns whether another pause holds the topic. With the horizon, the oldest records would become dead letters.
    async fn end(&mut self) -> Result<bool> {
        let pause @ RebuildPause { consumer, topic, .. } = self.pause;
        let ending = transact(&mut self.database, pause, |db| {
            Box::pin(async move {
                horizon::clear(db, consumer, topic).await?;
                pause.end(db).await?;
                Ok(pauses::of_consumer(db, consumer).await?.iter().any(|it| it.covers(topic)))
            })
        });
        ending.await
    }

    fn note(&mut self, forgotten: usize) {
        self.forgotten += forgotten;
        (self.progress)(forgotten);
    }
}

/// Runs `work` only while this run holds the pause.
async fn transact<'a, T>(
    database: &mut Database,
    pause: RebuildPause<'a>,
    work: impl Work<'a, T> + Send + 'a,
) -> Result<T> {
    let guarded = database.transact_durably(|db| {
        Box::pin(async move {
            match pause.lock(db).await? {
                true => work(db).await,
                false => Err(Error::new(ErrorKind::Refused, "another rebuild of this topic has taken over")),
            }
        })
    });
    guarded.await
}
