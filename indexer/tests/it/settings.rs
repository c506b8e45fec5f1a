//! Flags, variables and `ledgerproof.toml`, and the commands that change stored settings.

use serde_json::{Value, json};

use crate::support::{Indexer, object_key};

const TRADES_BY_SOURCE: &str = "SELECT source, count(*) FROM trades GROUP BY 1 ORDER BY 1";

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let indexer = Indexer::unconfigured();
    let chain = indexer.generate(2);
    let decode = ["decode", &chain, "--table", "ledgers"];
    indexer.write("ledgerproof.toml", "network = 'from the file'");
    indexer.run(&decode).exits(2).logs(&["from the file"]);
    let indexer = indexer.with("LEDGERPROOF_NETWORK", "from a variable");
    indexer.run(&decode).exits(2).logs(&["from a variable"]);
    indexer.ok(&[&decode[..], &["--network", "generated"]].concat());
}

#[test]
fn the_file_reads_the_same_however_it_was_saved() {
    let indexer = Indexer::unconfigured();
    let chain = indexer.generate(2);
    let text = "# é\nnetwork = \"other\"\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    for saved in [utf16, windows, b"# \xe9\rnetwork = \"other\"".to_vec()] {
        indexer.write("ledgerproof.toml", saved);
        indexer.run(&["decode", &chain, "--table", "ledgers"]).exits(2).logs(&["not \"other\""]);
    }
}

#[test]
fn wrong_usage_is_named_and_exits_2() {
    let indexer = Indexer::new();
    let chain = indexer.generate(2);
    let cases: [(&[&str], &str); 7] = [
        (&["ingest", &chain, "--source", "sdexx"], "no source \"sdexx\""),
        (&["ingest", &chain, "--watch", "USDC"], "\"USDC\" is not an asset"),
        (&["ingest", &chain, "--from", "9", "--to", "8"], "after its end"),
        (&["ingest", &chain, "--since", "yesterday"], "an age like 90d"),
        (&["decode", &chain, "--table", "swaps"], "the tables are"),
        (&["sql", "served", "SELECT 1; SELECT 2"], "multiple commands"),
        (&["sql", "lake", "SELECT nothing FROM ledgers"], "nothing"),
    ];
    for (args, why) in cases {
        indexer.run(args).exits(2).logs(&[why]);
    }
    assert_eq!(indexer.json(&["status", "--format", "json"])["network"], Value::Null);

    indexer.write("ledgerproof.toml", "\nservd = 'postgres://me:hunter2@localhost'");
    let output = indexer.run(&["status"]).exits(2).logs(&["ledgerproof.toml", "line 2", "servd"]);
    assert!(!output.stderr.contains("hunter2"));
}

#[test]
fn times_select_ledgers_in_a_bucket_and_in_the_stores() {
    let indexer = Indexer::new();
    let chain = indexer.generate(30);
    let all = indexer.rows(&["decode", &chain, "--table", "ledgers"]);
    let midnight =
        all.iter().position(|it| it["closed_at"].as_str() >= Some("2026-06-01")).unwrap();
    let decode =
        |range: &[&str]| indexer.rows(&[&["decode", &chain, "--table", "ledgers"], range].concat());
    assert_eq!(decode(&["--since", "2026-06-01"]), all[midnight..]);
    assert_eq!(decode(&["--until", "2026-05-31"]), all[..midnight]);
    let exactly = all[7]["closed_at"].as_str().unwrap();
    assert_eq!(decode(&["--since", exactly, "--until", exactly]), all[7..8]);
    indexer
        .run(&["decode", &chain, "--table", "ledgers", "--since", "1s"])
        .exits(1)
        .logs(&["no ledger"]);

    indexer.ok(&["ingest", &chain]);
    let first = all[midnight]["ledger"].to_string();
    assert_eq!(
        indexer.ok(&["digest", "--since", "2026-06-01"]),
        indexer.ok(&["digest", "--from", &first])
    );

    let keep = ["prune", "--keep-lake", "2026-06-01T00:00:40Z", "--keep-served", "2026-06-01"];
    let oldest = |store, table| {
        indexer.sql(store, &format!("SELECT min(ledger) AS l FROM {table}"))[0]["l"].to_string()
    };
    indexer.ok(&keep);
    assert_eq!(oldest("lake", "operations"), "1024");
    indexer.ok(&[&keep[..], &["--write"]].concat());
    assert_eq!(indexer.ok(&["ingest", &chain]), "nothing was written\n");
    assert_eq!([oldest("lake", "operations"), oldest("served", "trades")], [first.clone(), first]);
    indexer.ok(&["verify", &chain]);
}

#[test]
fn a_discovered_factory_can_be_added_and_taken_back() {
    let indexer = Indexer::new();
    let chain = indexer.generate(30);
    indexer.ok(&["ingest", &chain, "--source", "aquarius"]);
    let digest = indexer.digest();
    let trades = indexer.sql("served", TRADES_BY_SOURCE);
    let strangers = indexer.rows(&["registry", "discover", "--format", "jsonl"]);
    let router = strangers.iter().find(|it| it["kinds"] == json!(["add_pool"])).unwrap();
    let router = router["contract"].as_str().unwrap();

    indexer
        .run(&["registry", "add", "aquarius", router, "--role", "boss"])
        .exits(2)
        .logs(&["router"]);
    indexer.ok(&["registry", "add", "aquarius", router, "--role", "router"]);
    let listed = indexer.rows(&["registry", "list", "--format", "jsonl"]);
    assert!(listed.iter().any(|it| it["contract"] == router && it["reason"] == "added"));
    assert!(listed.iter().any(|it| it["parent"] == router && it["reason"] == "announced"));
    assert!(
        indexer.sql("served", TRADES_BY_SOURCE)[0]["count"].as_u64() > trades[0]["count"].as_u64()
    );
    indexer.ok(&["verify", &chain]);

    let plan = indexer.ok(&["registry", "remove", "aquarius", router]);
    let counts = plan.lines().find_map(|line| line.strip_prefix("aquarius")).unwrap();
    assert_ne!(counts.split_whitespace().nth(2), Some("0"), "no row is removed in\n{plan}");
    assert_eq!(indexer.digest(), digest);
}

#[test]
fn a_command_that_leaves_rows_stale_says_so() {
    let indexer = Indexer::new();
    let chain = indexer.generate(6);
    indexer.ok(&["ingest", &chain, "--source", "sdex,aquarius"]);
    indexer.sql("served", "UPDATE coverage SET stale = true");
    let part = indexer.run(&["rebuild", "--stale", "--to", "1026", "--write"]);
    part.exits(0).logs(&["ledgers 1027-1029 are left stale"]);

    indexer.ok(&["ingest", &chain, "--disable-source", "aquarius"]);
    let router = "CAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAABSC4";
    let added = indexer.run(&["registry", "add", "aquarius", router, "--role", "router"]);
    added.exits(0).logs(&["aquarius is disabled"]);
}

#[test]
fn a_declared_source_fills_itself_in_and_gets_a_typed_view() {
    let indexer = Indexer::new();
    let chain = indexer.generate(30);
    indexer.ok(&["ingest", &chain, "--source", "soroswap"]);
    let pair = "SELECT contract, count(*) FROM soroswap_sync GROUP BY 1 ORDER BY 2 DESC LIMIT 1";
    let pair = indexer.sql("served", pair).remove(0);
    indexer.write(
        "ledgerproof.toml",
        format!(
            r#"[sources.mine]
               contracts = [{}]
               [[sources.mine.events]]
               name = "reserves"
               topics = "\"SoroswapPair\", 'sync'"
               body = "{{new_reserve_0: i128, new_reserve_1: i128}}""#,
            pair["contract"],
        ),
    );
    indexer.ok(&["ingest", &chain]);
    let counted =
        indexer.sql("served", "SELECT count(*) FROM mine_reserves WHERE new_reserve_0 > 0");
    assert_eq!(counted[0]["count"], pair["count"]);
    indexer.ok(&["verify", &chain]);

    let declared = std::fs::read_to_string(indexer.dir().join("ledgerproof.toml")).unwrap();
    indexer.write("ledgerproof.toml", declared.replace("\"reserves\"", "\"synced\""));
    indexer.run(&["ingest", &chain]).exits(2).logs(&["event \"reserves\"", "--drop-source mine"]);
    indexer.ok(&["prune", "--drop-source", "mine", "--write"]);
    indexer.ok(&["ingest", &chain, "--source", "mine"]);
    assert_eq!(
        indexer.sql("served", "SELECT count(*) FROM mine_synced")[0]["count"],
        pair["count"]
    );
}

#[test]
fn no_error_repeats_a_secret() {
    let indexer = Indexer::unconfigured();
    let in_a_bucket = indexer.run(&["decode", "s3://KEY:hunter2@name/x", "--table", "trades"]);
    assert!(!in_a_bucket.exits(2).logs(&["@name/x"]).stderr.contains("hunter2"));
    indexer.write("ledgerproof.toml", "token = 8675309");
    assert!(
        !indexer.run(&["status"]).exits(2).logs(&["expected a string"]).stderr.contains("8675309")
    );
}

#[test]
fn a_damaged_ledger_at_the_start_of_a_time_range_is_not_passed_over() {
    let indexer = Indexer::unconfigured();
    let chain = indexer.generate(20);
    let since = ["decode", &chain, "--table", "ledgers", "--since", "2026-06-01"];
    let first = indexer.rows(&since)[0]["ledger"].as_u64().unwrap();
    indexer.write(&format!("chain/{}", object_key(first.try_into().unwrap())), "");
    indexer.run(&since).exits(1).logs(&[&format!("ledger {first}")]);
}

#[test]
fn no_floor_is_set_across_a_gap_and_the_stores_refuse_another_network() {
    let indexer = Indexer::new();
    let chain = indexer.generate(30);
    indexer.ok(&["ingest", &chain, "--to", "1026"]);
    let keep = ["--keep-lake", "2026-06-01", "--keep-served", "2026-06-01"];
    indexer.ok(&[&["ingest", &chain, "--last", "2"][..], &keep].concat());
    let status = indexer.json(&["status", "--format", "json"]);
    assert!(status["lake"]["pruned_below"].is_null() && status["served"]["pruned_below"].is_null());
    indexer.run(&["verify", "--network", "pubnet"]).exits(2).logs(&["wrong network"]);
}
