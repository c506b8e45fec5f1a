//! Whether stored rows would go only because the registry or the settings have lost what admitted
//! them.

use std::collections::BTreeMap;

use ledgerproof_core::{
    ContractId, RangeSet,
    registry::Announced,
    served::{Coverage, ServedTable},
    table::{Record, Row},
};

use crate::served::{Links, ServedState, SourceWrite, Window, is_lost_addition, stored_contract};

/// Where a row names the accounts that it may be kept for.
const HOLDER_COLUMNS: [&str; 4] = ["holder", "from_address", "to_address", "issuer"];

/// Whether the stored `contracts` were written under the settings and registry that are derived with.
#[derive(Clone, Copy)]
pub(super) enum Contracts {
    Current,
    /// Only in a plan, which writes none of the changes that it assumes.
    Outdated,
}

/// One source's stored rows that a write would delete or change.
pub(super) struct AffectedRows<'a> {
    write: &'a SourceWrite,
    window: &'a Window,
    coverage: Option<&'a Coverage>,
    removed: Vec<&'a Record>,
    changed: Vec<&'a Record>,
}

impl<'a> AffectedRows<'a> {
    pub(super) fn of(
        write: &'a SourceWrite,
        state: &'a ServedState,
        window: &'a Window,
        removed: &'a [Record],
        changed: &'a [Record],
    ) -> Self {
        let name = write.source.name();
        let own = |rows: &'a [Record]| -> Vec<_> {
            rows.iter().filter(|row| row.text("source") == Some(name)).collect()
        };
        let coverage = state.coverage.get(name);
        Self { write, window, coverage, removed: own(removed), changed: own(changed) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.changed.is_empty()
    }

    /// The ledgers that would lose rows of an asset, an account or a contract that the settings have lost.
    pub(super) fn lost_from_settings(&self, contracts: &[Record]) -> RangeSet {
        let projector = &self.write.source.projector;
        let has_lost_contract = contracts.iter().any(|row| is_lost_addition(projector, row));
        let is_unwatched = |row: &Record| {
            let asset = row.text("asset").or(row.text("contract"));
            let asset = asset.and_then(|it| it.parse::<ContractId>().ok());
            let mut holders = HOLDER_COLUMNS.iter().filter_map(|it| row.text(it)?.parse().ok());
            projector.watch().zip(asset).is_some_and(|(watch, asset)| !watch.covers(&asset))
                && !holders.any(|holder| projector.watches_account(&holder))
        };
        let lost = self.removed.iter().filter(|row| has_lost_contract || is_unwatched(row));
        lost.filter_map(|row| row.ledger()).collect::<RangeSet>().difference(&self.narrowed())
    }

    /// The ledgers of the rows whose contract the registry has lost or garbled.
    pub(super) fn lost_from_registry(&self, contracts: Option<&[Record]>) -> RangeSet {
        let SourceWrite { source, projection } = self.write;
        let projector = &source.projector;
        let range = self.window.range;
        if !projector.tables().contains(&ServedTable::Announcements) {
            return RangeSet::new();
        }
        // What the window announces is derived afresh, whatever is stored.
        let mut in_window = Announced::default();
        let mut registry = Announced::clone(&source.announced);
        in_window.learn(&projection.rows);
        registry.update(&source.announced.within(range).collect::<Vec<_>>(), &in_window);
        registry.learn(&projection.rows);

        let stored: Option<BTreeMap<_, _>> = contracts
            .map(|rows| rows.iter().filter_map(|row| Some((stored_contract(row)?, row))).collect());
        let is_garbled = |row: &&&Record| {
            let Some((contract, stored)) = stored_contract(row).zip(stored.as_ref()) else {
                return false;
            };
            let is_announced_in_window = [&in_window, &source.announced]
                .iter()
                .any(|it| it.get(&contract).is_some_and(|(ledger, _)| range.contains(ledger)));
            let expected = projector.contract_row(&contract, &source.announced);
            !is_announced_in_window
                && expected.map(|row| row.record()).as_ref() != stored.get(&contract).copied()
        };
        let garbled = self.removed.iter().chain(&self.changed).filter(is_garbled);
        let garbled: RangeSet = garbled.filter_map(|row| row.ledger()).collect();
        if self.window.stored_links == Links::Overwrite {
            return garbled;
        }

        // Only a repair, a newer decoder or narrowed settings may remove a contract.
        let is_lost = |row: &&&Record| {
            stored_contract(row).is_some_and(|contract| {
                let admitted = projector.contract_row(&contract, &registry);
                admitted.is_none_or(|it| it.ledger > row.ledger())
            })
        };
        let lost = self.removed.iter().filter(is_lost).filter_map(|row| row.ledger());
        let stamps = self.coverage.into_iter().flat_map(Coverage::ranges);
        let older = stamps.filter(|(_, stamp)| stamp.version < source.stamp.version);
        let allowed = older.map(|(range, _)| range).collect::<RangeSet>().union(&self.narrowed());
        lost.collect::<RangeSet>().difference(&allowed).union(&garbled)
    }

    fn narrowed(&self) -> RangeSet {
        self.coverage.map(Coverage::narrowed).unwrap_or_default()
    }
}
