//! `complete` is true only where nothing can be lacking, and is true wherever that is known.

use ledgerproof_core::{ContractId, LedgerSeq, Network};
use ledgerproof_fixtures::{Batching, Chain, Op, Tx, event, id, val, write_bucket};
use serde_json::Value;

use super::{Server, gaps, items, plain, without_lake};
use crate::support::{Indexer, object_key};

const ROUTER: &str = "CBQDHNBFBZYE4MKPWBSJOPIYLW4SFSXAXUTSXJN76GNKYVYPCKWC6QUK";

fn pool() -> ContractId {
    id::contract("a pool whose address derives from nothing")
}

fn tokens() -> [stellar_xdr::ScVal; 2] {
    ["one", "other"].map(|name| val::address(id::contract(name)))
}

fn add_pool() -> Op {
    let router = Network::generated().stand_in(ROUTER.parse().unwrap());
    let body = [val::address(pool()), val::sym("constant"), val::bytes([7; 32]), val::vec([])];
    let topics = [val::sym("add_pool"), val::vec(tokens())];
    Op::call(router, "init_standard_pool", []).event(event::new(router, topics, val::vec(body)))
}

/// An Aquarius trade has three amounts.
fn swap(amounts: &[i128]) -> Op {
    let [sold, bought] = tokens();
    let topics = [val::sym("trade"), sold, bought, val::address(id::account("alice"))];
    let body = val::vec(amounts.iter().copied().map(val::i128));
    Op::call(pool(), "swap", []).event(event::new(pool(), topics, body))
}

fn by_alice(op: Op) -> Tx {
    Tx::new(id::account("alice"), [op])
}

/// Writes a bucket named `chain`, with a ledger for each transaction from 1024 on.
fn write_chain(indexer: &Indexer, transactions: impl IntoIterator<Item = Tx>) {
    let network = Network::generated();
    let mut chain = Chain::new(&network, LedgerSeq(1_024));
    let ledgers: Vec<_> = transactions.into_iter().map(|tx| chain.close([tx])).collect();
    write_bucket(&indexer.dir().join("chain"), &network, Batching::default(), &ledgers).unwrap();
}

#[track_caller]
fn assert_gaps(server: &Server, path: &str, expected: &[&str]) -> Value {
    server.soon(path, |page| gaps(page) == expected)
}

#[test]
fn an_event_that_was_not_understood_is_a_gap_in_its_own_ledger() {
    let indexer = without_lake();
    write_chain(&indexer, [add_pool(), swap(&[3_000, 2_990, 9]), swap(&[1])].map(by_alice));
    indexer.ok(&["ingest", "chain"]);
    let server = Server::start(&indexer, &[]);
    let page = assert_gaps(&server, "/v1/trades?source=aquarius", &["not_understood 1026-1026"]);
    assert_eq!(items(&page["data"]).len(), 1);
    assert_gaps(&server, "/v1/trades?to=1025", &[]);
    assert_gaps(&server, "/v1/trades?source=sdex", &[]);
    assert_gaps(&server, &format!("/v1/trades?contract={}", id::contract("another")), &[]);
    assert_gaps(
        &server,
        &format!("/v1/trades?tx_hash={}", plain(&page["data"][0]["tx_hash"])),
        &[],
    );

    assert_gaps(&server, &format!("/v1/trades?tx_hash={}", "2".repeat(64)), &[]);

    // The record of it is verified like any row.
    indexer.ok(&["sql", "served", "DELETE FROM undecoded"]);
    let report = indexer.run(&["verify", "chain", "--gate", "reconcile"]).exits(1);
    assert!(report.stdout.contains("ledger 1026, served undecoded"), "{}", report.stdout);
    indexer.ok(&["repair", "chain", "--write"]);
    assert_gaps(&server, "/v1/trades?source=aquarius", &["not_understood 1026-1026"]);
}

#[test]
fn a_pool_is_a_gap_until_its_factorys_history_is_read() {
    let indexer = without_lake();
    let quiet = Op::call(id::contract("another"), "nothing", []);
    write_chain(&indexer, [add_pool(), swap(&[3_000, 2_990, 9]), quiet].map(by_alice));
    indexer.ok(&["ingest", "chain", "--from", "1025"]);
    let server = Server::start(&indexer, &[]);
    let of_pool = format!("/v1/trades?contract={}", pool());
    assert_gaps(&server, &of_pool, &["factory_history_unread 1025-1025"]);
    assert_gaps(&server, "/v1/contracts?source=aquarius", &["factory_history_unread 1025-1026"]);
    assert_gaps(&server, "/v1/trades?ledger=1026", &[]);
    assert_gaps(&server, "/v1/events?kind=supply", &[]);

    indexer.ok(&["ingest", "chain"]);
    assert_eq!(assert_gaps(&server, &of_pool, &[])["data"][0]["sold_amount"], "3000");
    assert_gaps(&server, "/v1/contracts?source=aquarius", &[]);
}

#[test]
fn an_impostor_is_no_gap_once_the_history_is_read() {
    let indexer = without_lake();
    write_chain(&indexer, [by_alice(swap(&[3_000, 2_990, 9]))]);
    indexer.ok(&["ingest", "chain"]);
    let page = Server::start(&indexer, &[]).get("/v1/trades");
    assert!(gaps(&page).is_empty() && items(&page["data"]).is_empty(), "{page}");
}

#[test]
fn a_ledger_that_failed_its_last_check_is_a_gap_until_it_passes_one() {
    let indexer = without_lake();
    write_chain(&indexer, [add_pool(), swap(&[3_000, 2_990, 9])].map(by_alice));
    indexer.ok(&["ingest", "chain"]);
    indexer.ok(&["sql", "served", "DELETE FROM trades"]);
    indexer.run(&["verify", "chain"]).exits(1);
    indexer.ok(&["verify", "chain", "--to", "1024", "--gate", "chain"]);
    let server = Server::start(&indexer, &[]);
    assert_gaps(&server, "/v1/trades", &["failed 1025-1025"]);
    assert_gaps(&server, "/v1/trades?source=sdex", &[]);
    assert!(indexer.ok(&["status"]).contains("Verification has FAILED"));
    let metrics = server.runtime.block_on(async {
        let reply = server.request(reqwest::Method::GET, "/metrics").send().await.unwrap();
        reply.text().await.unwrap()
    });
    assert!(metrics.contains("\nledgerproof_verification_ok 0\n"), "{metrics}");

    indexer.ok(&["repair", "chain", "--write"]);
    assert_eq!(items(&assert_gaps(&server, "/v1/trades", &[])["data"]).len(), 1);
}

#[test]
fn a_prune_shows_in_the_first_answer_that_lacks_its_rows() {
    let indexer = without_lake();
    write_chain(&indexer, [add_pool(), swap(&[3_000, 2_990, 9]), swap(&[5, 4, 0])].map(by_alice));
    indexer.ok(&["ingest", "chain"]);
    let server = Server::start(&indexer, &[]);
    let runtime = &server.runtime;
    let pool = runtime.block_on(sqlx::PgPool::connect(indexer.variable("LEDGERPROOF_SERVED")));
    let pool = pool.unwrap();
    let prune = "UPDATE facts SET floor = 1026; DELETE FROM trades WHERE ledger < 1026";
    // The server's picture of its store is then a moment old, as it is beside a real prune.
    assert!(gaps(&server.get("/v1/trades")).is_empty());
    runtime.block_on(sqlx::raw_sql(prune).execute(&pool)).unwrap();
    assert_eq!(gaps(&server.get("/v1/trades")), ["pruned 1024-1025"]);
}

#[test]
fn a_fee_bumps_inner_hash_finds_its_rows_without_a_lake() {
    let indexer = without_lake();
    let bumped = by_alice(swap(&[3_000, 2_990, 9])).fee_bump(id::account("sponsor"));
    write_chain(&indexer, [by_alice(add_pool()), bumped]);
    indexer.ok(&["ingest", "chain"]);
    let transaction = &indexer.rows(&["decode", "chain", "--table", "transactions"])[1];
    let server = Server::start(&indexer, &[]);
    for hash in ["tx_hash", "inner_tx_hash"].map(|column| plain(&transaction[column])) {
        for list in ["trades", "events"] {
            let page = server.get(&format!("/v1/{list}?tx_hash={hash}"));
            assert_eq!(page["data"][0]["tx_hash"], transaction["tx_hash"], "{page}");
            assert!(gaps(&page).is_empty());
        }
        assert_eq!(
            items(&server.get(&format!("/v1/transactions/{hash}"))["rows"]["trades"]).len(),
            1
        );
    }
}

#[test]
fn a_kind_or_a_role_that_does_not_exist_is_refused() {
    let (indexer, _) = super::ingested(without_lake(), 24);
    let server = Server::start(&indexer, &[]);
    server.ask("/v1/events?kind=swop").is_problem(400, "no source has such a kind");
    server.ask("/v1/events?kind=supply&source=soroswap").is_problem(400, "soroswap has no such");
    server.ask("/v1/contracts?role=poool").is_problem(400, "no source has such a role");
    for row in indexer.sql("served", "SELECT DISTINCT source, kind FROM protocol_events") {
        let path =
            format!("/v1/events?source={}&kind={}", plain(&row["source"]), plain(&row["kind"]));
        assert!(!items(&server.get(&path)["data"]).is_empty(), "{path}");
    }
    // Strangers are told from a list of trades by the kinds of event that give trades.
    let sql = "SELECT DISTINCT kind FROM trades JOIN protocol_events \
               USING (source, ledger, tx_index, op_index, event_index) ORDER BY 1";
    let kinds: Vec<_> = indexer.sql("served", sql).iter().map(|it| plain(&it["kind"])).collect();
    assert_eq!(kinds, ledgerproof_core::served::Trade::EVENT_KINDS);
}

#[test]
fn coverage_keeps_the_operators_hosts_and_paths_to_itself() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let lake = silent.local_addr().unwrap();
    let indexer = without_lake();
    let sighting =
        "INSERT INTO followed_buckets VALUES ('s3://private/path', 'denied', 9, NULL, 0, now())";
    indexer.ok(&["migrate"]);
    indexer.ok(&["sql", "served", sighting]);
    // It takes connections and answers none.
    let indexer = indexer.with("LEDGERPROOF_LAKE", &format!("http://{lake}/hidden"));
    let server = Server::start(&indexer, &[]);
    let status = server.get("/v1/coverage");
    assert_eq!(status["lake_error"], "the lake does not answer");
    assert_eq!(status["summary"], "access to the bucket is denied");
    assert!(!status.to_string().contains("private"), "{status}");
}

#[test]
fn rows_that_nothing_vouched_for_are_a_gap_and_unaudited_code_or_a_damaged_bucket_is_not() {
    let indexer = without_lake();
    write_chain(&indexer, [add_pool(), swap(&[3_000, 2_990, 9])].map(by_alice));
    indexer.ok(&["ingest", "chain"]);
    indexer.run(&["verify"]).exits(1);
    let server = Server::start(&indexer, &[]);
    assert_eq!(gaps(&server.get("/v1/trades")), ["failed 1024-1025"]);
    let report = indexer.run(&["verify", "chain", "--strict"]).exits(1);
    assert!(report.stdout.ends_with("findings in wasm\n"), "{}", report.stdout);
    assert_gaps(&server, "/v1/trades", &[]);

    let indexer = Indexer::new();
    write_chain(&indexer, [by_alice(add_pool())]);
    indexer.ok(&["ingest", "chain"]);
    indexer.write(&format!("chain/{}", object_key(1_024)), "damaged");
    indexer.run(&["verify", "chain"]).exits(1);
    assert!(gaps(&Server::start(&indexer, &[]).get("/v1/trades")).is_empty());
}
