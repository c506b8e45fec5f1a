//! The independent reader agrees with extraction on real ledgers.

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{LedgerRange, Network};
use ledgerproof_report::GateStatus;
use ledgerproof_verify::{
    Gate, VerifyOptions,
    wasm::{self, Attestation},
};

use crate::support::{Folder, World, assert_ok, block_on, gate, gate_named, publish_report, range};

pub(crate) async fn ingested(folder: Folder, network: Network) -> World {
    let world = World::empty(folder, network, true);
    world.ingest(LedgerRange::ALL).await;
    world
}

#[test]
fn pubnet_passes_every_gate_and_its_aquarius_builds_are_audited() {
    let Some(corpus) = corpus() else { return };
    block_on(async {
        let world =
            ingested(Folder::at(&corpus.join("ledgers/pubnet")).await, Network::pubnet()).await;
        let report = world
            .verify(&VerifyOptions {
                gates: Gate::all().filter(|it| it.name() != "state").collect(),
                ..VerifyOptions::default()
            })
            .await;
        publish_report("report", &report);
        assert_ok(&report);
        assert_eq!((gate(&report, "chain").checked, gate(&report, "census").checked), (47, 47));
        let balances = gate(&report, "balances");
        let by_the_old_bug = balances.notes.kept().iter().filter(|it| it.contains("protocol 8"));
        assert_eq!(balances.checked, 47);
        assert!(by_the_old_bug.count() >= 4, "{report}");

        let spans = wasm::unattested(world.pipeline(), "aquarius", LedgerRange::ALL).await.unwrap();
        assert_eq!(spans, []);
        let concentrated =
            "CBBMQBNHB2FYVZYV7VNHOJHUMTFJLR4PUMRVQYNW6RHIKZO2NQMIBUCV".parse().unwrap();
        let history = wasm::history(world.pipeline(), concentrated).await.unwrap();
        let known: Vec<_> = history.iter().filter(|span| span.code.is_some()).collect();
        assert!(known.iter().all(|span| span.attestation == Attestation::Attested));
        assert!(known.iter().any(|span| span.code.unwrap().to_string().starts_with("12fca5a7")));

        let older = Folder::at(&corpus.join("ledgers/pubnet-meta-v2")).await.bucket;
        let options =
            VerifyOptions { range: range(30_822_015, 30_822_025), ..VerifyOptions::default() };
        let report = ledgerproof_verify::verify(world.pipeline(), Some(older), &options, &|_| ());
        let report = report.await.unwrap();
        assert_ok(&report);
        assert_eq!(gate(&report, "census").status(), GateStatus::Skipped, "{report}");
        assert_eq!(gate(&report, "census").warnings.count(), 11);
    });
}

#[test]
fn every_other_export_passes() {
    let Some(corpus) = corpus() else { return };
    let folders = std::fs::read_dir(corpus.join("ledgers")).unwrap().map(|it| it.unwrap().path());
    let folders = folders.filter(|path| path.is_dir() && !path.ends_with("pubnet"));
    let streams =
        ["change-order.xdr", "ttl-maximum.xdr"].map(|it| corpus.join("core-streams").join(it));
    block_on(async {
        for path in folders.chain(streams) {
            let folder = Folder::at(&path).await;
            let unnamed = if path.is_dir() { "pubnet" } else { "(V) (;,,;) (V)" };
            let network = folder.bucket.network().unwrap_or(unnamed.parse().unwrap());
            let gates = vec![
                gate_named("chain"),
                gate_named("census"),
                gate_named("balances"),
                gate_named("parity"),
                gate_named("reconcile"),
            ];
            let world = ingested(folder, network).await;
            assert_ok(&world.verify(&VerifyOptions { gates, ..VerifyOptions::default() }).await);
        }
    });
}
