//! `backup` and `restore`, by the manual's own commands.

use std::{
    env, fs, os::unix::fs::PermissionsExt, path::Path, process::Command, thread, time::Duration,
};

use ledgerproof_containers::{
    Stack,
    testing::{TestStores, eventually},
};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::proxy;
use crate::{
    mirror::hasura::Hasura,
    support::{Indexer, Process, object_key, text},
};

const MANUAL: &str = include_str!("../../../../docs/backup.md");
const LEDGERS: u32 = 80;

/// Runs a block of the manual in the test's folder.
fn shell(indexer: &Indexer, script: &str, new: &TestStores) -> Process {
    let ours = indexer.command(&[]);
    let folder = Path::new(ours.get_program()).parent().unwrap();
    let mut shell = Command::new("sh");
    for (name, _) in ours.get_envs().filter(|(_, value)| value.is_none()) {
        shell.env_remove(name);
    }
    shell.env("PATH", format!("{}:{}", text(folder), env::var("PATH").unwrap()));
    shell.envs([("NEW_LAKE", new.lake_url()), ("NEW_SERVED", new.served_url())]);
    shell.args(["-ec", script]).current_dir(indexer.dir());
    Process::start(shell)
}

/// Mirrors a row and a change of it. Returns the mirror's database.
fn fill_mirror(indexer: &Indexer, api: &Hasura, new: &TestStores) -> String {
    api.world().create("Transfer", &[("value", "numeric")]);
    api.world().table("Transfer").put(json!(["t", "1"]));
    indexer.ok(&["mirror", "init", &api.url, "--out", "mirror.toml"]);
    let database = format!("{}_mirror", new.s3().bucket);
    let file = fs::read_to_string(indexer.dir().join("mirror.toml")).unwrap();
    indexer.write("mirror.toml", file.replace("\"mirror\"", &format!("\"{database}\"")));
    indexer.ok(&["mirror", "sync"]);
    api.world().table("Transfer").set("t", "value", "2");
    indexer.ok(&["mirror", "reconcile", "--write"]);
    database
}

#[test]
fn a_backup_beside_a_follower_restores_to_a_new_home_and_to_servers() {
    let blocks = MANUAL.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let [copy_both, to_a_home, to_servers] = blocks.collect::<Vec<_>>().try_into().unwrap();
    let indexer = Indexer::unconfigured();
    let new = TestStores::new();
    let chain = indexer.generate(LEDGERS);
    indexer.ok(&["ingest", &chain, "--to", "1027", "--watch", "native", "--source", "sdex,sep41"]);
    indexer.sql("served", "INSERT INTO fx_rates VALUES ('2026-01-02', 'USD', 1.25)");
    let runtime = Runtime::new().unwrap();
    let api = runtime.block_on(Hasura::start());
    let mirror = fill_mirror(&indexer, &api, &new);

    let live = indexer.dir().join("live");
    let publish = |name: &str| {
        fs::create_dir_all(live.join(name).parent().unwrap()).unwrap();
        fs::hard_link(Path::new(&chain).join(name), live.join(name)).unwrap();
    };
    publish(".config.json");
    (1024..=1028).for_each(|ledger| publish(&object_key(ledger)));
    let follower = indexer.spawn(&["ingest", "live", "--follow", "--poll-ms", "20"]);
    let newest = || indexer.sql("served", "SELECT max(ledger) FROM ledgers")[0]["max"].take();
    eventually("the follower is at the tip", || (newest() == 1028).then_some(()));
    let mut backup = shell(&indexer, copy_both, &new);
    for ledger in 1029..1024 + LEDGERS {
        if !backup.is_running() {
            break;
        }
        publish(&object_key(ledger));
        thread::sleep(Duration::from_millis(50));
    }
    let printed = backup.wait().exits(0).stdout;
    assert!(printed.contains(&format!("the lake, the mirror {mirror}")), "{printed}");
    follower.terminate().exits(0);

    // A database that has only been looked at is still empty.
    let lake = new.lake_url();
    let served = new.served_url();
    let on_servers = ["--lake", &lake, "--served", &served];
    indexer.ok(&[&["status"], &on_servers[..]].concat());
    indexer.ok(&["ingest", &chain]);
    for (script, flags) in [(to_a_home, &["--home", "restored"][..]), (to_servers, &on_servers)] {
        shell(&indexer, script, &new).wait().exits(0);
        let restored = |args: &[&str]| indexer.ok(&[args, flags].concat());
        for (store, sql) in [
            ("served", "SELECT source, enabled, settings FROM sources ORDER BY 1".to_owned()),
            ("served", "SELECT * FROM fx_rates".to_owned()),
            ("lake", format!("SELECT * FROM {mirror}.raw_entities ORDER BY version")),
            ("lake", format!("SELECT * FROM {mirror}.transfer")),
        ] {
            let select = ["sql", store, &sql, "--format", "jsonl"];
            assert_eq!(restored(&select), indexer.ok(&select));
            assert_ne!(restored(&select), "");
        }
        restored(&["mirror", "sync"]);
        restored(&["mirror", "check"]);
        restored(&["ingest", &chain]);
        assert_eq!(restored(&["digest"]), indexer.digest());
    }

    refusals_write_nothing(&indexer, &new);
    for home in [".ledgerproof", "restored"] {
        Stack::at(&indexer.dir().join(home)).down().unwrap();
    }
}

#[test]
fn a_backup_waits_for_a_lake_that_trails_the_served_tier() {
    let indexer = Indexer::new();
    let chain = indexer.generate(4);
    indexer.ok(&["ingest", &chain, "--to", "1026"]);
    let runtime = Runtime::new().unwrap();
    let server = indexer.variable("LEDGERPROOF_LAKE").to_owned();
    let released = CancellationToken::new();
    let gate = released.clone();
    let slow_lake = proxy::start(&runtime, &server.clone(), move |statement| {
        let server = server.clone();
        let gate = gate.clone();
        async move {
            if statement.sql().starts_with("INSERT INTO ledgers") {
                gate.cancelled().await;
            }
            statement.send(&server).await
        }
    });
    let _follower = indexer.spawn(&["ingest", &chain, "--follow", "--lake", &slow_lake]);
    let newest = || indexer.sql("served", "SELECT max(ledger) FROM ledgers")[0]["max"].take();
    eventually("the served tier is at the tip", || (newest() == 1027).then_some(()));

    let mut backup = indexer.spawn(&["backup", "copy"]);
    backup.wait_for_log("waiting for the lake to get 1027");
    released.cancel();
    backup.wait().exits(0);
    let restored = Indexer::new();
    restored.ok(&["restore", &text(&indexer.dir().join("copy")), "--skip-mirrors"]);
    restored.ok(&["verify"]);
}

fn refusals_write_nothing(indexer: &Indexer, full: &TestStores) {
    let empty = Indexer::new();
    let backup = indexer.dir().join("backups/monday");
    let restore = |flags: &[&str]| empty.run(&[&["restore", &text(&backup)], flags].concat());
    restore(&["--served", &full.served_url()]).exits(2).logs(&["the served tier has rows"]);
    restore(&["--lake", &full.lake_url()]).exits(2).logs(&["the lake has rows"]);
    restore(&[]).exits(2).logs(&["--skip-mirrors"]);
    indexer.run(&["backup", &text(&backup)]).exits(2).logs(&["is not empty"]);
    empty.run(&["restore", "."]).exits(2).logs(&["not a finished backup"]);
    let file = backup.join("table-0.native.zst");
    let whole = fs::read(&file).unwrap();
    let mut changed = whole.clone();
    changed[whole.len() / 2] ^= 1;
    fs::write(&file, changed).unwrap();
    restore(&["--skip-mirrors"]).exits(1).logs(&["table-0.native.zst"]);

    fs::write(&file, whole).unwrap();
    restore(&["--skip-mirrors"]).exits(0);
    empty.ok(&["verify"]);
}

#[test]
fn a_mistyped_database_gives_no_backup_and_a_backup_is_private() {
    let indexer = Indexer::new();
    let backup = |flags: &[&str]| indexer.run(&[&["backup", "copy"], flags].concat());
    backup(&["--lake", "none"]).exits(2).logs(&["the stores are empty"]);
    indexer.ok(&["ingest", &indexer.generate(2)]);
    let mistyped = TestStores::new();
    backup(&["--lake", &mistyped.lake_url()]).exits(2).logs(&["check --lake"]);
    backup(&["--served", &mistyped.served_url()]).exits(2).logs(&["check --served"]);

    let folder = indexer.dir().join("copy");
    fs::create_dir(&folder).unwrap();
    backup(&["--lake", "none"]).exits(0);
    assert_eq!(fs::metadata(folder).unwrap().permissions().mode() & 0o777, 0o700);
}
