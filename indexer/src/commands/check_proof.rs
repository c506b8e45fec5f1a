use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use ledgerproof_core::{
    Hash,
    proof::{MAX_PROOF_BYTES, Proof, ProofError, Verdict},
};
use serde::Serialize;

use crate::{
    context::Context,
    exit::Exit,
    output::{self, Format},
};

/// Check a proof with no store and no network, and say what it does and does not prove
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof check-proof proof.json
  ledgerproof check-proof proof.json --trusted 2a56300b28dd50abf3776786a69de1d8ffe068355d8d2aee4643389f21d7b13a")]
pub(crate) struct Args {
    /// What `prove` printed, or - for standard input
    file: PathBuf,

    /// The hash of one of the proof's ledgers, from a source that you trust. Without it, a proof
    /// can only be self-consistent
    #[arg(long, value_name = "HASH")]
    trusted: Option<Hash>,

    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Serialize)]
struct Answer<'a> {
    ok: bool,
    #[serde(flatten)]
    verdict: Option<&'a Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let name = self.file.display();
        let saved = read(&self.file).with_context(|| format!("cannot read {name}"))?;
        let checked = Proof::parse(&saved).and_then(|it| it.check(self.trusted, context.limits()));
        let checked = checked.map_err(|error| match error {
            ProofError::NotAProof(_) => Exit::Usage.because(error),
            _ => Exit::Failed.because(error),
        });
        let checked = checked.and_then(|verdict| match &context.flags.network {
            Some(named) if *named != verdict.network => Err(Exit::Failed.because(anyhow::anyhow!(
                "the proof is of the network \"{}\", not \"{named}\"",
                verdict.network
            ))),
            _ => Ok(verdict),
        });
        if self.format == Format::Json {
            let error = checked.as_ref().err().map(ToString::to_string);
            output::print_json(&Answer {
                ok: error.is_none(),
                verdict: checked.as_ref().ok(),
                error,
            })?;
        }
        let verdict = checked.with_context(|| name.to_string())?;
        if self.format == Format::Text {
            output::print(verdict)?;
        }
        Ok(Exit::Done)
    }
}

/// At most a byte more than a proof may have.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut saved = Vec::new();
    file.take(MAX_PROOF_BYTES as u64 + 1).read_to_end(&mut saved)?;
    Ok(saved)
}
