//! What users' programs see. A change here is a change of the interface: accept it with
//! `INSTA_UPDATE=always`, and give it a line in the changelog if it can break one of them.

use ledgerproof_containers::testing::corpus;

use crate::{
    api::Server,
    support::{Indexer, text},
};

/// A command's help, then that of each command below it.
fn help(indexer: &Indexer, command: &[&str]) -> String {
    let own = indexer.ok(&[command, &["--help"]].concat());
    let listed = own.split_once("\nCommands:\n").map_or("", |(_, rest)| rest);
    let lines = listed.lines().take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    // Only a build with the feature has HyperCore's commands.
    let is_built = |name: &&str| *name != "hypercore" || cfg!(feature = "hypercore");
    let below: String = (names.filter(|name| !["", "help"].contains(name)).filter(is_built))
        .map(|name| help(indexer, &[command, &[name]].concat()))
        .collect();
    let own = if command.is_empty() { own.clone() } else { without_global_settings(&own) };
    format!("$ {} --help\n{own}\n{below}", [&["ledgerproof"], command].concat().join(" "))
}

/// Every command lists the same ones, so the snapshot has them once.
fn without_global_settings(help: &str) -> String {
    let (before, settings) = help.split_once("\nSettings:\n").unwrap();
    let after = settings.lines().skip_while(|line| line.is_empty() || line.starts_with(' '));
    format!("{before}\n{}\n", after.collect::<Vec<_>>().join("\n"))
}

#[test]
fn every_help() {
    if !cfg!(feature = "hypercore") {
        return eprintln!("SKIPPED: the snapshot is of a build with the feature hypercore");
    }
    let indexer = Indexer::unconfigured().with("COLUMNS", "100");
    insta::assert_snapshot!("help", help(&indexer, &[]));
}

#[test]
fn the_openapi_document() {
    let indexer = Indexer::new();
    let mut document = Server::start(&indexer, &[]).get("/v1/openapi.json");
    document["info"]["version"].take();
    insta::assert_snapshot!("openapi", format!("{document:#}"));
}

#[test]
fn the_digests_and_cursors_of_mainnet() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::new();
    indexer.ok(&["ingest", &text(&corpus.join("ledgers/pubnet")), "--watch", "native"]);
    insta::assert_snapshot!("digests", indexer.digest());

    let server = Server::start(&indexer, &["--request-timeout", "120"]);
    let cursors = |path: &str| {
        let first = server.get(path);
        let second = server.get(&format!("{path}&cursor={}", first["next"].as_str().unwrap()));
        format!(
            "{path}\n  next {}\n  then {} {}",
            first["next"], second["next"], second["previous"]
        )
    };
    let lists = ["trades?", "trades?order=desc&", "transfers?", "events?", "prices?"];
    let lists = lists.map(|list| cursors(&format!("/v1/{list}limit=2")));
    insta::assert_snapshot!("cursors", lists.join("\n"));
}
