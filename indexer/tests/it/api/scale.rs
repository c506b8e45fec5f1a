//! The work for a page does not grow with the table.

#[path = "../../../../bench/src/bin/api/load.rs"]
mod load;
#[path = "../../../../bench/src/bin/api/store.rs"]
mod store;

use ledgerproof_containers::testing::eventually;
use serde_json::Value;

use super::{Server, items, plain, without_lake};
use crate::support::Indexer;

const TRADES: u32 = 45_000;

fn loaded() -> Indexer {
    let indexer = without_lake();
    let load = load::load(indexer.variable("LEDGERPROOF_SERVED"), TRADES);
    tokio::runtime::Runtime::new().unwrap().block_on(load).unwrap();
    indexer
}

/// Rows and index entries of `trades`. Postgres has counted a connection's once it has ended.
fn entries_read(indexer: &Indexer) -> u64 {
    let others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() \
        AND backend_type = 'client backend' AND state = 'idle'";
    // The command that asks has one idle connection in its own pool.
    eventually("all have left", || (indexer.sql("served", others).len() == 1).then_some(()));
    let read = "SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE relname ~ '^trades') \
        + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname ~ '^trades') AS n";
    plain(&indexer.sql("served", read)[0]["n"]).parse().unwrap()
}

#[test]
fn pages_read_few_rows_and_a_sparse_search_goes_on_past_empty_pages() {
    let indexer = loaded();
    let sample = "SELECT * FROM trades WHERE ledger = 60000000 ORDER BY id LIMIT 1";
    let sample: Value = indexer.sql("served", sample).remove(0);
    let of = |column: &str| plain(&sample[column]);
    let nobody = "GAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAWHF";
    let nothing = "CAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAABSC4";
    // A busy value is slow if rows are sorted, and an absent one if they are sifted.
    let filters = [
        ("source", ["sdex".into(), "comet".into()]),
        ("asset", [of("sold_asset"), nothing.into()]),
        ("account", [of("taker"), nobody.into()]),
        ("contract", [of("sold_asset"), nothing.into()]),
        ("tx_hash", [of("tx_hash"), "0".repeat(64)]),
        ("from", [of("ledger"), "70000000".into()]),
        ("since", ["2000-01-01".into(), "2999-01-01".into()]),
    ];
    let before = entries_read(&indexer);
    let server = Server::start(&indexer, &[]);
    let deep = plain(&server.get("/v1/trades?to=60000000&order=desc&limit=1")["next"]);
    let mut pages = 0;
    for (name, values) in &filters {
        for start in ["order=asc", "order=desc", &format!("cursor={deep}")] {
            for value in values {
                server.get(&format!("/v1/trades?{name}={value}&{start}&limit=10"));
                pages += 1;
            }
        }
    }
    server.process.terminate().exits(0);
    let read = entries_read(&indexer) - before;
    assert!((pages..pages * 150).contains(&read), "{pages} pages read {read} entries");

    // The walk is along one taker's trades, of which only those of the last ledger match.
    let crowd = format!(
        "UPDATE trades SET taker = '{nobody}', \
             contract = CASE WHEN ledger = 60000000 THEN '{nothing}' END WHERE ledger <= 60000000"
    );
    indexer.ok(&["sql", "served", &crowd]);
    let server = Server::start(&indexer, &[]);
    let pages = server.pages(&format!("/v1/trades?account={nobody}&contract={nothing}"));
    let found: Vec<_> = pages.iter().map(|page| items(&page["data"])).collect();
    assert_eq!(found, [Vec::new(), server.rows("/v1/trades?ledger=60000000")]);
}
