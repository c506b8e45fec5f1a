//! The generator and its gates, on edited copies of the contract.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::support::contract_folder;

const FILLS: &str = "proto/hypercore/v1/fills.proto";
const ENVELOPE: &str = "proto/hypercore/v1/envelope.proto";
const FEE: &str = "optional string fee = 15 [(form) = FORM_DECIMAL];";

struct Draft(TempDir);

impl Draft {
    fn new() -> Self {
        let copy = Self(tempfile::tempdir().unwrap());
        let mut cp = Command::new("cp");
        assert!(
            cp.arg("-R")
                .arg(contract_folder().join("."))
                .arg(copy.0.path())
                .status()
                .unwrap()
                .success()
        );
        copy
    }

    fn edit(self, file: &str, from: &str, to: &str) -> Self {
        let text = fs::read_to_string(self.0.path().join(file)).unwrap();
        assert!(text.contains(from), "{from}");
        fs::write(self.0.path().join(file), text.replace(from, to)).unwrap();
        self
    }

    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut tool = Command::new(env!("CARGO_BIN_EXE_hypercore-contract"));
        let output = tool.arg("--folder").arg(self.0.path()).args(arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    fn generated(self) -> Self {
        self.run(&["generate"]).unwrap();
        self
    }

    /// Each finding as `gate table: message`. The gates must leave every file as it was.
    fn findings(&self) -> Vec<String> {
        let before = self.contents();
        let outcome = self.run(&["check", "--format", "json"]);
        assert!(before == self.contents());
        let report: Value = serde_json::from_str(outcome.as_ref().unwrap_or_else(|it| it)).unwrap();
        let mut found = Vec::new();
        for gate in report["gates"].as_array().unwrap() {
            for it in gate["findings"].as_array().unwrap() {
                let line = format!("{} {}: {}", gate["name"], it["table"], it["message"]);
                found.push(line.replace('"', "").replace("hypercore-", ""));
            }
        }
        assert_eq!(outcome.is_ok(), found.is_empty());
        found
    }

    fn contents(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = WalkDir::new(self.0.path()).into_iter().map(|it| it.unwrap().into_path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }
}

#[test]
fn the_committed_contract_passes_its_gates() {
    assert_eq!(Draft::new().findings(), [""; 0], "run `cargo xtask codegen`");
}

#[test]
fn comments_and_layout_are_no_drift() {
    let draft = Draft::new().edit(FILLS, "// True for the taker.", "/* Reworded. */");
    let draft = draft.edit("generated/arrow/fills.json", "\",\"", "\" ,\n\"");
    assert_eq!(draft.findings(), [""; 0]);
}

#[test]
fn an_edit_on_either_side_is_drift() {
    let expected = ["drift generated/arrow/fills.json: it has drifted"];
    let by_hand = Draft::new().edit("generated/arrow/fills.json", "MICROSECOND", "SECOND");
    assert_eq!(by_hand.findings(), expected);
    let required = Draft::new().edit(FILLS, "tid = 16;", "tid = 16 [(required) = true];");
    assert_eq!(required.findings(), expected);
    assert_eq!(required.generated().findings(), [""; 0]);
}

#[test]
fn a_field_dropped_retyped_or_renumbered_is_breaking() {
    for (to, expected) in [
        ("", "dropped"),
        ("optional int64 fee = 15;", "retyped from string to int64"),
        ("optional string fee = 99;", "renumbered from 15 to 99"),
    ] {
        let draft = Draft::new().edit(FILLS, FEE, to).generated();
        assert_eq!(draft.findings(), [format!("breaking fills.fee: {expected}")]);
        assert!(draft.run(&["release"]).is_err());
    }
}

#[test]
fn a_new_field_needs_only_a_new_version() {
    let draft =
        Draft::new().edit(FILLS, FEE, &format!("{FEE} optional string tax = 99;")).generated();
    assert_eq!(draft.findings(), ["breaking envelope.proto: the version must be at least 2"]);
    let draft =
        draft.edit(ENVELOPE, "(contract_version) = 1", "(contract_version) = 2").generated();
    assert_eq!(draft.findings(), [""; 0]);
}

#[test]
fn samples_must_fit_and_fill_every_column() {
    let sample = "samples/node_fills_by_block/hourly/20260101/10";
    let expected = [
        "conformance fills: the contract lacks this key, seen once and kept",
        "conformance fills: no sample fills priority_gas",
    ];
    assert_eq!(Draft::new().edit(sample, "priorityGas", "gas").findings(), expected);
    let findings = Draft::new().edit(sample, r#""0.001""#, "0.001").findings();
    assert!(findings[0].ends_with("events[2].priorityGas: expected a string, found 0.001"));
}

#[test]
fn the_generator_refuses_an_event_row_without_an_identity_field() {
    for name in
        ["block_number", "block_time", "local_time", "log_index", "source_file", "ingest_ts"]
    {
        let draft = Draft::new().edit(ENVELOPE, &format!(" {name} ="), " other =");
        let error = draft.run(&["generate"]).unwrap_err();
        assert!(error.contains("identity field") && error.contains(name), "{error}");
    }
}

#[test]
fn the_generator_refuses_floats_and_recursion_that_would_lose_data() {
    let float = Draft::new().edit(FILLS, FEE, "optional double fee = 15;");
    assert!(float.run(&["generate"]).unwrap_err().contains("decimals and categories are strings"));
    let statuses = "proto/hypercore/v1/order_statuses.proto";
    let lossy = Draft::new().edit(statuses, "children_overflow_json", "other");
    assert!(lossy.run(&["generate"]).unwrap_err().contains("beyond depth 3 would be lost"));
}
