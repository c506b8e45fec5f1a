//! Runs a source over built or real ledgers.

use std::sync::LazyLock;

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    ContractId, LedgerSeq, Limits, Network,
    lake::LakeLedger,
    project::{
        AddedContract, LedgerInput, Needs, Projection, Projector, Scope, SourceSettings, Watch,
    },
    registry::Announced,
    served::{ServedRow, ServedTable},
    sources,
};
use ledgerproof_fixtures::{Chain, Generator, LedgerParts, Op, Plan, Planted, Tx, id};
use serde_json::Value;
use stellar_xdr::ContractEvent;

use crate::support::{bucket, by_alice, extract_on};

const EVERYTHING: Needs =
    Needs { transactions: true, operations: Scope::All, events: Scope::All, changes: Scope::All };

pub(super) fn projector(source: &str, settings: &SourceSettings, network: &Network) -> Projector {
    sources::projector(source, settings, network, &Limits::default()).unwrap()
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

/// The close time of [`Bench`]'s first ledger, in seconds.
pub(super) const CLOSE: u64 = 1_780_000_000;

/// One source on a made-up stretch of pubnet.
pub(super) struct Bench {
    source: String,
    pub(super) settings: SourceSettings,
}

impl Bench {
    pub(super) fn of(source: &str) -> Self {
        let settings = SourceSettings { watch: Watch::All, ..SourceSettings::default() };
        Self { source: source.to_owned(), settings }
    }

    pub(super) fn adding(mut self, contract: ContractId, role: &str) -> Self {
        let added = AddedContract { role: role.to_owned(), tokens: tokens().into() };
        self.settings.contracts.insert(contract, added);
        self
    }

    pub(super) fn projector(&self) -> Projector {
        projector(&self.source, &self.settings, &Network::pubnet())
    }

    /// The first trust root that has a role.
    pub(super) fn root(&self, role: &str) -> ContractId {
        self.projector().describe().roots.iter().find(|root| root.0 == role).unwrap().1
    }

    pub(super) fn run(&self, op: Op) -> Projection {
        self.run_all([by_alice(op)])
    }

    pub(super) fn run_all(&self, txs: impl IntoIterator<Item = Tx>) -> Projection {
        self.projector().survey(&[ledger(CLOSE, txs)], &Announced::default())
    }

    pub(super) fn emit(&self, events: impl IntoIterator<Item = ContractEvent>) -> Projection {
        self.run(emitting(events))
    }
}

pub(super) fn ledger(close: u64, txs: impl IntoIterator<Item = Tx>) -> LedgerInput {
    numbered(64_000_000, close, txs)
}

pub(super) fn numbered(number: u32, close: u64, txs: impl IntoIterator<Item = Tx>) -> LedgerInput {
    let mut chain = Chain::new(&Network::pubnet(), LedgerSeq(number)).closing_at(close).verbatim();
    input(&extract_on(&Network::pubnet(), chain.close(txs).bytes()).unwrap())
}

pub(super) fn emitting(events: impl IntoIterator<Item = ContractEvent>) -> Op {
    Op::call(id::contract("an aggregator"), "run", []).events(events)
}

/// Two tokens, the smaller address first.
pub(super) fn tokens() -> [ContractId; 2] {
    [ContractId([3; 32]), ContractId([4; 32])]
}

/// Some columns of each of a table's rows. A name that is no column is looked up in `fields`.
pub(super) fn pick(projection: &Projection, of: ServedTable, names: &[&str]) -> Value {
    let cell = |row: &Value, name: &str| row.get(name).unwrap_or(&row["fields"][name]).clone();
    let row = |row: &Value| names.iter().map(|name| cell(row, name)).collect::<Value>();
    table(projection, of).iter().map(row).collect()
}

/// Every number, text and boolean in a value, as text.
pub(super) fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        other => vec![other.to_string()],
    }
}
