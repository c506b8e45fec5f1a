use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context as _, Result, anyhow};
use ledgerproof_core::{
    Hash, LedgerSeq,
    consensus::Validators,
    proof::{Checkpoint, MAX_PROOF_BYTES, Proof, ProofError, Subject, Verdict},
};
use ledgerproof_services::text;
use ledgerproof_verify::parse_anchor;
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
  ledgerproof check-proof proof.json --trusted 2a56300b28dd50abf3776786a69de1d8ffe068355d8d2aee4643389f21d7b13a
  ledgerproof check-proof proof.json --validators pubnet
  ledgerproof check-proof proof.json --consistency-only")]
pub(crate) struct Args {
    /// What `prove` printed, or - for standard input
    file: PathBuf,

    /// The hash of one of the proof's ledgers, from a source that you trust
    #[arg(long, value_name = "[LEDGER:]HASH")]
    trusted: Option<Anchor>,

    /// Instead, trust these validators' votes in the proof: pubnet, testnet, or a stellar-core.cfg
    #[arg(long, value_name = "LIST", conflicts_with_all = ["trusted", "consistency_only"])]
    validators: Option<String>,

    /// With no trusted hash: check only that the file agrees with itself, as a forgery can
    #[arg(long, conflicts_with = "trusted")]
    consistency_only: bool,

    /// Refuse a proof of any other transaction. A fee bump's inner hash works too
    #[arg(long, value_name = "HASH")]
    tx: Option<Hash>,

    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy)]
struct Anchor {
    ledger: Option<LedgerSeq>,
    hash: Hash,
}

impl FromStr for Anchor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains(':') {
            let anchor = parse_anchor(text)?;
            return Ok(Self { ledger: Some(anchor.ledger), hash: anchor.hash });
        }
        Ok(Self { ledger: None, hash: text.parse()? })
    }
}

#[derive(Serialize)]
struct Answer<'a> {
    ok: bool,
    #[serde(flatten)]
    verdict: Option<&'a Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// It shares no key with an [`Answer`] that a program could take for a verdict.
#[derive(Serialize)]
struct Consistency<'a> {
    consistent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    states: Option<&'a Subject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let name = self.file.display();
        let validators = self.validators.as_ref().map(|it| context.validators(it)).transpose()?;
        let saved = read(&self.file).with_context(|| format!("cannot read {name}"))?;
        let proof = Proof::parse(&saved).map_err(with_exit_status);
        drop(saved);
        let checked = if self.consistency_only {
            self.print_consistency(proof.and_then(|proof| self.consistency(&proof, context)))
        } else {
            self.print_verdict(
                proof.and_then(|proof| self.verdict(&proof, validators.as_ref(), context)),
            )
        };
        checked.with_context(|| name.to_string())?;
        Ok(Exit::Done)
    }

    fn consistency(&self, proof: &Proof, context: &Context) -> Result<Subject> {
        let subject = proof.check_consistency(context.limits()).map_err(with_exit_status)?;
        self.check_subject(&subject, context)?;
        Ok(subject)
    }

    fn verdict(
        &self,
        proof: &Proof,
        validators: Option<&Validators>,
        context: &Context,
    ) -> Result<Verdict> {
        if let Some(validators) = validators {
            let verdict =
                proof.check_votes(validators, context.limits()).map_err(with_exit_status)?;
            self.check_subject(&verdict.subject, context)?;
            return Ok(verdict);
        }
        let Some(anchor) = self.trusted else {
            let mut next = how_to_anchor(self.consistency(proof, context)?.to);
            if proof.has_votes() {
                next += " Or give --validators, to check the votes that the proof carries.";
            }
            return Err(Exit::Usage.because(anyhow!(
                "no trusted hash was given, and anyone can forge a ledger whole. {next} \
                 --consistency-only checks just that the file agrees with itself"
            )));
        };
        let verdict = proof.check(anchor.hash, context.limits()).map_err(with_exit_status)?;
        let found = verdict.trusted.sequence;
        if let Some(named) = anchor.ledger.filter(|named| *named != found) {
            let why = anyhow!("the trusted hash is that of ledger {found}, not {named}");
            return Err(Exit::Failed.because(why));
        }
        self.check_subject(&verdict.subject, context)?;
        Ok(verdict)
    }

    /// Holds the proof to `--network` and `--tx`.
    fn check_subject(&self, subject: &Subject, context: &Context) -> Result<()> {
        let Subject { network, tx_hash, inner_tx_hash, .. } = subject;
        if let Some(named) = context.flags.network.as_ref().filter(|named| *named != network) {
            let why = anyhow!("the proof is of the network \"{network}\", not \"{named}\"");
            return Err(Exit::Failed.because(why));
        }
        if let Some(named) = self.tx.filter(|it| it != tx_hash && Some(*it) != *inner_tx_hash) {
            let why = anyhow!("the proof is of the transaction {tx_hash}, not {named}");
            return Err(Exit::Failed.because(why));
        }
        Ok(())
    }

    fn print_verdict(&self, checked: Result<Verdict>) -> Result<()> {
        let (verdict, failure) = match checked {
            Ok(verdict) => {
                let failure = verdict.failure().map(with_exit_status);
                (Some(verdict), failure)
            }
            Err(error) => (None, Some(error)),
        };
        if self.format == Format::Json {
            let error = failure.as_ref().map(ToString::to_string);
            output::print_json(&Answer { ok: error.is_none(), verdict: verdict.as_ref(), error })?;
        } else if let Some(verdict) = verdict {
            output::print(verdict)?;
        }
        failure.map_or(Ok(()), Err)
    }

    fn print_consistency(&self, checked: Result<Subject>) -> Result<()> {
        if self.format == Format::Json {
            output::print_json(&Consistency {
                consistent: checked.is_ok(),
                states: checked.as_ref().ok(),
                error: checked.as_ref().err().map(ToString::to_string),
            })?;
        } else if let Ok(subject) = &checked {
            output::print(format!(
                "The file agrees with itself, as a forgery can. It states:\n\n{subject}\n{}",
                how_to_anchor(subject.to)
            ))?;
        }
        checked.map(drop)
    }
}

fn how_to_anchor(last: Checkpoint) -> String {
    let ledger = last.sequence;
    format!(
        "Get the hash of ledger {ledger} from a source that you trust, and pass it as --trusted."
    )
}

fn with_exit_status(error: ProofError) -> anyhow::Error {
    match error {
        ProofError::NotAProof(_) => Exit::Usage.because(error),
        _ => Exit::Failed.because(error),
    }
}

/// The text as UTF-8, and at most a byte more than a proof may have.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut saved = Vec::new();
    text::reader(file).take(MAX_PROOF_BYTES as u64 + 1).read_to_end(&mut saved)?;
    Ok(saved)
}
