//! What the stores hold depends on the ledgers and the settings, and on nothing else.

use crate::support::Indexer;

/// Its pools are created in the first few ledgers and traded on throughout.
const LEDGERS: u32 = 60;

#[test]
fn order_pieces_workers_and_windows_leave_the_same_digest() {
    let plain = Indexer::new();
    let chain = plain.generate(LEDGERS);
    plain.ok(&["ingest", &chain, "--watch", "all", "--workers", "1"]);
    let digest = plain.digest();

    let backwards = Indexer::new();
    for (from, to) in [("1070", "1083"), ("1040", "1069"), ("1024", "1039")] {
        backwards.ok(&["ingest", &chain, "--from", from, "--to", to, "--watch", "all"]);
    }
    assert_eq!(backwards.digest(), digest, "backwards, in pieces");
    backwards.ok(&["verify", &chain]);

    let piecemeal = Indexer::new();
    piecemeal.ok(&["ingest", &chain, "--workers", "7", "--window", "16", "--source", "sdex"]);
    piecemeal.ok(&["ingest", &chain, "--last", "1", "--source", "all", "--watch", "all"]);
    assert_eq!(piecemeal.digest(), digest, "sources and assets enabled late");
}

#[test]
fn ingesting_again_writes_nothing() {
    let indexer = Indexer::new();
    let chain = indexer.generate(20);
    let traces = || {
        let blocks = "SELECT table, max(max_block_number) FROM system.parts \
                      WHERE database = currentDatabase() GROUP BY table ORDER BY table";
        let versions = "SELECT xmin::text FROM changes UNION ALL SELECT xmin::text FROM coverage \
                        UNION ALL SELECT xmin::text FROM sources UNION ALL SELECT xmin::text FROM facts \
                        UNION ALL SELECT xmin::text FROM trades ORDER BY 1";
        (indexer.sql("lake", blocks), indexer.sql("served", versions))
    };
    indexer.ok(&["ingest", &chain, "--watch", "native"]);
    let before = traces();
    assert_eq!(indexer.ok(&["ingest", &chain]), "nothing was written\n");
    assert_eq!(traces(), before);
}

#[test]
fn the_stores_hold_what_decode_prints_and_the_generator_planted() {
    let indexer = Indexer::new();
    let planted = indexer.json(&[
        "fixture",
        "generate",
        "--out",
        "chain",
        "--ledgers",
        "30",
        "--format",
        "json",
    ]);
    indexer.ok(&["ingest", "chain", "--watch", "all"]);
    for table in ["trades", "oracle_updates", "token_transfers", "holdings", "protocol_events"] {
        let stored =
            indexer.sql("served", &format!("SELECT * FROM {table} ORDER BY ledger, id, source"));
        assert!(!stored.is_empty(), "{table}");
        assert_eq!(indexer.rows(&["decode", "chain", "--table", table]), stored, "{table}");
    }
    let lake = "SELECT * EXCEPT digest_prefix FROM transactions ORDER BY ledger, tx_index";
    assert_eq!(
        indexer.rows(&["decode", "chain", "--table", "transactions"]),
        indexer.sql("lake", lake)
    );
    for row in indexer.sql("served", "SELECT source, count(*) FROM trades GROUP BY source") {
        assert_eq!(
            row["count"],
            planted["sources"][row["source"].as_str().unwrap()]["trades"],
            "{row}"
        );
    }
}

#[test]
fn without_a_lake_the_served_rows_are_the_same() {
    let with_lake = Indexer::new();
    let without = Indexer::new().with("LEDGERPROOF_LAKE", "none");
    let chain = with_lake.generate(30);
    with_lake.ok(&["ingest", &chain]);
    without.ok(&["ingest", &chain, "--from", "1040"]);
    without.ok(&["ingest", &chain, "--to", "1039"]);
    let served = |indexer: &Indexer| indexer.json(&["digest", "--format", "json"])["served"].take();
    assert_eq!(served(&without), served(&with_lake));

    without.run(&["rebuild", "--source", "sdex", "--write"]).exits(1).logs(&["needs a bucket"]);
    without.ok(&["rebuild", &chain, "--source", "sdex", "--write"]);
    without.ok(&["verify", &chain, "--gate", "reconcile"]);
    assert_eq!(served(&without), served(&with_lake));
}

#[test]
fn the_upgrade_removes_a_derivation_that_the_first_release_stored_twice() {
    let indexer = Indexer::new();
    indexer.ok(&["ingest", &indexer.generate(12)]);
    let digest = indexer.digest();
    let double = "INSERT INTO announcements \
         SELECT source, id || '1', 1034, closed_at, evidence, tx_hash, tx_index, op_index, \
             event_index, contract, role, tokens, reason, parent \
         FROM announcements WHERE source = 'defindex' AND reason = 'derived'";
    let unmigrate = "DO $$ BEGIN ALTER TABLE holdings DROP restored, DROP reason; \
         DELETE FROM schema_migrations WHERE name = 'unknown_balances'; END $$";
    indexer.ok(&["sql", "served", double]);
    assert_ne!(indexer.digest(), digest);
    indexer.ok(&["sql", "served", unmigrate]);
    indexer.ok(&["rebuild", "--stale", "--write"]);
    assert_eq!(indexer.digest(), digest);
    indexer.ok(&["verify"]);
}
