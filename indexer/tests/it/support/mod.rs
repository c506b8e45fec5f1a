//! Runs the binary in a folder, and on databases, of one test's own.

mod process;
#[path = "../../../../ingest/tests/it/support/s3.rs"]
#[allow(dead_code, reason = "shared with the tests of buckets, which use the rest")]
pub(crate) mod s3;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{LedgerSeq, layout::Layout, served::ServedTable};
use ledgerproof_fixtures::Batching;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) use self::process::{Output, Process};

pub(crate) struct Indexer {
    dir: TempDir,
    variables: Vec<(String, String)>,
}

impl Indexer {
    /// With empty databases on the shared servers.
    pub(crate) fn new() -> Self {
        let stores = TestStores::new();
        Self::unconfigured()
            .with("LEDGERPROOF_LAKE", &stores.lake_url())
            .with("LEDGERPROOF_SERVED", &stores.served_url())
    }

    /// With an empty served tier and no lake.
    pub(crate) fn without_lake() -> Self {
        Self::new().with("LEDGERPROOF_LAKE", "none")
    }

    /// With no settings. A command that needs stores starts its own, which stop when this goes.
    pub(crate) fn unconfigured() -> Self {
        Self { dir: TempDir::new().unwrap(), variables: Vec::new() }
    }

    pub(crate) fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.retain(|(name, _)| name != variable);
        self.variables.push((variable.into(), value.into()));
        self
    }

    pub(crate) fn variable(&self, wanted: &str) -> &str {
        &self.variables.iter().find(|(name, _)| name == wanted).unwrap().1
    }

    /// The folder that commands run in.
    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ledgerproof"));
        for (name, _) in std::env::vars() {
            let is_setting = name.starts_with("LEDGERPROOF_") && name != "LEDGERPROOF_PROGRAMS";
            let is_cloud = name.starts_with("AWS_") || name.starts_with("GOOGLE_");
            if is_setting || is_cloud || name.to_uppercase().ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        command.env("AWS_EC2_METADATA_DISABLED", "true").envs(self.variables.clone());
        command.current_dir(self.dir()).args(args);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Process {
        Process::start(self.command(args))
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, args: &[&str]) -> String {
        self.run(args).exits(0).stdout
    }

    #[track_caller]
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(args)).unwrap()
    }

    /// For a command that prints JSON lines.
    #[track_caller]
    pub(crate) fn rows(&self, args: &[&str]) -> Vec<Value> {
        json_lines(&self.ok(args))
    }

    #[track_caller]
    pub(crate) fn sql(&self, store: &str, statement: &str) -> Vec<Value> {
        self.rows(&["sql", store, statement, "--format", "jsonl"])
    }

    #[track_caller]
    pub(crate) fn digest(&self) -> String {
        self.ok(&["digest"])
    }

    /// Every served row of chain data, whatever the settings and the floor say of it.
    #[track_caller]
    pub(crate) fn stored_rows(&self) -> Vec<Value> {
        let select = |table| format!("SELECT '{table}' AS name, it::text AS row FROM {table} it");
        let selects: Vec<_> = ServedTable::ALL.iter().map(select).collect();
        self.sql("served", &format!("{} ORDER BY 1, 2", selects.join(" UNION ALL ")))
    }

    /// Writes built ledgers of the generated network as a bucket in the test's folder.
    pub(crate) fn write_bucket(&self, name: &str, ledgers: &[stellar_xdr::LedgerCloseMeta]) {
        let dir = self.dir().join(name);
        let network = ledgerproof_core::Network::generated();
        ledgerproof_fixtures::write_bucket(&dir, &network, Batching::default(), ledgers).unwrap();
    }

    /// Writes a generated chain, which starts at ledger 1024, and returns its folder.
    pub(crate) fn generate(&self, ledgers: u32) -> String {
        let out = text(&self.dir().join("chain"));
        self.ok(&["fixture", "generate", "--out", &out, "--ledgers", &ledgers.to_string()]);
        out
    }
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Where a generated bucket keeps a ledger.
pub(crate) fn object_key(ledger: u32) -> String {
    Layout::new(1, Batching::default().batches_per_partition).unwrap().key(LedgerSeq(ledger))
}

/// A path as an argument.
pub(crate) fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}
