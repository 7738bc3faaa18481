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
        last_good_host: Arc::default(),
    })
}

struct ByUrl {
    settings: Settings,
    #[cfg(feature = "postgres")]
    last_good_host: Arc<std::sync::atomic::AtomicUsize>,
}

impl Connector for ByUrl {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
        async {
            match self.settings.database_url()?.split_once("://") {
                #[cfg(feature = "postgres")]
                Some(("postgres" | "postgresql", _)) => {
                    let dialer = super::connect::postgres::dialer(&self.settings, self.last_good_host.clone())?;
                    Ok(session(dialer.dial().await?))
                }
                #[cfg(feature = "mysql")]
                Some(("mysql", _)) => Ok(session(super::connect::mysql::dialer(&self.settings)?.dial().await?)),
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
