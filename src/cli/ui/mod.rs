//! This folder has `oncebox ui`, which serves the operator's web page. The page's own files are in `page`.
//!
//! [`assets`] serves those files and [`api`] answers their calls. Every request passes the checks in [`guard`] first.

mod api;
mod assets;
mod guard;
mod history;
mod options;
mod refusal;
mod site;
mod user;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use oncebox::operator::Operator;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use self::guard::Guard;
use self::history::History;
pub use self::options::Ui;
use self::site::Site;
use self::user::Users;
use super::stop::Stop;

pub async fn serve(
    operator: Operator,
    actor: String,
    options: Ui,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Stop> {
    let (producer, users) =
        (options.producer.operator()?, Users { header: options.user_header.clone(), server: actor });
    let (address, guard) = (options.listen, Arc::new(Guard::new(options).map_err(Stop::Usage)?));
    // A wrong URL or missing tables are better told here than in the browser.
    operator.status().await?;
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| Stop::Error(format!("cannot listen on {address}: {error}")))?;
    eprintln!("the page is at http://{}/", listener.local_addr()?);

    let site = Arc::new(Site { operator, producer, users, history: History::default(), plans: Mutex::default() });
    let routes = Router::new()
        .nest("/api", api::routes().layer(from_fn_with_state(guard.clone(), guard::check_token)))
        .fallback(assets::serve)
        .layer(from_fn_with_state(guard, guard::check_site))
        .with_state(site.clone());
    tokio::select! {
        served = axum::serve(listener, routes) => Ok(served?),
        () = site.history.record(&site.operator) => Ok(()),
        () = shutdown => Ok(()),
    }
}
