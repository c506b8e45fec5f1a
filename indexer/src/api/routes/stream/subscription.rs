//! One reader's events.

use std::{convert::Infallible, slice};

use axum::response::sse::Event;
use ledgerproof_core::{LedgerRange, served::ServedTable};
use serde::Serialize;
use serde_json::json;
use sqlx::FromRow;
use tokio::sync::mpsc;

use super::{
    LAST_EVENT_ID, check_history,
    position::{History, Step, StreamPosition},
};
use crate::api::{
    coverage::{Basis, Caveat, Coverage, Question},
    database::ledger,
    list::{Predicate, Start, Walk},
    problem::Result,
    route::Call,
    snapshot,
};

const READ_ROWS: u32 = 500;

const CHANGES: &str = "SELECT position, first_ledger, last_ledger, sources, replaced, covered, \
    pruned FROM changes WHERE position BETWEEN $1 AND $2 ORDER BY position LIMIT 100";

/// An entry of the log: position, first and last ledger, sources, those replaced, `covered` and
/// `pruned`.
type Change = (i64, i64, i64, Vec<String>, Vec<String>, bool, bool);

pub(super) struct Subscription {
    pub(super) call: Call,
    pub(super) events: mpsc::Sender<Event>,
}

impl Subscription {
    pub(super) async fn follow(&self, mut place: StreamPosition) -> Result<Infallible> {
        let api = &self.call.api;
        self.send("ready", Some(&place), &json!({})).await;
        loop {
            let next = place.history.position + i64::from(matches!(place.step, Step::Done));
            // No further than the snapshot, so that its coverage applies to each window.
            let end = api.snapshot().await?.position;
            let mut entries = Vec::new();
            if end >= next {
                for row in api.database.rows(sqlx::query(CHANGES).bind(next).bind(end)).await? {
                    let change = Change::from_row(&row).map_err(|it| api.database.map_error(it))?;
                    entries.push((History::at(&api.database, change.0).await?, change));
                }
            }
            // The store can be restored under an open stream too.
            if end != next - 1 {
                check_history(api, place.history, LAST_EVENT_ID).await?;
            }
            if entries.is_empty() {
                tokio::time::sleep(snapshot::MAX_AGE / 2).await;
            }
            for (history, change) in entries {
                let step = if history == place.history { Some(place.step) } else { None };
                place = StreamPosition { history, step: Step::Done, ..place };
                self.send_entry(change, &place, step).await?;
            }
        }
    }

    /// `done` is the place after the entry, and `begun` how far into it the reader is.
    async fn send_entry(
        &self,
        change: Change,
        done: &StreamPosition,
        begun: Option<Step>,
    ) -> Result<()> {
        let (_, first, last, mut sources, mut replaced, is_written, is_prune) = change;
        let Some(ledgers) = LedgerRange::new(ledger(first), ledger(last)) else { return Ok(()) };
        if is_prune {
            self.send("pruned", Some(done), &json!({"ledgers": ledgers})).await;
            return Ok(());
        }
        if done.is_rewound {
            replaced.clone_from(&sources);
        }
        for names in [&mut sources, &mut replaced] {
            names.retain(|name| self.call.params.text("source").is_none_or(|it| it == name));
        }
        if sources.is_empty() {
            return Ok(());
        }
        if begun.is_none() && !replaced.is_empty() {
            let notice = json!({"ledgers": ledgers, "sources": replaced});
            let place = StreamPosition { step: Step::Within(None), ..done.clone() };
            self.send("replaced", Some(&place), &notice).await;
        }

        let rows = async {
            if is_written { self.send_rows(ledgers, &sources, done, begun).await } else { Ok(()) }
        };
        let call = self.call.renewed().await?;
        let basis = Basis::of(self.tables());
        let has_transfers = self.tables().contains(&ServedTable::TokenTransfers);
        let basis = if has_transfers { basis.with(Caveat::CLASSIC_EVENTS) } else { basis };
        let question = Question { sources: Some(&sources), ..Question::new(basis, ledgers.into()) };
        let ((), coverage) = Coverage::around(&call, question, rows).await?;
        let end = json!({
            "ledgers": ledgers,
            "sources": sources,
            "emptied": !is_written,
            "covered": is_written && coverage.complete,
            "gaps": coverage.gaps,
            "pruned": coverage.pruned(),
        });
        self.send("commit", Some(done), &end).await;
        Ok(())
    }

    fn tables(&self) -> &'static [ServedTable] {
        let wanted = self.call.params.text("table");
        let wanted = ServedTable::ALL.iter().find(|table| Some(table.name()) == wanted);
        wanted.map_or(ServedTable::ALL, slice::from_ref)
    }

    async fn send_rows(
        &self,
        ledgers: LedgerRange,
        sources: &[String],
        done: &StreamPosition,
        begun: Option<Step>,
    ) -> Result<()> {
        let sent = if let Some(Step::Within(sent)) = begun { sent } else { None };
        let (resumed, start) = sent.unzip();
        for &table in self.tables().iter().filter(|&&table| Some(table) >= resumed) {
            let others = vec![Predicate { columns: &["source"], values: sources.to_vec() }];
            let start = if resumed == Some(table) { start.clone() } else { None };
            let relation = table.into();
            let mut walk =
                Walk { others, ledgers: Some(ledgers), start, ..Walk::new(&relation, READ_ROWS) };
            loop {
                let found = walk.run(&self.call.api.database).await?;
                for row in &found.rows {
                    let step = Step::Within(Some((table, Start::after(row, &relation.key))));
                    self.send(table.name(), Some(&StreamPosition { step, ..done.clone() }), row)
                        .await;
                }
                walk.start = found.rest;
                if walk.start.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// If the reader has gone, the task that runs this ends.
    pub(super) async fn send(
        &self,
        name: &str,
        place: Option<&StreamPosition>,
        data: &(impl Serialize + Sync),
    ) {
        let event = place.map_or_else(Event::default, |place| Event::default().id(place.id()));
        let event = event.event(name).data(serde_json::to_string(data).unwrap_or_default());
        _ = self.events.send(event).await;
    }
}
