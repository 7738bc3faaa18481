//! This module lists the topics that a database has had to do with.

use crate::Result;
use crate::driver::{Row, Session, sql};

/// Those that a consumer reads, that a relay has published to, or that a producer has a key schema for.
pub(crate) async fn all_known(db: &mut dyn Session) -> Result<Vec<String>> {
    let select = sql!("SELECT topic FROM oncebox_topic UNION SELECT source FROM oncebox_subscription");
    let mut topics: Vec<String> = db.rows(select, Row::next).await?;
    let subjects: Vec<String> = db.rows(sql!("SELECT DISTINCT subject FROM oncebox_schema"), Row::next).await?;
    topics.extend(subjects.iter().filter_map(|subject| subject.strip_suffix("-key")).map(str::to_owned));
    Ok(topics)
}
