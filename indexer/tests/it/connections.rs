//! What a store's URL asks for is honoured or refused, never dropped.

use std::{io::ErrorKind, net::TcpListener};

use ledgerproof_services::connect_options;

use crate::support::Indexer;

const SELECT: [&str; 3] = ["sql", "served", "SELECT 1"];

#[test]
fn an_option_that_cannot_be_honoured_is_refused_before_any_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let served = |query: &str| {
        let url = format!("postgres://me:hunter2@{address}/db?{query}");
        Indexer::unconfigured().with("LEDGERPROOF_SERVED", &url)
    };
    let cases = [
        (served("channel_binding=require"), "channel_binding"),
        (served("require_auth=scram-sha-256"), "require_auth"),
        (served("sslmod=require"), "option sslmod"),
        (served("sslmode=required"), "required"),
        (served("ssl=true"), "option ssl"),
        (served("hunter2@host"), "percent-encode"),
        (served("").with("PGCHANNELBINDING", "require"), "PGCHANNELBINDING"),
        (served("").with("PGSSLMODE", "verify_full"), "PGSSLMODE"),
    ];
    for (indexer, why) in cases {
        let log = indexer.run(&SELECT).exits(2).logs(&["the served tier", why]).stderr;
        assert!(!log.contains("hunter2"), "{log}");
    }
    let lake = format!("http://me:hunter2@{address}/db?secure=true");
    let select = ["sql", "lake", "SELECT 1", "--lake", &lake];
    Indexer::unconfigured().run(&select).exits(2).logs(&["option secure"]);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

/// It only reads the URLs.
#[test]
fn off_loopback_tls_is_required_unless_the_url_says_otherwise() {
    let cases = [
        ("db.example/x", "Require"),
        ("192.0.2.1/x", "Require"),
        ("localhost/x?host=db.example", "Require"),
        ("localhost/x?hostaddr=192.0.2.1", "Require"),
        ("db.example/x?sslrootcert=ca.pem", "VerifyCa"),
        ("db.example/x?sslmode=require&sslrootcert=ca.pem", "VerifyCa"),
        ("db.example/x?SSLMode=verify-full", "VerifyFull"),
        ("db.example/x?sslmode=disable", "Disable"),
        ("localhost/x?channel_binding=prefer", "Prefer"),
        ("127.0.0.1/x", "Prefer"),
        ("[::1]/x", "Prefer"),
        ("db.example/x?host=/run/postgresql", "Prefer"),
    ];
    for (rest, expected) in cases {
        let options = connect_options(&format!("postgres://me@{rest}")).unwrap();
        assert_eq!(format!("{:?}", options.get_ssl_mode()), expected, "{rest}");
    }
}

/// The tests' server has no TLS. The resolver reads 127.1 as 127.0.0.1, and ledgerproof as a name.
#[test]
fn a_server_without_tls_is_used_only_on_loopback_or_by_choice() {
    let indexer = Indexer::new();
    let local = indexer.variable("LEDGERPROOF_SERVED").to_owned();
    let named = local.replace("@127.0.0.1:", "@127.1:");
    assert_ne!(named, local);
    let indexer = indexer.with("PGSSLMODE", "disable");
    let select = |url: &str| indexer.run(&[&SELECT[..], &["--served", url]].concat());
    select(&named).exits(2).logs(&["does not support TLS", "sslmode=disable"]);
    select(&format!("{local}?sslMode=require")).exits(2).logs(&["does not support TLS"]);
    select(&format!("{named}?sslmode=disable")).exits(0);

    let url = format!("{local}?application_name=a%20b&options=-c%20work_mem%3D7MB");
    let settings = "SELECT current_setting('application_name') a, current_setting('work_mem') b";
    let shown = indexer.ok(&["sql", "served", settings, "--format", "csv", "--served", &url]);
    assert_eq!(shown, "a,b\na b,7MB\n");
}
