//! Remembered registry ids.

use sha2::{Digest, Sha256};

use super::{Session, sql};
use crate::Result;

pub(crate) async fn remembered_id(db: &mut dyn Session, subject: &str, schema: &str) -> Result<Option<u32>> {
    let fingerprint = Sha256::digest(schema);
    let select = sql("SELECT schema_id FROM oncebox_schema WHERE subject = ? AND fingerprint = ?");
    db.value(select.bind(subject).bind(&fingerprint[..])).await
}

pub(crate) async fn remember_id(db: &mut dyn Session, subject: &str, schema: &str, id: u32) -> Result<()> {
    let fingerprint = Sha256::digest(schema);
    let upsert = sql("INSERT INTO oncebox_schema (subject, fingerprint, schema_id) VALUES (?, ?, ?)
         {or-update subject, fingerprint} schema_id = ?");
    db.execute(upsert.bind(subject).bind(&fingerprint[..]).bind(id).bind(id)).await.map(drop)
}
