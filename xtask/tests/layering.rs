//! Holds the workspace to its layers: which crate may use which, and what the core may not do.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

/// The folders whose crates each folder's crates may use outside their tests.
const MAY_USE: &[(&str, &[&str])] = &[
    ("core", &[]),
    ("migrations", &[]),
    ("containers", &[]),
    ("report", &["core"]),
    ("services", &["core", "migrations"]),
    ("ingest", &["core", "migrations", "services"]),
    ("verify", &["core", "report", "services", "ingest"]),
    ("fixtures", &["core", "services", "ingest"]),
    ("feeds", &["core", "report", "services"]),
    (
        "indexer",
        &[
            "core",
            "migrations",
            "report",
            "services",
            "ingest",
            "verify",
            "fixtures",
            "containers",
            "feeds",
        ],
    ),
    ("golden", &[]),
    ("bench", &["core", "services", "ingest", "fixtures", "containers", "feeds"]),
    ("xtask", &["containers"]),
];

/// The modules of the core that each of its folders may not name. The first line that fits counts.
const MUST_NOT_NAME: &[(&str, &[&str])] = &[
    ("proof", &[]),
    ("lib.rs", &[]),
    ("state", &["proof"]),
    ("draft", &["proof"]),
    ("project", &["sources", "proof"]),
    ("sources/setup.rs", &["proof"]),
    ("sources", &["project", "proof"]),
    ("", &["project", "sources", "proof"]),
];

/// All that the core may depend on. Add only what computes and does nothing else.
const PURE_CRATES: &[&str] = &[
    "base64",
    "blake3",
    "bytes",
    "ed25519-dalek",
    "ethnum",
    "heck",
    "hex",
    "jiff",
    "num-bigint",
    "num-rational",
    "rangemap",
    "serde",
    "serde_json",
    "sha2",
    "stellar-strkey",
    "stellar-xdr",
    "thiserror",
    "toml",
    "wasmparser",
    "zstd",
];

/// The words by which code reaches beyond its arguments.
const IMPURE: &[(&str, &[&str])] = &[
    ("I/O", &["fs", "net", "env", "process", "os", "stdin", "stdout", "stderr"]),
    ("output", &["print", "println", "eprint", "eprintln", "dbg"]),
    ("the clock", &["Instant", "SystemTime", "UNIX_EPOCH", "now", "Zoned"]),
    ("a random order", &["HashMap", "HashSet", "RandomState"]),
    ("threads", &["thread", "thread_local", "mpsc"]),
    ("async", &["async", "await", "Future"]),
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn cargo(arguments: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    // The question is what a user's build gets, whatever this one was told.
    cargo.env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION");
    let output = cargo.args(arguments.split(' ')).current_dir(root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The name of everything that is built for a package on its own.
fn built_for(package: &str, options: &str) -> BTreeSet<String> {
    let tree = cargo(&format!("tree --offline --prefix none --package {package} {options}"));
    tree.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

fn folder_of(path: &Value) -> Option<&str> {
    Path::new(path.as_str()?).strip_prefix(root()).ok()?.iter().next()?.to_str()
}

fn rust_files(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let below = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    below.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// Each use of a layer that the table forbids, given `cargo metadata`.
fn forbidden_uses(metadata: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        let folder = folder_of(&package["manifest_path"]).unwrap();
        let Some((_, allowed)) = MAY_USE.iter().find(|(name, _)| *name == folder) else {
            found.push(format!("{folder} has no line in MAY_USE"));
            continue;
        };
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        let used =
            dependencies.filter(|it| it["kind"] != "dev").filter_map(|it| folder_of(&it["path"]));
        let forbidden = used.filter(|used| *used != folder && !allowed.contains(used));
        found.extend(forbidden.map(|used| format!("{folder} uses {used}")));
    }
    found
}

/// The source without its comments and the insides of its strings.
fn code_of(source: &str) -> String {
    let source = source.replace("\\\\", "").replace("\\\"", "").replace("'\"'", "");
    let mut code = String::new();
    let mut rest = source.as_str();
    loop {
        let opened = [("//", "\n"), ("\"", "\"")].map(|it| (rest.find(it.0), it));
        let Some((Some(at), (open, close))) = opened.into_iter().filter(|it| it.0.is_some()).min()
        else {
            return code + rest;
        };
        code = code + &rest[..at] + " ";
        rest = rest[at + open.len()..].split_once(close).map_or("", |(_, after)| after);
    }
}

fn impurities(source: &str) -> Vec<String> {
    let code = code_of(source);
    let words: BTreeSet<_> = code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let all = IMPURE.iter().flat_map(|(what, signs)| signs.iter().map(move |sign| (what, sign)));
    all.filter(|(_, sign)| words.contains(**sign))
        .map(|(what, sign)| format!("{what} ({sign})"))
        .collect()
}

/// The modules that a file of the core names and must not.
fn forbidden_modules(file: &Path, source: &str) -> Vec<&'static str> {
    let (_, forbidden) = MUST_NOT_NAME.iter().find(|(folder, _)| file.starts_with(folder)).unwrap();
    let code = code_of(source);
    let paths = code.match_indices("crate::").chain(code.match_indices("super::"));
    let paths = paths.filter_map(|(at, _)| code[at..].split([';', '(']).next());
    let named: BTreeSet<_> =
        paths.flat_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    forbidden.iter().copied().filter(|module| named.contains(module)).collect()
}

#[test]
fn the_projector_and_the_sources_meet_only_in_the_decoder_api() {
    let core = root().join("core/src");
    for file in rust_files(&core) {
        let source = fs::read_to_string(&file).unwrap();
        let file = file.strip_prefix(&core).unwrap();
        assert_eq!(forbidden_modules(file, &source), [""; 0], "{}", file.display());
    }
}

#[test]
fn an_import_against_the_cores_layers_is_found() {
    let cases: [(&str, &str, &[&str]); 4] = [
        ("project/run.rs", "use crate::{Hash, sources::{self}};", &["sources"]),
        ("sources/band/mod.rs", "fn f() { crate::project::run(); }", &["project"]),
        ("decoder/mod.rs", "use super::{project, sources};", &["project", "sources"]),
        ("project/mod.rs", "use crate::Hash; // crate::sources\nlet sources = 1;", &[]),
    ];
    for (file, source, expected) in cases {
        assert_eq!(forbidden_modules(Path::new(file), source), expected, "{source}");
    }
}

#[test]
fn each_crate_uses_only_the_layers_below_it() {
    let metadata = cargo("metadata --offline --no-deps --format-version 1");
    assert_eq!(forbidden_uses(&serde_json::from_str(&metadata).unwrap()), [""; 0]);
}

#[test]
fn a_use_against_the_layers_is_found() {
    let uses = |folder: &str, used: &str, kind: Value| {
        let dependencies = [serde_json::json!({"kind": kind, "path": root().join(used)})];
        serde_json::json!({"manifest_path": root().join(folder).join("Cargo.toml"), "dependencies": dependencies})
    };
    let packages = [
        uses("ingest", "fixtures", Value::Null),
        uses("ingest", "fixtures", "dev".into()),
        uses("core", "feeds/mirror", "build".into()),
        uses("novel", "core", Value::Null),
    ];
    assert_eq!(
        forbidden_uses(&serde_json::json!({"packages": packages})),
        ["ingest uses fixtures", "core uses feeds", "novel has no line in MAY_USE"]
    );
}

#[test]
fn the_core_depends_on_pure_crates_only() {
    let mut direct = built_for("ledgerproof-core", "--edges normal,build --depth 1");
    assert!(direct.remove("ledgerproof-core"));
    direct.retain(|name| !PURE_CRATES.contains(&name.as_str()));
    assert_eq!(direct, BTreeSet::new());
}

#[test]
fn the_core_has_no_io_clock_randomness_threads_or_async() {
    for file in rust_files(&root().join("core/src")) {
        assert_eq!(impurities(&fs::read_to_string(&file).unwrap()), [""; 0], "{}", file.display());
    }
}

#[test]
fn impure_code_is_found_and_mere_talk_of_it_is_not() {
    let cases: [(&str, &[&str]); 5] = [
        ("use std::{fmt, fs};", &["I/O (fs)"]),
        ("f(\"a // b\", '\"'); Timestamp::now()", &["the clock (now)"]),
        ("// a \" quote\nasync fn f() {}", &["async (async)"]),
        ("f(\"\\\\\", HashMap::new())", &["a random order (HashMap)"]),
        ("/// Starts no thread.\nf(\"now \\\" or\n await\", known_now)", &[]),
    ];
    for (source, expected) in cases {
        assert_eq!(impurities(source), expected, "{source}");
    }
}

#[test]
fn the_cores_tests_build_without_ingest() {
    let built = built_for("ledgerproof-core", "--edges all");
    assert!(built.contains("ledgerproof-fixtures"));
    assert!(!built.contains("ledgerproof-ingest") && !built.contains("tokio"));
}

#[test]
fn the_feeds_and_their_tests_build_without_ingest_or_verify() {
    for folder in fs::read_dir(root().join("feeds")).unwrap() {
        let feed = format!("ledgerproof-{}", folder.unwrap().file_name().display());
        let built = built_for(&feed, "--edges all --all-features");
        assert!(built.contains("ledgerproof-services"), "{feed}");
        assert!(
            !built.contains("ledgerproof-ingest") && !built.contains("ledgerproof-verify"),
            "{feed}"
        );
    }
}

#[test]
fn the_binary_leaves_testcontainers_off() {
    let has_it = |package| built_for(package, "--edges normal,build").contains("testcontainers");
    assert!(has_it("ledgerproof-containers"));
    assert!(!has_it("ledgerproof"));
}

#[test]
fn the_binary_builds_arrow_only_when_asked_for_hypercore() {
    let has_it = |package, options| built_for(package, options).contains("arrow-array");
    assert!(has_it("ledgerproof", "--edges normal,build --features hypercore"));
    assert!(!has_it("ledgerproof", "--edges normal,build") && !has_it("xtask", "--edges all"));
}

/// Otherwise a new gate would have to be known in more than one place.
#[test]
fn the_verifier_names_its_gates_only_in_their_folder() {
    let source = root().join("verify/src");
    let gates = source.join("gates");
    let entries = fs::read_dir(&gates).unwrap().map(|entry| entry.unwrap().path());
    let quoted: Vec<_> =
        entries.map(|it| format!("\"{}\"", it.file_stem().unwrap().display())).collect();
    for file in rust_files(&source).iter().filter(|file| !file.starts_with(&gates)) {
        let text = fs::read_to_string(file).unwrap();
        assert_eq!(quoted.iter().find(|name| text.contains(*name)), None, "{}", file.display());
    }
}

/// Ingest reads saved replies as files. Asking a server takes a request, and only capture and the
/// `/rpc` route have one.
#[test]
fn ingest_never_asks_an_rpc_server() {
    let shipped =
        ["core", "ingest", "verify", "fixtures", "indexer"].map(|it| root().join(it).join("src"));
    let files: Vec<_> = shipped.iter().flat_map(|dir| rust_files(dir)).collect();
    let mentioning = |word: &str| -> Vec<_> {
        let found = files.iter().filter(|file| fs::read_to_string(file).unwrap().contains(word));
        found.map(|file| file.strip_prefix(root()).unwrap()).collect()
    };
    let mut speakers = mentioning("\"jsonrpc\"");
    speakers.retain(|file| !file.starts_with("indexer/src/api/rpc"));
    assert_eq!(speakers, [Path::new("fixtures/src/capture/rpc.rs")]);
    let is_capture =
        |file: &&Path| file.iter().any(|part| part == "capture" || part == "capture.rs");
    assert!(mentioning("RpcUrl").iter().all(is_capture), "{:?}", mentioning("RpcUrl"));
    // Buckets are read with GET and HEAD. An RPC call takes a POST.
    let is_in_buckets = |file: &&Path| file.starts_with("ingest/src/bucket");
    let posting = [mentioning(".post("), mentioning("Method::POST")].concat();
    assert!(!posting.iter().any(is_in_buckets), "{posting:?}");
}
