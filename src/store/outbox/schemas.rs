//! This module remembers the id that the schema registry gave each schema, in `oncebox_schema`.
//!
//! A producer can then start while the registry is away. A schema is found by its subject and the hash of its text.

use sha2::{Digest, Sha256};

use crate::Result;
use crate::driver::{Session, sql};

pub(crate) async fn remembered_id(db: &mut dyn Session, subject: &str, schema: &str) -> Result<Option<u32>> {
    let fingerprint = Sha256::digest(schema);
    let select =
        sql!("SELECT schema_id FROM oncebox_schema WHERE subject = ? AND fingerprint = ?", subject, &fingerprint[..]);
    db.value(select).await
}

pub(crate) async fn remember_id(db: &mut dyn Session, subject: &str, schema: &str, id: u32) -> Result<()> {
    let fingerprint = Sha256::digest(schema);
    let upsert = sql!(
        "INSERT INTO oncebox_schema (subject, fingerprint, schema_id) VALUES (?, ?, ?)
         {or-update subject, fingerprint} schema_id = ?",
        subject,
        &fingerprint[..],
        id,
        id
    );
    db.execute(upsert).await.map(drop)
}
