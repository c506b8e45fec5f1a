//! The served tier behind the real `PgBouncer`.

use std::{
    env,
    fs::{self, Permissions},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::Command,
};

use url::Url;

use crate::{
    api::Server,
    support::{Indexer, Process},
};

/// Starts the pooler with its default settings and these. Returns the URL that leads through it.
fn pooled(indexer: &Indexer, settings: &str) -> Option<(Process, String)> {
    let Some(program) = env::var_os("LEDGERPROOF_PGBOUNCER") else {
        eprintln!("SKIPPED: LEDGERPROOF_PGBOUNCER does not name pgbouncer");
        return None;
    };
    indexer.ok(&["migrate"]);
    let mut url = Url::parse(indexer.variable("LEDGERPROOF_SERVED")).unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let users = format!("\"{}\" \"{}\"\n", url.username(), url.password().unwrap());
    let config = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_file = users.txt\n{settings}\n",
        url.port().unwrap(),
    );
    indexer.write("users.txt", users);
    indexer.write("pgbouncer.ini", config);
    let mut command = Command::new(program);
    if nix::unistd::geteuid().is_root() {
        // It refuses to run as root.
        fs::set_permissions(indexer.dir(), Permissions::from_mode(0o755)).unwrap();
        command.args(["--user", "nobody"]);
    }
    command.arg("pgbouncer.ini").current_dir(indexer.dir());
    let mut process = Process::start(command);
    process.wait_for_log(&format!("listening on 127.0.0.1:{port}"));
    url.set_port(Some(port)).unwrap();
    Some((process, url.into()))
}

#[test]
fn everything_works_through_session_pooling() {
    let indexer = Indexer::new();
    let Some((_pooler, url)) = pooled(&indexer, "") else { return };
    let indexer = indexer.with("LEDGERPROOF_SERVED", &url);
    let chain = indexer.generate(12);
    let ingest = ["ingest", &chain, "--to", "1031", "--window", "2"];
    for worker in [indexer.spawn(&ingest), indexer.spawn(&ingest)] {
        worker.wait().exits(0);
    }
    let page = Server::start(&indexer, &["--request-timeout", "120"]).get("/v1/trades?limit=1");
    assert_eq!(page["data"].as_array().unwrap().len(), 1);
    // This writer gets sessions that the API had made read-only.
    indexer.ok(&["ingest", &chain]);
    indexer.ok(&["verify", &chain]);
    indexer.ok(&["backup", "copy", "--lake", "none"]);

    let wrong = super::as_user(&url, "ledgerproof");
    indexer.run(&["migrate", "--served", &wrong]).exits(2).logs(&["authentication failed"]);
}

#[test]
fn transaction_pooling_is_refused_by_name() {
    for order in ["server_round_robin = 0", "server_round_robin = 1"] {
        let indexer = Indexer::without_lake();
        let settings = format!("pool_mode = transaction\n{order}");
        let Some((_pooler, url)) = pooled(&indexer, &settings) else { return };
        for _ in 0..3 {
            indexer.run(&["status", "--served", &url]).exits(2).logs(&["pool_mode = session"]);
        }
    }
}
