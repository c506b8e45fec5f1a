mod capture;
mod replay;

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use ledgerproof_core::{LedgerSeq, Network, RangeSet};
use ledgerproof_fixtures::{Batching, Plan, generate, repeat};
use ledgerproof_ingest::bucket::Location;

use crate::{
    context::Context,
    exit::{Exit, ensure_usage, usage},
    ledgers::RangeFlags,
    output::{self, Format},
};

/// The ledgers to repeat are all held in memory.
const MAX_REPEATED_LEDGERS: u64 = 1_000;

/// Make buckets to test with
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof fixture generate --out chain")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    Generate(Generate),
    Capture(capture::Args),
    Replay(replay::Args),
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        match self.action {
            Action::Generate(generate) => generate.run(context).await,
            Action::Capture(capture) => capture.run(context).await,
            Action::Replay(replay) => replay.run(context).await,
        }
    }
}

/// Write a correctly hash-chained bucket, and say what is in it
///
/// A generated chain has a passphrase of its own, and never passes for pubnet.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof fixture generate --out chain --ledgers 500 --seed 7
  ledgerproof fixture generate --repeat ./bucket --from 63092982 --to 63093001 --ledgers 2000 --out long")]
struct Generate {
    /// A new or empty folder
    #[arg(long, value_name = "DIR", value_parser = crate::config::typed_path)]
    out: PathBuf,

    /// How many ledgers to write
    #[arg(long, value_name = "N", default_value_t = Plan::default().ledgers)]
    ledgers: u32,

    /// The same seed gives the same bytes
    #[arg(long, value_name = "N", default_value_t = Plan::default().seed, conflicts_with = "repeat")]
    seed: u64,

    /// Repeat this bucket's ledgers, or a range of them, instead of inventing any. Without it,
    /// --from numbers the first ledger
    #[arg(long, value_name = "BUCKET")]
    repeat: Option<Location>,

    #[command(flatten)]
    range: RangeFlags,

    /// Ledgers in each object
    #[arg(long, value_name = "N", default_value_t = Batching::default().ledgers_per_batch)]
    ledgers_per_batch: u32,

    /// Objects in each folder
    #[arg(long, value_name = "N", default_value_t = Batching::default().batches_per_partition)]
    batches_per_partition: u32,

    #[arg(long, default_value = "text")]
    format: Format,
}

impl Generate {
    async fn run(self, context: &Context) -> Result<Exit> {
        let Self { ledgers_per_batch, batches_per_partition, ledgers, seed, .. } = self;
        let batching = Batching { ledgers_per_batch, batches_per_partition };
        if let Some(location) = &self.repeat {
            let (network, source) = self.ledgers_to_repeat(context, location).await?;
            let range = repeat(&self.out, &network, batching, source, ledgers)?;
            match self.format {
                Format::Json => output::print_json(&serde_json::json!({"range": range}))?,
                Format::Text => output::print(format!("ledgers {range}"))?,
            }
            return Ok(Exit::Done);
        }
        let only_from = RangeFlags { from: None, ..self.range.clone() }.is_open();
        ensure_usage!(
            only_from,
            "--to, --since and --until choose the ledgers to --repeat; give --ledgers"
        );
        let first: LedgerSeq = self.range.from.unwrap_or(Plan::default().first);
        let planted = generate(&Plan { seed, first, ledgers, batching }, &self.out)?;
        match self.format {
            Format::Json => output::print_json(&planted)?,
            Format::Text => output::print(planted)?,
        }
        Ok(Exit::Done)
    }

    async fn ledgers_to_repeat(
        &self,
        context: &Context,
        location: &Location,
    ) -> Result<(Network, Vec<impl AsRef<[u8]> + use<>>)> {
        let bucket = context.bucket(location).await?;
        let network = context.network_of(&bucket, self.range.numbered()?, None).await?;
        let network =
            network.ok_or_else(|| usage("cannot tell the bucket's network: give --network"))?;
        let mut wanted: RangeSet = self.range.in_buckets(context, &[&bucket], &network).await?;
        ensure_usage!(
            wanted.len() <= MAX_REPEATED_LEDGERS,
            "at most {MAX_REPEATED_LEDGERS} ledgers can be repeated"
        );
        let mut source = Vec::new();
        let mut rest = wanted.span();
        while let Some(range) = rest {
            let listing = bucket.list(range).await?;
            for object in &listing.objects {
                for (ledger, meta) in
                    bucket.fetch(object).await?.unpack().map_err(|it| Exit::Failed.because(it))?
                {
                    if wanted.contains(ledger) {
                        wanted.remove(ledgerproof_core::LedgerRange::single(ledger));
                        source.push(meta);
                    }
                }
            }
            rest = range.after(listing.through);
        }
        if !wanted.is_empty() {
            return Err(
                Exit::Failed.because(anyhow::anyhow!("the bucket lacks ledgers {wanted:.5}"))
            );
        }
        Ok((network, source))
    }
}
