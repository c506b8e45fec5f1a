//! `/rpc`, called as Stellar's clients call it.

mod events;
mod gaps;
mod mainnet;
mod meta;
mod transport;

use base64::{Engine, prelude::BASE64_STANDARD};
use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, encode};
use reqwest::Method;
use serde_json::{Value, json};
use stellar_xdr::{LedgerCloseMeta, WriteXdr};

use super::{Server, items, plain};
use crate::support::Indexer;

const PATIENT: [&str; 2] = ["--request-timeout", "240"];

fn chain() -> Chain {
    Chain::new(&Network::generated(), LedgerSeq(100))
}

/// Stores that hold these ledgers, which are also the bucket `chain`.
fn holding(ledgers: &[LedgerCloseMeta]) -> Indexer {
    let indexer = Indexer::new();
    indexer.write_bucket("chain", ledgers);
    indexer.ok(&["ingest", "chain", "--source", "sdex"]);
    indexer
}

fn serve(indexer: &Indexer, flags: &[&str]) -> Server {
    Server::start(indexer, &[flags, &PATIENT].concat())
}

fn base64(value: &impl WriteXdr) -> String {
    BASE64_STANDARD.encode(encode(value))
}

fn after(cursor: &Value) -> Value {
    json!({"pagination": {"cursor": cursor}})
}

/// One field of each item.
fn column(list: &Value, field: &str) -> Vec<Value> {
    items(list).iter().map(|item| item[field].clone()).collect()
}

impl Server {
    fn post(&self, request: &Value) -> Value {
        self.send(self.request(Method::POST, "/rpc").json(request)).body
    }

    fn reply(&self, method: &str, params: &Value) -> Value {
        self.post(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    }

    #[track_caller]
    fn call(&self, method: &str, params: &Value) -> Value {
        let mut reply = self.reply(method, params);
        assert!(reply["result"].is_object(), "{method} {params}: {reply}");
        reply["result"].take()
    }

    /// The call fails with this code, and its message or its data holds this text.
    #[track_caller]
    fn refuses(&self, method: &str, params: &Value, code: i32, text: &str) {
        let reply = self.reply(method, params);
        let error = &reply["error"];
        assert_eq!(error["code"], code, "{method} {params}: {:.500}", reply.to_string());
        let said = plain(&error["message"]) + &plain(&error["data"]);
        assert!(said.contains(text), "no {text:?} in {error}");
    }

    /// Follows the cursor until a page is empty, and gives the items under `name`.
    #[track_caller]
    fn page_through(&self, method: &str, name: &str, mut params: Value) -> Vec<Value> {
        let mut all = Vec::new();
        loop {
            let page = self.call(method, &params);
            if items(&page[name]).is_empty() {
                return all;
            }
            all.extend(items(&page[name]));
            params["startLedger"] = Value::Null;
            params["pagination"]["cursor"] = page["cursor"].clone();
        }
    }
}
