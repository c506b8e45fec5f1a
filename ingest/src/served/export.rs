//! Telling that stored rows came from a fuller export of their ledgers than the one at hand.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{
    ContractId, Hash, LedgerSeq, RangeSet,
    lake::{Evidence, Link},
    served::ServedTable,
    sources,
    table::Record,
};

/// One export of some ledgers, as the served tier sees it.
pub struct Export<'a> {
    /// The hashes of the ledgers for which it has no classic events.
    without_classic_events: BTreeMap<LedgerSeq, Hash>,
    /// By source and id, the rows for whose events it kept no originals.
    unproven: BTreeSet<[Option<&'a str>; 2]>,
}

impl<'a> Export<'a> {
    /// `rows` are what was derived from it.
    pub fn new(
        links: impl IntoIterator<Item = Link>,
        rows: impl IntoIterator<Item = &'a Record>,
    ) -> Self {
        let lacking = links.into_iter().filter(|link| !link.has_classic_events);
        let unproven = rows.into_iter().filter(|row| has_evidence(row, Evidence::Unproven));
        Self {
            without_classic_events: lacking.map(|link| (link.ledger, link.hash)).collect(),
            unproven: unproven.map(key).collect(),
        }
    }

    /// The ledgers whose stored row in `ledgers` says that their export had classic events.
    pub fn fuller_links<'b>(&self, stored: impl IntoIterator<Item = &'b Record>) -> RangeSet {
        let fuller = |link: &Record| {
            let ledger = link.ledger()?;
            let offered = self.without_classic_events.get(&ledger)?;
            let is_same_ledger = stored_hash(link, "hash").is_none_or(|hash| hash == *offered);
            if is_same_ledger && link.get("has_classic_events") == true {
                Some(ledger)
            } else {
                None
            }
        };
        stored.into_iter().filter_map(fuller).collect()
    }

    /// The ledgers of the stored rows that this export cannot give, or cannot prove.
    pub fn fuller_rows(&self, table: ServedTable, stored: &[Record]) -> RangeSet {
        let fuller = |row: &Record| {
            let ledger = row.ledger()?;
            // A built-in source's events can be uncommitted for another reason.
            let is_declared = || row.text("source").and_then(sources::version).is_none();
            let is_from_event = table == ServedTable::TokenTransfers
                || (table == ServedTable::ProtocolEvents && is_declared());
            let is_classic_event = is_from_event
                && self.without_classic_events.contains_key(&ledger)
                && has_evidence(row, Evidence::Uncommitted);
            let loses_proof =
                self.unproven.contains(&key(row)) && has_evidence(row, Evidence::Proven);
            if is_classic_event || loses_proof { Some(ledger) } else { None }
        };
        stored.iter().filter_map(fuller).collect()
    }
}

/// A hash in a row of `ledgers`. `None` if what is stored there is none.
pub fn stored_hash(link: &Record, column: &str) -> Option<Hash> {
    link.text(column)?.parse().ok()
}

/// The contract that a stored row names, if it names one.
pub fn stored_contract(row: &Record) -> Option<ContractId> {
    row.text("contract")?.parse().ok()
}

/// What tells the rows of one table apart.
pub(crate) fn key(row: &Record) -> [Option<&str>; 2] {
    [row.text("source"), row.text("id")]
}

fn has_evidence(row: &Record, evidence: Evidence) -> bool {
    row.text("evidence") == Some(evidence.name())
}
