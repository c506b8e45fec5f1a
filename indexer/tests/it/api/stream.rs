//! A reader of the stream ends up with what is stored, wherever it is cut off.

use std::{io::Write, net::TcpStream};

use ledgerproof_containers::testing::eventually;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Server, items, plain, without_lake};
use crate::support::Indexer;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Event {
    id: String,
    pub(super) name: String,
    pub(super) data: Value,
}

pub(super) struct Reader {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Reader {
    /// Also reads the `ready` event.
    pub(super) fn open(server: &Server, query: &str, last_event_id: &str) -> (Self, Event) {
        let mut reader = Self::at(server, &format!("/v1/stream?{query}"), last_event_id);
        let ready = reader.next(server);
        assert_eq!(ready.name, "ready");
        (reader, ready)
    }

    pub(super) fn at(server: &Server, path: &str, last_event_id: &str) -> Self {
        let request = server.request(Method::GET, path).header("Last-Event-ID", last_event_id);
        let response = server.runtime.block_on(request.send()).unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, unread: Vec::new() }
    }

    pub(super) fn next(&mut self, server: &Server) -> Event {
        let mut event = Event::default();
        loop {
            let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') else {
                self.unread
                    .extend(server.runtime.block_on(self.response.chunk()).unwrap().unwrap());
                continue;
            };
            let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
            match line.trim_end().split_once(": ") {
                Some(("id", id)) => event.id = id.into(),
                Some(("event", name)) => event.name = name.into(),
                Some(("data", data)) => event.data = serde_json::from_str(data).unwrap(),
                _ if event.name.is_empty() => {}
                _ => return event,
            }
        }
    }

    /// Up to the event that ends the log's entry at this position.
    fn through(&mut self, server: &Server, position: &str) -> Vec<Event> {
        let is_last = |event: &Event| {
            event.id.trim_start_matches('r').starts_with(&format!("{position}-"))
                && !event.id.contains('.')
        };
        let mut events = vec![self.next(server)];
        while !is_last(events.last().unwrap()) {
            events.push(self.next(server));
        }
        events
    }
}

/// The trades that a reader has after these events.
fn applied(events: &[Event]) -> Vec<Value> {
    let mut trades: Vec<Value> = Vec::new();
    for Event { name, data, .. } in events {
        if name == "replaced" {
            let window = data["ledgers"]["first"].as_u64()..=data["ledgers"]["last"].as_u64();
            let sources = items(&data["sources"]);
            trades.retain(|it| {
                !(window.contains(&it["ledger"].as_u64()) && sources.contains(&it["source"]))
            });
        } else if name == "trades" {
            trades.push(data.clone());
        }
    }
    trades.sort_by_key(|row| (plain(&row["id"]), plain(&row["source"])));
    trades
}

fn log_end(indexer: &Indexer) -> String {
    plain(&indexer.sql("served", "SELECT max(position) AS last FROM changes")[0]["last"])
}

/// The whole log's events.
fn replay(indexer: &Indexer, server: &Server, query: &str) -> Vec<Event> {
    Reader::open(server, &format!("after=0&{query}"), "").0.through(server, &log_end(indexer))
}

#[test]
fn the_stream_follows_commits_and_resumes_from_any_event() {
    let indexer = without_lake();
    let chain = indexer.generate(6);
    let server = Server::start(&indexer, &[]);
    let (mut live, _) = Reader::open(&server, "", "");
    indexer.ok(&["ingest", &chain, "--from", "1027", "--window", "2"]);
    indexer.ok(&["ingest", &chain]);
    indexer.ok(&["rebuild", &chain, "--source", "sdex", "--write"]);
    let end = log_end(&indexer);
    let stored = server.rows("/v1/trades?limit=1000");
    assert_eq!(applied(&live.through(&server, &end)), stored);

    let all = Reader::open(&server, "after=0", "").0.through(&server, &end);
    assert_eq!(applied(&all), stored);
    assert!(all.iter().any(|it| it.name == "replaced" && it.data["sources"] == json!(["sdex"])));
    let changes_kind = |&cut: &usize| cut % 50 == 0 || all[cut].name != all[cut + 1].name;
    for cut in (0..all.len() - 1).filter(changes_kind) {
        let (mut resumed, ready) = Reader::open(&server, "after=0", &all[cut].id);
        assert_eq!(ready.id, all[cut].id);
        assert_eq!(resumed.through(&server, &end), all[cut + 1..], "after {}", all[cut].name);
    }

    let narrow =
        Reader::open(&server, "after=0&table=trades&source=sdex", "").0.through(&server, &end);
    assert!(narrow.iter().all(|it| ["trades", "replaced", "commit"].contains(&it.name.as_str())));
    assert_eq!(applied(&narrow), server.rows("/v1/trades?source=sdex"));

    // An open stream is ended, and does not hold up stopping.
    let Server { process, runtime, .. } = server;
    process.terminate().exits(0);
    runtime.block_on(live.response.bytes()).unwrap();
}

/// A copy of the served tier, as a restored backup is.
fn copy_of(indexer: &Indexer) -> Indexer {
    let copy = without_lake();
    let scratch = without_lake();
    let name =
        |it: &Indexer| it.variable("LEDGERPROOF_SERVED").rsplit('/').next().unwrap().to_owned();
    let create = format!("CREATE DATABASE {} TEMPLATE {}", name(&copy), name(indexer));
    scratch.ok(&["migrate"]);
    scratch.ok(&["sql", "served", &create]);
    copy
}

#[test]
fn a_reader_from_before_a_restore_is_told_where_to_resume_and_misses_nothing() {
    let indexer = without_lake();
    let chain = indexer.generate(76);
    indexer.ok(&["ingest", &chain, "--to", "1089", "--window", "1", "--source", "sdex"]);
    let restored = copy_of(&indexer);
    indexer.ok(&["ingest", &chain, "--to", "1093", "--window", "1"]);
    let mut events = replay(&indexer, &Server::start(&indexer, &[]), "");
    let lost_id = events.last().unwrap().id.clone();

    // The log passes the reader's position again, with other windows at each.
    restored.ok(&["ingest", &chain, "--from", "1094", "--window", "1"]);
    restored.ok(&["ingest", &chain, "--window", "1"]);
    let server = Server::start(&restored, &[]);
    let refusal = server.ask(&format!("/v1/stream?after={lost_id}"));
    refusal.is_problem(400, "restored from a backup");
    let resume = plain(&refusal.body["resume_after"]);
    assert!(resume.starts_with("r64-"), "{resume}");
    events.extend(Reader::open(&server, "", &resume).0.through(&server, &log_end(&restored)));
    assert_eq!(applied(&events), server.rows("/v1/trades?limit=1000"));

    // A bare position names no history at all.
    assert!(plain(&server.ask("/v1/stream?after=70").body["resume_after"]).starts_with("r0-"));
}

#[test]
fn an_open_stream_ends_when_its_history_is_rewritten() {
    let indexer = without_lake();
    let chain = indexer.generate(2);
    indexer.ok(&["ingest", &chain, "--to", "1024"]);
    let server = Server::start(&indexer, &[]);
    let (mut reader, _) = Reader::open(&server, "", "");
    indexer.ok(&["sql", "served", "UPDATE changes SET committed_at = now()"]);
    indexer.ok(&["ingest", &chain]);
    let event = reader.next(&server);
    assert!(event.name == "problem" && event.data["resume_after"].is_string(), "{event:?}");
}

#[test]
fn rows_that_are_written_again_after_their_coverage_was_lost_are_announced_as_replaced() {
    let indexer = without_lake();
    let chain = indexer.generate(4);
    indexer.ok(&["ingest", &chain]);
    indexer.ok(&["sql", "served", "DELETE FROM coverage WHERE source = 'sdex'"]);
    indexer.ok(&["repair", &chain, "--write"]);
    indexer.ok(&["sql", "served", "DELETE FROM coverage"]);
    indexer.ok(&["ingest", &chain]);
    let server = Server::start(&indexer, &[]);
    assert_eq!(applied(&replay(&indexer, &server, "")), server.rows("/v1/trades?limit=1000"));
}

#[test]
fn a_commit_is_not_covered_where_its_rows_are_not_all_there() {
    let indexer = without_lake();
    let chain = indexer.generate(2);
    indexer.ok(&["ingest", &chain, "--watch", "native", "--window", "1"]);
    indexer.ok(&[
        "sql",
        "served",
        "UPDATE ledgers SET has_classic_events = false WHERE ledger = 1025",
    ]);
    let server = Server::start(&indexer, &[]);
    let commits = |query| -> Vec<_> {
        let commits = replay(&indexer, &server, query).into_iter().filter(|it| it.name == "commit");
        commits.map(|it| json!([it.data["covered"], it.data["gaps"][0]["reason"]])).collect()
    };
    let whole = json!([true, null]);
    let lacking = json!([false, "no_classic_events"]);
    assert_eq!(commits("table=token_transfers"), [whole.clone(), lacking.clone()]);
    assert_eq!(commits(""), [whole.clone(), lacking]);
    assert_eq!(commits("table=trades"), [whole.clone(), whole]);
    assert_eq!(commits("table=token_transfers&source=sdex")[0], json!([false, "not_indexed"]));
}

#[test]
fn a_prune_is_announced() {
    let indexer = without_lake();
    indexer.ok(&["ingest", &indexer.generate(3)]);
    let today = "UPDATE ledgers SET closed_at = date_trunc('second', now()) WHERE ledger = 1026";
    indexer.ok(&["sql", "served", today]);
    indexer.ok(&["prune", "--keep-served", "2d", "--write"]);
    let events = replay(&indexer, &Server::start(&indexer, &[]), "table=trades");
    let pruned = json!({"first": 1024, "last": 1025});
    let [.., commit, prune] = &events[..] else { panic!("{events:?}") };
    assert_eq!([&commit.data["covered"], &commit.data["pruned"]], [&json!(false), &pruned]);
    assert_eq!((prune.name.as_str(), &prune.data["ledgers"]), ("pruned", &pruned));
}

#[test]
fn a_reader_that_stalls_is_dropped() {
    let indexer = without_lake();
    let chain = indexer.generate(8);
    indexer.ok(&["ingest", &chain, "--watch", "all"]);
    // More than any socket buffers.
    let again = "INSERT INTO changes (first_ledger, last_ledger, sources, replaced, covered) \
        SELECT first_ledger, last_ledger, sources, sources, true FROM changes, generate_series(1, 500)";
    indexer.ok(&["sql", "served", again]);
    let server = Server::start(&indexer, &["--request-timeout", "2"]);
    let mut stalled = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stalled.write_all(b"GET /v1/stream?after=0 HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    eventually("the server hangs up", || stalled.write_all(b"\r\n").err());
}
