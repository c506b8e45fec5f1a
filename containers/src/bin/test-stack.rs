//! Keeps a test run's servers up for as long as standard input is open.
//!
//! `cargo xtask verify` runs this apart from itself, so the servers go however that ends. Once
//! they are up it prints one line: `{"description": …, "variables": {…}}`.

use std::collections::BTreeMap;
use std::env;
use std::io::{self, Write};

use anyhow::bail;
use ledgerproof_containers::testing::{StackChoice, TestRun, with_servers};
use serde_json::json;

fn main() -> anyhow::Result<()> {
    let choice = match env::args().nth(1).as_deref() {
        Some("auto") => StackChoice::Auto,
        Some("local") => StackChoice::Local,
        Some("docker") => StackChoice::Docker,
        _ => bail!("usage: test-stack auto|local|docker"),
    };
    with_servers(choice, |TestRun { description, servers, folder }| {
        let folder = folder.to_string_lossy();
        let variables: BTreeMap<_, _> = servers.variables().chain([("TMPDIR", &*folder)]).collect();
        writeln!(
            io::stdout(),
            "{}",
            json!({ "description": description, "variables": variables })
        )?;
        io::copy(&mut io::stdin(), &mut io::sink())?;
        Ok(())
    })?
}
