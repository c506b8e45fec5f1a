//! Which code contracts ran, from the command line.

use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, LedgerParts, Op, Tx, event, id};

use crate::support::Indexer;

#[test]
fn a_rebuild_over_an_upgrade_to_unaudited_code_is_refused() {
    let indexer = Indexer::new();
    let network = Network::pubnet();
    let pool = "CA6PUJLBYKZKUEKLZJMKBZLEKP2OTHANDEOWSFF44FTSYLKQPIICCJBE";
    let audited = "ae0da5a84b15805c5c7931ac567a8d1b34be3f26b483993d9ff80cb2c3de9852";
    let upgrade = event::upgrade(pool.parse().unwrap(), &audited.parse().unwrap(), &[7; 32].into());
    let call = Op::call(pool.parse().unwrap(), "apply_upgrade", []).event(upgrade);
    let ledger =
        Chain::new(&network, LedgerSeq(64_000_002)).close([Tx::new(id::account("admin"), [call])]);
    indexer.write("upgrade.xdr", ledger.bytes());
    indexer.ok(&["ingest", "upgrade.xdr", "--network", "pubnet"]);
    indexer.ok(&["verify"]);
    let history = indexer.rows(&["wasm", "history", pool, "--format", "jsonl"]);
    let outline: Vec<_> = history.iter().map(|it| [&it["attestation"], &it["evidence"]]).collect();
    assert_eq!(outline, [["attested", "proven"], ["unattested", "proven"]]);

    let refused = indexer.run(&["rebuild", "--source", "aquarius", "--write"]).exits(1);
    refused.logs(&["07070707", "--allow-unattested"]);
    indexer.ok(&["rebuild", "--source", "aquarius", "--write", "--allow-unattested"]);

    // The damage would read as an upgrade to code that never existed.
    let other_code = "replaceAll(event_xdr, repeat(char(7), 32), repeat(char(8), 32))";
    indexer.sql(
        "lake",
        &format!("ALTER TABLE contract_events UPDATE event_xdr = {other_code} WHERE 1"),
    );
    let named = ["ledger 64000002: the lake's copy fails its digest"];
    for command in [&["wasm", "history", pool][..], &["wasm", "drift"], &["registry", "discover"]] {
        assert!(!indexer.run(command).exits(1).logs(&named).stdout.contains("0808"));
    }
    indexer.run(&["rebuild", "--source", "aquarius", "--write"]).exits(1).logs(&named);
}
