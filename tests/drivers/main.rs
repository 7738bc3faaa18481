//! Runs the storage tests on each database, through diesel-async, plain diesel and r2d2.

#![allow(clippy::duplicate_mod, reason = "the tests are written once")]

mod driver;
#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
#[path = "../mysql/database.rs"]
mod mysql;
#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
#[path = "../postgres/database.rs"]
mod postgres;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../support/wait.rs"]
mod support;

#[path = "."]
mod postgres_async {
    use crate::postgres as database;
    type Using = crate::driver::Async<diesel_async::AsyncPgConnection>;
    mod storage;
}

#[path = "."]
mod postgres_plain {
    use crate::postgres as database;
    type Using = crate::driver::Plain<diesel::PgConnection>;
    mod storage;
}

#[path = "."]
mod postgres_r2d2 {
    use crate::postgres as database;
    type Using = crate::driver::Pooled<diesel::PgConnection>;
    mod storage;
}

#[path = "."]
mod mysql_async {
    use crate::mysql as database;
    type Using = crate::driver::Async<diesel_async::AsyncMysqlConnection>;
    mod storage;
}

#[path = "."]
mod mysql_plain {
    use crate::mysql as database;
    type Using = crate::driver::Plain<diesel::MysqlConnection>;
    mod storage;
}

#[path = "."]
mod mysql_r2d2 {
    use crate::mysql as database;
    type Using = crate::driver::Pooled<diesel::MysqlConnection>;
    mod storage;
}
