//! Each line lands exactly once.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use ledgerproof_hypercore::{Error, IngestOptions, Ingested, NodeFiles, Table, Warehouse};
use sqlx::{Connection, PgConnection};

use crate::support::{BY_BLOCK, HOUR_9, HOUR_10, ONE_BROKEN_LINE, Site, lines, lz4, postgres};

#[tokio::test]
async fn a_second_run_adds_nothing_wherever_and_however_the_file_is_kept() {
    let text = lines([1, 2]) + "oops\n";
    let site = Site::with(BY_BLOCK, &text);
    let first = site.ingest().await;
    assert_eq!((first.events, first.dead_letters), (2, 1));
    let pointers = Table::ALL.map(|table| site.pointer(table));

    let copy = Site::with(&format!("elsewhere/{BY_BLOCK}.lz4"), lz4(text.as_bytes()));
    for files in [site.files(), copy.files(), NodeFiles::find(&site.path(BY_BLOCK)).unwrap()] {
        assert_eq!(site.ingest_from(files).await.commits, 0);
    }
    assert_eq!(Table::ALL.map(|table| site.pointer(table)), pointers);
    assert_eq!(site.events().await, [(1, 0), (2, 0)]);
}

#[tokio::test]
async fn a_growing_file_resumes_in_the_middle_of_a_line_and_of_a_block() {
    let text = lines([1, 1, 1, 2, 2]);
    let len = text.len() / 5;
    let site = Site::with(HOUR_9, "");
    let mut written = 0;
    for (end, blocks) in [
        (10, vec![]),
        (len + 10, vec![(1, 1)]),
        (2 * len - 1, vec![(1, 2)]),
        (2 * len, vec![(1, 2)]),
        (4 * len + 10, vec![(1, 3), (2, 1)]),
        (5 * len, vec![(1, 3), (2, 2)]),
    ] {
        site.append(HOUR_9, &text[written..end]);
        written = end;
        site.ingest().await;
        assert_eq!(site.blocks().await, blocks);
        site.assert_verifies().await;
    }
    site.append(HOUR_10, lines([2, 3]));
    assert_eq!(site.ingest().await.warnings.count(), 0);
    assert_eq!(site.events().await, [(1, 0), (1, 1), (1, 2), (2, 0), (2, 1), (2, 2), (3, 0)]);
    assert_eq!(site.blocks().await, [(1, 3), (2, 1), (2, 2), (3, 1)]);
    site.assert_verifies().await;
}

#[tokio::test]
async fn another_file_at_the_same_path_adds_only_its_new_blocks() {
    let site = Site::with(BY_BLOCK, lines([1, 2]));
    site.ingest().await;
    fs::write(site.path(BY_BLOCK), lines([2, 3])).unwrap();
    assert_eq!(site.ingest().await.events, 1);
    assert_eq!(site.events().await, [(1, 0), (2, 0), (3, 0)]);
    site.assert_verifies().await;

    fs::write(site.path(BY_BLOCK), lines([1, 2])).unwrap();
    assert_eq!(site.ingest().await.commits, 0);
}

#[tokio::test]
async fn an_edited_or_shortened_file_is_refused_and_the_others_go_on() {
    let site = Site::with(BY_BLOCK, lines([1, 2]));
    site.ingest().await;
    for (text, block) in [(lines([1, 3]), 7), (lines([1]), 8), (lines([1, 3, 4]), 9)] {
        fs::write(site.path(BY_BLOCK), text).unwrap();
        site.append(HOUR_9, lines([block]));
        let added = site.ingest().await;
        assert!(matches!(added.failures.kept(), [Error::Changed { .. }]), "{added:?}");
        assert_eq!(added.events, 1);
    }
}

/// Follows while a line of each block is added to its hour, each once the one before is stored.
async fn follow_through(site: &Site, blocks: impl IntoIterator<Item = (&str, i64)>) -> Ingested {
    let options =
        IngestOptions { follow: Some(Duration::from_millis(20)), ..IngestOptions::default() };
    let mut warehouse = Warehouse::create(&site.options).await.unwrap();
    let files = NodeFiles::find_any(&site.path("")).unwrap();
    let following = Box::pin(warehouse.ingest(files, &options));
    let writing = async {
        for (count, (hour, block)) in blocks.into_iter().enumerate() {
            site.append(hour, lines([block]));
            while site.events().await.len() <= count {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
        options.stop.cancel();
    };
    tokio::join!(async { following.await.unwrap() }, Box::pin(writing)).0
}

#[tokio::test]
async fn following_takes_in_new_lines_and_hours_until_it_is_stopped() {
    let site = Site::new();
    let added = follow_through(&site, [(HOUR_9, 1), (HOUR_9, 1), (HOUR_10, 2)]).await;
    assert_eq!((added.events, site.events().await), (3, vec![(1, 0), (1, 1), (2, 0)]));
    site.assert_verifies().await;
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs a file that always fails to read")]
async fn following_tries_again_an_unchanged_file_that_the_system_failed_to_read() {
    let site = Site::with(BY_BLOCK, "");
    fs::remove_file(site.path(BY_BLOCK)).unwrap();
    // Its first page is never mapped, so reading it is an I/O error.
    std::os::unix::fs::symlink("/proc/self/mem", site.path(BY_BLOCK)).unwrap();
    let added = follow_through(&site, [(HOUR_9, 1), (HOUR_9, 2)]).await;
    let failures = added.failures.kept();
    assert!(
        matches!(failures, [Error::Unreadable { .. }, Error::Unreadable { .. }, ..]),
        "{added:?}"
    );
}

#[tokio::test]
async fn a_writer_that_freezes_in_a_commit_cannot_keep_a_shared_catalog_locked() {
    let mut site = Site::with(HOUR_9, lines([1]));
    let catalog = postgres().await;
    site.options.catalog = Some(catalog.clone());
    site.ingest().await;
    let rule = "ALTER TABLE iceberg_tables ADD \
        CHECK (current_setting('idle_in_transaction_session_timeout') <> '0') NOT VALID";
    sqlx::query(rule).execute(&mut PgConnection::connect(&catalog).await.unwrap()).await.unwrap();
    site.append(HOUR_9, lines([2]));
    assert_eq!(site.ingest().await.events, 1);
}

#[tokio::test]
async fn writers_that_race_add_each_line_once() {
    for catalog in [None, Some(postgres().await)] {
        let mut site = Site::with(HOUR_9, lines((0..12).map(|line| line / 2)));
        site.options.catalog = catalog;
        let run = async || {
            let options = IngestOptions { commit_bytes: 1, ..IngestOptions::default() };
            let mut warehouse = Warehouse::create(&site.options).await.unwrap();
            warehouse.ingest(site.files().with_max_line_bytes(600), &options).await.unwrap().events
        };
        let (one, other) = tokio::join!(run(), run());
        assert_eq!(one + other, 12);
        site.assert_verifies().await;
    }
}

#[tokio::test]
async fn an_earlier_hour_that_is_still_being_copied_in_loses_nothing() {
    let site = Site::with(HOUR_10, lines([3]));
    let text = lines([1, 2]);
    let later = fs::File::options().append(true).open(site.path(HOUR_10)).unwrap();
    later.set_modified(SystemTime::now() - Duration::from_secs(5)).unwrap();
    for part in [&text[..300], &text[300..]] {
        site.append(HOUR_9, part);
        assert_eq!(site.ingest().await.dead_letters, 0);
    }
    assert_eq!(site.blocks().await, [(1, 1), (2, 1), (3, 1)]);
    site.assert_verifies().await;
}

#[tokio::test]
async fn another_line_limit_doubles_nothing_and_changes_no_row() {
    let site = Site::with(BY_BLOCK, format!("{}\n{}", "x".repeat(9_000), lines([1])));
    assert_eq!(site.ingest_from(site.files().with_max_line_bytes(1_000)).await.dead_letters, 1);
    site.append(BY_BLOCK, lines([2]));
    site.ingest().await;
    assert_eq!(site.events().await, [(1, 0), (2, 0)]);
    assert_eq!(site.findings().await, [ONE_BROKEN_LINE]);
}

#[tokio::test]
async fn output_that_cannot_be_looked_into_is_a_failure() {
    let linked = Site::with(HOUR_9, lines([1]));
    std::os::unix::fs::symlink("nowhere", linked.path(HOUR_10)).unwrap();
    let loose = Site::with("whole", lines([1]));
    loose.append("cut.lz4", &lz4(lines([2]).as_bytes())[..40]);
    for site in [linked, loose] {
        let added = site.ingest().await;
        assert!(matches!(added.failures.kept(), [Error::Unreadable { .. }]), "{added:?}");
        assert_eq!((added.events, site.files().check().findings.count()), (1, 1));
        assert!(!site.verify(&site.files()).await.ok());
    }
}
