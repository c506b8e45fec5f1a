//! Ways in which an earlier indexer's checks let bad data pass. `ingest` has those of writing.

use ledgerproof_core::RangeSet;
use ledgerproof_fixtures::id;
use ledgerproof_report::Fault;
use ledgerproof_verify::VerifyOptions;

use crate::support::{
    FIRST, World, assert_ok, blamed, block_on, chain_of, comet_pool, gate, pool_call, range,
    small_chain,
};

#[test]
fn foreign_rows_do_not_pass_a_reconcile_even_if_the_stored_registry_admits_their_contract() {
    block_on(async {
        let stranger = id::contract("stranger");
        let world = World::of(&chain_of([comet_pool(), stranger].map(pool_call))).await;
        let whole = world.digest().await;
        let ledger = FIRST + 1;

        // What a decoder that went by topics alone would have left.
        let admit = format!(
            "INSERT INTO contracts SELECT source, '{stranger}', role, tokens, reason \
             FROM contracts WHERE contract = '{}'",
            comet_pool(),
        );
        let decode = format!(
            "INSERT INTO protocol_events \
             SELECT source, lpad((split_part(id, '-', 1)::bigint + (1::bigint << 32))::text, 19, '0') \
                 || substr(id, 20), ledgers.ledger, ledgers.closed_at, evidence, tx_hash, tx_index, \
                 op_index, event_index, '{stranger}', role, kind, fields \
             FROM protocol_events, ledgers WHERE ledgers.ledger = {ledger}"
        );
        world.served_sql(&admit).await;
        world.served_sql(&decode).await;

        let report = world.verify(&VerifyOptions::default()).await;
        let findings = gate(&report, "reconcile").findings.kept();
        for table in ["contracts", "protocol_events"] {
            let is_named =
                findings.iter().any(|it| it.table == table && it.fault == Fault::Phantom);
            assert!(is_named, "{report}");
        }
        assert!(world.repair_from(None, true).await.ok());
        assert_eq!(world.digest().await, whole);
    });
}

#[test]
fn source_whose_writer_has_stopped_fails_a_reconcile_until_it_is_filled() {
    block_on(async {
        let world = World::of(&small_chain(4)).await;
        let last_written = FIRST + 1;
        let frozen = range(FIRST + 2, FIRST + 3);
        world
            .served_sql(&format!("DELETE FROM protocol_events WHERE ledger > {last_written}"))
            .await;
        let rewind =
            format!("UPDATE coverage SET last_ledger = {last_written} WHERE source = 'comet'");
        world.served_sql(&rewind).await;

        let report = world.verify(&VerifyOptions::default()).await;
        assert_eq!(blamed(&report, "reconcile"), RangeSet::from(frozen), "{report}");
        assert!(world.pipeline().rebuild_stale(None).await.unwrap().is_clean());
        assert_ok(&world.verify(&VerifyOptions::default()).await);
    });
}
