//! The status page, as headless Chromium builds it.

use std::process::Command;

use super::{Server, ingested, without_lake};
use crate::support::{Indexer, Process, text};

pub(super) fn has_chromium() -> bool {
    let found = Command::new("chromium").arg("--version").output().is_ok();
    if !found {
        eprintln!("SKIPPED: there is no chromium");
    }
    found
}

/// The document once its scripts have run. The browser can reach loopback only.
pub(super) fn rendered(indexer: &Indexer, server: &Server, fragment: &str) -> String {
    let profile = tempfile::tempdir_in(indexer.dir()).unwrap();
    let mut browser = Command::new("chromium");
    browser.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]);
    browser.args(["--no-proxy-server", "--disable-background-networking", "--no-first-run"]);
    browser.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    browser.args(["--enable-logging=stderr", "--virtual-time-budget=3000", "--dump-dom"]);
    browser.arg(format!("--user-data-dir={}", text(profile.path())));
    browser.arg(format!("{}/{fragment}", server.url));
    let output = Process::start(browser).wait().exits(0);
    assert!(!output.stderr.contains(":CONSOLE"), "{}", output.stderr);
    assert!(output.stdout.contains(r#"role="alert" hidden"#), "{}", output.stdout);
    output.stdout
}

#[track_caller]
pub(super) fn shows(document: &str, texts: &[&str]) {
    for text in texts {
        assert!(document.contains(text), "no {text:?} in\n{document}");
    }
}

#[test]
fn the_page_asks_for_the_token_and_explains_empty_stores() {
    if has_chromium() {
        let indexer = without_lake();
        let server = Server::start(&indexer, &["--token", "a+b"]);
        shows(&rendered(&indexer, &server, "#token=no"), &["token was refused", "<main hidden"]);
        let empty = ["<main>", "Nothing is indexed yet", "No trades are stored", "Candles come"];
        shows(&rendered(&indexer, &server, "#token=a+b"), &empty);
    }
}

#[test]
fn the_page_shows_verdict_findings_trades_and_candles_with_stored_text_as_text() {
    if !has_chromium() {
        return;
    }
    let (indexer, chain) = ingested(without_lake(), 12);
    indexer.ok(&["verify", &chain]);
    let verified = ["Everything indexed is verified", "12 verified", "1,035", r#"class="candle"#];
    shows(&rendered(&indexer, &Server::start(&indexer, &[]), ""), &verified);

    indexer.ok(&["sql", "served", "DELETE FROM trades WHERE source = 'sdex' AND ledger < 1030"]);
    indexer.run(&["verify", &chain]).exits(1);
    indexer.ok(&["sql", "served", "UPDATE assets SET name = '<i>x</i>:<u>' || asset"]);
    let damaged = rendered(&indexer, &Server::start(&indexer, &[]), "");
    shows(&damaged, &["Something needs attention", "failed reconcile in ledger", ">&lt;i&gt;x"]);
}
