//! What must hold before derived rows may take the place of stored ones.
//!
//! Only the ledgers in which a stored row would be lost or changed are looked into, so a rebuild
//! that changes nothing pays for reading its own rows and no more.

use std::{collections::BTreeMap, fmt};

use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    served::{ServedRow, ServedTable},
    table::Record,
};
use serde::Serialize;

use super::{
    affected_rows::{AffectedRows, Contracts},
    derive::Derived,
};
use crate::{
    Error,
    served::{Export, Links, Served, ServedState, ServedTx, SourceWrite, Window, key},
};

/// Why stored rows were left as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Hazard {
    PoorerExport,
    DamagedLake,
    DamagedRegistry,
    LostSettings,
    MissingHash,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PoorerExport => {
                "they are stored from a fuller export than the one that was read; use a bucket \
                 that has their classic and diagnostic events"
            }
            Self::DamagedLake => {
                "the lake's copy fails its digest; run `ledgerproof repair BUCKET`"
            }
            Self::DamagedRegistry => {
                "the stored registry no longer admits a contract of their rows as it did; run \
                 `ledgerproof repair`"
            }
            Self::LostSettings => {
                "the stored settings no longer name an asset, an account, a contract or a source \
                 that has rows, and nothing asked to delete those; name it again with `ingest \
                 --watch`, `ingest --watch-account`, `registry add` or `ingest --source`"
            }
            Self::MissingHash => {
                "the served `ledgers` has lost their hashes; run `ledgerproof repair`"
            }
        })
    }
}

/// What replacing a window would do to the stored rows.
#[derive(Default)]
pub(super) struct Assessment {
    pub(super) hazards: BTreeMap<Hazard, RangeSet>,
    /// Ledgers that gain classic events, which the sources outside the write have not seen.
    pub(super) enriched: RangeSet,
    /// The ledger of each row.
    pub(super) added: Vec<LedgerSeq>,
    pub(super) removed: Vec<LedgerSeq>,
    pub(super) changed: Vec<LedgerSeq>,
}

/// A window's derived rows, and the state that they would be written under.
pub(super) struct Replacement<'a> {
    pub(super) state: &'a ServedState,
    pub(super) window: &'a Window,
    pub(super) writes: &'a [&'a SourceWrite],
    pub(super) contracts: Contracts,
}

pub(super) async fn assess(served: &Served, derived: &Derived) -> Result<Assessment, Error> {
    let Derived { window, writes, .. } = derived;
    if writes.is_empty() || window.links.is_empty() {
        return Ok(Assessment::default());
    }
    let mut snapshot = served.store().snapshot().await?;
    // Coverage can be lost while the rows stay.
    let names: Vec<_> = writes.iter().map(|write| write.source.name().to_owned()).collect();
    if !derived.is_covered && !snapshot.has_rows(&names, window.range).await? {
        snapshot.commit().await?;
        return Ok(Assessment::default());
    }
    let state = &snapshot.state().await?;
    // The commit refuses the others.
    let is_current = |write: &&SourceWrite| {
        state.sources.get(write.source.name()).is_some_and(|it| write.source.is_current(it))
    };
    let writes = &writes.iter().filter(is_current).collect::<Vec<_>>();
    let contracts = Contracts::Current;
    compare(snapshot, Replacement { state, window, writes, contracts }).await
}

pub(super) async fn compare(
    mut snapshot: Box<dyn ServedTx>,
    Replacement { state, window, writes, contracts }: Replacement<'_>,
) -> Result<Assessment, Error> {
    let names: Vec<_> = writes.iter().map(|write| write.source.name().to_owned()).collect();
    let read: RangeSet = window.runs().map(|(run, _)| run).collect();
    let mut links = Vec::new();
    for around in Vec::from(read.ranges().map(LedgerRange::with_neighbours).collect::<RangeSet>()) {
        links.extend(snapshot.links(around).await?);
    }
    let mut poorer = Export::new(window.links.clone(), []).fuller_links(&links);

    let mut added = Vec::new();
    let mut removed = Vec::new();
    let mut changed = Vec::new();
    for &table in ServedTable::ALL {
        let Some(range) = window.range.intersection(state.facts.kept(table)) else { continue };
        let mut stored = Vec::new();
        for run in Vec::from(read.within(range)) {
            stored.extend(snapshot.rows_of(&names, table, run).await?);
        }
        let rows = writes.iter().flat_map(|write| &write.projection.rows);
        let rows = rows.filter(|row| row.table() == table && range.contains(row.origin.ledger));
        if stored.is_empty() {
            added.extend(rows.map(|row| row.origin.ledger));
            continue;
        }
        let rows: Vec<_> = rows.map(ServedRow::record).collect();
        let mut unmatched: BTreeMap<_, _> = rows.iter().map(|row| (key(row), row)).collect();
        let mut gone = Vec::new();
        let mut different = Vec::new();
        for row in &stored {
            match unmatched.remove(&key(row)) {
                Some(derived) if derived == row => {}
                Some(_) => different.push(row.clone()),
                None => gone.push(row.clone()),
            }
        }
        added.extend(unmatched.values().filter_map(|row| row.ledger()));
        let export = Export::new(window.links.clone(), &rows);
        for rows in [&gone, &different] {
            poorer.extend(export.fuller_rows(table, rows).ranges());
        }
        removed.extend(gone);
        changed.extend(different);
    }
    let mut lost_from_registry = RangeSet::new();
    let mut lost_from_settings = RangeSet::new();
    for write in writes {
        let affected = AffectedRows::of(write, state, window, &removed, &changed);
        if affected.is_empty() {
            continue;
        }
        let stored = match contracts {
            Contracts::Current => Some(snapshot.contracts(write.source.name()).await?),
            Contracts::Outdated => None,
        };
        lost_from_registry.extend(affected.lost_from_registry(stored.as_deref()).ranges());
        lost_from_settings
            .extend(affected.lost_from_settings(stored.as_deref().unwrap_or_default()).ranges());
    }
    snapshot.commit().await?;

    let [removed, changed]: [Vec<_>; 2] =
        [removed, changed].map(|rows| rows.iter().filter_map(Record::ledger).collect());
    let affected: RangeSet = removed.iter().chain(&changed).copied().collect();
    let hazards = [
        (Hazard::PoorerExport, poorer),
        (Hazard::DamagedRegistry, lost_from_registry.difference(&lost_from_settings)),
        (Hazard::LostSettings, lost_from_settings),
        (Hazard::MissingHash, unlinked(window, &links, &affected)),
    ];
    let hazards = hazards.into_iter().filter(|(_, ledgers)| !ledgers.is_empty()).collect();
    Ok(Assessment { hazards, enriched: enriched(window, &links), added, removed, changed })
}

/// The ledgers that no stored hash ties to the offered chain, if a row is affected in any of them.
///
/// The commit holds the window to every stored hash, and each hash vouches for the ledgers before
/// it. So ledgers with no affected row are withheld too: their hashes would be stored, and would
/// vouch for the others next time.
fn unlinked(window: &Window, stored: &[Record], affected: &RangeSet) -> RangeSet {
    let unlinked = match (window.stored_links, stored.last().and_then(Record::ledger)) {
        (Links::Overwrite, _) => None,
        (Links::Respect, Some(last)) => window.range.after(last),
        (Links::Respect, None) => Some(window.range),
    };
    unlinked.filter(|range| !affected.within(*range).is_empty()).into_iter().collect()
}

fn enriched(window: &Window, stored: &[Record]) -> RangeSet {
    let lacking = stored.iter().filter(|link| link.get("has_classic_events") == false);
    let offered = window.links.iter().filter(|link| link.has_classic_events);
    let offered: RangeSet = offered.map(|link| link.ledger).collect();
    lacking.filter_map(Record::ledger).collect::<RangeSet>().intersection(&offered)
}
