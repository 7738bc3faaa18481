//! Connects to whichever database `DATABASE_URL` names, for an operator who has no pool.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::driver::Session;
use crate::driver::pool::{Connector, SharedConnector};
use crate::{Error, Result, Settings};

/// It connects only when it is used, so that a database which is away can be reported on.
pub(crate) fn connector(settings: &Settings) -> SharedConnector {
    Arc::new(ByUrl {
        settings: settings.clone(),
        #[cfg(feature = "postgres")]
        postgres: Default::default(),
        #[cfg(feature = "mysql")]
        mysql: Default::default(),
    })
}

struct ByUrl {
    settings: Settings,
    #[cfg(feature = "postgres")]
    postgres: super::connect::postgres::PostgresDialer,
    #[cfg(feature = "mysql")]
    mysql: super::connect::mysql::MysqlDialer,
}

impl Connector for ByUrl {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
        async {
            let url = self.settings.database_url()?;
            // Only libpq's `keyword=value` form has no scheme.
            match url.split_once("://").filter(|(scheme, _)| !scheme.contains('=')) {
                #[cfg(feature = "postgres")]
                Some(("postgres" | "postgresql", _)) | None => {
                    Ok(session(super::connect::dial(&self.postgres, &self.settings).await?))
                }
                #[cfg(feature = "mysql")]
                Some(("mysql", _)) => Ok(session(super::connect::dial(&self.mysql, &self.settings).await?)),
                _ => Err(Error::settings(
                    "DATABASE_URL must start with postgres:// or mysql://, and oncebox needs that database's feature",
                )),
            }
        }
        .boxed()
    }
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
fn session<C: crate::driver::pool::Poolable<super::DieselAsync> + 'static>(conn: C) -> Box<dyn Session> {
    C::pooled(crate::driver::connection::Owned(conn)).into_session()
}
