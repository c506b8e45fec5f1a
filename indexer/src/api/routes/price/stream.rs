//! Prices as server-sent events: the present ones, and then each change.

use std::{convert::Infallible, time::Duration};

use axum::response::{
    IntoResponse, Sse,
    sse::{Event, KeepAlive},
};
use futures::{StreamExt, stream};
use schemars::json_schema;

use super::{prices, several_assets, terms};
use crate::api::{
    problem::{Problem, Result},
    route::{Call, Route},
};

/// A look costs a few small statements, unless a minute has closed.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(super) fn route() -> Route {
    let events = |_: &mut _| json_schema!({"type": "object", "required": ["event", "data"]});
    let summary = "What `/v1/price/batch` gives, now and whenever it changes";
    Route::described("/v1/price/stream", summary, terms(several_assets()), events, open)
        .sending("text/event-stream")
}

async fn open(call: Call) -> Result<impl IntoResponse> {
    let permit = call.api.admit_stream()?;
    let stopped = call.api.stop.clone().cancelled_owned();
    let first = look(&call).await?;
    let opening = stream::iter([event("prices", &first)]);
    let changes = stream::unfold(Some((call, first, permit)), async |state| {
        let (call, sent, permit) = state?;
        Some(match next_change(&call, &sent).await {
            Ok(changed) => (event("prices", &changed), Some((call, changed, permit))),
            Err(problem) => (event("problem", &serde_json::to_string(&problem).ok()?), None),
        })
    });
    let events = opening.chain(changes).take_until(stopped);
    Ok(Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()))
}

async fn next_change(call: &Call, sent: &str) -> Result<String> {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let renewed = async { look(&call.renewed().await?).await };
        let found = tokio::time::timeout(call.api.settings.timeout, renewed).await;
        let found = found.map_err(|_| Problem::timed_out())??;
        if found != sent {
            return Ok(found);
        }
    }
}

async fn look(call: &Call) -> Result<String> {
    serde_json::to_string(&prices(call).await?).map_err(|error| Problem::internal(&error))
}

fn event(name: &str, json: &str) -> Event {
    Event::default().event(name).data(json)
}
