//! SQL on a new connection to either database, with no help from diesel or oncebox.

use mysql_async::prelude::Queryable;
use tokio_postgres::{NoTls, SimpleQueryMessage};
use url::Url;

/// Each row's columns as text, with NULL as an empty one.
pub async fn rows(url: &Url, sql: &str) -> Vec<Vec<String>> {
    match url.scheme() {
        "mysql" => from_mysql(url, sql).await.unwrap_or_else(|error| panic!("{sql}: {error:?}")),
        _ => from_postgres(url, sql).await.unwrap_or_else(|error| panic!("{sql}: {error:?}")),
    }
}

/// The answer of a query that gives one row of one column.
pub async fn value(url: &Url, sql: &str) -> String {
    rows(url, sql).await.concat().concat()
}

async fn from_postgres(url: &Url, sql: &str) -> Result<Vec<Vec<String>>, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url.as_str(), NoTls).await?;
    tokio::spawn(connection);
    let cells = |message: SimpleQueryMessage| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        Some((0..row.len()).map(|column| row.get(column).unwrap_or_default().to_owned()).collect())
    };
    Ok(client.simple_query(sql).await?.into_iter().filter_map(cells).collect())
}

async fn from_mysql(url: &Url, sql: &str) -> mysql_async::Result<Vec<Vec<String>>> {
    let cells = |row: mysql_async::Row| {
        (0..row.len()).map(|column| row.get::<Option<String>, _>(column).flatten().unwrap_or_default()).collect()
    };
    let mut conn = mysql_async::Conn::from_url(url.as_str()).await?;
    let rows = conn.query_map(sql, cells).await?;
    conn.disconnect().await.map(|()| rows)
}
