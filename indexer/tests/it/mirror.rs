//! `mirror`, against the feed's own GraphQL server.

#[path = "../../../feeds/mirror/tests/hasura/mod.rs"]
pub(crate) mod hasura;

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
};

use axum::response::IntoResponse;
use ledgerproof_containers::testing::eventually;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use self::hasura::Hasura;
use crate::support::{Indexer, Output};

struct Site {
    indexer: Indexer,
    api: Hasura,
    _runtime: Runtime,
}

impl Site {
    /// Thirty transfers behind a token, and the file that `init` writes for them.
    fn new() -> Self {
        let runtime = Runtime::new().unwrap();
        let api = runtime.block_on(Hasura::start());
        api.world().token = Some("right".to_owned());
        api.world().create("Transfer", &[("blockNumber", "Int!"), ("value", "numeric")]);
        for row in 0..30 {
            api.world().table("Transfer").put(json!([format!("t{row}"), row, "1"]));
        }
        let indexer = Indexer::new().with("LEDGERPROOF_MIRROR_TOKEN", "right");
        let site = Self { indexer, api, _runtime: runtime };
        site.run(&format!("init {} --out mirror.toml", site.api.url)).exits(0);
        site.edit("\"mirror\"", &format!("\"{}\"\nlease_seconds = 2", site.database()));
        site.edit("requests_per_second = 10", "requests_per_second = 1000");
        site
    }

    fn database(&self) -> String {
        format!("{}_mirror", self.indexer.variable("LEDGERPROOF_LAKE").rsplit('/').next().unwrap())
    }

    fn edit(&self, old: &str, new: &str) {
        let file = fs::read_to_string(self.indexer.dir().join("mirror.toml")).unwrap();
        self.indexer.write("mirror.toml", file.replace(old, new));
    }

    fn run(&self, line: &str) -> Output {
        self.indexer.run(&["mirror"].into_iter().chain(line.split(' ')).collect::<Vec<_>>())
    }

    fn json(&self, line: &str, code: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --format json")).exits(code).stdout)
            .unwrap()
    }
}

#[test]
fn a_mirror_is_synced_checked_and_mended() {
    let site = Site::new();
    site.run(&format!("init {} --out mirror.toml", site.api.url)).exits(2).logs(&["exists"]);
    assert_eq!(
        site.run("sync --mirror mirror.toml").exits(0).stdout,
        "Transfer  30 read, 30 written, 0 deleted\n"
    );
    assert!(
        site.run("status")
            .exits(0)
            .stdout
            .starts_with("The source is advancing; the mirror is not behind.")
    );

    site.api.world().table("Transfer").set("t3", "value", "2");
    let mend = site.json("check", 1)["gates"][2]["findings"][0]["mend"].take();
    assert_eq!(mend, "ledgerproof mirror repair --entity Transfer --blocks 3:3 --write");
    assert!(
        site.run("repair --entity Transfer --blocks 3:3").exits(0).stdout.contains("1 to write")
    );
    site.run("check --blocks 3:3").exits(1);
    site.run("repair --entity Transfer --blocks 3:3 --write").exits(0);

    site.api.world().table("Transfer").retain(|row| row[1].as_u64() < Some(5));
    assert!(site.run("reconcile --write").exits(1).stdout.contains("refused a mass deletion"));
    assert_eq!(
        site.json("reconcile --write --allow-mass-deletion", 0)["entities"][0]["deleted"],
        25
    );
    site.run("reprocess --entity transfer --write").exits(0);
    assert!(site.run("check --format junit").exits(0).stdout.contains("<testsuites"));
    let sql = format!(
        "SELECT value FROM {}.transfer WHERE block_number >= 3 ORDER BY id",
        site.database()
    );
    assert_eq!(site.indexer.sql("lake", &sql), [json!({ "value": "2" }), json!({ "value": "1" })]);
}

#[test]
fn a_killed_follower_is_succeeded_and_a_stopped_one_lets_go() {
    let site = Site::new();
    let follow = |block: u64| {
        site.api.world().advance_to(block);
        site.api.world().table("Transfer").put(json!([format!("new{block}"), block, "1"]));
        let follower = site.indexer.spawn(&["mirror", "sync", "--follow"]);
        eventually("it has synced", || {
            let entity = site.json("status", 0)["entities"][0].take();
            (entity["block"] == block && entity["health"] == "current").then_some(())
        });
        follower
    };
    drop(follow(1001));
    follow(1002).terminate().exits(0);
    assert_eq!(site.json("status", 0)["has_writer"], false);
    assert_eq!(site.json("check", 0)["gates"][2]["checked"], 32);
}

#[test]
fn mistakes_have_their_own_exit_status_and_change_nothing() {
    let site = Site::new();
    for (line, says) in [
        ("init nonsense --out new.toml", "the URL is bad"),
        ("sync --mirror absent.toml", "cannot read absent.toml"),
        ("sync --token hunter2", "the source refused access"),
        ("sync --entity Tranfser", "It has Transfer"),
        ("sync --lake none", "needs ClickHouse"),
        ("repair --blocks 1:2 --write", "--entity"),
        ("repair --entity Transfer --write", "--blocks"),
        ("repair --entity Transfer --blocks 2:1", "LO is above HI"),
        ("reprocess --write", "--entity"),
    ] {
        assert!(!site.run(line).exits(2).logs(&[says]).stderr.contains("hunter2"));
    }
    site.api.world().intercept(|_, _| Some("<html>".into_response()));
    site.run("sync --follow").exits(2).logs(&["not a GraphQL endpoint"]);
    site.api.world().intercept(|_, _| Some(hasura::failure("unexpected", "database is down")));
    site.edit("workers", "attempts = 1\nworkers");
    site.run("sync").exits(3).logs(&["database is down"]);
    assert_eq!(site.json("status", 3)["source"], "unreachable");

    assert!(!site.indexer.dir().join("new.toml").exists());
    let sql = format!("SELECT name FROM system.databases WHERE name = '{}'", site.database());
    assert_eq!(site.indexer.sql("lake", &sql).len(), 0);
}

#[test]
fn only_its_owner_can_read_a_file_with_the_url() {
    let site = Site::new();
    let url = format!("{}?api_key=hunter2", site.api.url);
    let [empty, redirected] =
        ["empty.toml", "redirected.toml"].map(|name| site.indexer.write(name, ""));
    for path in [&empty, &redirected] {
        fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
    }
    for name in ["new.toml", "empty.toml"] {
        site.run(&format!("init {url} --out {name}")).exits(0);
    }
    let mut init = site.indexer.command(&["mirror", "init", &url]);
    assert!(init.stdout(File::create(&redirected).unwrap()).status().unwrap().success());
    for path in [site.indexer.dir().join("new.toml"), empty, redirected] {
        assert!(fs::read_to_string(&path).unwrap().contains("hunter2"));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_source_at_a_new_url_is_refused_until_it_is_adopted() {
    let site = Site::new();
    site.run("sync").exits(0);
    site.edit("/v1/graphql", "/v1/graphql?key=hunter2");
    for line in ["sync", "sync --follow", "status"] {
        let refused = site.run(line).exits(2).logs(&["belongs to another source", "mirror adopt"]);
        assert!(!refused.stderr.contains("hunter2"));
    }
    site.run("adopt").exits(0);
    site.run("sync").exits(0);
    site.run("check").exits(0);
}
