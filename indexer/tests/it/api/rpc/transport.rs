//! JSON-RPC itself, browsers, the token and the upstream server.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, http::HeaderMap, response::IntoResponse, routing::post};
use ledgerproof_core::Network;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

use super::{chain, column, holding, serve};
use crate::support::Indexer;

#[test]
fn requests_are_held_to_json_rpc() {
    let indexer = Indexer::new();
    let server = serve(&indexer, &[]);
    server.refuses("getNetwork", &Value::Null, -32_603, "the lake's index has no ledger");
    server.refuses("sendTransaction", &json!({}), -32_601, "sendTransaction is not served here");
    let call = |id: Value| json!({"jsonrpc": "2.0", "id": id, "method": "getHealth"});
    for id in [json!("a\"b"), json!(u64::MAX), Value::Null] {
        let reply = server.post(&call(id.clone()));
        assert_eq!((reply.get("id"), &reply["jsonrpc"]), (Some(&id), &json!("2.0")));
    }
    let notification = json!({"jsonrpc": "2.0", "method": "getHealth"});
    let replies = server.post(&json!([call(1.into()), notification, 7, call(2.into())]));
    assert_eq!(column(&replies, "id"), [json!(1), Value::Null, json!(2)]);

    let send = |body: String| server.send(server.request(Method::POST, "/rpc").body(body));
    assert_eq!(send(notification.to_string()).status, 204);
    for (body, status, code) in [
        ("{".to_owned(), 200, -32_700),
        ("[]".to_owned(), 200, -32_600),
        (json!(vec![call(1.into()); 11]).to_string(), 200, -32_600),
        (json!({"id": 1, "method": "getHealth"}).to_string(), 200, -32_600),
        (call(json!({})).to_string(), 200, -32_600),
        ("[".repeat(9_000) + &"]".repeat(9_000), 200, -32_600),
        (" ".repeat((512 << 10) + 1), 413, -32_600),
    ] {
        let reply = send(body);
        let error = &reply.body.get(0).unwrap_or(&reply.body)["error"];
        assert_eq!((reply.status, &error["code"]), (status, &code.into()), "{}", reply.body);
    }
    server.ask("/rpc").is_problem(405, "by POST");
    let lakeless = serve(&indexer, &["--lake", "none"]);
    lakeless.refuses("getHealth", &Value::Null, -32_603, "the lake, and there is none");
}

#[test]
fn a_page_of_any_origin_can_call_only_with_a_token() {
    let indexer = Indexer::new();
    let server = serve(&indexer, &["--token", "secret"]);
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "getHealth"});
    let post =
        || server.request(Method::POST, "/rpc").header("origin", "https://example.org").json(&call);
    let preflight = server.send(server.request(Method::OPTIONS, "/rpc"));
    assert_eq!(preflight.headers["access-control-allow-headers"], "*, authorization");
    let [refused, answered] = [post(), post().bearer_auth("secret")].map(|it| server.send(it));
    for (reply, status) in [(preflight, 204), (refused, 401), (answered, 200)] {
        assert_eq!(reply.status, status);
        assert_eq!(reply.headers["access-control-allow-origin"], "*");
    }
    assert!(!server.ask("/v1/trades").headers.contains_key("access-control-allow-origin"));

    let open = serve(&indexer, &[]);
    let from_page = open.request(Method::POST, "/rpc").header("origin", "https://example.org");
    open.send(from_page.json(&call)).is_problem(403, "--token");
}

/// A server of this network that echoes each call's `params`. Gives its URL, and the methods called.
fn upstream(runtime: &Runtime, network: Network) -> (String, Arc<Mutex<Vec<Value>>>) {
    let called = Arc::new(Mutex::new(Vec::new()));
    let log = called.clone();
    let answer = move |headers: HeaderMap, Json(call): Json<Value>| {
        assert!(!headers.contains_key("authorization"));
        log.lock().unwrap().push(call["method"].clone());
        let result = json!({"passphrase": network.passphrase(), "echo": call["params"]});
        std::future::ready(if call["method"] == "getFeeStats" {
            StatusCode::TOO_MANY_REQUESTS.into_response()
        } else {
            Json(json!({"jsonrpc": "2.0", "id": call["id"], "result": result})).into_response()
        })
    };
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/provider-key", listener.local_addr().unwrap());
    let router = Router::new().route("/provider-key", post(answer));
    runtime.spawn(axum::serve(listener, router).into_future());
    (url, called)
}

#[test]
fn other_methods_go_to_an_upstream_of_the_same_network_whose_url_stays_secret() {
    let runtime = Runtime::new().unwrap();
    let indexer = holding(&[chain().close([])]);
    let (url, called) = upstream(&runtime, Network::generated());
    let server = serve(&indexer, &["--rpc-upstream", &url, "--token", "secret"]);
    let call = |method: &str| {
        let call = json!({"jsonrpc": "2.0", "id": "x", "method": method, "params": {"n": [1]}});
        server.send(server.request(Method::POST, "/rpc").bearer_auth("secret").json(&call)).body
    };
    let sent = call("sendTransaction");
    assert_eq!((&sent["id"], &sent["result"]["echo"]), (&json!("x"), &json!({"n": [1]})));
    assert_eq!(call("getNetwork")["result"]["protocolVersion"], 26);
    assert!(call("getFeeStats")["error"]["message"].as_str().unwrap().contains("answered 429"));
    assert_eq!(*called.lock().unwrap(), ["getNetwork", "sendTransaction", "getFeeStats"]);

    let (url, called) = upstream(&runtime, Network::testnet());
    indexer.write("ledgerproof.toml", format!("rpc_upstream = '{url}'"));
    let server = serve(&indexer, &[]);
    server.refuses("sendTransaction", &json!({}), -32_603, r#"is of the network "testnet""#);
    assert_eq!(*called.lock().unwrap(), ["getNetwork"]);
    assert!(!server.process.log().contains("provider-key"));
    let refused = indexer.run(&["serve", "--rpc-upstream", "provider-key"]).exits(2);
    assert!(!refused.logs(&["must be an http://"]).stderr.contains("provider-key"));
}

#[test]
fn nothing_is_forwarded_while_the_stores_name_no_network() {
    let runtime = Runtime::new().unwrap();
    let indexer = Indexer::new();
    let (url, called) = upstream(&runtime, Network::testnet());
    let server = serve(&indexer, &["--rpc-upstream", &url]);
    server.refuses("sendTransaction", &json!({}), -32_603, "the stores name no network yet");
    assert!(called.lock().unwrap().is_empty());
}
