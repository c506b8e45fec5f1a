use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use ledgerproof_containers::Stack;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use url::Url;

/// An awkwardly named home, in a folder that only its owner can enter.
pub(crate) struct Home {
    pub(crate) stack: Stack,
    pub(crate) path: PathBuf,
    _parent: TempDir,
}

impl Home {
    pub(crate) fn new() -> Self {
        let parent = TempDir::new().unwrap();
        fs::set_permissions(&parent, Permissions::from_mode(0o700)).unwrap();
        let path = parent.path().join("it's my home? é");
        Self { stack: Stack::at(&path), path, _parent: parent }
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.stack.down().unwrap();
    }
}

pub(crate) fn port(url: &str) -> u16 {
    Url::parse(url).unwrap().port().unwrap()
}

pub(crate) fn is_listening(url: &str) -> bool {
    TcpStream::connect(("127.0.0.1", port(url))).is_ok()
}

pub(crate) fn with_password(url: &str, password: &str) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_password(Some(password)).unwrap();
    url.into()
}

/// A client of the server that `url` names, in no database.
pub(crate) fn clickhouse(url: &str) -> clickhouse::Client {
    let url = Url::parse(url).unwrap();
    clickhouse::Client::default()
        .with_url(url.origin().ascii_serialization())
        .with_user(url.username())
        .with_password(url.password().unwrap())
}

/// Runs a statement, and returns its first value.
pub(crate) async fn postgres(url: &str, statement: &str) -> sqlx::Result<Option<String>> {
    let mut connection = PgConnection::connect(url).await?;
    sqlx::query_scalar(AssertSqlSafe(statement)).fetch_optional(&mut connection).await
}

pub(crate) fn basic_auth(url: &str) -> String {
    let url = Url::parse(url).unwrap();
    let token = BASE64_STANDARD.encode(format!("{}:{}", url.username(), url.password().unwrap()));
    format!("Authorization: Basic {token}\r\n")
}

/// Sends bytes that no client library would, and returns the whole response.
pub(crate) fn http(url: &str, request: &str, headers: &str, body: &[u8]) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port(url))).unwrap();
    let fixed = format!("Host: localhost\r\nConnection: close\r\nContent-Length: {}", body.len());
    let head = format!("{request} HTTP/1.1\r\n{headers}{fixed}\r\n\r\n");
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    String::from_utf8_lossy(&response).into_owned()
}
