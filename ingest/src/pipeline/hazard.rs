//! What must hold before derived rows may take the place of stored ones.
//!
//! Only the ledgers in which a stored row would be lost or changed are looked into, so a rebuild
//! that changes nothing pays for reading its own rows and no more.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use futures::TryStreamExt;
use ledgerproof_core::{
    ContractId, RangeSet,
    lake::LakeLedger,
    registry::Announced,
    served::{ServedRow, ServedTable, Stamp},
    table::{Record, Row},
};
use serde::Serialize;

use super::{
    Pipeline,
    derive::{Derived, Origin},
};
use crate::{
    Error,
    served::{Export, Links, ServedState, ServedTx, SourceWrite, Window, key, stored_contract},
};

/// About 25 busy ledgers.
const DIGEST_WINDOW_ROWS: u64 = 100_000;

/// Why stored rows were left as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hazard {
    PoorerExport,
    DamagedLake,
    DamagedRegistry,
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
}

impl Pipeline {
    pub(super) async fn assess(&self, derived: &Derived) -> Result<Assessment, Error> {
        let window = &derived.window;
        if !derived.replaces || derived.writes.is_empty() || window.links.is_empty() {
            return Ok(Assessment::default());
        }
        let mut snapshot = self.served.store().snapshot().await?;
        let state = snapshot.state().await?;
        // The commit refuses the others.
        let is_current = |write: &&SourceWrite| {
            state.sources.get(write.source.name()).is_some_and(|it| write.source.is_current(it))
        };
        let writes: Vec<_> = derived.writes.iter().filter(is_current).collect();
        let names: Vec<_> = writes.iter().map(|write| write.source.name().to_owned()).collect();
        let links = snapshot.links(window.range.with_neighbours()).await?;
        let mut poorer = Export::new(window.links.clone(), []).fuller_links(&links);

        let mut at_stake = Vec::new();
        let tables = writes.iter().flat_map(|write| write.source.projector.tables());
        for table in tables.copied().collect::<BTreeSet<_>>() {
            let Some(range) = window.range.intersection(state.facts.kept(table)) else { continue };
            let mut stored = snapshot.rows_of(&names, table, range).await?;
            if stored.is_empty() {
                continue;
            }
            let rows = writes.iter().flat_map(|write| &write.projection.rows);
            let rows: Vec<_> =
                rows.filter(|row| row.table() == table).map(ServedRow::record).collect();
            let by_key: BTreeMap<_, _> = rows.iter().map(|row| (key(row), row)).collect();
            stored.retain(|row| by_key.get(&key(row)) != Some(&row));
            let export = Export::new(window.links.clone(), &rows);
            poorer.extend(export.fuller_rows(table, &stored).ranges());
            at_stake.extend(stored);
        }
        let mut misadmitted = RangeSet::new();
        for write in writes {
            let found = misadmitted_in(snapshot.as_mut(), &state, window, write, &at_stake).await?;
            misadmitted.extend(found.ranges());
        }
        snapshot.commit().await?;

        let at_stake: RangeSet = at_stake.iter().filter_map(Record::ledger).collect();
        let damaged = match derived.origin {
            Origin::Lake => self.failing_digest(&at_stake).await?,
            Origin::Bucket => RangeSet::new(),
        };
        let hazards = [
            (Hazard::PoorerExport, poorer),
            (Hazard::DamagedLake, damaged),
            (Hazard::DamagedRegistry, misadmitted),
            (Hazard::MissingHash, unlinked(window, &links, &at_stake)),
        ];
        let hazards = hazards.into_iter().filter(|(_, ledgers)| !ledgers.is_empty()).collect();
        Ok(Assessment { hazards, enriched: enriched(window, &links) })
    }

    /// Those of these ledgers that the lake holds, and whose rows do not have their digest. Deriving
    /// reads only a part of a ledger, which it can hold to nothing but a count.
    pub async fn failing_digest(&self, ledgers: &RangeSet) -> Result<RangeSet, Error> {
        let Some(lake) = &self.lake else { return Ok(RangeSet::new()) };
        let check = |window| async move {
            let contents = lake.read(window).await?;
            let failing = move || {
                let fails = |ledger: &&LakeLedger| ledger.digest() != ledger.head.digest;
                let failing = contents.ledgers.iter().filter(fails).map(LakeLedger::sequence);
                failing.chain(contents.unreadable.iter().map(|it| it.ledger)).collect::<Vec<_>>()
            };
            Ok::<_, Error>(self.options.workers.run(failing).await?)
        };
        let checks = lake.windows(ledgers, DIGEST_WINDOW_ROWS).err_into().map_ok(check);
        let failing = checks.try_buffered(self.options.workers.count()).try_concat().await?;
        Ok(failing.into_iter().collect())
    }
}

/// The ledgers of the rows at stake whose contract the registry has lost or garbled.
async fn misadmitted_in(
    snapshot: &mut dyn ServedTx,
    state: &ServedState,
    window: &Window,
    SourceWrite { source, projection }: &SourceWrite,
    at_stake: &[Record],
) -> Result<RangeSet, Error> {
    let (projector, range) = (&source.projector, window.range);
    let own = at_stake.iter().filter(|row| row.text("source") == Some(source.name()));
    let own: Vec<_> =
        own.filter_map(|row| Some((stored_contract(row)?, row.ledger()?, row))).collect();
    if own.is_empty() || !projector.tables().contains(&ServedTable::Announcements) {
        return Ok(RangeSet::new());
    }
    // What the window announces is derived afresh, whatever is stored.
    let (mut afresh, mut registry) = (Announced::default(), Announced::clone(&source.announced));
    afresh.learn(&projection.rows);
    registry.update(&source.announced.within(range).collect::<Vec<_>>(), &afresh);
    registry.learn(&projection.rows);

    let stored = snapshot.contracts(source.name()).await?;
    let stored: BTreeMap<_, _> =
        stored.iter().filter_map(|row| Some((stored_contract(row)?, row))).collect();
    let is_garbled = |contract: &ContractId| {
        let is_afresh = [&afresh, &source.announced]
            .iter()
            .any(|it| it.get(contract).is_some_and(|(ledger, _)| range.contains(ledger)));
        let expected = projector.contract_row(contract, &source.announced).map(|row| row.record());
        !is_afresh && expected.as_ref() != stored.get(contract).copied()
    };

    // Under the same code, and settings that have never changed, only a repair takes a contract back.
    let first_stamp = Stamp { revision: 1, stale: true, ..source.stamp };
    let coverage = state.coverage.get(source.name());
    let is_guarded = window.stored_links == Links::Respect && source.stamp.revision == 1;
    let guarded =
        coverage.filter(|_| is_guarded).map(|it| it.stamped(first_stamp)).unwrap_or_default();
    let derived: BTreeSet<_> = projection.rows.iter().map(|row| row.origin.id.as_str()).collect();
    let is_lost = |contract: &ContractId, ledger, row: &Record| {
        let admitted = projector.contract_row(contract, &registry);
        guarded.contains(ledger)
            && admitted.is_none_or(|it| it.ledger > Some(ledger))
            && !row.text("id").is_some_and(|id| derived.contains(id))
    };
    let doubted =
        own.into_iter().filter(|(it, ledger, row)| is_garbled(it) || is_lost(it, *ledger, row));
    Ok(doubted.map(|(_, ledger, _)| ledger).collect())
}

/// The ledgers at stake that no stored hash ties to the offered chain. The commit holds the window
/// to every stored hash, and each vouches for the ledgers before it.
fn unlinked(window: &Window, stored: &[Record], at_stake: &RangeSet) -> RangeSet {
    let unlinked = match (window.stored_links, stored.last().and_then(Record::ledger)) {
        (Links::Overwrite, _) => None,
        (Links::Respect, Some(last)) => window.range.after(last),
        (Links::Respect, None) => Some(window.range),
    };
    unlinked.map(|range| at_stake.within(range)).unwrap_or_default()
}

fn enriched(window: &Window, stored: &[Record]) -> RangeSet {
    let lacking = stored.iter().filter(|link| link.get("has_classic_events") == false);
    let offered = window.links.iter().filter(|link| link.has_classic_events);
    let offered: RangeSet = offered.map(|link| link.ledger).collect();
    lacking.filter_map(Record::ledger).collect::<RangeSet>().intersection(&offered)
}
