//! The warehouse alone is enough to carry on.

use std::{fs, process::Command, sync::Barrier, thread};

use ledgerproof_hypercore::{Error, IngestOptions, Table, Warehouse};

use crate::{
    support::{HOUR_9, HOUR_10, Site, lines, postgres},
    versions::commit,
};

async fn grow(site: &Site, blocks: impl IntoIterator<Item = i64>) {
    for block in blocks {
        site.append(HOUR_9, lines([block]));
        assert_eq!(site.ingest().await.events, 1);
    }
}

#[tokio::test]
async fn a_catalog_that_is_lost_or_out_of_date_is_rebuilt() {
    let site = Site::new();
    grow(&site, [1]).await;
    let backup = fs::read(site.inside("catalog.db")).unwrap();
    grow(&site, [2, 3]).await;
    fs::write(site.inside("catalog.db"), backup).unwrap();
    grow(&site, [4]).await;
    fs::remove_file(site.inside("catalog.db")).unwrap();
    grow(&site, [5]).await;
    site.assert_verifies().await;
}

#[tokio::test]
async fn another_catalog_is_refused_until_it_is_recovered_into() {
    let mut site = Site::new();
    grow(&site, [1]).await;
    site.options.catalog = Some(postgres().await);
    let error = Warehouse::create(&site.options).await.err().unwrap();
    let own = site.inside("catalog.db").canonicalize().unwrap();
    assert!(matches!(&error, Error::Usage(why) if why.contains(own.to_str().unwrap())), "{error}");

    Warehouse::recover(&site.options).await.unwrap();
    grow(&site, [2]).await;
    site.assert_verifies().await;
}

#[tokio::test]
async fn writers_with_two_catalogs_drop_no_commit_in_silence() {
    let site = Site::new();
    // Begun this way, the file goes on with a commit for each line.
    commit(&site, 100..101).await;
    site.append(HOUR_9, lines(101..130));
    let archive = Site::with(HOUR_10, lines(130..160));
    let mut other = site.options.clone();
    other.catalog = Some(site.inside("other.db").to_str().unwrap().to_owned());
    Warehouse::recover(&other).await.unwrap();

    let start = Barrier::new(2);
    let ingest = async |of: &Site, place| {
        let options = IngestOptions { commit_bytes: 1, ..IngestOptions::default() };
        let files = of.files().with_max_line_bytes(lines([100]).len());
        let warehouse = Warehouse::create(place).await;
        start.wait();
        warehouse.unwrap().ingest(files, &options).await
    };
    let outcomes = thread::scope(|scope| {
        let run = |of, place| tokio::runtime::Runtime::new().unwrap().block_on(ingest(of, place));
        [(&site, &site.options), (&archive, &other)]
            .map(|(of, place)| scope.spawn(move || run(of, place)))
            .map(|writer| writer.join().unwrap())
    });

    let mut has_failed = false;
    for error in outcomes.into_iter().filter_map(Result::err) {
        assert!(error.to_string().contains("the same --catalog"), "{error}");
        has_failed = true;
    }
    let dropped = site.ingest().await.events + site.ingest_from(archive.files()).await.events;
    assert!(has_failed || dropped == 0, "{dropped} events were dropped");
    assert_eq!(site.events().await, (100..160).map(|block| (block, 0)).collect::<Vec<_>>());
    site.assert_verifies().await;
}

#[tokio::test]
async fn a_catalog_that_is_ahead_of_a_restored_warehouse_is_taken_back() {
    let site = Site::new();
    grow(&site, [1]).await;
    let [tables, backup] = ["hypercore", "backup"].map(|name| site.inside(name));
    assert!(Command::new("cp").arg("-R").args([&tables, &backup]).status().unwrap().success());
    grow(&site, [2]).await;
    fs::remove_dir_all(&tables).unwrap();
    fs::rename(backup, tables).unwrap();
    let error = Warehouse::create(&site.options).await.err().unwrap().to_string();
    assert!(error.contains("hypercore recover"), "{error}");

    Warehouse::recover(&site.options).await.unwrap();
    assert_eq!(site.ingest().await.events, 1);
    site.assert_verifies().await;
}

#[tokio::test]
async fn with_no_head_recovery_passes_over_half_a_commit() {
    // The second commit adds to an open block, so no count of rows in `block_info` changes.
    for second in [1, 2] {
        let site = Site::new();
        grow(&site, [1, second]).await;
        let blocks = site.pointer(Table::BlockInfo);
        fs::write(&blocks["file://".len()..], "{").unwrap();
        for name in ["catalog.db", "hypercore/catalog.json"] {
            fs::remove_file(site.inside(name)).unwrap();
        }
        Warehouse::recover(&site.options).await.unwrap();
        assert_eq!(site.events().await, [(1, 0)]);
        assert_eq!(site.ingest().await.events, 1);
        site.assert_verifies().await;
    }
}

#[tokio::test]
async fn a_version_hint_names_each_tables_current_metadata() {
    let site = Site::new();
    grow(&site, [1, 2]).await;
    for table in Table::ALL {
        let hint = site.inside(&format!("hypercore/{table}/metadata/version-hint.text"));
        let name = format!("/{}.metadata.json", fs::read_to_string(hint).unwrap());
        assert!(site.pointer(table).ends_with(&name), "{name}");
    }
}
