//! Cuts a pass into windows.

use std::{collections::BTreeSet, sync::Arc};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};

use super::PassContext;
use crate::{check::Need, error::Result};

/// About 25 busy ledgers, or 30 MB.
const WINDOW_ROWS: u64 = 100_000;
/// The hash index is in the order of hashes, so reading any of it scans a whole partition. It is
/// read for this many ledgers at a time, which is 25 MB where they are busy.
const INDEX_LEDGERS: u32 = 5_000;
/// With neither lake nor bucket only served rows are read, a few hundred for a busy ledger.
const SERVED_ONLY_LEDGERS: u32 = 200;

#[derive(Clone)]
pub(super) struct PassWindow {
    pub(super) range: LedgerRange,
    /// If not, it lies outside the work and is read only for the contracts announced in it.
    pub(super) is_checked: bool,
    pub(super) in_lake: bool,
    /// At least the window's part of `transaction_hashes`, ascending, if a gate needs it.
    index: Option<Arc<[(LedgerSeq, u64)]>>,
}

impl PassWindow {
    /// One ledger's entries in the hash index.
    pub(super) fn indexed(&self, ledger: LedgerSeq) -> Option<BTreeSet<u64>> {
        let index = self.index.as_deref()?;
        let entries = index.iter().skip(index.partition_point(|(of, _)| *of < ledger));
        Some(entries.take_while(|(of, _)| *of == ledger).map(|(_, prefix)| *prefix).collect())
    }
}

/// The windows of the work and of `registry_ledgers`, ascending.
pub(super) fn cut(
    context: &PassContext,
    registry_ledgers: &RangeSet,
) -> impl Stream<Item = Result<PassWindow>> {
    let held = &context.survey.lake.held;
    let mut runs = Vec::new();
    for (is_checked, ledgers) in [(true, &context.work), (false, registry_ledgers)] {
        let parts = [(true, ledgers.intersection(held)), (false, ledgers.difference(held))];
        for (in_lake, part) in parts {
            let window = |range| PassWindow { range, is_checked, in_lake, index: None };
            runs.extend(part.ranges().map(window));
        }
    }
    runs.sort_by_key(|run| run.range);
    let chunks = runs.into_iter().flat_map(|run| {
        run.range.chunks(INDEX_LEDGERS).map(move |range| PassWindow { range, ..run.clone() })
    });
    let windows = stream::iter(chunks).then(|chunk| cut_by_size(context, chunk));
    windows.map_ok(|windows| stream::iter(windows).map(Ok)).try_flatten()
}

/// Reads the window's part of the hash index, or reads it again.
pub(super) async fn with_index(
    context: &PassContext,
    mut window: PassWindow,
) -> Result<PassWindow> {
    let is_needed = window.in_lake && window.is_checked && context.needs(Need::HashIndex);
    if is_needed && let Some(lake) = &context.lake {
        window.index = Some(lake.store().hash_index(window.range).await?.into());
    }
    Ok(window)
}

async fn cut_by_size(context: &PassContext, chunk: PassWindow) -> Result<Vec<PassWindow>> {
    let ranges = match (&context.lake, &context.bucket) {
        (Some(lake), _) if chunk.in_lake => {
            lake.windows(&RangeSet::from(chunk.range), WINDOW_ROWS).try_collect().await?
        }
        (_, Some(bucket)) => bucket.windows(chunk.range).await?,
        _ => chunk.range.chunks(SERVED_ONLY_LEDGERS).collect::<Vec<_>>(),
    };
    let chunk = with_index(context, chunk).await?;
    Ok(ranges.into_iter().map(|range| PassWindow { range, ..chunk.clone() }).collect())
}
