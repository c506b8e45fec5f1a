//! One reader's events.

use std::convert::Infallible;

use axum::response::sse::Event;
use ledgerproof_core::LedgerRange;
use serde::Serialize;
use serde_json::{Value, json};
use sqlx::FromRow;
use tokio::sync::mpsc;

use super::{
    LAST_EVENT_ID, check_history,
    position::{History, Step, StreamPosition},
    selection::Selection,
};
use crate::api::{
    coverage::{Coverage, Question},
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
    pub(super) selection: Selection,
    pub(super) events: mpsc::Sender<Event>,
}

impl Subscription {
    pub(super) async fn follow(&self, mut place: StreamPosition) -> Result<Infallible> {
        let api = &self.call.api;
        self.send("ready", Some(&place), &self.ready().await?).await;
        loop {
            let next = place.history.position + i64::from(matches!(place.step, Step::Done));
            // No further than the snapshot, so that its coverage applies to each window.
            let call = self.call.renewed().await?;
            let end = call.snapshot.position;
            // What is watched can be narrowed under an open stream.
            self.selection.require_kept(&call)?;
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

    /// Ledgers that were never written have no window, so a reader that starts in the past is told
    /// here what is lacking between its first ledger and the newest.
    async fn ready(&self) -> Result<Value> {
        let Call { params, snapshot, .. } = &self.call;
        let past = params.get("from")?.zip(snapshot.stored);
        let Some(past) = past.and_then(|(first, stored)| LedgerRange::new(first, stored.last()))
        else {
            return Ok(json!({}));
        };
        let enabled = snapshot.sources.iter().filter(|(_, source)| source.enabled);
        let names = enabled.map(|(name, _)| name.clone());
        let sources: Vec<_> = names.filter(|name| self.selection.takes(name)).collect();
        let question = Question::new(self.selection.basis(), past.into());
        let question = Question { sources: Some(&sources), ..question };
        let ((), coverage) = Coverage::around(&self.call, question, async { Ok(()) }).await?;
        Ok(json!({"gaps": coverage.gaps}))
    }

    /// `done` is the place after the entry, and `begun` how far into it the reader is.
    async fn send_entry(
        &self,
        change: Change,
        done: &StreamPosition,
        begun: Option<Step>,
    ) -> Result<()> {
        let (_, first, last, mut sources, mut replaced, is_written, is_prune) = change;
        let ledgers = LedgerRange::new(ledger(first), ledger(last));
        let Some(ledgers) = ledgers.and_then(|it| it.intersection(self.selection.ledgers)) else {
            return Ok(());
        };
        if is_prune {
            self.send("pruned", Some(done), &json!({"ledgers": ledgers})).await;
            return Ok(());
        }
        if done.is_rewound {
            replaced.clone_from(&sources);
        }
        for names in [&mut sources, &mut replaced] {
            names.retain(|name| self.selection.takes(name));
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
        let basis = self.selection.basis();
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

    async fn send_rows(
        &self,
        ledgers: LedgerRange,
        sources: &[String],
        done: &StreamPosition,
        begun: Option<Step>,
    ) -> Result<()> {
        let sent = if let Some(Step::Within(sent)) = begun { sent } else { None };
        let (resumed, start) = sent.unzip();
        for &table in self.selection.tables.iter().filter(|&&table| Some(table) >= resumed) {
            let others = vec![Predicate { columns: &["source"], values: sources.to_vec() }];
            let start = if resumed == Some(table) { start.clone() } else { None };
            let relation = table.into();
            let mut walk =
                Walk { others, ledgers: Some(ledgers), start, ..Walk::new(&relation, READ_ROWS) };
            for filter in &self.selection.filters {
                filter.narrow(&mut walk, &self.call.params, None);
            }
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
