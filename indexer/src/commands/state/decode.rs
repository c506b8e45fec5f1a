use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ledgerproof_core::{Limits, Network, state::StateTable};
use ledgerproof_ingest::{
    archive::ArchiveLocation,
    state::{Entries, StateError},
};

use crate::{
    commands::checkpoint::{ARCHIVE_HELP, CheckpointFlags},
    context::Context,
    exit::Exit,
    output::{ignore_closed, json_line, write},
    progress,
};

/// Rows are printed in pieces of about this size.
const PIECE_BYTES: usize = 64 << 10;

/// Check a checkpoint's buckets and print one table as JSON lines, with no services
///
/// Nothing is printed until the buckets give the header's bucketListHash. Without --at, it reads the
/// newest checkpoint.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof state decode ./archive --table accounts
  ledgerproof state decode https://history.stellar.org/prd/core-live/core_live_001 --at 63092991 --validators pubnet --table liquidity_pools")]
pub(super) struct Args {
    #[arg(required = true, help = ARCHIVE_HELP)]
    archive: Vec<ArchiveLocation>,

    #[command(flatten)]
    checkpoint: CheckpointFlags,

    #[arg(long, value_parser = tables())]
    table: StateTable,
}

fn tables() -> impl TypedValueParser<Value = StateTable> {
    let names = StateTable::ALL.iter().map(|table| table.name());
    PossibleValuesParser::new(names).try_map(|name| StateTable::named(&name).ok_or("no such table"))
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let opened = self.checkpoint.open(context, &self.archive, self.checkpoint.at()?).await?;
        let types = [self.table.entry_type()];
        let entries =
            progress::of_archive(&opened.archive, opened.checkpoint.entries(&types)).await?;
        opened.log_checked();
        let network = opened.network;
        if network.is_none() {
            tracing::warn!("the archive names no network, so assets have no key: give --network");
        }
        let limits = *context.limits();
        let printed =
            context.options.workers.run(move || print(entries, network.as_ref(), &limits));
        ignore_closed(printed.await?).map(|()| Exit::Done)
    }
}

fn print(mut entries: Entries, network: Option<&Network>, limits: &Limits) -> Result<()> {
    let mut lines = String::new();
    while let Some(entry) = entries.next_entry()? {
        json_line(&entry.record(network, limits).map_err(StateError::from)?, &mut lines)?;
        if lines.len() >= PIECE_BYTES {
            write(&lines)?;
            lines.clear();
        }
    }
    write(&lines)
}
