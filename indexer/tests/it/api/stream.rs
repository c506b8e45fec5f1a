//! A reader of the stream ends up with what is stored, wherever it is cut off.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Server, items, plain, without_lake};

#[derive(Clone, Debug, Default, PartialEq)]
struct Event {
    id: String,
    name: String,
    data: Value,
}

struct Reader {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Reader {
    /// Also reads the `ready` event.
    fn open(server: &Server, query: &str, last_event_id: &str) -> (Self, Event) {
        let request = server.request(Method::GET, &format!("/v1/stream?{query}"));
        let request = request.header("Last-Event-ID", last_event_id);
        let response = server.runtime.block_on(request.send()).unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut reader = Self { response, unread: Vec::new() };
        let ready = reader.next(server);
        assert_eq!(ready.name, "ready");
        (reader, ready)
    }

    fn next(&mut self, server: &Server) -> Event {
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

    fn through(&mut self, server: &Server, last_id: &str) -> Vec<Event> {
        let mut events = vec![self.next(server)];
        while events.last().unwrap().id != last_id {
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

#[test]
fn the_stream_follows_commits_and_resumes_from_any_event() {
    let indexer = without_lake();
    let chain = indexer.generate(6);
    let server = Server::start(&indexer, &[]);
    let (mut live, _) = Reader::open(&server, "", "");
    indexer.ok(&["ingest", &chain, "--from", "1027", "--window", "2"]);
    indexer.ok(&["ingest", &chain]);
    indexer.ok(&["rebuild", &chain, "--source", "sdex", "--write"]);
    let end = plain(&indexer.sql("served", "SELECT max(position) AS last FROM changes")[0]["last"]);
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
