use anyhow::Result;
use clap::Subcommand;
use ledgerproof_core::ContractId;
use ledgerproof_services::statement::ResultSink;
use ledgerproof_verify::wasm::{self, Attestation, CodeSpan};
use serde_json::json;

use crate::{
    context::Context,
    exit::Exit,
    ledgers::RangeFlags,
    output::{RowFormat, RowPrinter},
};

/// See which code contracts ran, as far as the lake shows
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
    History { contract: ContractId },
    /// Where admitted contracts acted with unattested or unknown code
    #[command(after_help = "Example:\n  ledgerproof wasm drift --since 7d")]
    Drift {
        #[command(flatten)]
        range: RangeFlags,
        /// Exit 1 if any code is known to be unattested
        #[arg(long)]
        strict: bool,
    },
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let stores = context.stores().await?;
        let pipeline = stores.pipeline();
        let (spans, strict) = match self.action {
            Action::History { contract } => (wasm::history(pipeline, contract).await?, false),
            Action::Drift { range, strict } => {
                (wasm::drift(pipeline, range.in_stores(pipeline).await?).await?, strict)
            }
        };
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
        Ok(Exit::unless_failed(!(strict && has_drifted)))
    }
}
