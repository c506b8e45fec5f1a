//! Cuts a pass into windows.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};

use super::Pass;
use crate::{Gate, error::Result};

/// About 25 busy ledgers, or 30 MB.
const WINDOW_ROWS: u64 = 100_000;
/// The hash index is in the order of hashes, so reading any of it scans a whole partition. It is
/// read for this many ledgers at a time, which is 25 MB where they are busy.
const STRETCH_LEDGERS: u32 = 5_000;
/// With neither lake nor bucket only served rows are read, a few hundred for a busy ledger.
const BLIND_LEDGERS: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Checked,
    /// Outside what was asked for, and read only for the contracts announced in it.
    Registry,
}

#[derive(Clone)]
pub(super) struct Window {
    pub(super) range: LedgerRange,
    pub(super) purpose: Purpose,
    pub(super) in_lake: bool,
    /// At least the window's part of `transaction_hashes`, ascending, if `chain` needs it.
    pub(super) index: Option<Arc<[(LedgerSeq, u64)]>>,
}

impl Pass {
    /// Ascending.
    pub(super) fn windows(&self) -> impl Stream<Item = Result<Window>> {
        let held = &self.survey.lake.held;
        let mut runs = Vec::new();
        for (purpose, ledgers) in
            [(Purpose::Checked, &self.work), (Purpose::Registry, &self.context)]
        {
            let parts = [(true, ledgers.intersection(held)), (false, ledgers.difference(held))];
            for (in_lake, part) in parts {
                runs.extend(part.ranges().map(|range| Window {
                    range,
                    purpose,
                    in_lake,
                    index: None,
                }));
            }
        }
        runs.sort_by_key(|run| run.range);
        let stretches = runs.into_iter().flat_map(|run| {
            run.range.chunks(STRETCH_LEDGERS).map(move |range| Window { range, ..run.clone() })
        });
        let cut = stream::iter(stretches).then(|stretch| self.cut(stretch));
        cut.map_ok(|windows| stream::iter(windows).map(Ok)).try_flatten()
    }

    /// Reads the window's part of the hash index, or reads it again.
    pub(super) async fn with_index(&self, window: Window) -> Result<Window> {
        let is_needed =
            window.in_lake && window.purpose == Purpose::Checked && self.options.runs(Gate::Chain);
        let Some(lake) = self.lake.as_ref().filter(|_| is_needed) else { return Ok(window) };
        Ok(Window { index: Some(lake.store().hash_index(window.range).await?.into()), ..window })
    }

    async fn cut(&self, stretch: Window) -> Result<Vec<Window>> {
        let ranges = match (&self.lake, &self.bucket) {
            (Some(lake), _) if stretch.in_lake => {
                lake.windows(&RangeSet::from(stretch.range), WINDOW_ROWS).try_collect().await?
            }
            (_, Some(bucket)) => bucket.windows(stretch.range).await?,
            _ => stretch.range.chunks(BLIND_LEDGERS).collect::<Vec<_>>(),
        };
        let stretch = self.with_index(stretch).await?;
        Ok(ranges.into_iter().map(|range| Window { range, ..stretch.clone() }).collect())
    }
}
