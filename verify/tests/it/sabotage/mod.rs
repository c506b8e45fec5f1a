//! Plants faults in the real stores, many at a time and each in a ledger of its own. Each must be
//! caught by the right gate at that ledger, and `repair` must bring back the digest.

mod bookkeeping;
mod forgeries;
mod lake;
mod rollups;
mod served;

use std::{collections::BTreeSet, fmt::Write};

use ledgerproof_core::{LedgerSeq, RangeSet, lake::LakeTable};
use ledgerproof_ingest::Digest;
use ledgerproof_report::{GateStatus, Storage};
use ledgerproof_verify::{Gate, VerifyOptions, VerifyReport};
use stellar_xdr::LedgerCloseMeta;

use crate::support::{FIRST, World, assert_ok, block_on, generated, publish, publish_report};

const LEDGERS: u32 = 64;

struct Planted {
    /// The store, the table, and what was done to it.
    name: String,
    /// `None` for a row that belongs to no ledger.
    ledger: Option<u32>,
    gates: Vec<&'static str>,
    /// The table that a finding must name, where it can be told.
    table: Option<&'static str>,
}

/// One deployment, damaged and repaired round after round.
struct Trial {
    world: World,
    chain: Vec<LedgerCloseMeta>,
    digest: Digest,
    planted: Vec<Planted>,
    /// Ledgers that this round's faults may be blamed on.
    used: BTreeSet<u32>,
    matrix: String,
}

impl Trial {
    /// The first of these ledgers that has no fault yet.
    fn claim(&mut self, candidates: impl IntoIterator<Item = u32>) -> Option<u32> {
        candidates.into_iter().find(|ledger| self.used.insert(*ledger))
    }

    fn plant(
        &mut self,
        name: String,
        ledger: u32,
        gates: &[&'static str],
        table: Option<&'static str>,
    ) {
        self.planted.push(Planted { name, ledger: Some(ledger), gates: gates.to_vec(), table });
    }

    /// Ends a round whose faults are all in one store.
    async fn judge(&mut self, damaged: Storage) -> VerifyReport {
        let alone = self.world.verify_alone(&VerifyOptions::default()).await;
        let repair = self.world.repair_from(Some(&self.world.folder), true).await;
        let report = &repair.before;
        // Without the bucket, nothing tells such a fault from one in the rows derived from it.
        let hidden = self.planted.iter().filter(|fault| fault.gates == ["census"]);
        let hidden: Vec<_> = hidden.map(|fault| fault.ledger.map(LedgerSeq)).collect();
        for fault in std::mem::take(&mut self.planted) {
            let mut line = format!("{:62}", fault.name);
            for by in Gate::all().map(Gate::name) {
                // Only `census` may need the bucket.
                let needs_bucket = by == "census" || fault.gates == ["census"];
                let is_caught = catches(if needs_bucket { report } else { &alone }, by, &fault);
                assert!(
                    is_caught || !fault.gates.contains(&by),
                    "{by} missed {} in {:?}\n{alone}",
                    fault.name,
                    fault.ledger
                );
                write!(line, " {:1$}", if is_caught { "caught" } else { "." }, by.len().max(6))
                    .unwrap();
            }
            writeln!(self.matrix, "{}", line.trim_end()).unwrap();
        }
        let used: RangeSet = std::mem::take(&mut self.used).into_iter().map(LedgerSeq).collect();
        for (by, finding) in
            report.findings().chain(alone.findings().filter(|(_, it)| !hidden.contains(&it.ledger)))
        {
            assert_eq!(finding.store, damaged, "{by} blames the wrong store: {finding}");
            assert!(finding.mend.starts_with("ledgerproof repair"), "{finding}");
            assert!(
                finding.ledgers().is_none_or(|it| used.within(it).len() == it.len()),
                "{by} blames a sound ledger: {finding}"
            );
        }
        assert!(repair.ok(), "{repair}");
        assert_eq!(self.world.digest().await, self.digest, "{repair}");
        alone
    }
}

fn catches(report: &VerifyReport, by: &str, fault: &Planted) -> bool {
    report.findings().filter(|(gate, _)| *gate == by).any(|(_, finding)| {
        let is_there = match fault.ledger {
            Some(ledger) => finding.ledgers().is_some_and(|it| it.contains(LedgerSeq(ledger))),
            None => finding.ledger.is_none(),
        };
        is_there && fault.table.is_none_or(|table| finding.table == table)
    })
}

#[test]
fn every_fault_is_caught_where_it_is_and_repaired() {
    block_on(async {
        let chain = generated(LEDGERS);
        let world = World::of(&chain).await;
        let digest = world.digest().await;
        let names = Gate::all()
            .map(Gate::name)
            .map(|gate| format!("{gate:6}"))
            .collect::<Vec<_>>()
            .join(" ");
        let matrix = format!("{:62} {names}\n", "fault");
        let mut trial = Trial { world, chain, digest, planted: vec![], used: [].into(), matrix };

        lake::change_every_column(&mut trial).await;
        lake::drop_and_add_rows(&mut trial).await;
        forgeries::recompute_digests(&mut trial).await;
        served::damage_every_table(&mut trial).await;
        rollups::damage_rollups(&mut trial).await;
        bookkeeping::damage_shared_tables(&mut trial).await;
        bookkeeping::forge_registry(&mut trial).await;
        publish("sabotage.txt", &trial.matrix);

        store_everything_twice(&trial.world).await;
        let report = trial.world.verify(&VerifyOptions::default()).await;
        assert_ok(&report);
        // That one needs a history archive.
        let others = report.gates.iter().filter(|gate| gate.status() != GateStatus::Passed);
        assert_eq!(others.map(|gate| &*gate.name).collect::<Vec<_>>(), ["state"], "{report}");
        let verdict = report.verdict.as_ref().unwrap();
        let last = Some(LedgerSeq(FIRST + LEDGERS - 1));
        assert!(verdict.standings().all(|it| it.complete_through == last), "{report}");
        if std::env::var_os("LEDGERPROOF_CORPUS").is_none_or(|it| it.is_empty()) {
            publish_report("report", &report);
        }
    });
}

/// As after a write that landed, reported failure and was sent again.
async fn store_everything_twice(world: &World) {
    let tables = LakeTable::CHILDREN.into_iter().chain([LakeTable::Ledgers]).map(LakeTable::name);
    for table in tables.chain(["transaction_hashes"]) {
        let count = format!("SELECT count() FROM {table}");
        world.lake_sql(&format!("SYSTEM STOP MERGES {table}")).await;
        let before = world.lake_sql(&count).await[0][0].as_u64().unwrap();
        world.lake_sql(&format!("INSERT INTO {table} SELECT * FROM {table}")).await;
        assert!(world.lake_sql(&count).await[0][0].as_u64().unwrap() > before);
    }
}
