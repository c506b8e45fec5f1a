//! Sources that are mistyped, guarded, busy or broken.

use std::time::{Duration, Instant};

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use ledgerproof_mirror::{Mirror, MirrorConfig, MirrorCredentials, init};
use serde_json::json;
use tokio::net::TcpSocket;

use crate::{
    hasura::failure,
    rig::{FULL_RESCAN, Rig, clickhouse, is_later_page},
};

type Answer = fn() -> Response;

fn mirror(rig: &Rig, url: &str, token: Option<&str>) -> Mirror {
    let config = MirrorConfig::parse(rig.file().replace(&rig.api.url, url).as_bytes()).unwrap();
    let credentials = MirrorCredentials { token: token.map(str::to_owned), admin_secret: None };
    Mirror::new(config, credentials, clickhouse(&rig.lake)).unwrap()
}

async fn check(rig: &Rig, mirror: &Mirror, expected: &str) -> String {
    let error = mirror.sync(&[]).await.unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
    assert!(!rig.has_database().await);
    error
}

#[tokio::test]
async fn a_bad_url_is_named_and_changes_nothing() {
    for (url, expected) in [
        ("", "the URL is bad"),
        ("127.0.0.1:1/v1/graphql", "the URL is bad"),
        ("ftp://127.0.0.1/", "must start with http"),
        ("http://me:secret@127.0.0.1/", "holds credentials"),
    ] {
        let error = init(url, None, MirrorCredentials::default()).await.unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
    }
    let rig = Rig::with(FULL_RESCAN, 1).await;
    let wrong_path = rig.api.url.replace("/v1/graphql", "/graphiql");
    check(&rig, &mirror(&rig, &wrong_path, None), "usually ends in /v1/graphql: HTTP 404").await;

    let deaf = TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let origin = format!("http://{}", deaf.local_addr().unwrap());
    let unheard = mirror(&rig, &format!("{origin}/private"), None);
    assert!(!check(&rig, &unheard, &format!("unreachable: {origin}: ")).await.contains("private"));
}

#[tokio::test]
async fn a_refused_token_is_named_but_not_shown_and_changes_nothing() {
    let rig = Rig::with(FULL_RESCAN, 1).await;
    rig.api.world().token = Some("right".to_owned());
    let error =
        check(&rig, &mirror(&rig, &rig.api.url, Some("hunter2")), "refused access (HTTP 401").await;
    assert!(!error.contains("hunter2"), "{error}");
    assert_eq!(rig.api.world().requests, 1);
    assert!(mirror(&rig, &rig.api.url, Some("right\n")).sync(&[]).await.unwrap().ok());
}

#[tokio::test]
async fn a_reply_that_is_not_graphql_is_named_and_changes_nothing() {
    let cases: [(Answer, &str); 8] = [
        (
            || "<html>\u{1b}[2J".into_response(),
            "not a GraphQL endpoint, which usually ends in /v1/graphql: it answered \"<html>\\u001b[2J\"",
        ),
        (|| "".into_response(), "not a GraphQL endpoint"),
        (|| r#"{"status":"ok"}"#.into_response(), "not a GraphQL endpoint"),
        (|| "[".repeat(100_000).into_response(), "not a GraphQL endpoint"),
        (|| (StatusCode::FOUND, [(header::LOCATION, "/login")]).into_response(), "HTTP 302"),
        (|| failure("access-denied", "invalid secret"), "refused access (invalid secret)"),
        (|| failure("validation-failed", "no introspection"), "rejected a query: no introspection"),
        (|| " ".repeat(2 << 20).into_response(), "larger than max_response_mib (1)"),
    ];
    let mut rig = Rig::with(FULL_RESCAN, 1).await;
    rig.set("max_response_mib = 1");
    for (answer, expected) in cases {
        rig.api.world().intercept(move |_, _| Some(answer()));
        check(&rig, &rig.mirror(), expected).await;
    }
}

#[tokio::test]
async fn nothing_but_an_empty_list_ends_a_walk() {
    fn page(rows: &str) -> Response {
        format!(r#"{{"data":{{{rows}"heads":[{{"chain":100,"progress":1000,"tip":1000}}]}}}}"#)
            .into_response()
    }
    let cases: [(Answer, &str); 6] = [
        (|| failure("validation-failed", "no such field"), "no such field"),
        (|| r#"{"data":{"rows":[]},"errors":[{"message":"partial"}]}"#.into_response(), "partial"),
        (|| page(""), "lacks its rows"),
        (|| page(r#""rows":null,"#), "lacks its rows"),
        (|| page(r#""rows":[{"id":"x"}],"#), "lacks the field blockNumber"),
        (
            || page(r#""rows":[{"id":"r4","blockNumber":1,"updatedAt":1,"value":"1"}],"#),
            "ignores the filter",
        ),
    ];
    let rig = Rig::with(FULL_RESCAN, 7).await;
    for (answer, expected) in cases {
        rig.api.world().intercept(move |_, body| is_later_page(body).then(answer));
        let error = rig.mirror().sync(&[]).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(rig.findings().await, ["completeness Missing blocks=0:"]);
}

#[tokio::test]
async fn passing_failures_are_retried() {
    let mut failures: Vec<Answer> = vec![
        || (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")]).into_response(),
        || StatusCode::GATEWAY_TIMEOUT.into_response(),
        || failure("unexpected", "database query error"),
    ];
    let mut rig = Rig::with(FULL_RESCAN, 7).await;
    rig.set("attempts = 4");
    rig.api
        .world()
        .intercept(move |_, body| failures.pop_if(|_| is_later_page(body)).map(|it| it()));
    rig.sync().await;
    rig.assert_mirrored().await;
}

/// Takes a minute, nearly all of it asleep.
#[tokio::test]
async fn a_quota_by_the_minute_is_outlasted_with_default_settings() {
    let mut rig = Rig::with(FULL_RESCAN, 1).await;
    let renewed_at = Instant::now() + Duration::from_mins(1);
    rig.api.world().intercept(move |_, _| {
        (Instant::now() < renewed_at).then(|| StatusCode::TOO_MANY_REQUESTS.into_response())
    });
    rig.settings.clear();
    rig.sync().await;
    rig.assert_mirrored().await;
}

/// Only a lower bound, which no slow machine can break.
#[tokio::test]
async fn requests_keep_to_the_rate() {
    let rig = Rig::with(FULL_RESCAN, 0).await;
    let file = rig.file().replace("requests_per_second = 100000", "requests_per_second = 1");
    let config = MirrorConfig::parse(file.as_bytes()).unwrap();
    let began = Instant::now();
    Mirror::new(config, MirrorCredentials::default(), clickhouse(&rig.lake))
        .unwrap()
        .status()
        .await
        .unwrap();
    assert_eq!(rig.api.world().requests, 2);
    assert!(began.elapsed().as_secs() >= 1);
}

#[tokio::test]
async fn a_bare_number_never_meets_a_float() {
    let rig = Rig::with(FULL_RESCAN, 0).await;
    let number = "-123456789012345678901234567890123456789012345678901234567890.10";
    let page = format!(
        r#"{{"data":{{"rows":[{{"id":"x","blockNumber":1,"updatedAt":null,"value":{number}}}],
        "heads":[{{"chain":100,"progress":1000,"tip":null}}]}}}}"#
    );
    rig.api.world().intercept(move |_, body| {
        (body.contains("rows:") && !is_later_page(body)).then(|| page.clone().into_response())
    });
    rig.sync().await;
    assert_eq!(rig.select("value", "DB.item").await, json!([[number]]));
}
