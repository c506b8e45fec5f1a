//! What a declared source has stored, and no view shows.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{
    LedgerSeq, Limits, draft::WiderBody, project::EXTRA, served::Fact, text::counted,
};

use crate::pass::SourceDerivation;

/// A contract can emit any number of different topics.
const SHOWN_KINDS: usize = 8;

#[derive(Default)]
pub(super) struct Untyped {
    without_view: Option<Rows<BTreeSet<String>>>,
    /// By kind.
    with_extra_keys: BTreeMap<String, Rows<Option<WiderBody>>>,
}

struct Rows<T> {
    count: u64,
    first: LedgerSeq,
    detail: T,
}

impl Untyped {
    pub(super) fn add(&mut self, derived: &SourceDerivation, limits: &Limits) {
        let projector = &derived.source.projector;
        let views: BTreeSet<_> = projector.views().into_iter().map(|view| view.kind).collect();
        for row in &derived.projection.rows {
            let Fact::ProtocolEvent(event) = &row.fact else { continue };
            let first = row.origin.ledger;
            if !views.contains(&*event.kind) {
                let rows =
                    self.without_view.get_or_insert(Rows { count: 0, first, detail: [].into() });
                rows.count += 1;
                if rows.detail.len() < SHOWN_KINDS {
                    rows.detail.insert(event.kind.to_string());
                }
            } else if event.fields.get(EXTRA).is_some() {
                let wider = || {
                    let (role, event) = derived.event(first, row.place?)?;
                    WiderBody::of(projector, &role, event, limits)
                };
                let rows = self.with_extra_keys.entry(event.kind.to_string());
                rows.or_insert_with(|| Rows { count: 0, first, detail: wider() }).count += 1;
            }
        }
    }

    pub(super) fn notes(&self, source: &str) -> impl Iterator<Item = String> {
        let without_view = self.without_view.iter().map(move |Rows { count, first, detail }| {
            format!(
                "{source} has no view for {} from ledger {first} on, such as {detail:?}; \
                 `ledgerproof source init {source}` prints the events to add",
                counted(*count, "event"),
            )
        });
        let with_extra_keys = self.with_extra_keys.iter().map(move |(kind, rows)| {
            let change = rows.detail.as_ref().map(|WiderBody { from, to }| {
                format!("; change the body {from} to {to}, then: ledgerproof rebuild --source {source} --write")
            });
            format!(
                "{source}_{kind} has no column for some keys of {} from ledger {} on, which are under `{EXTRA}`{}",
                counted(rows.count, "row"),
                rows.first,
                change.unwrap_or_default(),
            )
        });
        without_view.chain(with_extra_keys)
    }
}
