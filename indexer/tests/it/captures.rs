//! `fixture capture` and `fixture replay`.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use crate::support::Indexer;

#[test]
fn a_captured_transaction_replays_until_a_row_differs() {
    let indexer = Indexer::unconfigured();
    let chain = indexer.generate(6);
    let trades =
        |bucket| indexer.rows(&["decode", bucket, "--table", "trades", "--source", "soroswap"]);
    let trade = trades(&chain).pop().unwrap();
    let capture =
        ["fixture", "capture", &chain, "--tx", trade["tx_hash"].as_str().unwrap(), "--out", "case"];
    assert!(indexer.ok(&capture).starts_with("captured 1 ledger of generated"));
    indexer.run(&capture).exits(2).logs(&["case is not empty"]);

    let replay = ["fixture", "replay", "case"];
    indexer.run(&replay).exits(1).logs(&["--accept"]);
    indexer.ok(&["fixture", "replay", "case", "--accept"]);
    assert_eq!(trades("case").last(), Some(&trade));
    let file = indexer.dir().join(format!("case/rows/{}.jsonl", trade["ledger"]));
    let saved = fs::read_to_string(&file).unwrap().replace('\n', "\r\n");
    fs::write(&file, &saved).unwrap();
    assert!(indexer.ok(&replay).ends_with("as saved\n"));

    let amount = &trade["sold_amount"];
    fs::write(&file, saved.replace(&format!("\"sold_amount\":{amount}"), "\"sold_amount\":\"1\""))
        .unwrap();
    let shown = indexer.run(&replay).exits(1).stdout;
    assert!(shown.contains(&format!("sold_amount: saved \"1\", now {amount}")), "{shown}");
    indexer.ok(&["fixture", "replay", "case", "--accept"]);
    indexer.ok(&replay);
    indexer.run(&["fixture", "replay", &chain]).exits(2).logs(&["is not a capture"]);
    assert!(!indexer.dir().join(".ledgerproof").exists());
}

/// A loopback server that answers every request with one status. Its URL holds a secret.
fn server(status: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hunter2", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            _ = stream.read(&mut [0; 4096]);
            _ = write!(
                stream,
                "HTTP/1.1 {status} No\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
            );
            _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    url
}

#[test]
fn trouble_with_an_origin_has_its_status_and_shows_no_secret() {
    let indexer = Indexer::unconfigured();
    let chain = indexer.generate(2);
    let refusing = server(403);
    let failing = server(501);
    let cases: [(&[&str], _, _); 5] = [
        (&[&refusing, "--from", "5"], 2, "403"),
        (&[&failing, "--from", "5"], 3, "cannot reach the RPC server at http://127.0.0.1:"),
        (&[&refusing], 2, "needs --from"),
        (&["http://hunter2:[", "--from", "5"], 2, "http or https URL"),
        (&[&chain, "--from", "1024", "--to", "1026"], 1, "lacks ledger 1026"),
    ];
    for (arguments, status, why) in cases {
        let capture = [&["fixture", "capture", "--out", "case"], arguments].concat();
        let log = indexer.run(&capture).exits(status).logs(&[why]).stderr;
        assert!(!log.contains("hunter2"), "{log}");
    }
    indexer.run(&["decode", &refusing, "--table", "ledgers"]).exits(2).logs(&["403 Forbidden"]);
}
