//! `export`, and the tables that it shares with `decode`.

mod analysts;
mod reruns;
mod sdk;
mod stores;

use std::{env, ffi::OsString, fs, path::Path, process::Command};

use serde_json::{Map, Value};

use crate::support::{Indexer, Process, json_lines};

/// A Python with DuckDB and the Stellar SDK.
struct Analyst(OsString);

impl Analyst {
    fn new() -> Option<Self> {
        let python = env::var_os("LEDGERPROOF_ANALYST");
        if python.is_none() {
            eprintln!(
                "SKIPPED: LEDGERPROOF_ANALYST does not name a Python with duckdb and stellar-sdk"
            );
        }
        python.map(Self)
    }

    /// Runs a script beside this file, which prints a list of rows on each line.
    #[track_caller]
    fn run(&self, indexer: &Indexer, script: &str, args: &[&str]) -> Vec<Vec<Value>> {
        let mut command = Command::new(&self.0);
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/export");
        command.current_dir(indexer.dir()).arg("-B").arg(folder.join(script)).args(args);
        let lists = json_lines(&Process::start(command).wait().exits(0).stdout);
        lists.into_iter().map(|rows| serde_json::from_value(rows).unwrap()).collect()
    }

    #[track_caller]
    fn query(&self, indexer: &Indexer, queries: &[&str]) -> Vec<Vec<Value>> {
        self.run(indexer, "query.py", queries)
    }
}

/// The words of a command line.
fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// The names of the finished files in a folder, in order.
fn files(indexer: &Indexer, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(indexer.dir().join(folder)).unwrap().map(Result::unwrap);
    let files = entries.filter(|entry| entry.path().is_file());
    let mut names: Vec<_> = files.map(|it| it.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The rows of a table's CSV files in a folder, in the order of their names.
fn csv_rows(indexer: &Indexer, folder: &str, table: &str) -> Vec<Value> {
    let mut rows = Vec::new();
    for name in files(indexer, folder).iter().filter(|it| it.starts_with(&format!("{table}-"))) {
        let mut reader = csv::Reader::from_path(indexer.dir().join(folder).join(name)).unwrap();
        let header = reader.headers().unwrap().clone();
        for record in reader.records().map(Result::unwrap) {
            let cells = header.iter().zip(&record).map(|(name, it)| (name.into(), it.into()));
            rows.push(cells.collect::<Map<_, _>>().into());
        }
    }
    rows
}

/// A value as text, whichever tool gave it.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The same rows in the same order, as far as the expected ones have columns.
#[track_caller]
fn assert_rows(found: &[Value], expected: &[Value], what: &str) {
    assert_eq!(found.len(), expected.len(), "rows of {what}");
    for (found, expected) in found.iter().zip(expected) {
        for (column, value) in expected.as_object().unwrap() {
            let own = found.get(column).map(cell);
            assert_eq!(own, Some(cell(value)), "{what}.{column} in {expected}");
        }
    }
}
