//! Another implementation of Iceberg reads what this one wrote.

use std::{env, fs, path::Path, process::Command};

use ledgerproof_containers::testing::TestStores;
use ledgerproof_hypercore::{Error, NodeFiles, Table, Warehouse};
use ledgerproof_services::s3::{self, Credentials};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::{
    corpus::node_output,
    support::{HOUR_10, ONE_BROKEN_LINE, Site, contract_folder, decode, lines},
};

/// Each table as pyiceberg sees it, after it has held the schema to the contract's.
fn read_back(site: &Site) -> Option<Value> {
    let Some(python) = env::var_os("LEDGERPROOF_PYICEBERG") else {
        eprintln!("SKIPPED: LEDGERPROOF_PYICEBERG does not name a Python with pyiceberg");
        return None;
    };
    let mut entries = WalkDir::new(site.folder.path()).into_iter().flatten();
    let catalog = entries.find(|entry| entry.file_name() == "catalog.db").unwrap();
    let mut properties = json!({"uri": format!("sqlite:///{}", catalog.path().display())});
    if let Some(keys) = &site.options.s3.credentials {
        properties["s3.endpoint"] = json!(site.options.s3.endpoint);
        properties["s3.region"] = json!(site.options.s3.region);
        properties["s3.access-key-id"] = json!(keys.access_key);
        properties["s3.secret-access-key"] = json!(keys.secret_key);
    }
    let mut command = Command::new(python);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/read_back.py"));
    command.env("CATALOG_PROPERTIES", properties.to_string());
    let output = command.env("AWS_EC2_METADATA_DISABLED", "true").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(serde_json::from_slice(&output.stdout).unwrap())
}

fn comparable(rows: &[Value]) -> Vec<String> {
    let mut rows = rows.to_vec();
    for row in &mut rows {
        for column in ["ingest_ts", "first_seen_at"] {
            row[column].take();
        }
    }
    let mut rows: Vec<_> = rows.iter().map(Value::to_string).collect();
    rows.sort();
    rows
}

/// Ingests the samples' first hour, then more of an open block and a bad line, and compares every value.
async fn check(site: &Site) {
    let samples = contract_folder().join("samples");
    for file in WalkDir::new(&samples).into_iter().flatten().filter(|it| it.file_name() == "10") {
        let name = file.path().strip_prefix(&samples).unwrap().to_str().unwrap();
        site.append(name, fs::read(file.path()).unwrap());
    }
    site.ingest().await;
    site.append(HOUR_10, lines([102]).replace("T09:00:00", "T10:00:00") + "oops\n");
    site.ingest().await;
    assert_eq!(site.findings().await, [ONE_BROKEN_LINE]);
    assert_eq!(site.ingest().await.commits, 0);

    let Some(mut tables) = read_back(site) else { return };
    for table in Table::ALL {
        let rows = tables[table.name()].as_object_mut().unwrap().remove("rows").unwrap();
        assert_eq!(comparable(rows.as_array().unwrap()), comparable(&decode(&site.files(), table)));
    }
    let expected = json!({
        "raw_book_diffs": {"count": 5, "late": 2, "partitions": ["hour"], "version": "1"},
        "order_statuses": {"count": 4, "late": 1, "partitions": ["day"], "version": "1"},
        "fills": {"count": 4, "late": 1, "partitions": ["hour"], "version": "1"},
        "block_info": {"count": 8, "late": 3, "partitions": ["day"], "version": "1"},
        "dead_letters": {"count": 1, "late": null, "partitions": [], "version": "1"},
    });
    assert_eq!(tables, expected);
}

#[tokio::test]
async fn it_reads_a_folder() {
    check(&Site::new()).await;
}

#[tokio::test]
async fn it_reads_minio() {
    let mut site = Site::new();
    let bucket = TestStores::new().s3();
    site.options.location = format!("s3://{}/some/prefix/", bucket.bucket);
    site.options.s3.endpoint = Some(bucket.url);
    site.options.s3.region = Some("us-east-1".into());
    site.options.s3.credentials =
        Some(Credentials { access_key: bucket.access_key, secret_key: bucket.secret_key });
    let error = Warehouse::create(&site.options).await.err().unwrap();
    assert!(matches!(&error, Error::Usage(why) if why.ends_with("no such bucket")), "{error}");

    let client = s3::client(&site.options.s3).await.unwrap();
    client.create_bucket().bucket(bucket.bucket).send().await.unwrap();
    check(&site).await;

    // The default catalog lies under the home, which a container loses.
    fs::remove_dir_all(&site.options.home).unwrap();
    site.append(HOUR_10, lines([103]));
    assert_eq!(site.ingest().await.events, 1);
    assert_eq!(site.findings().await, [ONE_BROKEN_LINE]);
}

#[tokio::test]
async fn it_counts_the_real_captures() {
    let Some(corpus) = node_output() else { return };
    let site = Site::new();
    let added = site.ingest_from(NodeFiles::find(&corpus).unwrap()).await;
    // Two nodes wrote the same blocks, one in each mode. Each event is stored once.
    let expected = [140 + 1332, 7769 + 41_592, 4 + 22];
    assert_eq!((added.events, added.dead_letters), (expected.iter().sum::<u64>(), 0));
    let streamed = corpus.join("order_statuses/node_order_statuses_streaming");
    let report = site.verify(&NodeFiles::find(&streamed).unwrap()).await;
    assert!(report.ok(), "{report}");

    let Some(tables) = read_back(&site) else { return };
    let counts = ["raw_book_diffs", "order_statuses", "fills"].map(|name| &tables[name]["count"]);
    assert_eq!(counts, expected);
}
