//! The SQL that the common parts need for PostgreSQL.

use diesel::sql_types::{Array, BigInt, Text};
use diesel::{QueryResult, sql_query};

use crate::common::registrar::UserRegistrationRequested;
use crate::database::Conn;

pub const BACKLOG: u64 = crate::common::feed::BACKLOG;
pub const CHECKPOINT: &str = "CHECKPOINT";
/// The database would have done so long before ten million had gathered.
pub const SETTLE_SCHEDULED: &str = "VACUUM ANALYZE oncebox_scheduled";
pub const DEBEZIUM_COLUMNS: &str =
    "id uuid PRIMARY KEY DEFAULT gen_random_uuid(), topic text, message_key bytea, payload bytea";
pub const SPRING_INBOX_COLUMNS: &str = "consumer text, id text";

pub fn jdbc_url(server: &str, schema: &str) -> String {
    format!("jdbc:postgresql://{server}?sslmode=disable&currentSchema={schema}")
}

pub fn bytes(text: &str) -> String {
    format!("{text}::bytea")
}

/// A table of `n`, in rising order.
pub fn numbers(first: u64, count: u64) -> String {
    format!("generate_series({first}::bigint, {first} + {count} - 1) n")
}

/// The statements of Spring's batch listener.
pub async fn create_users(conn: &mut Conn, events: Vec<&UserRegistrationRequested>) -> QueryResult<()> {
    let requests: Vec<_> = events.iter().map(|event| event.request_id).collect();
    let (emails, names): (Vec<_>, Vec<_>) = events.iter().map(|event| (&event.email, &event.name)).unzip();
    let insert = sql_query("INSERT INTO app_user (request_id, email, name) SELECT * FROM unnest($1, $2, $3)");
    let insert =
        insert.bind::<Array<BigInt>, _>(&requests).bind::<Array<Text>, _>(emails).bind::<Array<Text>, _>(names);
    oncebox::execute_prepared(conn, insert).await?;
    let update = sql_query("UPDATE registration_request SET status = 'SUCCESS', reason = NULL WHERE id = ANY ($1)");
    oncebox::execute_prepared(conn, update.bind::<Array<BigInt>, _>(&requests)).await.map(drop)
}
