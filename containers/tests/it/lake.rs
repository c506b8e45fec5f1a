//! The lake's server, as its clients see it.

use std::process::Command;
use std::{env, fs};

use clickhouse::{Client, Compression, Row};
use ledgerproof_containers::Service::{Bucket, Lake};
use ledgerproof_containers::installed_postgres_program;
use ledgerproof_containers::testing::{TestStores, eventually};
use serde::{Deserialize, Serialize};

use crate::support::{Home, basic_auth, clickhouse, http, with_password};

#[derive(Row, Serialize, Deserialize, Debug, PartialEq)]
struct Item {
    id: u64,
    text: String,
}

/// A client of a fresh database with a table `items`.
async fn items() -> Client {
    let url = TestStores::new().lake_url();
    let database = url.rsplit('/').next().unwrap().to_owned();
    clickhouse(&url).query(&format!("CREATE DATABASE {database}")).execute().await.unwrap();
    let client = clickhouse(&url).with_database(&database);
    let table = "CREATE TABLE items (id UInt64, text String, CONSTRAINT small CHECK id < 1000000)
                 ENGINE MergeTree ORDER BY id";
    client.query(table).execute().await.unwrap();
    client.with_setting("async_insert", "0")
}

async fn insert(client: &Client, rows: &[Item]) -> clickhouse::error::Result<()> {
    let mut insert = client.insert::<Item>("items").await?;
    for row in rows {
        insert.write(row).await?;
    }
    insert.end().await
}

async fn stored(client: &Client) -> Vec<Item> {
    client.query("SELECT id, text FROM items ORDER BY id").fetch_all().await.unwrap()
}

#[tokio::test]
async fn rows_of_many_blocks_come_back_as_sent_compressed_or_not() {
    let rows: Vec<_> = (0..70_000).map(|id| Item { id, text: format!("é\0\r\n;{id}") }).collect();
    for compression in [Compression::None, Compression::Lz4] {
        let client = items().await.with_compression(compression);
        insert(&client, &rows).await.unwrap();
        assert!(stored(&client).await == rows, "{compression:?}");
    }
}

#[tokio::test]
async fn an_insert_that_the_engine_refuses_is_an_error() {
    let client = items().await;
    let error = insert(&client, &[Item { id: 1_000_000, text: String::new() }]).await.unwrap_err();
    assert!(error.to_string().contains("VIOLATED_CONSTRAINT"), "{error}");
}

#[tokio::test]
async fn a_failure_in_mid_stream_reaches_the_client() {
    let failing = "SELECT throwIf(number = 500000, 'late') FROM numbers(600000)";
    let client = clickhouse(&TestStores::new().lake_url());
    let error = client.query(failing).fetch_all::<u8>().await.unwrap_err();
    assert!(error.to_string().contains("late"), "{error}");
}

#[tokio::test]
async fn the_local_server_demands_its_password_and_has_no_file_tables() {
    let home = Home::new();
    let url = home.stack.up(&[Lake]).unwrap().lake.unwrap();
    let wrong = with_password(&url, "wrong");
    for client in [clickhouse(&wrong), clickhouse(&url).with_user("stranger")] {
        let error = client.query("SELECT 1").execute().await.unwrap_err();
        assert!(error.to_string().contains("AUTHENTICATION_FAILED"), "{error}");
    }
    // With no credentials a request is from `default`, the user that holds the ports open.
    for headers in [basic_auth(&wrong), String::new()] {
        for request in ["POST /?query=SELECT+1", "GET /?query=SELECT+1&session_id=a"] {
            let response = http(&url, request, &headers, b"");
            assert!(response.contains("\r\nX-ClickHouse-Exception-Code: "), "{response}");
        }
    }
    for statement in [
        "SELECT * FROM file('credentials.json', LineAsString)",
        "SELECT * FROM default.`credentials.json`",
        "INSERT INTO FUNCTION file('written.csv') SELECT 1",
    ] {
        let error = clickhouse(&url).query(statement).execute().await.unwrap_err();
        assert!(error.to_string().contains("ACCESS_DENIED"), "{statement}: {error}");
    }
}

#[tokio::test]
async fn pythons_clients_connect_over_http_and_tcp() {
    let Some(python) = env::var_os("LEDGERPROOF_CLICKHOUSE_CLIENTS") else {
        return eprintln!(
            "SKIPPED: LEDGERPROOF_CLICKHOUSE_CLIENTS does not name a Python with them"
        );
    };
    let home = Home::new();
    let endpoints = home.stack.up(&[Lake]).unwrap();
    let url = endpoints.lake.unwrap();
    clickhouse(&url).query("CREATE DATABASE ledgerproof").execute().await.unwrap();
    let output = Command::new(python)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients.py"))
        .envs([("HTTP_URL", url), ("TCP_URL", endpoints.lake_tcp.unwrap())])
        .env("no_proxy", "*")
        .output()
        .unwrap();
    let rows = "[('by HTTP',), ('by TCP',)]";
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("{rows}\n{rows}\nledgerproof:wrong is refused\ndefault is refused\n"),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Release 0.1.0 opened the data with `connect`, which this script does too.
const FIRST_RELEASES_ENGINE: &str = "
import fcntl, os, sys, time
from chdb import _chdb
lock = open('server.lock', 'w')
fcntl.lockf(lock, fcntl.LOCK_EX)
os.mkdir('data')
os.chdir('data')
connection = _chdb.connect('.')
connection.query('CREATE DATABASE ledgerproof')
connection.query('CREATE TABLE ledgerproof.kept (n UInt64) ENGINE MergeTree ORDER BY n')
connection.query('INSERT INTO ledgerproof.kept SELECT * FROM numbers(2)')
open('../ready', 'w')
time.sleep(600)
";

#[tokio::test]
async fn a_lake_of_the_first_release_is_left_running_and_opens_whole_after_a_restart() {
    let home = Home::new();
    // Starting any server installs the programs.
    home.stack.up(&[Bucket]).unwrap();
    let python = installed_postgres_program("psql", 18).unwrap().with_file_name("python3");
    let folder = home.path.join("stack/lake");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("credentials.json"), r#"{"port":0,"password":"released"}"#).unwrap();
    let mut old = Command::new(python)
        .args(["-c", FIRST_RELEASES_ENGINE])
        .current_dir(&folder)
        .spawn()
        .unwrap();
    eventually("the old engine has written", || {
        assert_eq!(old.try_wait().unwrap(), None);
        home.stack.running().unwrap().lake
    });

    let running = home.stack.up(&[Lake]).unwrap();
    assert_eq!((running.started, running.lake_tcp), (vec![], None));
    home.stack.down().unwrap();
    old.wait().unwrap();

    let restarted = home.stack.up(&[Lake]).unwrap();
    assert!(restarted.lake_tcp.unwrap().contains(":released@"));
    let count = "SELECT count() FROM ledgerproof.kept";
    let rows = clickhouse(&restarted.lake.unwrap()).query(count).fetch_one::<u64>().await;
    assert_eq!(rows.unwrap(), 2);
}
