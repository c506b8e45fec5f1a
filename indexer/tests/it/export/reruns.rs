//! Whatever is run into one folder, no row is lost or repeated.

use std::fs::{self, File};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{assert_rows, csv_rows, files, words};
use crate::support::{Indexer, Output, object_key};

fn export(indexer: &Indexer, flags: &str) -> Output {
    indexer.run(&words(&format!("export chain --format csv --out data {flags}")))
}

#[track_caller]
fn assert_equals_decode(indexer: &Indexer, table: &str) {
    let expected = indexer.rows(&["decode", "chain", "--table", table]);
    assert!(!expected.is_empty());
    assert_rows(&csv_rows(indexer, "data", table), &expected, table);
}

#[test]
fn a_rerun_writes_only_what_is_lacking() {
    let indexer = Indexer::unconfigured();
    indexer.generate(12);
    export(&indexer, "--table ledgers --from 1026 --to 1031 --ledgers-per-file 10").exits(0);
    let written = |name: &str| {
        fs::metadata(indexer.dir().join("data").join(name)).unwrap().modified().unwrap()
    };
    let before = written("ledgers-0000001026-0000001029.csv");
    // As a killed run leaves it.
    indexer.write("data/_ledgerproof/ledgers.csv.partial", "half a row");

    let said = export(&indexer, "--table ledgers").exits(0).stdout;
    assert_eq!(said, "6 rows of 6 ledgers written to 2 files in data; 6 ledgers there already\n");
    let ends = [(1024, 1025), (1026, 1029), (1030, 1031), (1032, 1035)];
    assert_eq!(files(&indexer, "data"), ends.map(|(a, b)| format!("ledgers-{a:010}-{b:010}.csv")));
    assert_eq!(written("ledgers-0000001026-0000001029.csv"), before);
    assert!(export(&indexer, "--table ledgers").exits(0).stdout.starts_with("0 rows"));

    fs::remove_file(indexer.dir().join("data/ledgers-0000001030-0000001031.csv")).unwrap();
    assert!(export(&indexer, "--table ledgers").exits(0).stdout.starts_with("2 rows"));
    assert_equals_decode(&indexer, "ledgers");
}

#[test]
fn a_rerun_knows_the_contracts_that_skipped_ledgers_announced() {
    let indexer = Indexer::unconfigured();
    indexer.generate(12);
    export(&indexer, "--table trades --to 1028").exits(0);
    export(&indexer, "--table trades --from 1029").exits(0);
    assert_equals_decode(&indexer, "trades");
}

#[test]
fn files_are_written_again_once_earlier_ledgers_announce_their_contracts() {
    let indexer = Indexer::unconfigured();
    indexer.generate(12);
    export(&indexer, "--table trades --from 1029").exits(0);
    export(&indexer, "--table trades --to 1028").exits(0).logs(&["1029-1035 are out of date"]);

    // A file stays until all of it can be replaced.
    let object = indexer.dir().join("chain").join(object_key(1032));
    let before = csv_rows(&indexer, "data", "trades");
    fs::rename(&object, indexer.dir().join("aside")).unwrap();
    export(&indexer, "--table trades").exits(1).logs(&["ledger 1032 is missing"]);
    assert_eq!(csv_rows(&indexer, "data", "trades"), before);

    fs::rename(indexer.dir().join("aside"), &object).unwrap();
    export(&indexer, "--table trades --ledgers-per-file 2").exits(0);
    assert_eq!(files(&indexer, "data").len(), 2);
    assert!(csv_rows(&indexer, "data", "trades").len() > before.len());
    assert_equals_decode(&indexer, "trades");
}

#[test]
fn any_ranges_in_any_order_end_as_one_run_does() {
    let indexer = Indexer::unconfigured();
    indexer.generate(16);
    for (seed, table) in [(1, "trades"), (2, "protocol_events"), (3, "announcements")] {
        let mut dice = ChaCha8Rng::seed_from_u64(seed);
        for _ in 0..4 {
            let from = dice.random_range(1024..1040);
            let to = dice.random_range(from..1040.min(from + 5));
            let size = dice.random_range(1..6);
            export(
                &indexer,
                &format!("--table {table} --from {from} --to {to} --ledgers-per-file {size}"),
            )
            .exits(0);
        }
        export(&indexer, &format!("--table {table}")).exits(0);
        assert_equals_decode(&indexer, table);
    }
}

#[test]
fn a_missing_or_damaged_ledger_is_an_error_and_in_no_files_name() {
    let indexer = Indexer::unconfigured();
    indexer.generate(8);
    let object = |ledger| indexer.dir().join("chain").join(object_key(ledger));
    let saved = [1026, 1029].map(|ledger| (ledger, fs::read(object(ledger)).unwrap()));
    fs::remove_file(object(1026)).unwrap();
    fs::write(object(1029), "damaged").unwrap();

    let range = "--from 1024 --to 1031";
    let failed = export(&indexer, &format!("--table calls {range}")).exits(1);
    failed.logs(&["ledger 1026 is missing", "ledger 1029:", "not exported: 2 ledgers, 1026, 1029"]);
    export(&indexer, &format!("--table candles {range}")).exits(1);
    let ends = [(1024, 1025), (1027, 1028), (1030, 1031)];
    assert_eq!(files(&indexer, "data"), ends.map(|(a, b)| format!("calls-{a:010}-{b:010}.csv")));

    for (ledger, bytes) in saved {
        fs::write(object(ledger), bytes).unwrap();
    }
    export(&indexer, &format!("--table calls {range}")).exits(0);
    assert_eq!(
        csv_rows(&indexer, "data", "calls").len(),
        indexer.rows(&words("decode chain --table calls")).len()
    );
}

#[test]
fn a_summary_is_one_file_that_only_a_wider_range_replaces() {
    let indexer = Indexer::unconfigured();
    indexer.generate(8);
    export(&indexer, "--table candles --to 1027 --ledgers-per-file 2").exits(0);
    export(&indexer, "--table candles --from 1028").exits(2).logs(&["is of 1024-1027"]);
    export(&indexer, "--table candles").exits(0);
    assert!(export(&indexer, "--table candles").exits(0).stdout.starts_with("0 rows"));
    assert_eq!(files(&indexer, "data"), ["candles-0000001024-0000001031.csv"]);
    assert_equals_decode(&indexer, "candles");
}

#[test]
fn files_of_other_settings_or_versions_are_never_mixed() {
    let indexer = Indexer::unconfigured();
    indexer.generate(4);
    let again = || export(&indexer, "--table movements --watch native");
    export(&indexer, "--table movements --watch native --to 1025").exits(0);
    export(&indexer, "--table movements").exits(2).logs(&["assets: 1", "assets: all"]);
    export(&indexer, "--table trades --source sdex --to 1025").exits(0);
    export(&indexer, "--table trades").exits(2).logs(&["the source aquarius was none"]);
    export(&indexer, "--table trades --source band").exits(2).logs(&["no chosen source writes"]);

    let name = "data/_ledgerproof/movements.csv.json";
    let manifest = fs::read_to_string(indexer.dir().join(name)).unwrap();
    for (old, new, why) in [
        ("\"version ", "\"version 9", "the source movements was version 9"),
        ("generated", "testnet", "the network was testnet"),
        ("{", "", "is damaged"),
    ] {
        indexer.write(name, manifest.replace(old, new));
        again().exits(2).logs(&[why, "delete data/movements-*.csv"]);
    }
    fs::remove_file(indexer.dir().join(name)).unwrap();
    again().exits(2).logs(&["is lost"]);

    indexer.write(name, manifest);
    let copy = indexer.write("data/movements-0000001025-0000001026.csv", "");
    again().exits(2).logs(&["have ledgers in common"]);
    fs::remove_file(copy).unwrap();

    let lock = File::open(indexer.dir().join("data/_ledgerproof/movements.csv.lock")).unwrap();
    lock.lock().unwrap();
    again().exits(3).logs(&["another export is writing movements"]);
    lock.unlock().unwrap();
    again().exits(0);
}
