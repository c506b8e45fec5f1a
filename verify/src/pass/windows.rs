//! Cuts a pass into windows.

use std::{collections::BTreeSet, sync::Arc};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};
use ledgerproof_ingest::lake::{IndexSum, IndexSums, LakeKeep, SUMMED_LEDGERS};

use super::PassContext;
use crate::{check::Need, error::Result};

/// About 25 busy ledgers, or 30 MB.
const WINDOW_ROWS: u64 = 100_000;
/// `transaction_hashes` is in the order of hashes, so reading any of it scans a whole partition. It is
/// read for this many ledgers at a time, which is 25 MB where they are busy.
const INDEX_LEDGERS: u32 = 5_000;
/// With neither lake nor bucket only served rows are read, a few hundred for a busy ledger.
const SERVED_ONLY_LEDGERS: u32 = 200;

#[derive(Clone)]
pub(super) struct PassWindow {
    pub(super) range: LedgerRange,
    /// If not, it lies outside the work and is read only for the contracts announced in it.
    pub(super) is_checked: bool,
    /// What the lake has of its ledgers.
    pub(super) kept: Option<LakeKeep>,
    /// At least the window's part of `transaction_hashes`, ascending, if a gate needs it.
    index: Option<Arc<[(LedgerSeq, u64)]>>,
    /// Likewise, its part of the index.
    sums: Option<Arc<IndexSums>>,
}

impl PassWindow {
    pub(super) fn is_whole(&self) -> bool {
        self.kept == Some(LakeKeep::All)
    }

    pub(super) fn index_sums(&self, ledger: LedgerSeq) -> Option<[IndexSum; 2]> {
        self.sums.as_ref().map(|sums| sums.of(ledger))
    }

    /// One ledger's entries in `transaction_hashes`.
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
    let lake = &context.survey.lake;
    let mut runs = Vec::new();
    for (is_checked, ledgers) in [(true, &context.work), (false, registry_ledgers)] {
        let parts = [
            (Some(LakeKeep::All), ledgers.intersection(&lake.held)),
            (Some(LakeKeep::Index), ledgers.intersection(&lake.index_only)),
            (None, ledgers.difference(&lake.headers())),
        ];
        for (kept, part) in parts {
            let window = |range| PassWindow { range, is_checked, kept, index: None, sums: None };
            runs.extend(part.ranges().flat_map(|run| run.chunks(SUMMED_LEDGERS)).map(window));
        }
    }
    runs.sort_by_key(|run| run.range);
    let stretch_of = |run: &PassWindow| run.range.first().0 / SUMMED_LEDGERS;
    let stretches: Vec<_> =
        runs.chunk_by(|a, b| stretch_of(a) == stretch_of(b)).map(<[_]>::to_vec).collect();
    let chunks = stream::iter(stretches).then(|runs| cut_stretch(context, runs));
    let chunks = chunks.map_ok(|chunks| stream::iter(chunks).map(Result::Ok)).try_flatten();
    let windows = chunks.and_then(|chunk| cut_by_size(context, chunk));
    windows.map_ok(|windows| stream::iter(windows).map(Ok)).try_flatten()
}

/// Cuts the runs of one stretch into chunks, which share one pass over the index.
async fn cut_stretch(context: &PassContext, mut runs: Vec<PassWindow>) -> Result<Vec<PassWindow>> {
    let is_indexed = |run: &PassWindow| run.is_checked && run.kept.is_some();
    if context.needs(Need::Index)
        && let Some(lake) = &context.lake
    {
        let ledgers: RangeSet =
            runs.iter().filter(|run| is_indexed(run)).map(|run| run.range).collect();
        let sums = Arc::new(lake.index_sums(&ledgers).await?);
        for run in runs.iter_mut().filter(|run| is_indexed(run)) {
            run.sums = Some(Arc::clone(&sums));
        }
    }
    let chunks = runs.into_iter().flat_map(|run| {
        run.range.chunks(INDEX_LEDGERS).map(move |range| PassWindow { range, ..run.clone() })
    });
    Ok(chunks.collect())
}

/// Reads the window's part of `transaction_hashes`, or reads it again.
pub(super) async fn with_index(
    context: &PassContext,
    mut window: PassWindow,
) -> Result<PassWindow> {
    let is_needed = window.is_whole() && window.is_checked && context.needs(Need::Index);
    if is_needed && let Some(lake) = &context.lake {
        window.index = Some(lake.store().transaction_hashes(window.range).await?.into());
    }
    Ok(window)
}

async fn cut_by_size(context: &PassContext, chunk: PassWindow) -> Result<Vec<PassWindow>> {
    let ranges = match (&context.lake, &context.bucket) {
        (Some(lake), _) if chunk.is_whole() => {
            lake.windows(&RangeSet::from(chunk.range), WINDOW_ROWS).try_collect().await?
        }
        (_, Some(bucket)) => bucket.windows(chunk.range).await?,
        _ => chunk.range.chunks(SERVED_ONLY_LEDGERS).collect::<Vec<_>>(),
    };
    let chunk = with_index(context, chunk).await?;
    Ok(ranges.into_iter().map(|range| PassWindow { range, ..chunk.clone() }).collect())
}
