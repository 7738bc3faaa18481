//! The SQL that the common parts need for MySQL.

use diesel::QueryResult;

use crate::common::registrar::UserRegistrationRequested;
use crate::database::Conn;

pub const BACKLOG: u64 = crate::common::feed::BACKLOG / 3;
pub const CHECKPOINT: &str = "DO 0";
pub const SETTLE_SCHEDULED: &str = "ANALYZE TABLE oncebox_scheduled";
pub const DEBEZIUM_COLUMNS: &str =
    "id char(36) PRIMARY KEY DEFAULT (uuid()), topic varchar(255), message_key longblob, payload longblob";
pub const SPRING_INBOX_COLUMNS: &str = "consumer varchar(255), id varchar(255)";

/// With these options the driver keeps its statements prepared, as PostgreSQL's does by default.
pub fn jdbc_url(server: &str, _schema: &str) -> String {
    format!(
        "jdbc:mysql://{server}?sslMode=DISABLED&useServerPrepStmts=true&cachePrepStmts=true&useLocalSessionState=true"
    )
}

pub fn bytes(text: &str) -> String {
    text.to_owned()
}

/// A table of `n`, in rising order.
pub fn numbers(first: u64, count: u64) -> String {
    let zeros = vec!["0"; count as usize].join(",");
    let list = format!("json_table('[{zeros}]', '$[*]' COLUMNS (at FOR ORDINALITY))");
    format!("(SELECT {first} + at - 1 AS n FROM {list} list ORDER BY at) numbers")
}

pub async fn create_users(_: &mut Conn, _: Vec<&UserRegistrationRequested>) -> QueryResult<()> {
    panic!("the bulk handler is measured on PostgreSQL only")
}
