//! A user's stack. Servers are slow to start, so each test follows one home through several steps.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use ledgerproof_containers::Service::{Bucket, Lake, Served};
use ledgerproof_containers::testing::eventually;
use ledgerproof_containers::{Endpoints, Service, Stack, StackError};

use crate::support::{Home, clickhouse, http, is_listening, port, postgres, with_password};

fn urls(endpoints: &Endpoints) -> Vec<&str> {
    let bucket = endpoints.bucket.as_ref().map(|bucket| &bucket.url);
    endpoints.lake.iter().chain(&endpoints.served).chain(bucket).map(String::as_str).collect()
}

#[test]
fn looking_at_or_stopping_an_unused_home_creates_nothing() {
    let home = Home::new();
    assert_eq!(home.stack.running().unwrap(), Endpoints::default());
    home.stack.kill(Lake).unwrap();
    home.stack.down().unwrap();
    assert!(!home.path.exists());
}

#[tokio::test]
async fn acknowledged_rows_survive_a_crash_a_recycled_pid_and_a_taken_port() {
    let home = Home::new();
    let before = home.stack.up(&[Lake, Served]).unwrap();
    assert_eq!((&before.started, &before.bucket), (&vec![Lake, Served], &None));
    let lake = before.lake.unwrap();
    let served = before.served.unwrap();
    for statement in [
        "CREATE DATABASE kept",
        "CREATE TABLE kept.rows (text String) ENGINE MergeTree ORDER BY text",
        "INSERT INTO kept.rows SETTINGS async_insert = 0 VALUES ('lake')",
    ] {
        clickhouse(&lake).query(statement).execute().await.unwrap();
    }
    postgres(&served, "CREATE TABLE kept AS SELECT 'served' AS text").await.unwrap();

    home.stack.kill(Lake).unwrap();
    home.stack.kill(Served).unwrap();
    assert_eq!(home.stack.running().unwrap(), Endpoints::default());
    let mut unrelated = Command::new("sleep").arg("600").spawn().unwrap();
    let pid_file = home.path.join("stack/served/data/postmaster.pid");
    let stale = fs::read_to_string(&pid_file).unwrap();
    fs::write(pid_file, format!("{}\n{}", unrelated.id(), stale.split_once('\n').unwrap().1))
        .unwrap();
    // If this fails, something else has taken the port, which serves as well.
    let _occupied = TcpListener::bind(("127.0.0.1", port(&lake)));
    home.stack.down().unwrap();

    let after = home.stack.up(&[Lake, Served]).unwrap();
    assert!(is_listening(after.lake_tcp.as_ref().unwrap()));
    assert_eq!(after.started, [Lake, Served]);
    let moved = after.lake.unwrap();
    assert_ne!(port(&moved), port(&lake));
    let kept = clickhouse(&moved).query("SELECT text FROM kept.rows").fetch_one::<String>().await;
    assert_eq!(kept.unwrap(), "lake");
    let kept = postgres(&after.served.unwrap(), "SELECT text FROM kept").await;
    assert_eq!(kept.unwrap().unwrap(), "served");
    assert_eq!(unrelated.try_wait().unwrap(), None);
    unrelated.kill().unwrap();
    unrelated.wait().unwrap();
}

#[tokio::test]
async fn callers_at_once_share_one_set_of_protected_servers_until_down() {
    let home = Home::new();
    let calls = thread::scope(|scope| {
        let callers = [(); 3].map(|()| scope.spawn(|| Stack::at(&home.path).up(&Service::ALL)));
        callers.map(|caller| caller.join().unwrap().unwrap())
    });
    let running = home.stack.running().unwrap();
    assert_eq!(urls(&running).len(), 3);
    assert!(calls.iter().all(|call| urls(call) == urls(&running)));
    assert_eq!(
        calls.iter().flat_map(|call| call.started.clone()).collect::<Vec<_>>(),
        Service::ALL
    );
    assert_eq!(home.stack.up(&[Served]).unwrap(), running);

    let served = running.served.as_ref().unwrap();
    let settings = "SELECT concat_ws(' ', datname, pg_encoding_to_char(encoding), datcollate,
                           current_setting('listen_addresses'), current_setting('fsync'))
                    FROM pg_database WHERE datname = current_database()";
    assert_eq!(
        postgres(served, settings).await.unwrap().unwrap(),
        "ledgerproof UTF8 C 127.0.0.1 on"
    );
    let refusal = postgres(&with_password(served, "wrong"), "SELECT ''").await.unwrap_err();
    assert!(refusal.to_string().contains("password authentication failed"), "{refusal}");
    assert!(http(&running.bucket.as_ref().unwrap().url, "GET /", "", b"").contains("AccessDenied"));
    check_passwords_are_private(&home, &running);
    // A port that is open on every interface could not be bound on another address of this machine.
    #[cfg(target_os = "linux")]
    for url in urls(&running).into_iter().chain(running.lake_tcp.as_deref()) {
        TcpListener::bind(("127.0.0.2", port(url))).unwrap();
    }

    home.stack.down().unwrap();
    assert_eq!(home.stack.running().unwrap(), Endpoints::default());
    assert!(!urls(&running).into_iter().any(is_listening));

    fs::remove_file(home.path.join("stack/served/credentials.json")).unwrap();
    assert!(matches!(home.stack.up(&[Served]), Err(StackError::CredentialsLost(_))));
}

fn check_passwords_are_private(home: &Home, running: &Endpoints) {
    let processes = Command::new("ps").args(["-Aww", "-o", "args"]).output().unwrap().stdout;
    let processes = String::from_utf8_lossy(&processes);
    assert!(processes.contains("my home"));
    for service in ["lake", "served", "bucket"] {
        let folder = home.path.join("stack").join(service);
        let file = folder.join("credentials.json");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        let credentials: serde_json::Value =
            serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        let log = fs::read_to_string(folder.join("server.log")).unwrap();
        for public in [&*processes, &log, &format!("{running:?}")] {
            assert!(!public.contains(credentials["password"].as_str().unwrap()), "{service}");
        }
    }
}

#[test]
fn a_server_that_cannot_start_is_named_with_its_log() {
    let home = Home::new();
    fs::create_dir_all(home.path.join("stack/lake")).unwrap();
    fs::write(home.path.join("stack/lake/data"), "not a folder").unwrap();
    let error = home.stack.up(&[Lake]).unwrap_err().to_string();
    assert!(error.contains("ClickHouse did not start") && error.contains("File exists"), "{error}");
}

#[test]
fn deleting_the_home_stops_its_servers() {
    let home = Home::new();
    let url = home.stack.up(&[Bucket]).unwrap().bucket.unwrap().url;
    eventually("the home is deleted", || (fs::remove_dir_all(&home.path).is_ok()).then_some(()));
    eventually("MinIO stops", || (!is_listening(&url)).then_some(()));
}
