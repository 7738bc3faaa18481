//! Makes each bound text storable in a PostgreSQL database of any encoding.
//!
//! Only the characters that the encoding lacks are [escaped](crate::model::escape), so a message id has one
//! stored form, whoever wrote it. Only the server knows which those are, so it is asked. That never
//! happens for ASCII, and at most once in a process whose databases are all UTF8. On MySQL the
//! tables are utf8mb4, whatever the database is.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU8, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::atomic::Atomic;
use super::{Dialect, Session, Statement, sql};
use crate::model::escape::escape;
use crate::{Error, Result};

/// What this process has seen of its databases. A caller's connection has no place for such a note.
///
/// It only rises, and decides only whether the server is asked, never what is stored.
static SEEN: AtomicU8 = AtomicU8::new(NOTHING);
const NOTHING: u8 = 0;
const ONLY_FULL_ENCODINGS: u8 = 1;
const A_NARROW_ENCODING: u8 = 2;

const UNTRANSLATABLE_CHARACTER: &str = "22P05";

/// Notes a database's encoding, and returns whether it lacks any characters.
pub(super) fn note(encoding: &str) -> bool {
    // SQL_ASCII stores whatever bytes it is given.
    let is_narrow = !matches!(encoding, "UTF8" | "SQL_ASCII");
    SEEN.fetch_max(if is_narrow { A_NARROW_ENCODING } else { ONLY_FULL_ENCODINGS }, Ordering::Relaxed);
    is_narrow
}

/// Like [`note`], for this connection's database.
pub(crate) async fn ask_and_note(db: &mut dyn Session) -> Result<bool> {
    match db.dialect() {
        Dialect::Postgres => {
            let encoding: Option<String> = db.value(sql!("SELECT current_setting('server_encoding')")).await?;
            Ok(note(&encoding.unwrap_or_default()))
        }
        Dialect::Mysql => Ok(false),
    }
}

/// A caller may bring a connection to a narrow database after others that were not. Its next try then succeeds.
pub(super) fn note_refusal(error: &Error) {
    if error.sql_state() == Some(UNTRANSLATABLE_CHARACTER) {
        SEEN.fetch_max(A_NARROW_ENCODING, Ordering::Relaxed);
    }
}

/// Whether [`fit`] would run statements of its own.
pub(crate) fn must_ask(statement: &Statement<'_>) -> bool {
    SEEN.load(Ordering::Relaxed) != ONLY_FULL_ENCODINGS && !statement.texts().all(str::is_ascii)
}

/// Escapes what the database could not store, or would not give back as it was.
pub(crate) async fn fit<'a>(db: &mut dyn Session, mut statement: Statement<'a>) -> Result<Statement<'a>> {
    match db.dialect() {
        Dialect::Postgres => {
            let lacking = if must_ask(&statement) { lacking(db, beyond_ascii(&statement)).await? } else { Vec::new() };
            statement.replace_texts(|text| escape(text, &lacking));
        }
        Dialect::Mysql => {}
    }
    Ok(statement)
}

fn beyond_ascii(statement: &Statement<'_>) -> BTreeSet<char> {
    statement.texts().flat_map(str::chars).filter(|character| !character.is_ascii()).collect()
}

/// Returns those of the characters that the database's encoding lacks, in their order.
// Boxed, since its own statements pass through `fit`.
fn lacking(db: &mut dyn Session, characters: BTreeSet<char>) -> BoxFuture<'_, Result<Vec<char>>> {
    async move {
        if !ask_and_note(db).await? {
            return Ok(Vec::new());
        }
        if db.transaction_depth() != Some(0) {
            return try_each(db, characters).await;
        }
        let atomic = Atomic::begin(db).await?;
        let lacking = try_each(db, characters).await;
        atomic.end(db, lacking).await
    }
    .boxed()
}

/// Only PL/pgSQL can try a conversion and keep the transaction. It answers in a setting that ends with that transaction.
async fn try_each(db: &mut dyn Session, characters: BTreeSet<char>) -> Result<Vec<char>> {
    let in_hex: Vec<_> = characters.iter().map(|character| hex::encode(character.to_string())).collect();
    let in_hex = in_hex.join(",");
    // Some Asian encodings store two characters as one, and would give the other back.
    let script = format!(
        "DO $$ DECLARE utf8 text; kept boolean[]; BEGIN
             FOREACH utf8 IN ARRAY string_to_array('{in_hex}', ',') LOOP
                 BEGIN
                     kept := kept || (encode(convert_to(convert_from(decode(utf8, 'hex'), 'UTF8'), 'UTF8'), 'hex') = utf8);
                 EXCEPTION WHEN data_exception THEN kept := kept || false;
                 END;
             END LOOP;
             PERFORM set_config('oncebox.kept', array_to_string(kept, ''), true);
         END $$"
    );
    db.run_script(&script).await?;
    let kept: Option<String> = db.value(sql!("SELECT current_setting('oncebox.kept')")).await?;
    let answers = characters.into_iter().zip(kept.unwrap_or_default().into_bytes());
    Ok(answers.filter(|&(_, kept)| kept == b'f').map(|(character, _)| character).collect())
}
