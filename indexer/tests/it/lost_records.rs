//! Damage to the settings, the floor, the coverage or the registry costs no row of chain data.

use crate::support::Indexer;

const STRANGER: &str = "CAAQCAIBAEAQCAIBAEAQCAIBAEAQCAIBAEAQCAIBAEAQCAIBAEAQC526";
const LOST_SETTINGS: &str = "the stored settings no longer name";

fn ingested(indexer: Indexer, ledgers: u32) -> (Indexer, String) {
    let chain = indexer.generate(ledgers);
    indexer.ok(&["ingest", &chain, "--watch", "all"]);
    (indexer, chain)
}

#[test]
fn rows_of_assets_that_damaged_settings_do_not_watch_stay() {
    let (indexer, chain) = ingested(Indexer::without_lake(), 8);
    let rows = indexer.stored_rows();
    indexer.sql("served", "UPDATE sources SET settings = '{}'");
    let repair = indexer.run(&["repair", &chain, "--write"]).exits(1).stdout;
    assert!(repair.contains(LOST_SETTINGS), "{repair}");
    let rebuild = ["rebuild", &chain, "--source", "sep41,holdings"];
    assert!(indexer.ok(&rebuild).contains(LOST_SETTINGS));
    indexer.run(&[&rebuild[..], &["--write"]].concat()).exits(1).logs(&[LOST_SETTINGS]);
    assert_eq!(indexer.stored_rows(), rows);
    indexer.ok(&["ingest", &chain, "--watch", "all"]);
    indexer.ok(&["verify", &chain]);
}

#[test]
fn the_settings_of_a_source_that_has_lost_them_are_not_guessed() {
    let (indexer, chain) = ingested(Indexer::without_lake(), 8);
    let rows = indexer.stored_rows();
    indexer.sql("served", "DELETE FROM sources WHERE source IN ('sep41', 'holdings', 'sdex')");
    indexer.sql("served", "DELETE FROM changes");
    let repair = indexer.run(&["repair", &chain, "--write"]).exits(1).stdout;
    assert!(repair.contains(LOST_SETTINGS), "{repair}");
    indexer.run(&["ingest", &chain]).exits(1).logs(&["sep41 is stalled", "settings are gone"]);
    let fewer = ["ingest", &chain, "--source", "sdex", "--watch", "native"];
    indexer.run(&fewer).exits(1).logs(&[LOST_SETTINGS]);
    assert_eq!(indexer.stored_rows(), rows);
    indexer.ok(&["ingest", &chain, "--watch", "all"]);
    indexer.ok(&["repair", &chain, "--write"]);
    assert_eq!(indexer.stored_rows(), rows);
}

#[test]
fn rows_of_an_added_contract_that_the_settings_have_lost_stay() {
    let indexer = Indexer::without_lake();
    let chain = indexer.generate(30);
    indexer.ok(&["ingest", &chain, "--source", "aquarius"]);
    let strangers = indexer.rows(&["registry", "discover", &chain, "--format", "jsonl"]);
    let router = strangers.iter().find(|it| it["kinds"][0] == "add_pool").unwrap();
    let router = router["contract"].as_str().unwrap();
    let add = ["registry", "add", "aquarius", router, "--role", "router", "--bucket", &chain];
    indexer.ok(&add);
    let rows = indexer.stored_rows();
    indexer.sql("served", "UPDATE sources SET settings = '{}'");
    for _ in 0..2 {
        indexer.run(&["repair", &chain, "--write"]).exits(1);
    }
    indexer.run(&["rebuild", &chain, "--source", "aquarius", "--write"]).exits(1);
    assert_eq!(indexer.stored_rows(), rows);
    indexer.ok(&add);
    indexer.ok(&["verify", &chain]);
}

#[test]
fn rows_below_a_floor_that_no_prune_set_stay() {
    let (indexer, chain) = ingested(Indexer::without_lake(), 8);
    let rows = indexer.stored_rows();
    indexer.sql("served", "UPDATE facts SET floor = 1030");
    indexer.ok(&["rebuild", &chain, "--source", "sdex,sep41", "--write"]);
    indexer.run(&["repair", &chain, "--write"]);
    assert_eq!(indexer.stored_rows(), rows);
    indexer.ok(&["ingest", &chain, "--restore"]);
    indexer.ok(&["verify", &chain]);
}

#[test]
fn retention_deletes_nothing_on_the_word_of_a_floor_that_is_too_high() {
    let (indexer, chain) = ingested(Indexer::new(), 8);
    let rows = indexer.stored_rows();
    indexer.sql("served", "UPDATE facts SET floor = 1030");
    indexer.sql("lake", "INSERT INTO facts (name, value) SELECT 'floor', '1030'");
    indexer.ok(&["ingest", &chain, "--keep-served", "2020-01-01", "--keep-lake", "2020-01-01"]);
    assert_eq!(indexer.stored_rows(), rows);
    assert_eq!(indexer.sql("lake", "SELECT count() AS n FROM ledgers")[0]["n"], 8);
}

#[test]
fn without_coverage_a_damaged_lake_replaces_no_row() {
    let (indexer, _) = ingested(Indexer::new(), 8);
    let rows = indexer.stored_rows();
    indexer.sql("lake", "ALTER TABLE operations UPDATE result_xdr = NULL WHERE ledger = 1030");
    indexer.sql("served", "DELETE FROM coverage");
    indexer.run(&["rebuild", "--stale", "--write"]).exits(1).logs(&["fails its digest"]);
    assert_eq!(indexer.stored_rows(), rows);
}

#[test]
fn without_coverage_another_history_replaces_no_row_and_no_source_is_turned_off() {
    let (indexer, chain) = ingested(Indexer::without_lake(), 8);
    indexer.ok(&["fixture", "generate", "--out", "other", "--ledgers", "10", "--seed", "2"]);
    let rows = indexer.stored_rows();
    indexer.sql("served", "TRUNCATE coverage, ledgers");
    for _ in 0..2 {
        indexer.run(&["ingest", "other"]).exits(1).logs(&["lost their hashes"]);
    }
    assert_eq!(indexer.stored_rows(), rows);
    indexer.ok(&["ingest", &chain, "--source", "sdex"]);
    assert!(indexer.sql("served", "SELECT source FROM sources WHERE NOT enabled").is_empty());
}

#[test]
fn lost_announcements_cost_no_row_after_a_change_of_settings() {
    let (indexer, chain) = ingested(Indexer::without_lake(), 24);
    let add = ["registry", "add", "blend", STRANGER, "--role", "factory_v1"];
    let announced = "FROM contracts WHERE source = 'blend' AND reason = 'announced'";
    let witnesses = || indexer.sql("served", &format!("SELECT * {announced} ORDER BY contract"));
    let before = witnesses();
    indexer.sql("served", "DELETE FROM announcements WHERE source = 'blend'");
    indexer.run(&add).exits(1).logs(&["needs a bucket"]);
    assert!(!before.is_empty() && witnesses() == before);
    indexer.ok(&["ingest", &chain]);

    indexer.sql("served", "DELETE FROM announcements WHERE source = 'blend'");
    indexer.sql("served", &format!("DELETE {announced}"));
    let rows = indexer.stored_rows();
    let rebuild = ["rebuild", &chain, "--source", "blend", "--from", "1032"];
    assert!(indexer.ok(&rebuild).contains("the stored registry no longer admits"));
    indexer.run(&[&rebuild[..], &["--write"]].concat()).exits(1).logs(&["stored registry"]);
    assert_eq!(indexer.stored_rows(), rows);
}

#[test]
fn damage_to_rows_does_not_spread_to_the_rollups_that_later_writes_touch() {
    const ROLLUPS: &str = "SELECT it::text FROM candles it \
                           UNION ALL SELECT it::text FROM latest_prices it ORDER BY 1";
    let whole = Indexer::without_lake();
    let chain = whole.generate(16);
    whole.ok(&["ingest", &chain]);
    let sound = whole.sql("served", ROLLUPS);
    for damage in [
        "DELETE FROM trades",
        "UPDATE trades SET sold_amount = sold_amount + 1",
        "UPDATE trades SET id = '9' || id WHERE ledger > 1034",
        "DELETE FROM oracle_updates",
        "UPDATE oracle_updates SET published_at = '2099-01-01Z'",
    ] {
        let indexer = Indexer::without_lake();
        indexer.ok(&["ingest", &chain, "--to", "1036"]);
        indexer.sql("served", damage);
        indexer.ok(&["ingest", &chain]);
        assert_eq!(indexer.sql("served", ROLLUPS), sound, "ingest after {damage}");
        let some = ["--source", "sdex,reflector", "--from", "1030", "--to", "1034", "--write"];
        indexer.ok(&[&["rebuild", &chain], &some[..]].concat());
        assert_eq!(indexer.sql("served", ROLLUPS), sound, "rebuild after {damage}");
        indexer.run(&["verify", &chain]).exits(1);
        indexer.ok(&["repair", &chain, "--write"]);
        assert_eq!(indexer.digest(), whole.digest(), "repair after {damage}");
    }
}

#[test]
fn a_damaged_minute_candle_does_not_reach_its_hour_or_day() {
    const LONGER: &str = "SELECT it::text FROM candles it WHERE period <> 'minute' ORDER BY 1";
    let whole = Indexer::without_lake();
    let chain = whole.generate(16);
    whole.ok(&["ingest", &chain]);
    let indexer = Indexer::without_lake();
    indexer.ok(&["ingest", &chain, "--to", "1036"]);
    indexer
        .sql("served", "UPDATE candles SET high_quote = 1000 * high_quote WHERE period = 'minute'");
    indexer.ok(&["ingest", &chain]);
    indexer.ok(&["rebuild", &chain, "--source", "sdex", "--from", "1038", "--write"]);
    assert_eq!(indexer.sql("served", LONGER), whole.sql("served", LONGER));
}

#[test]
fn a_damaged_close_time_moves_no_date_range_and_no_floor() {
    let indexer = Indexer::new();
    indexer.ok(&["ingest", &indexer.generate(12)]);
    let dated: [&[&str]; 2] =
        [&["verify", "--until", "2026-05-31"], &["prune", "--keep-lake", "2026-06-01", "--write"]];
    // The first ledger of June now seems to be the last of May.
    let earlier = "closed_at = closed_at - INTERVAL '1 hour' WHERE ledger = 1034";
    indexer.sql("lake", &format!("ALTER TABLE ledgers UPDATE {earlier}"));
    for command in dated {
        indexer.run(command).exits(1).logs(&["ledger 1034", "another close time"]);
    }
    indexer.sql("served", &format!("UPDATE ledgers SET {earlier}"));
    for command in [dated[0], &["prune", "--keep-served", "2026-06-01", "--write"]] {
        indexer.run(command).exits(1).logs(&["1033-1037 are out of order"]);
    }
}
