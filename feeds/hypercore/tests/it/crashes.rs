//! `kill -9` loses and doubles nothing.

use std::{
    env,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use ledgerproof_hypercore::{IngestOptions, NodeFiles, Table, Warehouse, WarehouseOptions};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sqlx::{Connection, PgConnection};
use tokio::time::sleep;

use crate::support::{HOUR_9, HOUR_10, Site, lines, postgres};

const VICTIM: &str = "HYPERCORE_TEST_VICTIM";
const CATALOG: &str = "HYPERCORE_TEST_CATALOG";

/// Runs this binary again, where the test of that name ingests in small commits until it is killed.
fn victim(test: &str, site: &Site) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &format!("crashes::{test}")]).env(VICTIM, site.folder.path());
    command.envs(site.options.catalog.iter().map(|url| (CATALOG, url)));
    command.stdout(Stdio::null()).spawn().unwrap()
}

async fn be_the_victim_if_asked() {
    let Some(folder) = env::var_os(VICTIM) else { return };
    let mut target = WarehouseOptions::new(Path::new(&folder).join("warehouse").to_str().unwrap());
    target.catalog = env::var(CATALOG).ok();
    let files =
        NodeFiles::find(&Path::new(&folder).join("data")).unwrap().with_max_line_bytes(1000);
    let options = IngestOptions { commit_bytes: 1, ..IngestOptions::default() };
    Warehouse::create(&target).await.unwrap().ingest(files, &options).await.unwrap();
    std::process::exit(0);
}

#[tokio::test]
async fn a_kill_at_any_moment_loses_and_doubles_nothing() {
    be_the_victim_if_asked().await;
    let hour =
        |first: i64| (first..first + 20).map(|it| lines([it; 3]) + "oops\n").collect::<String>();
    let site = Site::with(HOUR_9, hour(0));
    site.append(HOUR_10, hour(20));
    let mut rng = ChaCha8Rng::seed_from_u64(9);
    let mut kills = 0;
    loop {
        let mut child = victim("a_kill_at_any_moment_loses_and_doubles_nothing", &site);
        // The wait grows, so that even a slow machine gets to the end.
        sleep(Duration::from_millis(rng.random_range(0..60) + kills * 10)).await;
        child.kill().unwrap();
        let status = child.wait().unwrap();
        if status.code().is_some() {
            assert!(status.success());
            break;
        }
        kills += 1;
    }
    assert!(kills >= 2, "only {kills} kills");
    let expected: Vec<_> =
        (0..40).flat_map(|block| [0, 1, 2].map(|index| (block, index))).collect();
    assert_eq!(site.events().await, expected);
    assert_eq!(site.blocks().await, (0..40).map(|block| (block, 3)).collect::<Vec<_>>());
    assert_eq!(site.stored(Table::DeadLetters, ["source_line", "block_number"]).await.len(), 40);
    assert_eq!(site.findings().await, ["lines that broke the contract, and gave no rows: 20"; 2]);
}

#[tokio::test]
async fn a_kill_between_two_tables_commits_neither() {
    be_the_victim_if_asked().await;
    let mut site = Site::with(HOUR_9, lines([1, 1, 2]));
    let url = postgres().await;
    site.options.catalog = Some(url.clone());
    Warehouse::create(&site.options).await.unwrap();

    // The victim moves the event table's pointer, and then waits here for that of `block_info`.
    let mut holder = PgConnection::connect(&url).await.unwrap();
    let hold = "BEGIN; SELECT 1 FROM iceberg_tables WHERE table_name = 'block_info' FOR UPDATE";
    sqlx::raw_sql(hold).execute(&mut holder).await.unwrap();
    let mut child = victim("a_kill_between_two_tables_commits_neither", &site);
    let mut watcher = PgConnection::connect(&url).await.unwrap();
    let is_between = "
        SELECT xmax::text <> '0' AND EXISTS (SELECT 1 FROM pg_stat_activity
            WHERE datname = current_database() AND wait_event_type = 'Lock')
        FROM iceberg_tables WHERE table_name = 'raw_book_diffs'";
    while !sqlx::query_scalar::<_, bool>(is_between).fetch_one(&mut watcher).await.unwrap() {
        assert_eq!(child.try_wait().unwrap(), None);
        sleep(Duration::from_millis(20)).await;
    }
    child.kill().unwrap();
    child.wait().unwrap();
    holder.close().await.unwrap();

    assert_eq!(site.ingest().await.events, 3);
    site.assert_verifies().await;
}
