//! Schemathesis holds the server to its own OpenAPI document, over real ledgers.

use std::{env, process::Command};

use ledgerproof_containers::testing::corpus;

use super::{Server, plain};
use crate::support::{Indexer, Process, text};

#[test]
fn schemathesis_finds_no_server_error_or_mismatch() {
    let Some(program) = env::var_os("LEDGERPROOF_SCHEMATHESIS") else {
        return eprintln!("SKIPPED: LEDGERPROOF_SCHEMATHESIS does not name the program");
    };
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::new();
    let bucket = text(&corpus.join("ledgers/pubnet"));
    indexer.ok(&["ingest", &bucket, "--from", "63093000", "--to", "63093001", "--watch", "native"]);
    let server = Server::start(&indexer, &["--request-timeout", "120"]);
    let trade = &server.get("/v1/trades")["data"][0];
    let hash = plain(&trade["tx_hash"]);
    let taker = plain(&trade["taker"]);
    let ledger = &trade["ledger"];
    let (base, quote) = (plain(&trade["sold_asset"]), plain(&trade["bought_asset"]));
    // Values that are stored, so that replies have rows in them to check.
    let stored = format!(
        "[parameters]\n'path.hash' = '{hash}'\n'path.ledger' = {ledger}\n\
         'query.base' = '{base}'\n'query.quote' = '{quote}'\n'path.address' = '{taker}'\n"
    );
    indexer.write("schemathesis.toml", stored);

    let examples = env::var("LEDGERPROOF_SCHEMATHESIS_EXAMPLES").unwrap_or_else(|_| "10".into());
    let mut command = Command::new(program);
    command.current_dir(indexer.dir()).env("NO_PROXY", "127.0.0.1");
    command.args(["run", &format!("{}/v1/openapi.json", server.url), "--checks", "all"]);
    // No schema can say that an address has a good checksum, or that a cursor is the server's.
    command.args(["--exclude-checks", "positive_data_acceptance"]);
    // They never end.
    command.args(["--exclude-path-regex", "/stream$"]);
    command.args(["--phases", "examples,fuzzing", "--seed", "1", "--max-examples", &examples]);
    command.args(["--suppress-health-check", "all", "--request-timeout", "120"]);
    Process::start(command).wait().exits(0);
}
