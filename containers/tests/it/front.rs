//! ClickHouse's HTTP interface, as the client library and plain HTTP see it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use clickhouse::{Client, Compression, Row};
use ledgerproof_containers::testing::TestStores;
use serde::{Deserialize, Serialize};

use crate::support::{basic_auth, clickhouse, http, port, with_password};

#[derive(Row, Serialize, Deserialize, Debug, PartialEq)]
struct Item {
    id: u64,
    text: String,
}

/// A fresh database with a table `items`: the server's URL, the database's name and a client.
async fn items() -> (String, String, Client) {
    let url = TestStores::new().lake_url();
    let database = url.rsplit('/').next().unwrap().to_owned();
    clickhouse(&url).query(&format!("CREATE DATABASE {database}")).execute().await.unwrap();
    let client = clickhouse(&url).with_database(&database);
    let table = "CREATE TABLE items (id UInt64, text String, CONSTRAINT small CHECK id < 1000000)
                 ENGINE MergeTree ORDER BY id";
    client.query(table).execute().await.unwrap();
    (url, database, client.with_setting("async_insert", "0"))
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
        let client = items().await.2.with_compression(compression);
        insert(&client, &rows).await.unwrap();
        assert!(stored(&client).await == rows, "{compression:?}");
    }
}

#[tokio::test]
async fn an_insert_that_the_engine_refuses_is_an_error() {
    let (_, _, client) = items().await;
    let error = insert(&client, &[Item { id: 1_000_000, text: String::new() }]).await.unwrap_err();
    assert!(error.to_string().contains("VIOLATED_CONSTRAINT"), "{error}");
}

#[tokio::test]
async fn an_insert_whose_body_ends_early_stores_nothing() {
    let (url, database, client) = items().await;
    let mut stream = TcpStream::connect(("127.0.0.1", port(&url))).unwrap();
    let target = format!("/?database={database}&async_insert=0&query=INSERT+INTO+items+FORMAT+CSV");
    let headers = format!("{}Transfer-Encoding: chunked\r\n", basic_auth(&url));
    write!(stream, "POST {target} HTTP/1.1\r\n{headers}\r\n4\r\n1,a\n\r\n4\r\n2,").unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(stored(&client).await, []);
}

#[tokio::test]
async fn a_failure_in_mid_stream_reaches_the_client() {
    let failing = "SELECT throwIf(number = 500000, 'late') FROM numbers(600000)";
    let client = clickhouse(&TestStores::new().lake_url());
    let error = client.query(failing).fetch_all::<u8>().await.unwrap_err();
    assert!(error.to_string().contains("late"), "{error}");
}

#[tokio::test]
async fn parameters_arrive_unchanged() {
    let client = clickhouse(&TestStores::new().lake_url());
    for text in ["", "'; SELECT 1 --", "a\\tb\\", "\r\n--\r\n\t\0 ", "{text:String}?", "é😀"] {
        let query = client.query("SELECT {text:String}").param("text", text);
        assert_eq!(query.fetch_one::<String>().await.unwrap(), text);
    }
}

#[tokio::test]
async fn a_setting_holds_for_its_statement_alone() {
    let client = clickhouse(&TestStores::new().lake_url());
    let query = || client.query("SELECT toString(getSetting('log_comment'))");
    let comment = "it's a \\ `test`; é";
    let set = query().with_setting("log_comment", comment).fetch_one::<String>().await;
    assert_eq!(set.unwrap(), comment);
    assert_eq!(query().fetch_one::<String>().await.unwrap(), "");
}

#[test]
fn requests_get_a_servers_answers() {
    let url = TestStores::new().lake_url();
    let check = |request: &str, body: &[u8], status: u16, expected: &str| {
        let response = http(&url, request, &basic_auth(&url), body);
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{request}: {response}");
        assert!(response.contains(expected), "{request}: {response}");
        assert!(response.matches("DB::Exception").count() <= 1, "{request}: {response}");
    };
    check("POST /", b"SELECT hex('\xff\0\r\n')", 200, "FF000D0A\n");
    check("POST /?query=SELECT+hex('%FF')", b"", 200, "FF\n");
    check("POST /?param_p=%FF%5C%FE%5C%5C%FD", b"SELECT hex({p:String})", 200, "FF5CFE5CFD\n");
    check("POST /?query=SELECT", b"6 * 7 AS n FORMAT JSONEachRow", 200, "{\"n\":42}");
    check("POST /", b"SELECT 'a;b';", 200, "a;b\n");
    check("GET /?query=SELECT+6*7", b"", 200, "42\n");
    check("GET /?readonly=0&query=CREATE+DATABASE+never", b"", 500, "READONLY");
    check("POST /", b"SELECT 1; SELECT 2", 400, "Multi-statements");
    check("POST /", b"", 400, "SYNTAX_ERROR");
    check("POST /", b"SELECT `\xff`", 404, "UNKNOWN_IDENTIFIER");
    check("POST /", b"DROP TABLE absent.absent", 404, "UNKNOWN_DATABASE");
    check("POST /?database=absent", b"SELECT 1", 404, "UNKNOWN_DATABASE");
    check("POST /?no_such_setting=1", b"SELECT 1", 404, "UNKNOWN_SETTING");
    check("POST /?decompress=1", b"SELECT 1", 500, "CANNOT_READ_ALL_DATA");
}

#[tokio::test]
async fn wrong_or_missing_credentials_are_refused() {
    let url = TestStores::new().lake_url();
    let wrong = with_password(&url, "wrong");
    for client in [clickhouse(&wrong), clickhouse(&url).with_user("stranger")] {
        let error = client.query("SELECT 1").execute().await.unwrap_err();
        assert!(error.to_string().contains("AUTHENTICATION_FAILED"), "{error}");
    }
    for headers in [basic_auth(&wrong), "Authorization: Basic é\r\n".into(), String::new()] {
        for request in ["POST /?query=SELECT+1", "GET /?query=SELECT+1"] {
            let response = http(&url, request, &headers, b"");
            assert!(response.contains("X-ClickHouse-Exception-Code"), "{response}");
        }
    }
}
