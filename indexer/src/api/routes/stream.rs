//! The `changes` log as server-sent events: each committed window, with its rows.
//!
//! The log names windows, and their rows are read as they now stand. If they have been replaced
//! since, a later entry says so and they are sent again, so a reader ends up with what is stored.
//! A reader that is slow holds back only its own stream, and no connection to the database.

use std::convert::Infallible;

use axum::response::{
    IntoResponse, Sse,
    sse::{Event, KeepAlive},
};
use futures::{StreamExt, stream};
use ledgerproof_core::{LedgerRange, served::ServedTable};
use schemars::json_schema;
use serde::Serialize;
use serde_json::json;
use sqlx::FromRow;
use tokio::sync::mpsc;

use super::lists::source;
use crate::api::{
    database::ledger,
    list::{Condition, Relation, Start, Walk, decode, encode},
    params::Accepts,
    problem::{Problem, Result},
    route::{Call, Route},
    snapshot,
};

const QUEUED_EVENTS: usize = 64;
const READ_ROWS: u32 = 500;
const LAST_EVENT_ID: &str = "Last-Event-ID";

const CHANGES: &str = "SELECT position, first_ledger, last_ledger, sources, replaced, covered \
    FROM changes WHERE position >= $1 ORDER BY position LIMIT 100";

/// An entry of the log: position, first and last ledger, sources, those replaced, and `covered`.
type Change = (i64, i64, i64, Vec<String>, Vec<String>, bool);

/// How far a reader has come. As an event's id: `7` once entry 7 is done, and `8.…` within entry 8.
#[derive(Clone)]
enum Place {
    After(i64),
    /// With the last row sent, if any was.
    Within(i64, Option<(ServedTable, Start)>),
}

impl Place {
    fn id(&self) -> String {
        match self {
            Self::After(position) => position.to_string(),
            Self::Within(position, row) => format!("{position}.{}", encode(row)),
        }
    }

    fn parse(id: &str) -> Option<Self> {
        let position = |text: &str| text.parse().ok().filter(|it| (0..i64::MAX).contains(it));
        let Some((entry, row)) = id.split_once('.') else { return position(id).map(Self::After) };
        let row = match decode::<Option<(ServedTable, Start)>>(row)? {
            Some((table, start)) => Some((table, start.checked(&Relation::from(table).key)?)),
            None => None,
        };
        Some(Self::Within(position(entry)?, row))
    }
}

pub(super) fn route() -> Route {
    let tables = Accepts::OneOf(ServedTable::ALL.iter().map(|table| table.name()).collect());
    let params = vec![
        tables.named("table", "Only this table's rows."),
        source(),
        Accepts::Text.named("after", "An event's id, or 0 for all. `Last-Event-ID` overrides it."),
    ];
    let events = |_: &mut _| json_schema!({"type": "object", "required": ["event", "data"]});
    let summary = "Rows in commit order, from now or from an event's id";
    Route::described("/v1/stream", summary, params, events, open).sending("text/event-stream")
}

async fn open(call: Call) -> Result<impl IntoResponse> {
    let place = starting_place(&call).await?;
    let seat = call.api.streams.clone().try_acquire_owned();
    let seat = seat.map_err(|_| Problem::unavailable("too many streams are open"))?;
    let stopped = call.api.stop.clone().cancelled_owned();
    let (events, mut queue) = mpsc::channel(QUEUED_EVENTS);
    tokio::spawn(async move {
        let (_seat, feed) = (seat, Feed { call, events });
        tokio::select! {
            Err(problem) = feed.follow(place) => feed.send("problem", None, &problem).await,
            () = feed.events.closed() => {}
        }
    });
    let events = stream::poll_fn(move |context| queue.poll_recv(context)).take_until(stopped);
    Ok(Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()))
}

async fn starting_place(call: &Call) -> Result<Place> {
    let header = call.headers.get(LAST_EVENT_ID).filter(|id| !id.is_empty());
    let header = header.map(|id| (LAST_EVENT_ID, id.to_str().unwrap_or_default()));
    let Some((name, id)) = header.or(call.params.text("after").map(|id| ("after", id))) else {
        return Ok(Place::After(call.snapshot.position));
    };
    let place =
        Place::parse(id).ok_or_else(|| Problem::parameter(name, "expected an event's id"))?;
    let (Place::After(position) | Place::Within(position, _)) = place;
    if position > call.api.log_position().await? {
        return Err(Problem::parameter(name, "it lies beyond this store's log"));
    }
    Ok(place)
}

struct Feed {
    call: Call,
    events: mpsc::Sender<Event>,
}

impl Feed {
    async fn follow(&self, mut place: Place) -> Result<Infallible> {
        let api = &self.call.api;
        self.send("ready", Some(&place), &json!({})).await;
        loop {
            let next = match place {
                Place::After(position) => position + 1,
                Place::Within(position, _) => position,
            };
            if api.snapshot().await?.position < next {
                tokio::time::sleep(snapshot::MAX_AGE / 2).await;
                continue;
            }
            for row in api.database.rows(sqlx::query(CHANGES).bind(next)).await? {
                let change = Change::from_row(&row).map_err(|error| api.database.explain(error))?;
                let done = Place::After(change.0);
                self.send_window(change, place).await?;
                place = done;
            }
        }
    }

    async fn send_window(&self, change: Change, place: Place) -> Result<()> {
        let (position, first, last, mut sources, mut replaced, covered) = change;
        let params = &self.call.params;
        for names in [&mut sources, &mut replaced] {
            names.retain(|name| params.text("source").is_none_or(|wanted| wanted == name));
        }
        let ledgers = LedgerRange::new(ledger(first), ledger(last));
        let Some(ledgers) = ledgers.filter(|_| !sources.is_empty()) else { return Ok(()) };

        let sent = match place {
            Place::Within(entry, sent) if entry == position => sent,
            _ if replaced.is_empty() => None,
            _ => {
                let notice = json!({"ledgers": ledgers, "sources": replaced});
                self.send("replaced", Some(&Place::Within(position, None)), &notice).await;
                None
            }
        };
        let (resumed, mut start) = sent.unzip();
        for &table in ServedTable::ALL.iter().filter(|&&table| Some(table) >= resumed) {
            let start = start.take();
            if covered && params.text("table").is_none_or(|wanted| wanted == table.name()) {
                let others = vec![Condition { columns: &["source"], values: sources.clone() }];
                let relation = table.into();
                let walk = Walk::new(&relation, READ_ROWS);
                let walk = Walk { others, ledgers: Some(ledgers), start, ..walk };
                self.send_rows(position, table, walk).await?;
            }
        }
        let floor = self.call.api.snapshot().await?.facts.floor;
        let pruned = floor.and_then(|floor| LedgerRange::new(ledgers.first(), floor.previous()?));
        let pruned = pruned.and_then(|below| below.intersection(ledgers));
        let end =
            json!({"ledgers": ledgers, "sources": sources, "covered": covered, "pruned": pruned});
        self.send("commit", Some(&Place::After(position)), &end).await;
        Ok(())
    }

    async fn send_rows(&self, position: i64, table: ServedTable, mut walk: Walk<'_>) -> Result<()> {
        loop {
            let found = walk.run(&self.call.api.database).await?;
            for row in &found.rows {
                let sent = (table, Start::after(row, &walk.relation.key));
                self.send(table.name(), Some(&Place::Within(position, Some(sent))), row).await;
            }
            walk.start = found.rest;
            if walk.start.is_none() {
                return Ok(());
            }
        }
    }

    /// If the reader has gone, the task that runs this ends.
    async fn send(&self, name: &str, place: Option<&Place>, data: &(impl Serialize + Sync)) {
        let event = place.map_or_else(Event::default, |place| Event::default().id(place.id()));
        let event = event.event(name).data(serde_json::to_string(data).unwrap_or_default());
        _ = self.events.send(event).await;
    }
}
