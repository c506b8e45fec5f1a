//! Refusals, the token, settings, timeouts and stopping.

use ledgerproof_containers::testing::eventually;
use reqwest::{Method, Url};
use sqlx::{Connection, Executor, PgConnection};

use super::{Server, ingested, items, without_lake};

#[test]
fn bad_requests_are_refused_by_name_and_odd_text_is_only_data() {
    let (indexer, _) = ingested(without_lake(), 4);
    let server = Server::start(&indexer, &["--max-page-rows", "5"]);
    let page = server.get("/v1/trades");
    assert_eq!(items(&page["data"]).len(), 5);
    let cursor = page["next"].as_str().unwrap();
    for (path, parameter, why) in [
        ("trades?limit=6", "limit", "max-page-rows, which is 5"),
        ("trades?limit=0", "limit", "from 1"),
        ("trades?acount=1", "acount", "this route takes tx_hash, "),
        ("trades?from=1&from=2", "from", "twice"),
        ("trades?from=-1", "from", "number"),
        ("trades?from=4294967296", "from", "number"),
        ("trades?from=9&to=8", "to", "before"),
        ("trades?since=2026-03-02&until=2026-03-01", "until", "before"),
        ("trades?since=yesterday", "since", "expected 2026-03-01"),
        ("trades?asset=USDC", "asset", "CODE:ISSUER"),
        ("trades?account=G%27--", "account", "not an address"),
        ("trades?source=sdexx", "source", "no such source"),
        ("trades?order=", "order", "expected"),
        ("trades?cursor=%FF", "cursor", "not one that this route gave"),
        (&format!("contracts?cursor={cursor}"), "cursor", "not one that this route gave"),
        (&format!("trades?cursor={cursor}&order=desc"), "order", "other order"),
        ("events?kind=a%00b", "kind", "NUL"),
        ("candles?base=native&period=day", "quote", "required"),
        ("transactions/abc", "hash", "64 hex digits"),
        ("sources?limit=1", "limit", "takes none"),
        ("stream?after=x", "after", "an event's id"),
        ("stream?after=999", "after", "not of this store's log"),
    ] {
        let reply = server.ask(&format!("/v1/{path}"));
        reply.is_problem(400, why);
        assert_eq!(reply.body["parameter"], parameter, "{path}");
    }
    server.ask("/v1/ledgers/%FF").is_problem(400, "UTF-8");
    server.ask("/v1/nothing").is_problem(404, "openapi.json");
    server.send(server.request(Method::POST, "/v1/trades")).is_problem(405, "read-only");
    for odd in ["%27%20OR%20%27%27=%27", "%3Cb%3E%22%5C", "%25", "%7B%22swap%22%7D"] {
        assert!(server.rows(&format!("/v1/prices?asset={odd}")).is_empty(), "{odd}");
        server.ask(&format!("/v1/events?kind={odd}")).is_problem(400, "no source has such a kind");
    }
}

#[test]
fn a_token_guards_all_but_the_page_and_the_probes() {
    let indexer = without_lake();
    indexer.write("ledgerproof.toml", "listen = '127.0.0.1:0'\ntoken = 'in-file'");
    let status = |server: &Server, path: &str, token: &str| {
        server.send(server.request(Method::GET, path).bearer_auth(token)).status
    };
    let server = Server::of(indexer.spawn(&["serve"]));
    for path in ["/v1/trades", "/v1/coverage", "/v1/openapi.json", "/metrics"] {
        server.ask(path).is_problem(401, "Bearer");
        assert_eq!(["in-fil", "in-file"].map(|token| status(&server, path, token)), [401, 200]);
    }
    for path in ["/", "/page/main.js", "/healthz", "/readyz"] {
        let reply = server.ask(path);
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(reply.status == 200 && policy.starts_with("default-src 'none'"), "{path}");
    }

    let indexer = indexer.with("LEDGERPROOF_TOKEN", "in-variable");
    let server = Server::of(indexer.spawn(&["serve"]));
    assert_eq!(["in-file", "in-variable"].map(|it| status(&server, "/v1/trades", it)), [401, 200]);
    assert!(!(server.process.log() + &indexer.ok(&["serve", "--help"])).contains("in-variable"));
    indexer.run(&["serve", "--token", ""]).exits(2).logs(&["the token must be"]);
    let taken = server.url.trim_start_matches("http://");
    indexer.run(&["serve", "--listen", taken]).exits(2).logs(&["cannot listen on", taken]);
}

#[test]
fn a_role_that_can_only_read_is_enough() {
    let (indexer, _) = ingested(without_lake(), 4);
    let mut url = Url::parse(indexer.variable("LEDGERPROOF_SERVED")).unwrap();
    let role = format!("reader_{}", url.path().trim_start_matches('/'));
    let create = format!("CREATE ROLE {role} LOGIN PASSWORD '{role}' IN ROLE pg_read_all_data");
    indexer.ok(&["sql", "served", &create]);
    url.set_username(&role).and(url.set_password(Some(&role))).unwrap();
    let server = Server::start(&indexer, &["--served", url.as_str()]);
    assert!(!server.rows("/v1/trades?asset=native").is_empty());
    assert_eq!(server.get("/v1/coverage")["served"]["newest"], 1027);
    server.get("/v1/supply?asset=native");
    server.process.terminate().exits(0);
    indexer.ok(&["sql", "served", &format!("DROP ROLE {role}")]);
}

#[test]
fn a_statement_that_hangs_is_given_up_in_the_database_too() {
    let indexer = without_lake();
    let server = Server::start(&indexer, &["--request-timeout", "2"]);
    let mut rival = server.runtime.block_on(async {
        let mut rival =
            PgConnection::connect(indexer.variable("LEDGERPROOF_SERVED")).await.unwrap();
        rival.execute("BEGIN; LOCK trades").await.unwrap();
        rival
    });
    server.ask("/v1/trades").is_problem(504, "request-timeout");
    let waiting = "SELECT pid FROM pg_locks WHERE relation = 'trades'::regclass AND NOT granted \
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    eventually("it ends", || indexer.sql("served", waiting).is_empty().then_some(()));
    server.runtime.block_on(rival.execute("ROLLBACK")).unwrap();
    eventually("it answers again", || (server.ask("/v1/trades").status == 200).then_some(()));
}
