use anyhow::Result;
use ledgerproof_core::{LedgerRange, RangeSet};
use ledgerproof_ingest::bucket::Location;

use super::BUCKET_HELP;
use crate::{
    context::Context,
    exit::Exit,
    ledgers::RangeFlags,
    output::{Closed, json_line, write},
    tables::{Batch, BucketScan, Derivation, RowFlags, Seen, Table, chunks, report_missing},
};

/// Check ledgers and print one table as JSON lines, with no services
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof decode ./bucket --table trades
  ledgerproof decode pubnet --from 63092982 --to 63092990 --table contract_events")]
pub(crate) struct Args {
    #[arg(help = BUCKET_HELP)]
    bucket: Location,

    /// Any table, such as ledgers, calls, trades or movements
    #[arg(long)]
    table: Table,

    #[command(flatten)]
    range: RangeFlags,

    #[command(flatten)]
    rows: RowFlags,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let scan = BucketScan::open(context, &self.bucket, &self.range).await?;
        let network = &scan.network;
        let state = self.rows.state(context, network)?;
        let sources = self.table.sources(&state, network, context.limits())?;
        let wanted = self.range.in_buckets(context, &[&scan.bucket], network).await?;

        let mut seen = Seen::default();
        let ledgers = chunks(scan.ledgers(&wanted, &mut seen), |_| false);
        let printed = Derivation::new(self.table, sources, network, context.limits())
            .run(ledgers, &context.options.workers, lines, async |text| write(&text))
            .await;
        let expected = match printed {
            Err(error) if error.is::<Closed>() => {
                let reached = seen
                    .ledgers
                    .span()
                    .and_then(|it| LedgerRange::new(LedgerRange::ALL.first(), it.last()));
                reached.map_or_else(RangeSet::new, |reached| wanted.within(reached))
            }
            other => other.map(|()| wanted)?,
        };
        let missing = expected.difference(&seen.ledgers);
        report_missing(&missing, scan.bucket.name());
        Ok(Exit::unless_failed(!seen.has_refused && missing.is_empty()))
    }
}

fn lines(batch: Batch) -> Result<String> {
    let mut text = String::new();
    for row in batch.rows {
        json_line(&row, &mut text)?;
    }
    Ok(text)
}
