//! The `changes` log as server-sent events: each committed window, with its rows.
//!
//! The log names windows, and their rows are read as they now stand. If they have been replaced
//! since, a later entry says so and they are sent again, so a reader ends up with what is stored.
//! A reader that is slow holds back only its own stream, and no connection to the database.

mod position;
mod selection;
mod subscription;

use std::convert::Infallible;

use axum::response::{IntoResponse, Sse, sse::KeepAlive};
use futures::{StreamExt, stream};
use ledgerproof_core::served::ServedTable;
use schemars::json_schema;
use tokio::sync::mpsc;

use self::{
    position::{History, Id, Step, StreamPosition},
    selection::Selection,
    subscription::Subscription,
};
use super::{lists::source, movements};
use crate::api::{
    Api,
    params::Accepts,
    problem::{Problem, Result},
    route::{Call, Route},
};

const QUEUED_EVENTS: usize = 64;
const LAST_EVENT_ID: &str = "Last-Event-ID";

/// The position before the first entry that wrote ledger `$1` or a later one, and at most `$2`.
/// The sum keeps Postgres on the index of windows, where it would walk the log from its start.
const BEFORE_LEDGER: &str = "SELECT least(min(position - 1), $2) FROM changes WHERE covered \
    AND int8range(least(first_ledger, last_ledger), last_ledger, '[]') && int8range($1, NULL)";

pub(super) fn route() -> Route {
    let tables = Accepts::OneOf(ServedTable::ALL.iter().map(|table| table.name()).collect());
    let mut params = vec![
        tables.named("table", "Only this table's rows."),
        source(),
        Accepts::Text.named("after", "An event's id, or 0 for all. `Last-Event-ID` overrides it."),
        Accepts::Ledger.named("from", "Start at this ledger, and send no earlier one."),
    ];
    params.extend(movements::filters().iter().map(|filter| filter.param().clone()));
    let events = |_: &mut _| json_schema!({"type": "object", "required": ["event", "data"]});
    let summary = "Rows in commit order, from now, from a ledger or from an event's id";
    Route::described("/v1/stream", summary, params, events, open).sending("text/event-stream")
}

async fn open(call: Call) -> Result<impl IntoResponse> {
    let selection = Selection::asked(&call.params)?;
    selection.require_kept(&call)?;
    let place = starting_position(&call).await?;
    let permit = call.api.admit_stream()?;
    let stopped = call.api.stop.clone().cancelled_owned();
    let (events, mut queue) = mpsc::channel(QUEUED_EVENTS);
    tokio::spawn(async move {
        let _permit = permit;
        let subscription = Subscription { call, selection, events };
        tokio::select! {
            Err(problem) = subscription.follow(place) => subscription.send("problem", None, &problem).await,
            () = subscription.events.closed() => {}
        }
    });
    let events = stream::poll_fn(move |context| queue.poll_recv(context)).take_until(stopped);
    Ok(Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()))
}

async fn starting_position(call: &Call) -> Result<StreamPosition> {
    let api = &call.api;
    let header = call.headers.get(LAST_EVENT_ID).filter(|id| !id.is_empty());
    let header = header.map(|id| (LAST_EVENT_ID, id.to_str().unwrap_or_default()));
    let Some((name, id)) = header.or(call.params.text("after").map(|id| ("after", id))) else {
        let mut position = api.log_position().await?;
        if let Some(first) = call.params.get::<u32>("from")? {
            let query = sqlx::query_as(BEFORE_LEDGER).bind(i64::from(first)).bind(position);
            (position,) = api.database.one(query).await?;
        }
        let history = History::at(&api.database, position).await?;
        return Ok(StreamPosition { history, step: Step::Done, is_rewound: false });
    };
    let Id { mut place, is_bare } =
        Id::parse(id).ok_or_else(|| Problem::parameter(name, "expected an event's id"))?;
    if is_bare {
        let sql = "SELECT coalesce(max(last_bare_id), 0) FROM facts";
        let (last_bare,): (i64,) = api.database.one(sqlx::query_as(sql)).await?;
        if place.history.position <= last_bare {
            place.history = History::at(&api.database, place.history.position).await?;
        }
    }
    check_history(api, place.history, name).await?;
    Ok(place)
}

/// Refuses a reader whose events this store did not send, and tells it where to resume.
async fn check_history(api: &Api, theirs: History, parameter: &str) -> Result<()> {
    let ours = History::at(&api.database, theirs.position).await?;
    let end = api.log_position().await?;
    if ours == theirs && theirs.position <= end {
        return Ok(());
    }
    let history = History::at(&api.database, ours.shared_with(theirs).min(end)).await?;
    let resume = StreamPosition { history, step: Step::Done, is_rewound: true }.id();
    let why = format!(
        "it is not of this store's log, which may have been restored from a backup: resume after \
         {resume}, and each window will be announced as replaced"
    );
    Err(Problem::parameter(parameter, why).resuming_after(resume))
}
