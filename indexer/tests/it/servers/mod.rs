//! Stores as they are in production: with users, shards, replicas, poolers and backups.

mod backup;
mod cluster;
mod faults;
mod grants;
mod lag;
mod pooler;
mod proxy;

use std::fs;

use ledgerproof_containers::{Endpoints, Service, Stack};
use tempfile::TempDir;
use url::Url;

const MANUAL: &str = include_str!("../../../../docs/servers.md");
const PASSWORD: &str = "PASSWORD";

/// The manual's block of SQL that opens with this comment.
fn documented_sql(comment: &str) -> &'static str {
    let (_, rest) = MANUAL.split_once(&format!("```sql\n-- {comment}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

/// A ClickHouse user with the grants that these statements give it. This server has no `CREATE USER`.
fn user_xml(name: &str, profile: &str, statements: &str, grantee: &str) -> String {
    let suffix = format!(" TO {grantee};");
    let grants = statements.lines().filter_map(|line| line.strip_suffix(&suffix));
    let grants: Vec<_> = grants.map(|grant| format!("<query>{grant}</query>")).collect();
    format!(
        "<{name}><password>{PASSWORD}</password><profile>{profile}</profile>\
         <grants>{}</grants></{name}>",
        grants.concat()
    )
}

fn as_user(url: &str, user: &str) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_username(user).unwrap();
    url.set_password(Some(PASSWORD)).unwrap();
    url.into()
}

/// Servers of one test's own, which stop when this is dropped.
struct OwnServers {
    stack: Stack,
    home: TempDir,
}

impl OwnServers {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        Self { stack: Stack::at(home.path()), home }
    }

    /// Adds a file to ClickHouse's `config.d` or `users.d`, for its next start.
    fn configure(&self, folder: &str, xml: &str) {
        let folder = self.home.path().join("stack/lake").join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("test.xml"), format!("<clickhouse>{xml}</clickhouse>")).unwrap();
    }

    fn up(&self, services: &[Service]) -> Endpoints {
        self.stack.up(services).unwrap()
    }
}

impl Drop for OwnServers {
    fn drop(&mut self) {
        _ = self.stack.down();
    }
}
