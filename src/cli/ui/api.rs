//! This module has the JSON routes that the page's scripts call. They change with the scripts, and are not public API.
//!
//! A change takes two requests: the first makes a plan and returns its count, and the second applies that plan.
//! A pause and its end take one, since they change no message.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use chrono::{DateTime, Utc};
use oncebox::operator::{Action, Events, Page, Selection, StoryQuery};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::refusal::Refusal;
use super::site::{OfferedPlan, Site};

const DEFAULT_LIMIT: u32 = 50;
/// How many plans may wait for their confirmation at once, over all tabs.
const MAX_PLANS: usize = 16;

type Answer = Result<Response, Refusal>;
type Shared = State<Arc<Site>>;

/// A misspelt condition would widen a change, so it is refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    id: Option<i64>,
    consumer: Option<String>,
    topic: Option<String>,
    key: Option<String>,
    error: Option<String>,
    pattern: Option<String>,
    since: Option<DateTime<Utc>>,
    until: Option<DateTime<Utc>>,
    #[serde(default)]
    all: bool,
    after: Option<i64>,
    limit: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    plan: String,
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scope {
    consumer: String,
    topic: Option<String>,
    name: Option<String>,
}

#[derive(Deserialize)]
struct Search {
    q: String,
    limit: Option<u32>,
}

impl Request {
    fn selection(&self) -> oncebox::Result<Selection> {
        let selection = self.id.into_iter().fold(Selection::all(), Selection::id);
        let selection = self.consumer.as_deref().into_iter().fold(selection, Selection::consumer);
        let selection = self.topic.as_deref().into_iter().fold(selection, Selection::topic);
        let selection = self.error.as_deref().into_iter().fold(selection, Selection::error);
        let selection = self.pattern.as_deref().into_iter().fold(selection, Selection::pattern);
        let selection = self.since.into_iter().fold(selection, Selection::since);
        let selection = self.until.into_iter().fold(selection, Selection::until);
        self.key.as_deref().into_iter().try_fold(selection, Selection::shown_key)
    }

    fn page(&self) -> Page {
        self.after.into_iter().fold(Page::first(self.limit.unwrap_or(DEFAULT_LIMIT)), Page::after)
    }
}

pub(super) fn routes() -> Router<Arc<Site>> {
    let action = |action| post(move |site, body| plan(site, action, body));
    Router::new()
        .route(
            "/status",
            get(async |site: Shared| answer(site.history.add_last_check(site.operator.status().await?).await)),
        )
        .route("/history", get(async |site: Shared| answer(site.history.samples().await)))
        .route(
            "/audit",
            get(async |site: Shared, query: Query<Request>| answer(site.operator.audit(query.page()).await?)),
        )
        .route("/trace", get(async |site: Shared, query: Query<Search>| answer(site.operator.trace(&query.q).await?)))
        .route("/stories", get(stories))
        .route("/user", get(async |site: Shared, headers| answer(site.users.named_by_proxy(&headers)?)))
        .route("/apply", post(apply))
        .route("/dead-letter-groups", get(dead_letter_groups))
        .route("/dead-letters", get(dead_letters))
        .route("/dead-letters/{id}", get(async |site: Shared, Path(id)| found(site.operator.dead_letter(id).await?)))
        .route("/dead-letters/redrive", action(Action::Redrive))
        .route("/dead-letters/mark", action(Action::MarkAgain))
        .route("/dead-letters/discard", action(Action::DiscardDeadLetters))
        .route("/held", get(held_keys))
        .route("/held/retry", action(Action::RetryHeld))
        .route("/held/give-up", action(Action::GiveUpHeld))
        .route("/losses", get(losses))
        .route("/losses/acknowledge", action(Action::AcknowledgeLosses))
        .route("/outbox", get(stuck_events))
        .route("/outbox/{id}", get(async |site: Shared, Path(id)| found(site.operator.event(id).await?)))
        .route("/outbox/retry", action(Action::RetryOutbox))
        .route("/outbox/discard", action(Action::DiscardOutbox))
        .route("/scheduled", get(scheduled_events))
        .route("/scheduled/{id}", get(async |site: Shared, Path(id)| found(site.operator.scheduled_event(id).await?)))
        .route("/scheduled/cancel", action(Action::CancelScheduled))
        .route("/pause", post(pause))
        .route("/resume", post(resume))
}

fn answer(report: impl Serialize) -> Answer {
    Ok(Json(report).into_response())
}

fn found(report: Option<impl Serialize>) -> Answer {
    answer(report.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, "it is not there any more".to_owned()))?)
}

async fn dead_letter_groups(site: Shared, query: Query<Request>) -> Answer {
    answer(site.operator.dead_letter_groups(&query.selection()?).await?)
}

async fn dead_letters(site: Shared, query: Query<Request>) -> Answer {
    answer(site.operator.dead_letters(&query.selection()?, query.page()).await?)
}

async fn held_keys(site: Shared, query: Query<Request>) -> Answer {
    answer(site.operator.held_keys(&query.selection()?, query.page()).await?)
}

async fn losses(site: Shared, query: Query<Request>) -> Answer {
    answer(site.operator.losses(&query.selection()?, query.page()).await?)
}

async fn stuck_events(site: Shared, query: Query<Request>) -> Answer {
    answer(site.operator.events(Events::Stuck, &query.selection()?, query.page()).await?)
}

async fn scheduled_events(site: Shared, query: Query<Request>) -> Answer {
    answer(site.operator.scheduled_events(&query.selection()?, query.page()).await?)
}

async fn stories(site: Shared, search: Query<Search>) -> Answer {
    let trace = search.limit.into_iter().fold(StoryQuery::new(&search.q), StoryQuery::limit);
    answer(site.operator.stories(&site.producer.clone().into_iter().fold(trace, StoryQuery::producer)).await?)
}

async fn pause(site: Shared, headers: HeaderMap, scope: Json<Scope>) -> Answer {
    let actor = site.users.actor(&headers, scope.name.as_deref())?;
    answer(site.operator.pause(&scope.consumer, scope.topic.as_deref(), &actor).await?)
}

async fn resume(site: Shared, headers: HeaderMap, scope: Json<Scope>) -> Answer {
    let actor = site.users.actor(&headers, scope.name.as_deref())?;
    answer(site.operator.resume(&scope.consumer, scope.topic.as_deref(), &actor).await?)
}

/// The dry run. `Json` insists on its content type, which no other site can send without this server's consent.
async fn plan(site: Shared, action: Action, request: Json<Request>) -> Answer {
    let selection = request.selection()?;
    if selection == Selection::all() && !request.all {
        return Err(Refusal(StatusCode::BAD_REQUEST, "the change selects nothing".to_owned()));
    }
    let (name, plan) = (uuid::Uuid::now_v7().to_string(), site.operator.plan(action, &selection).await?);
    let counted = json!({ "matched": plan.matched(), "warning": plan.warning(), "plan": name });
    let mut plans = site.plans.lock().await;
    plans.push_front(Arc::new(OfferedPlan { name, plan, changed: Default::default() }));
    plans.truncate(MAX_PLANS);
    answer(counted)
}

/// Changes the rows that the operator was asked about, and none that came since.
async fn apply(State(site): Shared, headers: HeaderMap, confirmation: Json<Confirmation>) -> Answer {
    let actor = site.users.actor(&headers, confirmation.name.as_deref())?;
    let offered = site.plans.lock().await.iter().find(|offered| offered.name == confirmation.plan).cloned();
    let offered = offered
        .ok_or_else(|| Refusal(StatusCode::GONE, "this question is too old: cancel it, and start again".to_owned()))?;
    let matched = offered.plan.matched();
    // A task of its own, so that closing the tab does not stop a change half-way.
    let applying = tokio::spawn(async move {
        offered.changed.get_or_try_init(|| site.operator.apply(&offered.plan, &actor, drop)).await.copied()
    });
    let changed = applying.await.map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))??;
    answer(json!({ "matched": matched, "changed": changed }))
}
