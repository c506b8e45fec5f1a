//! `serve`, asked over HTTP.

mod accounts;
mod browser;
mod chain;
mod complete;
mod conformance;
mod coverage;
mod damaged_lake;
mod exchanges;
mod index_only;
mod lists;
mod map_keys;
mod movements;
mod operation;
mod page;
mod prices;
mod rpc;
mod scale;
mod stream;
mod supply;
mod upgrade;
mod views;

use ledgerproof_containers::testing::eventually;
use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::{Indexer, Process};

/// A running server, which is killed when this goes.
pub(crate) struct Server {
    process: Process,
    url: String,
    http: reqwest::Client,
    runtime: Runtime,
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    /// Null unless it is JSON.
    body: Value,
}

/// Stores that hold a generated chain with every asset watched, and the chain's folder.
fn ingested(indexer: Indexer, ledgers: u32) -> (Indexer, String) {
    let chain = indexer.generate(ledgers);
    indexer.ok(&["ingest", &chain, "--watch", "all"]);
    (indexer, chain)
}

fn without_lake() -> Indexer {
    Indexer::new().with("LEDGERPROOF_LAKE", "none")
}

/// A value as a parameter.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn items(list: &Value) -> Vec<Value> {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list")).clone()
}

/// Each gap's reason, and the ends of its first range.
fn gaps(reply: &Value) -> Vec<String> {
    let gaps = items(&reply["coverage"]["gaps"]);
    assert_eq!(reply["coverage"]["complete"], gaps.is_empty());
    let spelled = |it: &Value| {
        let range = &it["ledgers"][0];
        format!("{} {}-{}", plain(&it["reason"]), range["first"], range["last"])
    };
    gaps.iter().map(spelled).collect()
}

fn http_client() -> reqwest::Client {
    ledgerproof_services::http::client(&"http://127.0.0.1".parse().unwrap()).build().unwrap()
}

impl Server {
    pub(crate) fn start(indexer: &Indexer, flags: &[&str]) -> Self {
        Self::of(indexer.spawn(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat()))
    }

    fn of(mut process: Process) -> Self {
        let url = process.wait_for_log("serving on ");
        Self { process, url, http: http_client(), runtime: Runtime::new().unwrap() }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    fn send(&self, request: RequestBuilder) -> Reply {
        self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            let status = response.status().as_u16();
            let headers = response.headers().clone();
            Reply { status, headers, body: response.json().await.unwrap_or_default() }
        })
    }

    fn ask(&self, path: &str) -> Reply {
        self.send(self.request(Method::GET, path))
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        let reply = self.ask(path);
        assert_eq!(reply.status, 200, "{path}: {}\n{}", reply.body, self.process.log());
        reply.body
    }

    /// Follows `next` to the end. The path has a query.
    #[track_caller]
    fn pages(&self, path: &str) -> Vec<Value> {
        let mut pages = vec![self.get(path)];
        while let Some(cursor) = pages.last().unwrap()["next"].as_str() {
            pages.push(self.get(&format!("{path}&cursor={cursor}")));
        }
        pages
    }

    #[track_caller]
    fn rows(&self, path: &str) -> Vec<Value> {
        self.pages(path).iter().flat_map(|page| items(&page["data"])).collect()
    }

    /// For what the server may not yet have seen.
    #[track_caller]
    fn soon(&self, path: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{path} changes"), || Some(self.get(path)).filter(&is_so))
    }
}

impl Reply {
    /// It is a problem with this status, whose detail holds this text.
    #[track_caller]
    fn is_problem(&self, status: u16, detail: &str) {
        assert_eq!((self.status, &self.body["status"]), (status, &status.into()), "{}", self.body);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(plain(&self.body["detail"]).contains(detail), "no {detail:?} in {}", self.body);
    }
}
