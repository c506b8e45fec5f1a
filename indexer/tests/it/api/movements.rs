//! Movements: what is kept, how it is found, and the manual's consumer of deposits.

use std::process::Command;

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Fill, Op, Tx, id};
use serde_json::{Value, json};
use stellar_xdr::{Asset, Memo, MuxedAccount};

use super::{Server, gaps, items, plain, stream::Reader, without_lake};
use crate::support::{Indexer, Process, text};

const FIRST: u32 = 100;

fn account(name: &str) -> String {
    id::account(name).to_string()
}

fn customer(number: u32) -> MuxedAccount {
    id::muxed(&id::account("exchange"), number.into())
}

fn usd() -> Asset {
    id::asset("USD", &id::account("anchor"))
}

/// Each ledger pays the exchange twice and the anchor once, among things that only look like that.
fn write_chain(indexer: &Indexer, ledgers: u32) {
    write_chain_with(indexer, ledgers, &[]);
}

fn write_chain_with(indexer: &Indexer, ledgers: u32, more: &[Tx]) {
    let [alice, bob, exchange, anchor] = ["alice", "bob", "exchange", "anchor"].map(id::account);
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(FIRST));
    let close = |ledger: u32| {
        let memo = Memo::Text(format!("m{ledger}").try_into().unwrap());
        let by_alice = |op| Tx::new(alice.clone(), [op]).memo(memo.clone());
        let fill = Fill { sold: (Asset::Native, 7), bought: (usd(), 8) }.by_offer(&exchange, 1);
        let usual = [
            by_alice(Op::payment(exchange.clone(), &Asset::Native, 1)),
            Tx::new(bob.clone(), [Op::payment(customer(ledger % 2), &usd(), 2)]),
            by_alice(Op::payment(exchange.clone(), &Asset::Native, 4)).failed(),
            by_alice(Op::payment(bob.clone(), &Asset::Native, 5)),
            by_alice(Op::sell_offer(&Asset::Native, &usd(), [fill])),
            Tx::new(exchange.clone(), [Op::payment(customer(0), &Asset::Native, 6)]),
            by_alice(Op::payment(anchor.clone(), &usd(), 3)).fee_bump(bob.clone()),
        ];
        chain.close(usual.into_iter().chain(more.iter().cloned()))
    };
    indexer.write_bucket("chain", &(FIRST..FIRST + ledgers).map(close).collect::<Vec<_>>());
}

fn ours() -> String {
    format!("{},{}", account("exchange"), account("anchor"))
}

fn amounts(rows: &[Value]) -> String {
    rows.iter().map(|row| plain(&row["amount"])).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_list_and_the_stream_filter_alike() {
    let indexer = without_lake();
    write_chain(&indexer, 4);
    indexer.ok(&["ingest", "chain", "--watch-account", &ours(), "--window", "2"]);
    let server = Server::start(&indexer, &[]);
    let [exchange, anchor] = ["exchange", "anchor"].map(account);
    let [even, odd] = [0, 1].map(customer);
    let usd = id::asset_name(&usd());
    let cases = [
        (format!("to_address={exchange}&from=103"), "1 2 7 6"),
        (format!("to_address={odd}&from=100"), "2 2"),
        (format!("to_address={odd},{anchor}&from=101"), "2 3 3 2 3"),
        (format!("to_address={even},{exchange},{even}&from=103"), "1 2 7 6"),
        (format!("to_address={}&asset={usd}&from=103", ours()), "2 3"),
        (format!("to_address={}&memo=m101&from=100", ours()), "1 7 3"),
        (format!("from_address={exchange}&from=103"), "8 100 6"),
        (format!("account={},{even}&from=103", ours()), "1 2 7 8 100 6 3"),
        (format!("account={}&kind=burn&from=102", ours()), "3 3"),
    ];
    for (query, expected) in cases {
        let path = format!("/v1/movements?{query}&limit=2");
        let listed = server.rows(&path);
        assert_eq!(amounts(&listed), expected, "{query}");
        assert!(gaps(&server.get(&path)).is_empty(), "{query}");
        let newest_first = server.rows(&format!("{path}&order=desc"));
        assert!(newest_first.iter().rev().eq(&listed), "{query}");

        let (mut reader, _) = Reader::open(&server, &query, "");
        let mut streamed = Vec::new();
        let first = server.get(&path)["coverage"]["ledgers"]["first"].as_u64().unwrap();
        let mut due: Vec<_> = (first..=103).collect();
        while !due.is_empty() {
            let event = reader.next(&server);
            if event.name == "commit" {
                assert_eq!(event.data["covered"], true, "{query}");
                let window = &event.data["ledgers"];
                due.retain(|it| {
                    !(window["first"].as_u64()..=window["last"].as_u64()).contains(&Some(*it))
                });
            } else {
                streamed.push(event.data);
            }
        }
        streamed.sort_by_key(|row| plain(&row["id"]));
        assert_eq!(streamed, listed, "{query}");
    }

    let burn = &server.get(&format!("/v1/movements?to_address={anchor}"))["data"][0];
    let shown = ["kind", "to_address", "issuer", "memo_type", "memo"].map(|column| &burn[column]);
    assert_eq!(json!(shown), json!(["burn", null, anchor, "text", "m100"]));
    let bump = indexer.rows(&["decode", "chain", "--table", "transactions"]).remove(6);
    let by_inner_hash = format!("/v1/movements?tx_hash={}", plain(&bump["inner_tx_hash"]));
    assert_eq!(server.rows(&by_inner_hash), std::slice::from_ref(burn));
    let decode = ["decode", "chain", "--table", "movements", "--watch-account", &ours()];
    assert_eq!(server.rows("/v1/movements?limit=1000"), indexer.rows(&decode));
}

#[test]
fn what_is_not_watched_or_not_indexed_never_looks_like_no_deposits() {
    let indexer = without_lake();
    write_chain(&indexer, 3);
    let [exchange, bob] = ["exchange", "bob"].map(account);
    let usd = id::asset_name(&usd());
    let muxed = customer(9).to_string();
    indexer.ok(&["ingest", "chain", "--from", "101", "--watch-account", &muxed, "--watch", &usd]);
    let server = Server::start(&indexer, &[]);
    for route in ["movements", "stream"] {
        let ask = |query: &str| server.ask(&format!("/v1/{route}?{query}"));
        let refusal = format!("{bob} is not watched");
        ask(&format!("to_address={exchange},{bob}")).is_problem(400, &refusal);
        ask(&format!("account={bob}&asset=native")).is_problem(400, &refusal);
        ask("asset=native&memo=m101").is_problem(400, "asset: it is not watched");
        ask(&format!("to_address={exchange},")).is_problem(400, "is not an address");
        ask(&format!("account={}", [&*exchange; 101].join(","))).is_problem(400, "at most 100");
    }
    server.ask("/v1/stream?table=trades&memo=1").is_problem(400, "only the table");
    let gaps_of = |query: &str| gaps(&server.get(&format!("/v1/movements?{query}")));
    assert!(gaps_of(&format!("to_address={bob}&asset={usd}")).is_empty());
    assert!(gaps_of(&format!("to_address={exchange}&from_address={bob}&asset=native")).is_empty());
    assert_eq!(gaps_of("memo=m101"), ["not_watched 101-102"]);
    let from_before = format!("to_address={exchange}&from=99");
    assert_eq!(gaps_of(&from_before), ["not_indexed 99-100"]);

    let (mut reader, ready) = Reader::open(&server, &from_before, "");
    assert_eq!(items(&ready.data["gaps"])[0]["ledgers"], json!([{"first": 99, "last": 100}]));
    let (mut by_memo, _) = Reader::open(&server, "memo=none&from=0", "");
    assert_eq!(by_memo.next(&server).data["gaps"][0]["reason"], "not_watched");
    indexer.ok(&["prune", "chain", "--keep-accounts", "none", "--write"]);
    let mut events = std::iter::repeat_with(|| reader.next(&server));
    let problem = events.find(|event| event.name == "problem").unwrap();
    assert!(plain(&problem.data["detail"]).contains("is not watched"), "{problem:?}");

    indexer.ok(&["ingest", "chain", "--disable-source", "movements"]);
    let server = Server::start(&indexer, &[]);
    server.ask(&format!("/v1/stream?asset={usd}")).is_problem(400, "`movements` is off");
}

#[test]
fn watching_an_account_adds_and_only_prune_narrows() {
    let indexer = Indexer::new();
    let chain = indexer.generate(6);
    let payers = indexer.rows(&["decode", &chain, "--table", "movements", "--watch", "native"]);
    let mut payers =
        payers.iter().filter(|it| it["kind"] == "fee").map(|it| plain(&it["from_address"]));
    let one = payers.next().unwrap();
    let other = payers.find(|it| *it != one).unwrap();
    let holders = || indexer.sql("served", "SELECT DISTINCT holder FROM holdings").len();
    indexer.ok(&["ingest", &chain, "--watch-account", &one]);
    let only_one = indexer.digest();
    assert_eq!(holders(), 1);
    indexer.run(&["ingest", &chain, "--watch-account", "GABC"]).exits(2).logs(&["not an address"]);
    indexer.run(&["prune", "--keep-accounts", &other]).exits(2).logs(&["is not watched"]);

    indexer.write("ledgerproof.toml", format!("watch_account = ['{other}']"));
    indexer.ok(&["ingest", &chain]);
    assert_eq!(holders(), 2);
    let rows = indexer.stored_rows();
    indexer.ok(&["prune", "--keep-accounts", &one]);
    indexer.ok(&["prune", "--keep-assets", "none", "--write"]);
    assert_eq!(indexer.stored_rows(), rows);

    // Rows do not go on the word of damaged settings.
    indexer.sql("served", "UPDATE sources SET settings = '{}'");
    indexer.run(&["rebuild", "--source", "movements,holdings", "--write"]).exits(1);
    assert_eq!(indexer.stored_rows(), rows);
    indexer.ok(&["ingest", &chain, "--watch-account", &format!("{one},{other}")]);

    indexer.ok(&["prune", "--keep-accounts", &one, "--write"]);
    assert_eq!(indexer.digest(), only_one);
    indexer.sql("served", "UPDATE movements SET memo = 'forged' WHERE ledger = 1024");
    indexer.run(&["verify", &chain]).exits(1);
    indexer.ok(&["repair", &chain, "--write"]);
    assert_eq!(indexer.digest(), only_one);
}

#[test]
fn a_mainnet_accounts_movements_add_up_to_its_balances() {
    const ACCOUNT: &str = "GCXV6EEBS7ICNTDTPWN2NMCTAG3LTXEHN4PLHUS6MFUKCB4BKAIOZLNX";
    let Some(corpus) = corpus() else { return };
    let indexer = without_lake();
    let bucket = text(&corpus.join("ledgers/pubnet"));
    let range = ["--from", "63092982", "--to", "63093001"];
    indexer.ok(&[&["ingest", &bucket, "--watch-account", ACCOUNT], &range[..]].concat());
    let sql = format!(
        "SELECT count(*) AS assets, sum(lines)::int AS lines, bool_and(moved = held) AS balanced \
         FROM (SELECT asset, count(*) AS lines, \
                 sum(amount * ((to_address = '{ACCOUNT}' IS TRUE)::int \
                     - (from_address = '{ACCOUNT}' IS TRUE)::int)) AS moved \
             FROM movements GROUP BY 1) m, LATERAL ( \
             SELECT coalesce(sum(balance_after - balance_before), 0) AS held \
             FROM holdings WHERE asset = m.asset) h"
    );
    assert_eq!(
        indexer.sql("served", &sql),
        [json!({"assets": 26, "lines": 144, "balanced": true})]
    );
}

fn python(indexer: &Indexer, program: &str, args: &[&str]) -> Process {
    let mut command = Command::new("python3");
    command.current_dir(indexer.dir()).env("no_proxy", "*").args(["-c", program]).args(args);
    Process::start(command)
}

#[test]
fn the_manuals_consumer_gets_each_deposit_once_through_kills_of_both_sides() {
    const ROUNDS: u32 = 4;
    const LEDGERS_PER_ROUND: u32 = 10;
    let page = include_str!("../../../../docs/movements.md");
    let program = page.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let indexer = without_lake();
    let last = FIRST + ROUNDS * LEDGERS_PER_ROUND + 1;
    let own_mint = Tx::new(id::account("anchor"), [Op::payment(customer(0), &usd(), 9)]);
    write_chain_with(&indexer, last - FIRST + 1, &[own_mint]);
    let ingest = |from: u32, to: u32| {
        let [from, to] = [from, to].map(|ledger| ledger.to_string());
        let range = ["--from", &from, "--to", &to, "--window", "4"];
        indexer.ok(&[&["ingest", "chain", "--watch-account", &ours()], &range[..]].concat());
    };
    let start = || {
        let server = Server::start(&indexer, &[]);
        let consumer = python(&indexer, program, &[&server.url, &ours(), "102"]);
        (server, consumer)
    };
    // Newer ledgers come before older ones, and a rebuild sends all again.
    for round in [1, 0, 3, 2] {
        let first = FIRST + round * LEDGERS_PER_ROUND;
        ingest(first, first + LEDGERS_PER_ROUND - 1);
        let (server, mut consumer) = start();
        consumer.wait_for_log("deposit [");
        if round % 2 == 0 {
            drop(consumer);
            indexer.ok(&["rebuild", "chain", "--source", "movements", "--write"]);
        } else {
            drop(server);
            consumer.wait().exits(1);
        }
    }
    // A deposit is logged before it is saved, so the next ledger's shows that all before it are.
    let (_server, mut consumer) = start();
    ingest(last - 1, last - 1);
    ingest(last, last);
    consumer.wait_for_log(&format!("\"m{last}\""));
    drop(consumer);

    let read = format!(
        "import json, sqlite3; print(json.dumps(sqlite3.connect('deposits.db').execute(\
         'SELECT recipient, memo, amount FROM deposits WHERE id < ? ORDER BY id', \
         ['{:019}']).fetchall()))",
        u64::from(last) << 32
    );
    let found: Value =
        serde_json::from_str(&python(&indexer, &read, &[]).wait().exits(0).stdout).unwrap();
    let expected = (102..last).flat_map(|ledger| {
        let memo = format!("m{ledger}");
        [
            json!([account("exchange"), memo, "1"]),
            json!([customer(ledger % 2).to_string(), null, "2"]),
            json!([account("anchor"), memo, "3"]),
        ]
    });
    assert_eq!(found, expected.collect::<Value>());
}
