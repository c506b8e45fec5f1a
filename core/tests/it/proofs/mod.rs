//! Proofs: honest ones check and say what they rest on, and no edit makes a falsehood proven.

mod files;
mod forgeries;
mod honest;
mod limits;
mod movements;
mod released;
mod unhashed;
mod votes;

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use ledgerproof_core::{
    ContractId, Hash, Limits, Network,
    lake::{LakeLedger, LedgerRow},
    project::{LedgerInput, Projector, SourceSettings, Watch},
    proof::{Basis, CheckedRow, PROVABLE_TABLES, Proof, ProofError, Registered, Verdict},
    registry::Announced,
    served::{ServedRow, ServedTable},
    sources,
};
use ledgerproof_fixtures::{Format, Generator, LedgerParts, Op, Plan};
use serde_json::Value;

use crate::support::{by_alice, chain, extract_on};

/// Some ledgers, and what a deployment makes of them.
struct Deployment {
    network: Network,
    ledgers: Vec<LakeLedger>,
    sources: Vec<(Projector, SourceSettings, Announced)>,
    rows: Vec<ServedRow>,
}

impl Deployment {
    fn new(network: Network, ledgers: impl IntoIterator<Item = bytes::Bytes>) -> Self {
        let ledgers = ledgers.into_iter().map(|it| extract_on(&network, it).unwrap()).collect();
        let mut deployment = Self { network, ledgers, sources: Vec::new(), rows: Vec::new() };
        for name in sources::names() {
            deployment.run(&name, settings());
        }
        deployment
    }

    fn run(&mut self, name: &str, settings: SourceSettings) {
        let projector =
            sources::projector(name, &settings, &self.network, &Limits::default()).unwrap();
        let inputs: Vec<_> =
            self.ledgers.iter().map(|ledger| LedgerInput::of(ledger, projector.needs())).collect();
        let mut announced = Announced::default();
        let rows = projector.project(&inputs, &announced).rows;
        announced.learn(&rows);
        self.rows.extend(rows);
        self.sources.push((projector, settings, announced));
    }

    /// The transactions that give a source's rows in a table, in chain order.
    fn transactions(&self, source: &str, table: ServedTable) -> Vec<Hash> {
        let rows =
            self.rows.iter().filter(|row| (&*row.origin.source, row.table()) == (source, table));
        let mut hashes: Vec<_> = rows.filter_map(ServedRow::tx_hash).collect();
        hashes.dedup();
        hashes
    }

    fn position(&self, tx: Hash) -> usize {
        let has = |ledger: &LakeLedger| ledger.transactions.iter().any(|it| it.tx_hash == tx);
        self.ledgers.iter().position(has).unwrap()
    }

    fn build(
        &self,
        ledger: &LakeLedger,
        tx: Hash,
        later: &[LedgerRow],
    ) -> Result<Proof, ProofError> {
        let registry: Vec<_> = (self.sources.iter())
            .map(|(projector, settings, announced)| Registered { projector, settings, announced })
            .collect();
        Proof::build(ledger, tx, later, &registry, &self.network, &Limits::default())
    }

    /// A proof's JSON, with the headers of some later ledgers.
    fn prove(&self, tx: Hash, later: usize) -> Value {
        let (own, rest) = self.ledgers[self.position(tx)..].split_first().unwrap();
        let later: Vec<_> = rest[..later].iter().map(|ledger| ledger.head.clone()).collect();
        serde_json::to_value(self.build(own, tx, &later).unwrap()).unwrap()
    }

    /// Checks a transaction's proof against its ledger's hash, and holds it to the served rows.
    fn verdict(&self, tx: Hash) -> Verdict {
        let trusted = self.ledgers[self.position(tx)].head.hash;
        let verdict = check_against(&self.prove(tx, 0), trusted).unwrap();
        let served = self.rows.iter().filter(|row| row.tx_hash() == Some(tx));
        let served = served.filter(|row| PROVABLE_TABLES.contains(&row.table()));
        let mut served: Vec<_> = served.map(|row| text(&row.record())).collect();
        let mut checked: Vec<_> = verdict.rows.iter().map(|it| text(&it.row)).collect();
        served.sort();
        checked.sort();
        assert_eq!(checked, served);
        verdict
    }
}

fn settings() -> SourceSettings {
    SourceSettings { watch: Watch::All, ..SourceSettings::default() }
}

fn generated() -> &'static Deployment {
    static CHAIN: LazyLock<Deployment> = LazyLock::new(|| {
        let generator = Generator::new(&Plan { ledgers: 24, ..Plan::default() }).unwrap();
        Deployment::new(Network::generated(), generator.map(|ledger| ledger.bytes()))
    });
    &CHAIN
}

/// The proof of a source's first trade on the generated chain, with two later headers.
fn trade_proof(source: &str) -> Value {
    generated().prove(generated().transactions(source, ServedTable::Trades)[0], 2)
}

fn text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

fn verdict_against(proof: &Value, trusted: Hash) -> Result<Verdict, ProofError> {
    Proof::parse(text(proof).as_bytes())?.check(trusted, &Limits::default())
}

/// The verdict on a proof that holds.
fn check_against(proof: &Value, trusted: Hash) -> Result<Verdict, ProofError> {
    let verdict = verdict_against(proof, trusted)?;
    verdict.failure().map_or(Ok(verdict), Err)
}

fn last_hash(proof: &Value) -> Hash {
    proof["to"]["hash"].as_str().unwrap().parse().unwrap()
}

/// Trusts the proof's own last hash.
fn check(proof: &Value) -> Result<Verdict, ProofError> {
    check_against(proof, last_hash(proof))
}

/// A deployment that holds one ledger of one transaction, and that transaction's hash.
fn deployment_of(format: Format, op: Op) -> (Deployment, Hash) {
    let ledger = chain(format).close([by_alice(op)]);
    let deployment = Deployment::new(Network::generated(), [ledger.bytes()]);
    let tx = deployment.ledgers[0].transactions[0].tx_hash;
    (deployment, tx)
}

/// The generated chain's stand-in for a source's first trust root.
fn root_of(source: &str) -> ContractId {
    let projector =
        sources::projector(source, &settings(), &Network::generated(), &Limits::default());
    projector.unwrap().describe().roots[0].1
}

/// A verdict's rows other than movements, of which every transaction has at least its fee.
fn decoded(verdict: &Verdict) -> Vec<&CheckedRow> {
    verdict.rows.iter().filter(|row| row.table != ServedTable::Movements).collect()
}

/// What a verdict's first row in a table rests on, and whether it calls that proven.
fn standing(verdict: &Verdict, table: ServedTable) -> (bool, &[Basis]) {
    let row = verdict.rows.iter().find(|row| row.table == table).unwrap();
    (row.proven, &row.rests_on)
}

/// The JSON pointers of all the strings, numbers and nulls below one.
fn leaves(proof: &Value, pointer: &str) -> Vec<String> {
    let below = |step: String| leaves(proof, &format!("{pointer}/{step}"));
    match proof.pointer(pointer).unwrap() {
        Value::Array(items) => (0..items.len()).flat_map(|it| below(it.to_string())).collect(),
        Value::Object(fields) => fields.keys().cloned().flat_map(below).collect(),
        _ => vec![pointer.to_owned()],
    }
}

fn bytes_at(proof: &Value, pointer: &str) -> Vec<u8> {
    STANDARD.decode(proof.pointer(pointer).unwrap().as_str().unwrap()).unwrap()
}

fn with(proof: &Value, pointer: &str, value: impl Into<Value>) -> Value {
    let mut edited = proof.clone();
    *edited.pointer_mut(pointer).unwrap() = value.into();
    edited
}

fn with_bytes(proof: &Value, pointer: &str, bytes: &[u8]) -> Value {
    with(proof, pointer, STANDARD.encode(bytes))
}

/// Flips a bit in every `step`th byte of each committed field, and in its last.
fn assert_committed_bytes_matter(proof: &Value, step: impl Fn(usize) -> usize) {
    let fields = leaves(proof, "/committed");
    for field in fields.iter().filter(|field| proof.pointer(field).unwrap().is_string()) {
        let bytes = bytes_at(proof, field);
        for at in (0..bytes.len()).step_by(step(bytes.len())).chain([bytes.len() - 1]) {
            let mut changed = bytes.clone();
            changed[at] ^= 1 << (at % 8);
            assert!(check(&with_bytes(proof, field, &changed)).is_err(), "{field}, byte {at}");
        }
    }
}
