//! Remote buckets as a user meets them: over HTTP, behind a proxy, and with Google's credentials.

use std::{
    collections::HashMap,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::{Query, Request},
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use ledgerproof_containers::testing::{corpus, eventually};
use serde_json::json;
use tokio::{net::TcpListener, runtime::Runtime};

use crate::support::{Indexer, json_lines, object_key};

/// A server on loopback, which stops when this is dropped.
struct Server {
    address: String,
    _runtime: Runtime,
}

impl Server {
    fn new(answer: impl Fn(&Request) -> Response + Clone + Send + Sync + 'static) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let app = Router::new().fallback(move |request: Request| async move { answer(&request) });
        runtime.spawn(axum::serve(listener, app).into_future());
        Self { address, _runtime: runtime }
    }

    fn of_folder(root: &Path) -> Self {
        let root = root.to_owned();
        Self::new(move |request| from_folder(&root, request))
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }
}

/// Gives a file, or lists a folder on one page as S3 and Google's XML API do.
fn from_folder(root: &Path, request: &Request) -> Response {
    let path: PathBuf = root.join(request.uri().path().trim_start_matches('/'));
    let Query(query) = Query::<HashMap<String, String>>::try_from_uri(request.uri()).unwrap();
    if !query.contains_key("list-type") {
        return fs::read(path).map_err(|_| StatusCode::NOT_FOUND).into_response();
    }
    let prefix = query.get("prefix").map_or("", String::as_str);
    let mut xml = String::new();
    for entry in fs::read_dir(path.join(prefix)).unwrap().map(Result::unwrap) {
        let key = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() {
            write!(xml, "<CommonPrefixes><Prefix>{key}/</Prefix></CommonPrefixes>").unwrap();
        } else {
            write!(xml, "<Contents><Key>{key}</Key><Size>1</Size></Contents>").unwrap();
        }
    }
    format!("<ListBucketResult>{xml}</ListBucketResult>").into_response()
}

fn decode(bucket: &str) -> [&str; 4] {
    ["decode", bucket, "--table", "ledgers"]
}

/// The generated chain under each scheme, with `origin` as the server of all three.
fn under_each_scheme(indexer: Indexer, origin: &str) -> (Indexer, [String; 3]) {
    let indexer = indexer.with("AWS_ENDPOINT_URL", origin).with("STORAGE_EMULATOR_HOST", origin);
    let indexer = indexer.with("LEDGERPROOF_ANONYMOUS", "true");
    (indexer, ["s3://chain".into(), "gs://chain".into(), format!("{origin}/chain")])
}

#[test]
fn real_ledgers_are_decoded_from_a_file_server_that_is_down_three_seconds_at_a_time() {
    let Some(corpus) = corpus() else { return };
    let root = corpus.join("ledgers/pubnet");
    let first_request = Arc::new(Mutex::new(None));
    let server = Server::new(move |request| {
        let elapsed = first_request.lock().unwrap().get_or_insert_with(Instant::now).elapsed();
        if elapsed.as_millis() % 10_000 < Duration::from_secs(3).as_millis() {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        from_folder(&root, request)
    });
    let url = server.url("");
    let command = [&decode(&url)[..], &["--from", "63092982", "--to", "63093001"]].concat();
    let output = Indexer::unconfigured().run(&command).exits(0).logs(&["503", "waiting"]);
    let rows = json_lines(&output.stdout);
    assert!(rows.iter().map(|row| row["ledger"].as_u64().unwrap()).eq(63_092_982..=63_093_001));
}

#[test]
fn a_store_over_http_is_ingested_followed_verified_and_repaired() {
    let indexer = Indexer::new();
    let chain = indexer.generate(12);
    let move_ledgers = |from: &str, to: &str| {
        for key in (1_032..1_036).map(object_key) {
            fs::rename(format!("{chain}/{key}{from}"), format!("{chain}/{key}{to}")).unwrap();
        }
    };
    move_ledgers("", ".later");
    let server = Server::of_folder(indexer.dir());
    let url = server.url("chain");
    indexer.ok(&["ingest", &url, "--from", "1025", "--to", "1028"]);

    let mut follower = indexer.spawn(&["ingest", &url, "--follow", "--poll-ms", "20"]);
    let mut await_ledger = |last: u32| {
        eventually(&format!("both stores reach ledger {last}"), || {
            assert!(follower.is_running(), "{}", follower.log());
            let count = |store| indexer.sql(store, "SELECT count(*) AS n FROM ledgers");
            ["lake", "served"].iter().all(|it| count(it)[0]["n"] == last - 1_023).then_some(())
        });
    };
    await_ledger(1_031);
    move_ledgers(".later", "");
    await_ledger(1_035);
    follower.terminate().exits(0);
    indexer.ok(&["verify", &url]);

    let digest = indexer.digest();
    indexer.ok(&["sql", "lake", "DELETE FROM operations WHERE ledger = 1030"]);
    indexer.run(&["verify", &url]).exits(1);
    indexer.ok(&["repair", &url, "--write"]);
    assert_eq!(indexer.digest(), digest);
}

#[test]
fn runs_that_lie_far_apart_are_verified_over_http() {
    let Some(corpus) = corpus() else { return };
    let server = Server::of_folder(&corpus.join("ledgers/pubnet"));
    let url = server.url("");
    let indexer = Indexer::new();
    indexer.run(&decode(&url)).exits(2).logs(&["give --from"]);
    let absent = [&decode(&url)[..], &["--from", "500", "--to", "510"]].concat();
    indexer.run(&absent).exits(1).logs(&["500", "510"]);
    for (first, last) in [("30822015", "30822016"), ("63092982", "63092982")] {
        indexer.ok(&["ingest", &url, "--from", first, "--to", last]);
    }
    indexer.ok(&["verify", &url]);
    indexer.ok(&["status", &url]);
}

#[test]
fn the_proxy_variables_are_honoured_for_each_scheme() {
    let files = Indexer::unconfigured();
    files.generate(2);
    let root = files.dir().to_owned();
    let tunnels = Arc::new(Mutex::new(Vec::new()));
    let asked = tunnels.clone();
    let proxy = Server::new(move |request| {
        if request.method() == Method::CONNECT {
            asked.lock().unwrap().push(request.uri().to_string());
        } else if request.uri().host() == Some("ledgers.invalid") {
            return from_folder(&root, request);
        }
        StatusCode::NOT_IMPLEMENTED.into_response()
    });
    let behind = |variable| Indexer::unconfigured().with(variable, &proxy.url(""));

    for variable in ["HTTP_PROXY", "ALL_PROXY"] {
        let (indexer, buckets) = under_each_scheme(behind(variable), "http://ledgers.invalid");
        for bucket in buckets {
            assert_eq!(indexer.rows(&decode(&bucket)).len(), 2, "{variable}, {bucket}");
        }
    }
    let (indexer, buckets) = under_each_scheme(behind("HTTPS_PROXY"), "https://ledgers.invalid");
    for bucket in buckets {
        indexer.run(&decode(&bucket)).exits(3);
        assert_eq!(tunnels.lock().unwrap().split_off(0), ["ledgers.invalid:443"], "{bucket}");
    }

    // 0.0.0.0 leads to loopback, which is never proxied, without being one of its names.
    let direct = Server::of_folder(files.dir());
    for host in ["127.0.0.1", "0.0.0.0"] {
        let origin = format!("http://{}", direct.address.replace("127.0.0.1", host));
        let (indexer, buckets) =
            under_each_scheme(behind("HTTP_PROXY").with("NO_PROXY", "0.0.0.0"), &origin);
        for bucket in buckets {
            assert_eq!(indexer.rows(&decode(&bucket)).len(), 2, "{origin}, {bucket}");
        }
    }
}

#[test]
fn without_ca_roots_http_works_and_https_says_what_is_missing() {
    let files = Indexer::unconfigured();
    files.generate(2);
    let server = Server::of_folder(files.dir());
    let rootless =
        || Indexer::unconfigured().with("SSL_CERT_FILE", "absent").with("SSL_CERT_DIR", "absent");
    let (indexer, buckets) = under_each_scheme(rootless(), &format!("http://{}", server.address));
    for bucket in buckets {
        assert_eq!(indexer.rows(&decode(&bucket)).len(), 2, "{bucket}");
    }
    let (indexer, buckets) = under_each_scheme(rootless(), &format!("https://{}", server.address));
    for bucket in buckets {
        indexer.run(&decode(&bucket)).exits(2).logs(&["no CA certificates", "SSL_CERT_FILE"]);
    }
}

#[test]
fn a_private_google_bucket_is_read_with_a_token_from_the_metadata_server() {
    let indexer = Indexer::unconfigured();
    indexer.generate(2);
    let root = indexer.dir().to_owned();
    let storage = Server::new(move |request| match request.headers().get("authorization") {
        Some(bearer) if bearer == "Bearer hunter2" => from_folder(&root, request),
        _ => StatusCode::UNAUTHORIZED.into_response(),
    });
    let requests = Arc::new(Mutex::new(0..));
    let metadata = Server::new(move |_| match requests.lock().unwrap().next() {
        Some(0..4) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        _ => Json(json!({"access_token": "hunter2", "expires_in": 3_600})).into_response(),
    });
    let no_account = Server::new(|_| StatusCode::NOT_FOUND.into_response());
    let home = crate::support::text(indexer.dir());
    let asking = |indexer: Indexer, server: &Server| {
        indexer.with("GCE_METADATA_HOST", &server.address).with("GCE_METADATA_IP", &server.address)
    };
    let indexer = indexer.with("HOME", &home).with("STORAGE_EMULATOR_HOST", &storage.address);

    let indexer = asking(indexer, &metadata);
    assert_eq!(indexer.rows(&decode("gs://chain")).len(), 2);
    indexer.run(&[&decode("gs://chain")[..], &["--anonymous"]].concat()).exits(2).logs(&["401"]);
    let indexer = asking(indexer, &no_account);
    indexer.run(&decode("gs://chain")).exits(2).logs(&["gcloud auth application-default login"]);
    let indexer = indexer.with("GOOGLE_APPLICATION_CREDENTIALS", "absent.json");
    indexer.run(&decode("gs://chain")).exits(2).logs(&["absent.json"]);
}

#[test]
fn a_url_that_is_refused_is_shown_without_its_secrets() {
    let urls = ["https://host:port/a?sig=hunter2", "az://a?sig=hunter2", "http://me:1/hunter2@["];
    for url in urls {
        let output = Indexer::unconfigured().run(&decode(url)).exits(2).logs(&["invalid value"]);
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
    }
}
