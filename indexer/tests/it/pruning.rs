//! `ingest` only adds. Rows go when `prune` is asked to delete them.

use crate::support::Indexer;

const ASSETS: &str = "SELECT DISTINCT name AS it FROM assets JOIN \
    (SELECT asset FROM token_transfers UNION SELECT asset FROM holdings) kept USING (asset) ORDER BY 1";
const TRADERS: &str = "SELECT DISTINCT source AS it FROM trades ORDER BY 1";

fn column(indexer: &Indexer, sql: &str) -> Vec<String> {
    indexer.sql("served", sql).iter().map(|row| row["it"].as_str().unwrap().to_owned()).collect()
}

fn an_issued_asset(indexer: &Indexer) -> String {
    let traded = "SELECT name AS it FROM assets JOIN trades ON asset = sold_asset \
                  WHERE name LIKE 'USD%' LIMIT 1";
    column(indexer, traded).remove(0)
}

#[test]
fn watching_adds_and_narrowing_shows_its_plan() {
    let indexer = Indexer::new();
    let chain = indexer.generate(12);
    indexer.ok(&["ingest", &chain, "--watch", "native"]);
    let lumens_only = indexer.digest();
    let issued = an_issued_asset(&indexer);
    indexer.run(&["prune", "--keep-assets", &issued, "--write"]).exits(2).logs(&["is not watched"]);
    indexer.run(&["ingest", &chain, "--watch", &issued]).exits(0).logs(&["--keep-assets"]);
    assert_eq!(column(&indexer, ASSETS), [&*issued, "native"]);

    let both = indexer.digest();
    indexer.write("ledgerproof.toml", "watch = ['native']");
    assert_eq!(indexer.ok(&["ingest", &chain]), "nothing was written\n");
    indexer.ok(&["ingest", &chain, "--watch", "none"]);
    let going = format!(
        "SELECT count(*)::text AS it FROM holdings JOIN assets USING (asset) WHERE name = '{issued}'"
    );
    let going = column(&indexer, &going).remove(0);
    let plan = indexer.ok(&["prune", "--keep-assets", "native"]);
    let planned = plan.lines().find(|line| line.contains("holdings")).unwrap();
    assert!(planned.split_whitespace().any(|cell| cell == going), "{going}\n{plan}");
    assert_eq!(indexer.digest(), both);

    indexer.ok(&["prune", "--keep-assets", "native", "--write"]);
    assert_eq!(indexer.digest(), lumens_only);
    indexer.ok(&["verify", &chain]);
}

#[test]
fn an_asset_code_in_the_wrong_case_gets_the_right_one_suggested() {
    let indexer = Indexer::new();
    let new = Indexer::new();
    let chain = indexer.generate(12);
    indexer.ok(&["ingest", &chain, "--watch", "native"]);
    let issued = an_issued_asset(&indexer);
    let (code, account) = issued.split_once(':').unwrap();
    let misspelt = format!("{}:{account}", code.to_lowercase());
    let hint = format!("did you mean {issued}?");
    indexer.run(&["ingest", &chain, "--watch", &misspelt]).exits(2).logs(&[&hint]);
    indexer.ok(&["ingest", &chain, "--watch", "all"]);
    indexer.run(&["prune", "--keep-assets", &misspelt, "--write"]).exits(2).logs(&[&hint]);
    new.run(&["ingest", &chain, "--watch", &misspelt]).exits(0).logs(&[&hint]);
}

#[test]
fn naming_a_source_adds_it_and_only_prune_deletes_a_sources_rows() {
    let indexer = Indexer::new();
    let chain = indexer.generate(12);
    let first = indexer.run(&["ingest", &chain, "--to", "1030", "--source", "sdex"]);
    first.exits(0).logs(&["these sources are off", "soroswap"]);
    indexer
        .run(&["ingest", &chain, "--source", "soroswap"])
        .exits(0)
        .logs(&["ran before still do"]);
    let newest = "SELECT max(last_ledger)::text AS it FROM coverage GROUP BY source";
    assert_eq!(column(&indexer, newest), ["1035", "1035"]);

    indexer.ok(&["ingest", &chain, "--disable-source", "soroswap"]);
    assert_eq!(indexer.ok(&["rebuild", "--stale", "--write"]), "nothing was written\n");
    let plan = indexer.ok(&["prune", "--drop-source", "soroswap"]);
    let trades = "SELECT count(*)::text AS it FROM trades WHERE source = 'soroswap'";
    assert!(plan.contains(&format!("{} rows of trades", column(&indexer, trades)[0])), "{plan}");
    indexer.run(&["prune", "--drop-source", "sdex,sdexx", "--write"]).exits(2).logs(&["sdexx"]);
    assert_eq!(column(&indexer, TRADERS), ["sdex", "soroswap"]);

    indexer.ok(&["prune", "--drop-source", "soroswap", "--write"]);
    assert_eq!(column(&indexer, TRADERS), ["sdex"]);
    indexer.ok(&["verify", &chain]);
}

#[test]
fn an_age_under_a_day_is_refused_with_the_units_and_months_and_years_are_taken() {
    let indexer = Indexer::new();
    let chain = indexer.generate(2);
    for (flag, age) in [("--keep-served", "6m"), ("--keep-lake", "23h"), ("--keep-lake", "6M")] {
        indexer.run(&["ingest", &chain, flag, age]).exits(2).logs(&["mo months and y years"]);
    }
    indexer.ok(&["ingest", &chain, "--keep-served", "6mo", "--keep-lake", "4294967295y"]);
    indexer.write("ledgerproof.toml", "keep_served = '6m'");
    indexer.run(&["ingest", &chain]).exits(2).logs(&["line 1", "m is minutes"]);
}

#[test]
fn every_prune_is_reported_and_pruned_history_can_be_ingested_again() {
    let indexer = Indexer::new();
    let chain = indexer.generate(14);
    indexer.ok(&["ingest", &chain, "--watch", "all"]);
    let whole = indexer.digest();
    let keep = ["ingest", &chain, "--keep-lake", "2026-06-01", "--keep-served", "2026-06-01"];
    let pruned =
        ["10 ledgers from the lake: 1024-1033", "10 ledgers from the served tier: 1024-1033"];
    indexer.run(&keep).exits(0).logs(&pruned);
    indexer.run(&["ingest", &chain]).exits(0).logs(&["1024-1033 stay pruned", "--restore"]);
    assert_eq!(indexer.ok(&[&keep[..], &["--restore"]].concat()), "nothing was written\n");

    let floors = || {
        let status = indexer.json(&["status", "--format", "json"]);
        ["lake", "served"].map(|store| status[store]["pruned_below"].as_u64())
    };
    indexer.ok(&["ingest", &chain, "--restore", "--from", "1030"]);
    assert_eq!(floors(), [Some(1030); 2]);
    indexer.ok(&["verify", &chain]);
    indexer.ok(&["ingest", &chain, "--restore"]);
    assert_eq!((floors(), indexer.digest()), ([None; 2], whole));
    indexer.ok(&["verify", &chain]);
}

#[test]
fn a_repair_from_another_history_exits_1_and_an_anchor_can_be_forgotten() {
    let indexer = Indexer::new();
    let chain = indexer.generate(3);
    indexer.ok(&["fixture", "generate", "--out", "other", "--ledgers", "3", "--seed", "2"]);
    indexer.ok(&["ingest", &chain]);
    let digest = indexer.digest();
    indexer.run(&["repair", "other", "--write"]).exits(1).logs(&["they part at ledger 1024"]);
    assert_eq!(indexer.digest(), digest);

    let tip =
        column(&indexer, "SELECT ledger || ':' || hash AS it FROM ledgers WHERE ledger = 1026");
    indexer.ok(&["verify", "--trusted", &tip[0]]);
    assert_eq!(indexer.ok(&["repair", "--forget-anchors"]), format!("would forget {}\n", tip[0]));
    indexer.ok(&["repair", "--forget-anchors", "--write"]);
    assert!(indexer.ok(&["repair", "--forget-anchors"]).starts_with("no anchor"));
}

#[test]
fn a_restore_after_an_interrupted_prune_counts_no_pruned_trade_in_its_candles() {
    let indexer = Indexer::without_lake();
    let chain = indexer.generate(12);
    indexer.ok(&["ingest", &chain]);
    for sql in [
        "CREATE FUNCTION interrupt() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''cut''; END'",
        "CREATE TRIGGER after_trades BEFORE DELETE ON protocol_events EXECUTE FUNCTION interrupt()",
    ] {
        indexer.sql("served", sql);
    }
    indexer.run(&["prune", "--keep-served", "2026-06-01", "--write"]).exits(1).logs(&["cut"]);
    indexer.sql("served", "DROP FUNCTION interrupt CASCADE");

    indexer.ok(&["ingest", &chain, "--restore", "--from", "1030"]);
    let counted = "SELECT sum(trades)::bigint AS n FROM candles WHERE period = 'day'";
    let stored = "SELECT count(*) AS n FROM trades WHERE sold_asset <> bought_asset";
    assert_eq!(indexer.sql("served", counted), indexer.sql("served", stored));
}
