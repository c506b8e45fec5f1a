use anyhow::Result;
use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, consensus::Validators, proof::Proof};
use ledgerproof_ingest::{
    ProveError,
    archive::{Archive, ArchiveError, ArchiveLocation},
    bucket::Location,
    prove,
};

use super::anchor::shipped_for;
use crate::{context::Context, exit::Exit, output};

/// Print a proof that ties a transaction and its rows to a ledger's hash
///
/// Anyone can check it with `check-proof`, which needs no store and no network.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  ledgerproof prove 32766f4fc712a5cbaa2ca551df66041d7c5c9586b4622f1f46eb83f34ae93af0 > proof.json")]
pub(crate) struct Args {
    /// The transaction's hash, or a fee bump's inner hash
    tx_hash: Hash,

    /// Read for the transaction's ledger, if the lake keeps only its index
    bucket: Option<Location>,

    /// Lead on to this later ledger, whose hash the checker trusts
    #[arg(long, value_name = "LEDGER")]
    to: Option<LedgerSeq>,

    /// Add the validators' votes from this archive, so that the checker needs no trusted hash
    #[arg(long, value_name = "URL|FOLDER")]
    history_archive: Vec<ArchiveLocation>,

    /// Whose votes to add: pubnet, testnet, or a stellar-core.cfg. The default is the network's
    #[arg(long, value_name = "LIST", requires = "history_archive")]
    validators: Option<String>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let validators = self.validators.map(|list| context.validators(&list)).transpose()?;
        let stores = context.stores().await?;
        let bucket = context.bucket_behind(self.bucket.as_ref(), stores.pipeline()).await?;
        let proof = prove(stores.pipeline(), bucket.as_ref(), self.tx_hash, self.to).await;
        let mut proof = proof.map_err(with_exit_status)?;
        if !self.history_archive.is_empty() {
            let archive = context.archive(&self.history_archive).await?;
            proof = with_votes(proof, &archive, validators, context).await?;
        }
        output::print_json(&proof)?;
        Ok(Exit::Done)
    }
}

/// The archive gives the votes, and any headers between the proof's last and those.
async fn with_votes(
    proof: Proof,
    archive: &Archive,
    validators: Option<Validators>,
    context: &Context,
) -> Result<Proof> {
    let validators = validators.map_or_else(|| shipped_for(proof.network()), Ok)?;
    let validators = validators.on(proof.network()).map_err(ArchiveError::from)?;
    let last = proof.last_header();
    let anchored = archive.anchored(LedgerRange::single(last.sequence), &validators).await?;
    let span = LedgerRange::single(last.sequence).hull(LedgerRange::single(anchored.anchor.ledger));
    let headers = anchored.headers(span).await?;
    let Some((_, later)) = headers.split_first().filter(|(own, _)| own.hash == last.hash) else {
        anyhow::bail!(
            "the stored ledger {} is not the one that the validators signed; run `ledgerproof \
             verify --history-archive`",
            last.sequence
        );
    };
    let proof = proof.with_votes(later, anchored.certificate())?;
    proof.check_votes(&validators, context.limits())?;
    Ok(proof)
}

fn with_exit_status(error: ProveError) -> anyhow::Error {
    match error {
        ProveError::Stores(error) => error.into(),
        ProveError::NoLake | ProveError::OutOfReach { .. } => Exit::Usage.because(error),
        _ => Exit::Failed.because(error),
    }
}
