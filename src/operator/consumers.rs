//! This module checks that the database knows a consumer, and retires one that is gone for good.
//!
//! A consumer is known from the first time that it tries to start until it is retired. A running one cannot be retired.

use super::Operator;
use crate::model::text::sanitize;
use crate::store::admin::audit::Recorder;
use crate::store::consumers::{instances, subscriptions};
use crate::store::monitor::stalls;
use crate::{Error, ErrorKind, Result};

impl Operator {
    /// Forgets a consumer that is gone for good, so that it is no longer reported. Returns `false` if it is not known.
    ///
    /// Its ids, dead letters, pauses and positions stay, and it goes on from there if it is started again.
    pub async fn retire(&self, consumer: &str, actor: &str) -> Result<bool> {
        let (consumer, mut database) = (sanitize(consumer), self.database());
        let mut recorder = Recorder::new(actor, "retire", format!("consumer={consumer}"));
        let retiring = database.transact_durably(|db| {
            Box::pin(async {
                if instances::list(db).await?.iter().any(|it| it.consumer == consumer && it.gone_for.is_none()) {
                    return Err(Error::new(ErrorKind::Refused, format!("{consumer} is running: stop it first")));
                }
                let is_known = subscriptions::is_known(db, &consumer).await?;
                if is_known {
                    subscriptions::register(db, &consumer, &[]).await?;
                    stalls::forget_consumer(db, &consumer).await?;
                }
                recorder.add(db, is_known.into()).await.map(|()| is_known)
            })
        });
        retiring.await
    }

    /// Fails unless the consumer has tried to start on this database, with this topic.
    pub(super) async fn check_subscribed(&self, consumer: &str, topic: &str) -> Result<()> {
        let known = self.database().transact(|db| Box::pin(subscriptions::list(db))).await?;
        if known.iter().any(|known| known.consumer == consumer && known.source == topic) {
            return Ok(());
        }
        let message =
            format!("this database knows no consumer `{consumer}` of the topic `{topic}`: see `oncebox topics`");
        Err(Error::new(ErrorKind::NotFound, sanitize(&message)))
    }
}
