//! What must hold after every write.

use std::sync::{Arc, LazyLock};

use ledgerproof_core::{
    LedgerRange, LedgerSeq,
    served::{Coverage, ServedRow, Stamp},
};
use ledgerproof_ingest::{
    lake::{IndexEntry, IndexTable},
    served::SourceState,
};

use super::plain;
use crate::support::{
    deployment::extracted,
    layer::OldRelease,
    memory::{MemoryLake, Rows, Tables},
    story,
};

pub(super) fn lake_is_whole(lake: &MemoryLake, range: LedgerRange) -> Result<(), String> {
    match lake.hollow(range.ledgers()).first() {
        Some(ledger) => Err(format!("the lake's ledger {ledger} counts rows that are absent")),
        None => Ok(()),
    }
}

pub(super) fn lake_is_indexed(lake: &MemoryLake) -> Result<(), String> {
    static DUE: LazyLock<Vec<(LedgerSeq, IndexTable, Vec<IndexEntry>)>> = LazyLock::new(|| {
        let ledgers = extracted(&story::LEDGERS).into_iter();
        ledgers
            .flat_map(|it| IndexTable::ALL.map(|of| (it.sequence(), of, of.entries(&it))))
            .collect()
    });
    match lake.misindexed(&DUE) {
        Some(ledger) => Err(format!("a lookup would miss the lake's ledger {ledger}")),
        None => Ok(()),
    }
}

pub(super) fn lake_was_asked(lake: &MemoryLake) -> Result<(), String> {
    match lake.unrequested() {
        Some(ledger) => Err(format!("the lake has ledger {ledger}, and no request for it")),
        None => Ok(()),
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum Seen {
    Nothing,
    /// A new announcement made written ledgers stale.
    LateContract,
}

/// Holds each state of the served tier to the chain, and to the state before it.
pub(super) struct Watcher(Arc<Tables>);

/// One source's part of the tables.
#[derive(Clone, Copy)]
struct Part<'a> {
    tables: &'a Tables,
    name: &'static str,
    coverage: Option<&'a Arc<Coverage>>,
    rows: Option<&'a Arc<Rows>>,
    current: Option<Stamp>,
}

impl Watcher {
    pub(super) fn new(first: Arc<Tables>) -> Self {
        Self(first)
    }

    pub(super) fn check(&mut self, tables: Arc<Tables>) -> Result<Seen, String> {
        let before = std::mem::replace(&mut self.0, tables);
        let mut seen = Seen::Nothing;
        for name in story::SOURCES {
            let was = Part::of(&before, name);
            let is = Part::of(&self.0, name);
            if is.is_same_as(was) {
                continue;
            }
            let announced = is.tables.announcements(name);
            let has_learned = announced.len() > before.announcements(name).len();
            for ledger in story::whole().ledgers() {
                let old = was.stamp(ledger);
                let new = is.stamp(ledger);
                let earlier = announced.values().copied().filter(|it| it.origin.ledger < ledger);
                is.check(ledger, was, earlier)
                    .map_err(|why| format!("{name} at {ledger}: {why}"))?;
                if has_learned && old.zip(new).is_some_and(|(old, new)| new.stale && !old.stale) {
                    seen = Seen::LateContract;
                }
            }
        }
        Ok(seen)
    }
}

impl<'a> Part<'a> {
    fn of(tables: &'a Tables, name: &'static str) -> Self {
        let coverage = tables.coverage.get(name);
        let rows = tables.rows.get(name);
        Self {
            tables,
            name,
            coverage,
            rows,
            current: tables.sources.get(name).map(SourceState::stamp),
        }
    }

    fn is_same_as(self, other: Self) -> bool {
        self.coverage.map(Arc::as_ptr) == other.coverage.map(Arc::as_ptr)
            && self.rows.map(Arc::as_ptr) == other.rows.map(Arc::as_ptr)
            && self.current == other.current
    }

    fn stamp(self, ledger: LedgerSeq) -> Option<Stamp> {
        self.coverage?.ranges().find(|(range, _)| range.contains(ledger)).map(|(_, stamp)| stamp)
    }

    fn rows(self, ledger: LedgerSeq) -> &'a [ServedRow] {
        self.rows.and_then(|rows| rows.get(&ledger)).map_or(&[], |rows| rows)
    }

    /// Pruning may have taken the others, or may not have yet.
    fn differ(self, one: &[ServedRow], other: &[ServedRow]) -> bool {
        let is_kept =
            |it: &&ServedRow| self.tables.facts.kept(it.table()).contains(it.origin.ledger);
        !std::ptr::eq(one, other) && !one.iter().filter(is_kept).eq(other.iter().filter(is_kept))
    }

    fn check(
        self,
        ledger: LedgerSeq,
        before: Self,
        announced: impl Iterator<Item = &'a ServedRow>,
    ) -> Result<(), String> {
        let rows = self.rows(ledger);
        let Some(stamp) = self.stamp(ledger) else {
            return if rows.is_empty() { Ok(()) } else { Err("rows have no coverage".into()) };
        };
        if Some(stamp) != self.current {
            let keeps_stamp =
                |old: Stamp| [Stamp { stale: stamp.stale, ..old }, old.narrowed()].contains(&stamp);
            let is_untouched = before.stamp(ledger).is_some_and(keeps_stamp)
                && !self.differ(rows, before.rows(ledger));
            return if is_untouched {
                Ok(())
            } else {
                Err(format!("rows were written under an outdated stamp, {stamp:?}"))
            };
        }

        let settings = self.tables.sources[self.name].settings.as_ref().unwrap();
        let (version, mut expected) = plain::rows(self.name, settings, ledger, announced);
        if stamp.version < version {
            Arc::make_mut(&mut expected).iter_mut().for_each(OldRelease::wrong_key);
        }
        if self.differ(rows, &expected) {
            let expected = expected.len();
            let found = rows.len();
            return Err(format!("coverage claims {expected} rows, and {found} others are stored"));
        }
        if !self.tables.links.contains_key(&ledger) {
            return Err("coverage claims a ledger that `ledgers` lacks".into());
        }
        Ok(())
    }
}
