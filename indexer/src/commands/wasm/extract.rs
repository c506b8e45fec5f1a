use std::{
    fs,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context as _, Result};
use clap::ArgGroup;
use ledgerproof_core::{ContractId, Hash, Network};
use ledgerproof_ingest::{archive::ArchiveLocation, bucket::Location};
use ledgerproof_services::statement::ResultSink;
use serde_json::json;

use super::places::Places;
use crate::{
    commands::checkpoint::{ARCHIVE_HELP, CheckpointFlags},
    config::typed_path,
    context::Context,
    exit::{Exit, ensure_usage},
    ledgers::RangeFlags,
    output::{RowFormat, RowPrinter},
    tables::BucketScan,
};

/// Write a contract's code to a file, checked against its hash
///
/// It looks in the stores, if there are any, and in the checkpoint and the bucket that it is given.
/// A contract stands for its code in the last ledger for which any of those shows it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof wasm extract C… --out shop.wasm
  ledgerproof wasm extract 8875f0c7… --history-archive ./archive --out pool.wasm
  ledgerproof wasm extract C… testnet --since 1h --out shop.wasm")]
#[command(group = ArgGroup::new("of_archive").args(["at", "trusted", "validators"])
    .multiple(true).requires("history_archive"))]
pub(super) struct Args {
    /// The code's hash, or a contract's address
    #[arg(value_name = "HASH|CONTRACT")]
    wanted: Wanted,

    /// Read every ledger of the range here
    bucket: Option<Location>,

    /// The file to write. One with other content is not replaced
    #[arg(long, value_name = "FILE", value_parser = typed_path)]
    out: PathBuf,

    #[command(flatten)]
    range: RangeFlags,

    #[arg(long, value_name = "ARCHIVE", help = ARCHIVE_HELP)]
    history_archive: Vec<ArchiveLocation>,

    #[command(flatten)]
    checkpoint: CheckpointFlags,
}

#[derive(Clone, Copy)]
enum Wanted {
    Hash(Hash),
    Contract(ContractId),
}

impl FromStr for Wanted {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let wanted = text.parse().map(Self::Hash).or_else(|_| text.parse().map(Self::Contract));
        wanted.map_err(|_| "expected a hash of 64 hex digits, or a contract's address (C…)")
    }
}

impl Args {
    pub(super) async fn run(self, context: &Context, format: RowFormat) -> Result<Exit> {
        let places = self.places(context).await?;
        let (ran_in, hash) = match self.wanted {
            Wanted::Hash(hash) => (None, hash),
            Wanted::Contract(contract) => {
                let (ledger, hash) = places.hash_of(contract).await?;
                (Some(ledger), hash)
            }
        };
        let (found_in, wasm) = places.find(hash).await?;
        write(&self.out, wasm.bytes())?;
        let mut printer = RowPrinter::new(format);
        printer.columns(["hash", "bytes", "found_in", "ran_in_ledger"].map(String::from).into());
        _ = printer.row(vec![
            json!(hash),
            json!(wasm.bytes().len()),
            json!(found_in),
            json!(ran_in),
        ]);
        printer.finish().map(|()| Exit::Done)
    }

    async fn places<'a>(&self, context: &'a Context) -> Result<Places<'a>> {
        let numbered = self.range.numbered()?;
        let at = self.checkpoint.at()?;
        let is_by_hash = matches!(self.wanted, Wanted::Hash(_));
        let mut places = Places { context, stores: None, checkpoint: None, bucket: None };
        let mut networks = Vec::new();
        if !self.history_archive.is_empty() {
            let opened = self.checkpoint.open(context, &self.history_archive, at).await?;
            let ledger = opened.checkpoint.ledger();
            ensure_usage!(
                is_by_hash || (ledger <= numbered.last() && self.range.until.is_none()),
                "checkpoint {ledger} may be after the range: give --to, and an earlier one with --at"
            );
            networks.extend(opened.network.clone());
            places.checkpoint = Some(opened);
        }
        if let Some(location) = &self.bucket {
            let scan = BucketScan::open(context, location, &self.range).await?;
            let wanted = self.range.in_buckets(context, &[&scan.bucket], &scan.network).await?;
            networks.push(scan.network.clone());
            places.bucket = Some((scan, wanted));
        }
        // A hash is the same on any network, but what a contract runs is not.
        let is_on = |network: &Network| is_by_hash || networks.iter().all(|it| it == network);
        ensure_usage!(
            networks.iter().all(is_on),
            "the bucket and the archive are of different networks"
        );
        if let Some((stores, network)) = context.filled_stores().await? {
            if !is_on(&network) {
                tracing::warn!("the stores are not searched, since they are of {network}");
                return Ok(places);
            }
            let range = match places.bucket.as_ref().and_then(|(_, wanted)| wanted.span()) {
                Some(of_bucket) if !self.range.is_open() => of_bucket,
                _ => self.range.in_stores(stores.pipeline()).await?,
            };
            places.stores = Some((stores, range));
        }
        ensure_usage!(
            places.stores.is_some() || places.checkpoint.is_some() || places.bucket.is_some(),
            "there is nowhere to look: ingest first, or give a BUCKET or --history-archive"
        );
        Ok(places)
    }
}

/// A developer's own build may have that name.
fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let shown = path.display();
    if fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() > 0) {
        let is_same = fs::read(path).with_context(|| format!("cannot read {shown}"))? == bytes;
        ensure_usage!(
            is_same,
            "{shown} exists with other content: remove it, or give another --out"
        );
        return Ok(());
    }
    fs::write(path, bytes).with_context(|| format!("cannot write {shown}"))
}
