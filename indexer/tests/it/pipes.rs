//! A reader that leaves early, as `head` does, turns no failure into success.

use std::{fs, io, process::Stdio};

use crate::support::{Indexer, object_key};

/// The exit status of a command whose output nobody reads.
#[track_caller]
pub(crate) fn unread(indexer: &Indexer, args: &[&str]) -> i32 {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let mut command = indexer.command(args);
    command.stdin(Stdio::null()).stdout(writer).stderr(Stdio::null());
    command.status().unwrap().code().unwrap()
}

#[test]
fn decode_fails_for_a_damaged_or_missing_ledger_that_it_had_reached() {
    let indexer = Indexer::unconfigured();
    let chain = indexer.generate(40);
    let first = indexer.dir().join("chain").join(object_key(1024));
    let statuses = || {
        ["ledgers", "trades"].map(|table| {
            unread(
                &indexer,
                &["decode", &chain, "--table", table, "--from", "1024", "--to", "1063"],
            )
        })
    };
    assert_eq!(statuses(), [0, 0]);
    fs::write(&first, &fs::read(&first).unwrap()[..100]).unwrap();
    assert_eq!(statuses(), [1, 1]);
    fs::remove_file(&first).unwrap();
    assert_eq!(statuses(), [1, 1]);
}

#[test]
fn a_feeds_decode_fails_for_a_bad_line_that_it_had_reached() {
    let indexer = Indexer::unconfigured();
    let trade = r#"{"type":"match","product_id":"XLM-USD","trade_id":1,"price":"1","size":"2","side":"buy","time":"2026-01-01T00:00:00Z"}"#;
    for (lines, status) in [(format!("{trade}\n"), 0), (format!("{{oops\n{trade}\n"), 1)] {
        indexer.write("frames", lines.repeat(500));
        assert_eq!(
            unread(&indexer, &["exchanges", "decode", "--venue", "coinbase", "frames"]),
            status
        );
    }
}

#[test]
fn a_check_of_the_stores_exits_as_it_does_when_it_is_read() {
    let indexer = Indexer::new();
    let chain = indexer.generate(12);
    indexer.ok(&["ingest", &chain]);
    let tx = indexer.sql("served", "SELECT tx_hash FROM trades LIMIT 1").remove(0);
    indexer.write("proof.json", indexer.ok(&["prove", tx["tx_hash"].as_str().unwrap()]));

    // More than a socket holds, so that the server is still sending when the reader has gone.
    let delete = "DELETE FROM trades RETURNING repeat('x', 500000)";
    assert_eq!(unread(&indexer, &["sql", "served", delete, "--format", "csv"]), 0);
    assert_eq!(indexer.sql("served", "SELECT count(*) FROM trades")[0]["count"], 0);
    indexer.ok(&["sql", "lake", "DELETE FROM operations WHERE ledger = 1030"]);

    let other = "0".repeat(64);
    let cases: [(&[&str], _); 5] = [
        (&["verify", &chain], 1),
        (&["repair", "--write"], 1),
        (&["check-proof", "proof.json", "--trusted", &other, "--format", "json"], 1),
        (&["sql", "served", "SELECT generate_series(1, 100000)"], 0),
        (&["completions", "bash"], 0),
    ];
    for (command, status) in cases {
        assert_eq!(unread(&indexer, command), status, "{command:?}");
    }
}
