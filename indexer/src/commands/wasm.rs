mod extract;
mod places;

use anyhow::Result;
use clap::Subcommand;
use ledgerproof_core::{ContractId, LedgerRange, RangeSet};
use ledgerproof_ingest::Pipeline;
use ledgerproof_services::statement::ResultSink;
use ledgerproof_verify::wasm::{self, Attestation, CodeSpan};
use serde_json::json;

use crate::{
    context::Context,
    exit::Exit,
    ledgers::RangeFlags,
    output::{RowFormat, RowPrinter},
};

/// See which code contracts ran, and get that code
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof wasm drift --since 7d")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,

    #[arg(long, global = true, default_value = "table")]
    format: RowFormat,
}

#[derive(Subcommand)]
enum Action {
    /// One contract's code over time
    #[command(
        after_help = "Example:\n  ledgerproof wasm history CBQDHNBFBZYE4MKPWBSJOPIYLW4SFSXAXUTSXJN76GNKYVYPCKWC6QUK"
    )]
    History {
        contract: ContractId,
    },
    /// Where admitted contracts acted with unattested or unknown code
    #[command(after_help = "Example:\n  ledgerproof wasm drift --since 7d")]
    Drift {
        #[command(flatten)]
        range: RangeFlags,
        /// Exit 1 if any code is known to be unattested, or lies in ledgers that were only indexed
        #[arg(long)]
        strict: bool,
    },
    Extract(Box<extract::Args>),
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let stores;
        let (spans, range, strict) = match self.action {
            Action::Extract(args) => return Box::pin(args.run(context, self.format)).await,
            Action::History { contract } => {
                stores = context.stores().await?;
                (wasm::history(stores.pipeline(), contract).await?, LedgerRange::ALL, false)
            }
            Action::Drift { range, strict } => {
                stores = context.stores().await?;
                let range = range.in_stores(stores.pipeline()).await?;
                (wasm::drift(stores.pipeline(), range).await?, range, strict)
            }
        };
        let is_partial = warn_unsearched(stores.pipeline(), &range.into()).await?;
        let mut printer = RowPrinter::new(self.format);
        let names = [
            "source",
            "contract",
            "first_ledger",
            "last_ledger",
            "code",
            "attestation",
            "evidence",
        ];
        printer.columns(names.map(String::from).into());
        _ = spans.iter().try_for_each(
            |CodeSpan { source, contract, ledgers, code, attestation, evidence, .. }| {
                let first = ledgers.first();
                let last = ledgers.last();
                let code = code.map(|it| it.to_string());
                printer.row(vec![
                    json!(source),
                    json!(contract),
                    json!(first),
                    json!(last),
                    json!(code),
                    json!(attestation),
                    json!(evidence),
                ])
            },
        );
        printer.finish()?;
        let has_drifted = spans.iter().any(|span| span.attestation == Attestation::Unattested);
        Ok(Exit::unless_failed(!(strict && (has_drifted || is_partial))))
    }
}

/// Code is looked for in whole ledgers only. Returns whether any of these is passed over, other
/// than because retention has pruned it.
pub(super) async fn warn_unsearched(pipeline: &Pipeline, ledgers: &RangeSet) -> Result<bool> {
    let Some(lake) = pipeline.lake() else { return Ok(false) };
    let index_only = lake.coverage(ledgers).await?.index_only;
    if !index_only.is_empty() {
        tracing::warn!(
            "the code that ran in ledgers {index_only:.5} was not looked at, since the lake keeps \
             only their index: `verify BUCKET --gate wasm` checks it"
        );
    }
    Ok(!index_only.within(lake.facts().await?.kept()).is_empty())
}
