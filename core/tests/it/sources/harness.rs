//! Runs a source over built or real ledgers.

use std::sync::LazyLock;

use ledgerproof_core::{
    Limits, Network,
    lake::LakeLedger,
    project::{LedgerInput, Needs, Projection, Projector, Scope, SourceSettings},
    registry::Announced,
    served::{ServedRow, ServedTable},
};
use ledgerproof_fixtures::{Generator, LedgerParts, Plan, Planted};
use serde_json::Value;

use crate::support::{bucket, corpus, extract_on};

const EVERYTHING: Needs = Needs { operations: Scope::All, events: Scope::All, changes: Scope::All };

pub(super) fn projector(source: &str, settings: &SourceSettings, network: &Network) -> Projector {
    Projector::new(source, settings, network, &Limits::default()).unwrap()
}

pub(super) fn input(ledger: &LakeLedger) -> LedgerInput {
    LedgerInput::of(ledger, EVERYTHING)
}

pub(super) fn project(projector: &Projector, ledgers: &[LedgerInput]) -> Projection {
    projector.project(ledgers, &Announced::default())
}

pub(super) fn json(row: &ServedRow) -> Value {
    serde_json::to_value(row.record()).unwrap()
}

pub(super) fn table(projection: &Projection, table: ServedTable) -> Vec<Value> {
    projection.rows.iter().filter(|row| row.table() == table).map(json).collect()
}

/// The corpus's mainnet ledgers.
pub(super) fn pubnet_ledgers() -> Option<&'static [LedgerInput]> {
    static LEDGERS: LazyLock<Vec<LedgerInput>> = LazyLock::new(|| {
        let ledgers = bucket(&corpus().unwrap().join("ledgers/pubnet"));
        ledgers.map(|ledger| input(&extract_on(&Network::pubnet(), ledger).unwrap())).collect()
    });
    corpus().map(|_| LEDGERS.as_slice())
}

/// A generated chain, and what was planted in it.
pub(super) fn generated() -> &'static (Vec<LedgerInput>, Planted) {
    static CHAIN: LazyLock<(Vec<LedgerInput>, Planted)> = LazyLock::new(|| {
        let mut generator = Generator::new(&Plan { ledgers: 24, ..Plan::default() }).unwrap();
        let ledgers = generator.by_ref().map(|it| extract_on(&Network::generated(), it.bytes()));
        (ledgers.map(|ledger| input(&ledger.unwrap())).collect(), generator.planted().clone())
    });
    &CHAIN
}
