//! Which failures of a store are waited out, and which end a command at once.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{http::StatusCode, response::IntoResponse};
use ledgerproof_containers::testing::TestStores;
use ledgerproof_services::{ClickHouse, Postgres, Transient};
use tokio::runtime::Runtime;

use super::{as_user, proxy};
use crate::support::{Indexer, text};

const SELECT: [&str; 3] = ["sql", "lake", "SELECT 1"];

#[tokio::test]
async fn only_errors_that_may_pass_are_transient() {
    let stores = TestStores::new();
    let lake = ClickHouse::new(&stores.lake_url()).unwrap().connect().await.unwrap();
    let lake = lake.with_setting("allow_custom_error_code_in_throwif", "1");
    // Too many parts, a timeout, too many queries; a missing grant, a syntax error.
    for (code, expected) in [(252, true), (159, true), (202, true), (497, false), (62, false)] {
        let error = lake.execute(&format!("SELECT throwIf(1, '', toInt32({code}))")).await;
        assert_eq!(error.unwrap_err().is_transient(), expected, "{code}");
    }
    let served = Postgres::new(&stores.served_url()).unwrap();
    // A deadlock, too many connections, a shutdown; a missing grant, a duplicate key.
    for (code, expected) in
        [("40P01", true), ("53300", true), ("57P01", true), ("42501", false), ("23505", false)]
    {
        let raise = format!("DO $$ BEGIN RAISE SQLSTATE '{code}'; END $$");
        let error = served.run(&raise, &mut Vec::new()).await.unwrap_err();
        assert_eq!(error.is_transient(), expected, "{code}");
    }
}

#[test]
fn a_service_that_is_waking_is_waited_for() {
    let indexer = Indexer::new();
    let runtime = Runtime::new().unwrap();
    let is_awake = Arc::new(AtomicBool::new(false));
    let server = indexer.variable("LEDGERPROOF_LAKE").to_owned();
    let awake = is_awake.clone();
    let idle = proxy::start(&runtime, indexer.variable("LEDGERPROOF_LAKE"), move |statement| {
        let server = server.clone();
        let is_awake = awake.load(Ordering::Relaxed);
        async move {
            if !is_awake {
                return (StatusCode::SERVICE_UNAVAILABLE, "no healthy upstream").into_response();
            }
            statement.send(&server).await
        }
    });
    let mut command = indexer.spawn(&[&SELECT[..], &["--lake", &idle]].concat());
    command.wait_for_log("no healthy upstream; waiting");
    is_awake.store(true, Ordering::Relaxed);
    command.wait().exits(0);
}

#[test]
fn a_wrong_address_or_password_is_not_waited_for() {
    let indexer = Indexer::new();
    let runtime = Runtime::new().unwrap();
    let lake = indexer.variable("LEDGERPROOF_LAKE");
    let website = proxy::start(&runtime, lake, |_| async { StatusCode::NOT_FOUND.into_response() });
    // Bound, and not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = closed.local_addr().unwrap();
    for (store, url, status, why) in [
        ("lake", website, 2, "404"),
        ("lake", as_user(lake, "ledgerproof"), 2, "AUTHENTICATION_FAILED"),
        ("lake", format!("http://{closed}"), 3, "refused"),
        ("served", as_user(indexer.variable("LEDGERPROOF_SERVED"), "ledgerproof"), 2, "password"),
        ("served", format!("postgres://{closed}"), 3, "refused"),
    ] {
        let output = indexer.run(&["sql", store, "SELECT 1", &format!("--{store}"), &url]);
        let log = output.exits(status).logs(&[why]).stderr;
        assert!(!log.contains("waiting"), "{log}");
    }
}

#[test]
fn without_ca_roots_plain_connections_work_and_tls_says_what_is_missing() {
    let indexer = Indexer::new();
    let nothing = indexer.dir().join("nothing");
    fs::create_dir(&nothing).unwrap();
    let indexer = (indexer.with("SSL_CERT_DIR", &text(&nothing)))
        .with("SSL_CERT_FILE", &text(&nothing.join("absent.pem")));
    indexer.ok(&["migrate"]);
    let secure = indexer.variable("LEDGERPROOF_LAKE").replace("http:", "https:");
    indexer.run(&["migrate", "--lake", &secure]).exits(2).logs(&["no CA certificates"]);
}
