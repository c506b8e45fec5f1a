//! Compares the rows that a table should have with those that it has.

use std::collections::BTreeMap;

use ledgerproof_core::{
    LedgerRange, LedgerSeq,
    lake::{LakeLedger, LakeTable},
    rollup::LatestPrices,
    served::{AnnotationTable, ServedTable},
    table::{Record, Row},
};
use ledgerproof_ingest::lake::IndexTable;
use ledgerproof_report::{Fault, Finding, Storage, as_text, excerpt};

/// A table, with the columns that tell one ledger's rows apart.
#[derive(Clone, Copy)]
pub(crate) struct TableRef {
    pub(crate) store: Storage,
    pub(crate) name: &'static str,
    pub(crate) key: &'static [&'static str],
}

impl From<LakeTable> for TableRef {
    fn from(table: LakeTable) -> Self {
        Self { store: Storage::Lake, name: table.name(), key: table.key() }
    }
}

impl From<IndexTable> for TableRef {
    fn from(table: IndexTable) -> Self {
        Self { store: Storage::Lake, name: table.name(), key: &[] }
    }
}

impl From<ServedTable> for TableRef {
    fn from(table: ServedTable) -> Self {
        Self::served(table.name(), &["source", "id"])
    }
}

impl From<AnnotationTable> for TableRef {
    fn from(table: AnnotationTable) -> Self {
        let key: &[_] = match table {
            AnnotationTable::Undecoded => &["source", "tx_hash", "contract", "kind", "reason"],
            AnnotationTable::FeeBumps => &["source", "tx_hash"],
        };
        Self::served(table.name(), key)
    }
}

impl TableRef {
    pub(crate) const HASH_INDEX: Self =
        Self { store: Storage::Lake, name: "transaction_hashes", key: &[] };
    pub(crate) const REQUESTS: Self = Self { name: "requested_ranges", ..Self::HASH_INDEX };
    pub(crate) const INDEX_RANGES: Self = Self { name: "index_ranges", ..Self::HASH_INDEX };
    pub(crate) const OBJECTS: Self = Self { store: Storage::Bucket, name: "objects", key: &[] };
    pub(crate) const LINKS: Self = Self::served("ledgers", &[]);
    pub(crate) const CONTRACTS: Self = Self::served("contracts", &["source", "contract"]);
    pub(crate) const COVERAGE: Self = Self::served("coverage", &["source"]);
    pub(crate) const SOURCES: Self = Self::served("sources", &["source"]);
    pub(crate) const ASSETS: Self = Self::served("assets", &["asset"]);
    pub(crate) const CANDLES: Self =
        Self::served("candles", &["period", "starts_at", "source", "base", "quote"]);
    pub(crate) const LATEST_PRICES: Self = Self::served("latest_prices", &LatestPrices::FEED);

    const fn served(name: &'static str, key: &'static [&'static str]) -> Self {
        Self { store: Storage::Served, name, key }
    }

    pub(crate) fn finding(self, fault: Fault, message: impl Into<String>) -> Finding {
        Finding::new(self.store, self.name, fault, message)
    }

    pub(crate) fn at(self, ledger: LedgerSeq, fault: Fault, message: impl Into<String>) -> Finding {
        self.finding(fault, message).in_ledgers(LedgerRange::single(ledger))
    }

    pub(crate) fn about(self, row: &Record, fault: Fault, message: impl Into<String>) -> Finding {
        Finding {
            ledger: row.ledger(),
            source: row.text("source").map(str::to_owned),
            row: Some(self.key_of(row)).filter(|key| !key.is_empty()),
            ..self.finding(fault, message)
        }
    }

    /// Missing, phantom and different rows. `origin` says what the expected ones come from.
    pub(crate) fn compare<'a>(
        self,
        expected: impl IntoIterator<Item = &'a Record>,
        found: impl IntoIterator<Item = &'a Record>,
        origin: &str,
    ) -> Vec<Finding> {
        self.mismatches(expected, found, origin).into_iter().map(|(_, finding)| finding).collect()
    }

    /// The same, each with the row that it is about.
    pub(crate) fn mismatches<'a>(
        self,
        expected: impl IntoIterator<Item = &'a Record>,
        found: impl IntoIterator<Item = &'a Record>,
        origin: &str,
    ) -> Vec<(&'a Record, Finding)> {
        let identity = |row: &Record| (row.ledger(), self.key_of(row));
        let mut unmatched: BTreeMap<_, _> =
            expected.into_iter().map(|row| (identity(row), row)).collect();
        let whole = |row: &Record| {
            row.fields().map(|(name, value)| (name.to_owned(), excerpt(value.clone(), 0))).collect()
        };
        let mut findings = Vec::new();
        for row in found {
            match unmatched.remove(&identity(row)) {
                Some(expected) if expected == row => {}
                Some(expected) => findings.push((row, self.difference(expected, row, origin))),
                None => {
                    let message = format!("the row does not follow from {origin}");
                    let finding = self.about(row, Fault::Phantom, message);
                    findings.push((row, Finding { found: whole(row), ..finding }));
                }
            }
        }
        for row in unmatched.into_values() {
            let message = format!("a row that follows from {origin} is missing");
            let finding = self.about(row, Fault::Missing, message);
            findings.push((row, Finding { expected: whole(row), ..finding }));
        }
        findings
    }

    pub(crate) fn compare_rows<R: Row + PartialEq>(
        self,
        expected: &[R],
        found: &[R],
        origin: &str,
    ) -> Vec<Finding> {
        if expected == found {
            return Vec::new();
        }
        let records = |rows: &[R]| rows.iter().map(Row::record).collect::<Vec<_>>();
        self.compare(&records(expected), &records(found), origin)
    }

    fn difference(self, expected: &Record, found: &Record, origin: &str) -> Finding {
        let finding =
            self.about(expected, Fault::Different, format!("the row differs from {origin}"));
        (expected.fields().zip(found.fields()))
            .filter(|(expected, found)| expected != found)
            .fold(finding, |it, ((name, expected), (_, found))| {
                it.column(name, expected.clone(), found.clone())
            })
    }

    fn key_of(self, row: &Record) -> String {
        let part = |name: &&str| format!("{name}={}", as_text(&excerpt(row.get(name).clone(), 0)));
        self.key.iter().map(part).collect::<Vec<_>>().join(" ")
    }
}

/// Compares every table of one ledger, except for the `digest` column.
pub(crate) fn compare_ledgers(
    expected: &LakeLedger,
    found: &LakeLedger,
    origin: &str,
) -> Vec<Finding> {
    use LakeTable::{ContractEvents, EntryChanges, Ledgers, Operations, Transactions};
    let mut head = expected.head.clone();
    head.digest = found.head.digest;
    [
        TableRef::from(Ledgers).compare_rows(&[head], std::slice::from_ref(&found.head), origin),
        TableRef::from(Transactions).compare_rows(
            &expected.transactions,
            &found.transactions,
            origin,
        ),
        TableRef::from(Operations).compare_rows(&expected.operations, &found.operations, origin),
        TableRef::from(ContractEvents).compare_rows(&expected.events, &found.events, origin),
        TableRef::from(EntryChanges).compare_rows(&expected.changes, &found.changes, origin),
    ]
    .concat()
}
