//! A contract's developer, from `source init` to a typed view.

use std::fs;

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{ContractId, LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Op, Tx, event, id, val, wasm};
use serde_json::{Value, json};
use stellar_xdr::ScVal;

use crate::support::{Indexer, object_key, text};

pub(crate) fn shop() -> ContractId {
    id::contract("shop")
}

/// Writes the bucket `chain`, of ledgers 100 to 109. The shop sells in the even ones, gives tea away
/// in 107, is tipped in 108, and closes in 109.
pub(crate) fn write_story(indexer: &Indexer) {
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(100));
    let close = |ledger: u32| {
        let sale = |price| {
            let buyer = val::address(id::account(if ledger < 104 { "alice" } else { "bob" }));
            let body =
                [("price", price), ("id", val::u32(ledger)), ("paid", (ledger > 100).into())];
            let tip = (ledger == 108).then(|| ("tip", val::u32(1)));
            event::new(shop(), [val::sym("sale"), buyer], val::map(body.into_iter().chain(tip)))
        };
        let emitted = match ledger {
            107 => sale(val::sym("free")),
            109 => event::new(shop(), [val::sym("closed")], ScVal::Void),
            _ if ledger.is_multiple_of(2) => sale(val::i128(i128::from(ledger) << 70)),
            _ => event::new(id::contract("other"), [val::sym("sale")], ScVal::Void),
        };
        chain.close([Tx::new(id::account("alice"), [Op::call(shop(), "buy", []).event(emitted)])])
    };
    indexer.write_bucket("chain", &(100..110).map(close).collect::<Vec<_>>());
}

/// Declares the shop from its ledgers up to 106.
pub(crate) fn init_shop(indexer: &Indexer) {
    let section = indexer.ok(&[
        "source",
        "init",
        "shop",
        "--contract",
        &shop().to_string(),
        "chain",
        "--to",
        "106",
    ]);
    indexer.write("ledgerproof.toml", section);
}

fn count(indexer: &Indexer, store: &str, from: &str) -> u64 {
    let count = &indexer.sql(store, &format!("SELECT count(*) AS n FROM {from}"))[0]["n"];
    count.as_u64().unwrap_or_else(|| count.as_str().unwrap().parse().unwrap())
}

#[test]
fn the_busiest_uncovered_contracts_of_mainnet_need_no_edit() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::new();
    let bucket = text(&corpus.join("ledgers/pubnet"));
    let ingest = ["ingest", &bucket, "--from", "63092982", "--to", "63093001"];
    indexer.ok(&ingest);
    let covered = indexer.sql("served", "SELECT contract FROM contracts");
    let by_calls = "SELECT contract FROM contract_events GROUP BY contract \
                    ORDER BY countIf(evidence != 'uncommitted') DESC, contract";
    let busiest = indexer.sql("lake", by_calls).into_iter().filter(|it| !covered.contains(it));
    let busiest: Vec<_> =
        busiest.take(10).map(|it| it["contract"].as_str().unwrap().to_owned()).collect();

    let init = |(index, contract): (usize, &String)| {
        indexer.ok(&["source", "init", &format!("s{index}"), "--contract", contract])
    };
    let settings: String = busiest.iter().enumerate().map(init).collect();
    assert!(
        !settings.lines().any(|line| !line.starts_with('#') && line.contains("any")),
        "{settings}"
    );
    indexer.write("ledgerproof.toml", settings);
    indexer.ok(&ingest);
    indexer.ok(&["verify"]);
    for (index, contract) in busiest.iter().enumerate() {
        let views =
            format!("SELECT viewname FROM pg_views WHERE starts_with(viewname, 's{index}_')");
        let views = indexer.sql("served", &views).into_iter();
        let views: Vec<_> = views
            .map(|it| format!("SELECT id FROM {}", it["viewname"].as_str().unwrap()))
            .collect();
        // A fee's event belongs to no operation.
        let emitted =
            format!("contract_events WHERE contract = '{contract}' AND op_index IS NOT NULL");
        let typed = count(&indexer, "served", &format!("({}) typed", views.join(" UNION ")));
        assert_eq!(typed, count(&indexer, "lake", &emitted), "{contract}");
    }
}

#[test]
fn verify_shows_an_event_that_does_not_fit_and_the_lines_that_mend_it() {
    let indexer = Indexer::new();
    write_story(&indexer);
    init_shop(&indexer);
    indexer.run(&["ingest", "chain"]);
    let report = indexer.run(&["verify"]).exits(1).stdout;
    for shown in [
        "The nearest pattern is sale: for price it has i128, and the event symbol",
        "expected  body = {id: u32, paid: bool, price: i128}",
        r#"found     body = {"id":107,"paid":true,"price":"free"}"#,
        r#"no view for 1 event from ledger 109 on, such as {"closed"}; `ledgerproof source init shop`"#,
        "change the body {id: u32, paid: bool, price: i128} to {id: u32, paid: bool, price: i128, tip: u32?}",
    ] {
        assert!(report.contains(shown), "no {shown:?} in\n{report}");
    }

    let lines = report.lines().skip_while(|line| line.trim() != "[[sources.shop.events]]").take(4);
    let settings = fs::read_to_string(indexer.dir().join("ledgerproof.toml")).unwrap();
    indexer.write("ledgerproof.toml", settings + &lines.collect::<Vec<_>>().join("\n"));
    indexer.ok(&["rebuild", "--source", "shop", "--write"]);
    indexer.ok(&["verify"]);
    assert_eq!(count(&indexer, "served", "shop_sale"), 5);
    let free = indexer.sql("served", "SELECT id_, price FROM shop_sale_2");
    assert_eq!(free, [json!({"id_": 107, "price": "free"})]);
}

#[test]
fn a_source_is_extended_with_the_events_of_its_factorys_children() {
    let indexer = Indexer::new();
    let chain = indexer.generate(24);
    indexer.ok(&["ingest", &chain]);
    let factories = "SELECT contract FROM contracts WHERE source = 'soroswap' AND role = 'factory'";
    let factories = indexer.sql("served", factories).into_iter();
    let factories: Vec<_> =
        factories.map(|it| it["contract"].as_str().unwrap().to_owned()).collect();
    let init = ["source", "init", "dex", "--contract", &factories.join(",")];
    let section = indexer.run(&init).exits(0).logs(&["looks like a factory's announcement"]).stdout;
    let settings = section.replace("# factories", "factories").replace("# announces", "announces");
    let path = indexer.write("ledgerproof.toml", &settings);
    indexer.ok(&["ingest", &chain]);
    assert!(indexer.ok(&["verify"]).contains("dex has no view for"));

    let append = |args: &[&str]| {
        let file = fs::File::options().append(true).open(&path).unwrap();
        indexer.command(args).stdout(file).output().unwrap().status.code()
    };
    assert_eq!(append(&init), Some(2));
    assert_eq!(fs::read_to_string(&path).unwrap(), settings);
    let rows = count(&indexer, "served", "protocol_events WHERE source = 'dex'");
    assert_eq!(append(&init[..3]), Some(0));
    indexer.ok(&["ingest", &chain]);
    assert!(!indexer.ok(&["verify"]).contains("dex has no view for"));
    assert_eq!(count(&indexer, "served", "protocol_events WHERE source = 'dex'"), rows);
    assert!(count(&indexer, "served", "dex_soroswap_pair_swap") > 0);
    indexer.run(&["source", "init", "other"]).exits(2).logs(&["give --contract"]);
}

#[test]
fn init_needs_no_store_and_says_what_it_could_not_read() {
    let indexer = Indexer::unconfigured();
    write_story(&indexer);
    let contract = shop().to_string();
    let init = |more: &[&str]| {
        indexer.run(&[&["source", "init", "shop", "--contract", &contract], more].concat())
    };
    let section = init(&["chain"]).exits(0).stdout;
    assert!(
        section.contains("# From the events seen: 6 events, the first in ledger 100."),
        "{section}"
    );

    init(&[]).exits(2).logs(&["there are no ledgers to find events in"]);
    let beyond = init(&["chain", "--from", "108", "--to", "111"])
        .exits(1)
        .logs(&["110-111 could not be read"]);
    assert!(beyond.stdout.contains("name = \"closed\""));
    indexer.write("empty.wasm", wasm::of_spec(&[]));
    let section = init(&["--wasm", "empty.wasm"]).exits(0).logs(&["there is no view"]).stdout;
    assert!(section.contains("audited = ["));
    indexer.write("bare.wasm", wasm::with_sections([]));
    init(&["--wasm", "bare.wasm"]).exits(2).logs(&["bare.wasm: it has no spec"]);
    init(&["--wasm", "absent.wasm"]).exits(2).logs(&["cannot read absent.wasm"]);
    init(&["--wasm", "/dev/zero"]).exits(2).logs(&["/dev/zero is too large"]);
    assert!(!indexer.dir().join(".ledgerproof").exists());
}

#[test]
fn beside_an_index_init_reads_only_the_contracts_ledgers() {
    let indexer = Indexer::new();
    write_story(&indexer);
    indexer.ok(&["ingest", "chain", "--lake-keep", "index"]);
    let init = ["source", "init", "shop", "--contract", &shop().to_string()];
    let whole = indexer.ok(&[&init[..], &["chain"]].concat());
    indexer.run(&init).exits(1).logs(&["the lake keeps only the index"]);
    fs::remove_file(indexer.dir().join("chain").join(object_key(103))).unwrap();
    assert_eq!(indexer.ok(&[&init[..], &["chain"]].concat()), whole);
}

#[test]
fn rows_that_a_damaged_index_hid_are_found_and_restored() {
    let indexer = Indexer::new();
    write_story(&indexer);
    indexer.ok(&["ingest", "chain", "--to", "106"]);
    init_shop(&indexer);
    indexer.sql("lake", "ALTER TABLE index_mentions DELETE WHERE ledger = 102");
    indexer.ok(&["ingest", "chain", "--to", "106"]);
    let report: Value =
        serde_json::from_str(&indexer.run(&["verify", "--format", "json"]).exits(1).stdout)
            .unwrap();
    assert!(report.to_string().contains("protocol_events"), "{report}");
    indexer.ok(&["repair", "--write"]);
    assert_eq!(count(&indexer, "served", "shop_sale"), 4);
}
