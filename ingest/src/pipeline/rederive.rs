//! One pass from the lake to the served tier.
//!
//! Windows are read and projected side by side, and committed in order, so that a contract's
//! announcement is known before its events are.

use futures::{StreamExt, TryStreamExt, future, stream};
use ledgerproof_core::{LedgerRange, RangeSet, project::LedgerInput};

use super::{
    Pipeline,
    derive::{Derived, Due, Origin, needs_of},
    fill::{Fill, Pass},
};
use crate::{
    Error,
    lake::{Damage, Lake},
    reader::spawned,
};

/// A window's rows in the tables that its sources read. This bounds memory, and how long a commit
/// holds those sources' locks against a live ingest.
pub(super) const WINDOW_ROWS: u64 = 300_000;

impl Fill<'_> {
    pub(super) async fn rederive(&self, ledgers: &RangeSet) -> Result<Pass, Error> {
        let Some(lake) = self.lake else { return Ok(Pass::Whole) };
        let pipeline = self.pipeline;
        pipeline.progress.update(|progress| progress.planned = progress.done + ledgers.len());
        let (_, mut sources) = pipeline.sources().await?;
        sources.retain(|source| self.takes(source.name()));
        let (needs, size) = (needs_of(&sources), pipeline.options.window_ledgers);
        let pieces =
            stream::iter(Vec::from(ledgers.clone())).flat_map(|it| stream::iter(it.chunks(size)));
        let mut pass = Pass::Whole;
        let leased = pieces
            .take_until(pipeline.stopped())
            .then(
                |piece| async move { Ok::<_, Error>((piece, self.lease("derive", piece).await?)) },
            )
            .try_filter_map(|(piece, lease)| {
                pass = if lease.is_none() { Pass::Shared } else { pass };
                future::ok(lease.map(|lease| (piece, lease)))
            });
        let windows = leased.map_ok(|(piece, lease)| {
            let windows = lake.windows_for(needs, &piece.into(), WINDOW_ROWS);
            windows.map_ok(move |window| (window, lease.clone())).err_into::<Error>()
        });
        let derived = windows.try_flatten().and_then(|(window, lease)| async move {
            let due = pipeline.sources_lacking(window, |name| self.takes(name)).await?;
            let derived = spawned(derive_from(pipeline.clone(), lake.clone(), window, due));
            Ok(async move { Ok((window, derived.await?, lease)) })
        });
        let committed = derived.try_buffered(pipeline.options.workers.count()).try_for_each(
            |(window, (runs, damaged), lease)| async move {
                self.note(|report| damaged.iter().for_each(|damage| report.note_damage(damage)));
                for (range, derived) in runs {
                    let committed = pipeline.commit(derived).await?;
                    self.note(|report| report.note_commit(committed));
                    self.note(|report| report.rederived.insert(range));
                }
                pipeline.progress.update(|progress| progress.done += window.len());
                drop(lease);
                Ok(())
            },
        );
        committed.await?;
        Ok(pass)
    }
}

/// Derives each run of whole ledgers in a window.
async fn derive_from(
    pipeline: Pipeline,
    lake: Lake,
    window: LedgerRange,
    due: Due,
) -> Result<(Vec<(LedgerRange, Derived)>, Vec<Damage>), Error> {
    if due.sources.is_empty() {
        return Ok(Default::default());
    }
    let needs = needs_of(&due.sources);
    let inputs = lake.inputs(window, needs).await?;
    let whole: RangeSet = inputs.ledgers.iter().map(|input| input.link().ledger).collect();
    let (mut ledgers, mut runs) = (inputs.ledgers.into_iter().peekable(), Vec::new());
    for range in whole.ranges() {
        let is_inside = |input: &LedgerInput| range.contains(input.link().ledger);
        let run = std::iter::from_fn(|| ledgers.next_if(is_inside)).collect();
        runs.push((range, pipeline.derive(range, run, needs, due.clone(), Origin::Lake).await?));
    }
    Ok((runs, inputs.damaged))
}
