use anyhow::Result;
use ledgerproof_core::{Hash, LedgerSeq};
use ledgerproof_ingest::{ProveError, prove};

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

    /// Lead on to this later ledger, whose hash the checker trusts
    #[arg(long, value_name = "LEDGER")]
    to: Option<LedgerSeq>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let stores = context.stores().await?;
        let proof = prove(stores.pipeline(), self.tx_hash, self.to).await;
        output::print_json(&proof.map_err(with_exit_status)?)?;
        Ok(Exit::Done)
    }
}

fn with_exit_status(error: ProveError) -> anyhow::Error {
    match error {
        ProveError::Stores(error) => error.into(),
        ProveError::NoLake | ProveError::OutOfReach { .. } => Exit::Usage.because(error),
        _ => Exit::Failed.because(error),
    }
}
