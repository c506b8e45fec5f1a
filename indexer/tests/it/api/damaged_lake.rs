//! A changed byte anywhere in a lake ledger becomes neither a served row nor an answer.

use super::{Server, plain};
use crate::support::Indexer;

/// A table, the rows to damage, and the column whose last byte changes or an assignment.
const DAMAGE: [(&str, &str, &str); 8] = [
    ("contract_events", "evidence = 'proven'", "event_xdr"),
    ("contract_events", "evidence = 'uncommitted'", "event_xdr"),
    ("operations", "1", "body_xdr"),
    ("transactions", "1", "fee_charged = fee_charged + 1"),
    ("ledger_entry_changes", "1", "key_xdr"),
    ("ledgers", "1", "successful_tx_count = successful_tx_count + 1"),
    ("ledgers", "1", "header_xdr"),
    // A read that filtered in SQL would skip these rows, and find nothing amiss in the rest.
    ("operations", "successful", "successful = false"),
];

fn change_last_byte(column: &str) -> String {
    format!(
        "{column} = concat(substring({column}, 1, length({column}) - 1), \
         char(bitXor(reinterpretAsUInt8(substring({column}, -1)), 1)))"
    )
}

/// Damages one ledger in each way. Returns each ledger with one of its transactions.
fn damage(indexer: &Indexer) -> Vec<(String, String)> {
    let with_calls = "SELECT ledger, lower(hex(any(tx_hash))) AS tx FROM transactions WHERE ledger IN \
        (SELECT ledger FROM contract_events WHERE evidence = 'proven') GROUP BY ledger ORDER BY ledger";
    let ledgers = indexer.sql("lake", with_calls);
    assert!(ledgers.len() > DAMAGE.len());
    let damage = |((table, rows, change), row): ((_, _, &str), serde_json::Value)| {
        let change =
            if change.contains('=') { change.to_owned() } else { change_last_byte(change) };
        let ledger = plain(&row["ledger"]);
        let sql = format!("ALTER TABLE {table} UPDATE {change} WHERE ledger = {ledger} AND {rows}");
        indexer.sql("lake", &sql);
        (ledger, plain(&row["tx"]))
    };
    DAMAGE.into_iter().zip(ledgers.into_iter().skip(1)).map(damage).collect()
}

#[test]
fn prove_and_the_api_name_a_damaged_ledger_and_give_nothing_of_it() {
    let indexer = Indexer::new();
    indexer.ok(&["ingest", &indexer.generate(14)]);
    let damaged = damage(&indexer);
    let server = Server::start(&indexer, &["--request-timeout", "120"]);
    for (ledger, tx) in &damaged {
        let named = format!("ledger {ledger}: the lake's copy fails its digest");
        assert_eq!(indexer.run(&["prove", tx]).exits(1).logs(&[&named]).stdout, "");
        for path in
            [format!("ledgers/{ledger}"), format!("transactions/{tx}"), format!("proofs/{tx}")]
        {
            server.ask(&format!("/v1/{path}")).is_problem(500, &named);
        }
    }
    assert_eq!(server.get("/v1/ledgers/1037")["lake"], "found");

    let traded = plain(&server.get("/v1/trades?ledger=1037")["data"][0]["tx_hash"]);
    indexer.sql("lake", "TRUNCATE TABLE index_hashes");
    assert_eq!(server.get(&format!("/v1/transactions/{traded}"))["lake"], "found");
}

#[test]
fn rebuild_derives_no_row_from_a_damaged_ledger_and_ingest_reads_the_bucket_instead() {
    let plain = Indexer::without_lake();
    plain.ok(&["ingest", &plain.generate(14), "--watch", "all"]);
    let indexer = Indexer::new();
    let chain = indexer.generate(14);
    indexer.ok(&["ingest", &chain]);
    let damaged = damage(&indexer);
    let named =
        damaged.iter().map(|it| format!("ledger {}: the lake's copy fails its digest", it.0));
    let named: Vec<_> = named.collect();
    let named: Vec<_> = named.iter().map(String::as_str).collect();

    // With no stored row to compare with, only the reader can notice.
    indexer.sql("served", "TRUNCATE trades");
    indexer.run(&["rebuild", "--source", "sdex,soroswap", "--write"]).exits(1).logs(&named);
    let ledgers = damaged.iter().map(|it| it.0.as_str()).collect::<Vec<_>>().join(", ");
    assert!(
        indexer
            .sql("served", &format!("SELECT id FROM trades WHERE ledger IN ({ledgers})"))
            .is_empty()
    );

    indexer.sql("served", "UPDATE coverage SET stale = true");
    let ingest = indexer.run(&["ingest", &chain, "--watch", "all"]).exits(1).logs(&named);
    ingest.logs(&["the bucket's was read instead", "repair BUCKET"]);
    assert_eq!(indexer.stored_rows(), plain.stored_rows());
}
