use anyhow::Result;
use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq, Network,
    consensus::{Anchored, Validators},
};
use ledgerproof_ingest::archive::ArchiveLocation;
use serde::Serialize;

use crate::{
    context::Context,
    exit::{Exit, ensure_usage, usage},
    ledgers::ledger_number,
    output::{self, Format},
};

/// Check the validators' votes in a history archive, and print a ledger's hash as LEDGER:HASH
///
/// It trusts only the validators' keys, and needs no store. Votes show that a ledger was agreed, but
/// not that it is the latest.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof anchor https://history.stellar.org/prd/core-live/core_live_001
  ledgerproof anchor ./archive s3://other/archive --ledger 63092993 --validators stellar-core.cfg")]
pub(crate) struct Args {
    /// A history archive: a folder, or an https:// or s3:// URL. The votes of several are pooled
    #[arg(required = true)]
    archive: Vec<ArchiveLocation>,

    /// The ledger to anchor. The default is the newest that the votes reach
    #[arg(long, value_name = "LEDGER", value_parser = ledger_number)]
    ledger: Option<LedgerSeq>,

    /// Whose votes count: pubnet, testnet, or a stellar-core.cfg. The default is the network's
    #[arg(long, value_name = "LIST")]
    validators: Option<String>,

    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Serialize)]
struct Answer<'a> {
    ledger: LedgerSeq,
    hash: Hash,
    /// This header or a later one.
    anchor: &'a Anchored,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        ensure_usage!(self.ledger != Some(LedgerSeq(0)), "ledgers are numbered from 1");
        let chosen = self.validators.map(|list| context.validators(&list)).transpose()?;
        let archive = context.archive(&self.archive).await?;
        // Pubnet's oldest archives name no network.
        let pubnet = Network::pubnet();
        let network = context.flags.network.as_ref().or(archive.network()).unwrap_or(&pubnet);
        let validators = chosen.map_or_else(|| shipped_for(network), Ok)?;
        let anchored = match (self.ledger, archive.tip()) {
            (Some(ledger), _) => archive.anchored(LedgerRange::single(ledger), &validators).await?,
            (None, Some(tip)) => archive.newest_anchored(tip, &validators).await?,
            (None, None) => {
                return Err(usage(format!(
                    "{archive} does not say how far it goes: give --ledger"
                )));
            }
        };
        let anchor = &anchored.anchor;
        let ledger = self.ledger.unwrap_or(anchor.ledger);
        let hash = anchored.header(ledger).await?.hash;
        if self.format == Format::Json {
            output::print_json(&Answer { ledger, hash, anchor })?;
        } else {
            tracing::info!("anchored on {} at {anchor}", anchor.network);
            output::print(format!("{ledger}:{hash}"))?;
        }
        Ok(Exit::Done)
    }
}

pub(super) fn shipped_for(network: &Network) -> Result<Validators> {
    Validators::of(network).ok_or_else(|| {
        usage(format!("no validators ship for the network \"{network}\": give --validators"))
    })
}
