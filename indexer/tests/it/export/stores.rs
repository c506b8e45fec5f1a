//! From the stores, only rows that are whole and up to date are written.

use super::{assert_rows, csv_rows, files, words};
use crate::support::{Indexer, Output};

fn export(indexer: &Indexer, flags: &str) -> Output {
    indexer.run(&words(&format!("export --format csv --out data {flags}")))
}

#[track_caller]
fn assert_has_all_trades(indexer: &Indexer) {
    let expected = indexer.rows(&words("decode chain --table trades"));
    assert_rows(&csv_rows(indexer, "data", "trades"), &expected, "trades");
}

#[test]
fn a_rerun_follows_what_the_stores_have_added_and_derived_again() {
    let indexer = Indexer::new();
    indexer.generate(12);
    export(&indexer, "--table trades").exits(1).logs(&["the stores are empty"]);
    indexer.ok(&words("ingest chain --from 1029 --to 1033"));
    export(&indexer, "--table trades").exits(0);
    for table in ["trades", "calls"] {
        let failed = export(&indexer, &format!("--table {table} --from 1028 --to 1033")).exits(1);
        failed.logs(&["not exported: 1 ledger, 1028"]);
    }

    // The earlier ledgers announce pools, so the stored ones gain trades.
    indexer.ok(&words("ingest chain"));
    export(&indexer, "--table trades").exits(0);
    assert_has_all_trades(&indexer);
    assert!(export(&indexer, "--table trades").exits(0).stdout.starts_with("0 rows"));
    export(&indexer, "chain --table trades").exits(2).logs(&["the input was the stores"]);
}

#[test]
fn damage_is_an_error_until_it_is_repaired() {
    let indexer = Indexer::new();
    indexer.generate(6);
    indexer.ok(&words("ingest chain"));
    indexer.sql("served", "DELETE FROM trades WHERE ledger = 1026");
    export(&indexer, "--table trades").exits(0);
    indexer.run(&words("verify --gate reconcile")).exits(1);
    export(&indexer, "--table trades").exits(1).logs(&["1026 failed their last check"]);

    indexer.sql("lake", "ALTER TABLE transactions UPDATE fee_charged = 1 WHERE ledger = 1028");
    export(&indexer, "--table calls").exits(1).logs(&["ledger 1028: the lake's copy"]);
    assert!(csv_rows(&indexer, "data", "calls").iter().all(|call| call["ledger"] != "1028"));

    indexer.ok(&words("repair chain --write"));
    export(&indexer, "--table calls").exits(0);
    export(&indexer, "--table trades").exits(0);
    assert_has_all_trades(&indexer);
}

#[test]
fn stale_unwatched_and_unkept_rows_are_not_passed_off_as_none() {
    let indexer = Indexer::new();
    indexer.generate(4);
    indexer.ok(&words("ingest chain --lake-keep index"));
    export(&indexer, "--table movements").exits(2).logs(&["nothing is"]);
    export(&indexer, "--table movements --watch native").exits(2).logs(&["<BUCKET>"]);
    export(&indexer, "--table calls").exits(1).logs(&["give a BUCKET"]);

    indexer.sql("served", "UPDATE coverage SET stale = true WHERE source = 'soroswap'");
    export(&indexer, "--table trades").exits(1).logs(&["the rows of soroswap are stale"]);
    assert_eq!(files(&indexer, "data"), [""; 0]);
    export(&indexer, "--table trades --source sdex").exits(0);
    let expected = indexer.rows(&words("decode chain --table trades --source sdex"));
    assert_rows(&csv_rows(&indexer, "data", "trades"), &expected, "trades");
}
