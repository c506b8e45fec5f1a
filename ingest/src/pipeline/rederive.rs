//! One pass from the lake to the served tier.
//!
//! Windows are read and projected side by side, and committed in order, so that a contract's
//! announcement is known before its events are.

use futures::{StreamExt, TryStreamExt, future, stream};
use ledgerproof_core::{LedgerRange, RangeSet};

use super::{
    FillReport,
    derive::{Derived, Deriver, PendingSources},
    fill::{Fill, PassOutcome},
    index_walk::IndexWalk,
    locked,
};
use crate::{
    Error,
    lake::SEARCHED_LEDGERS,
    reader::{LedgerReader, Ledgers},
    workers::spawned,
};

/// What came of reading a window and deriving it.
#[derive(Default)]
struct DerivedWindow {
    /// One for each run of ledgers that could be read.
    runs: Vec<Derived>,
    lake_damage: FillReport,
}

pub(super) async fn rederive(fill: &Fill<'_>, ledgers: &RangeSet) -> Result<PassOutcome, Error> {
    let pipeline = fill.pipeline;
    pipeline.progress.update(|progress| progress.planned = progress.done + ledgers.len());
    let reader = &pipeline.reader_with(fill.bucket.as_ref(), &fill.network);
    let size = pipeline.options.window_ledgers;
    let pieces =
        stream::iter(Vec::from(ledgers.clone())).flat_map(|it| stream::iter(it.chunks(size)));
    let mut outcome = PassOutcome::Complete;
    let leased =
        pieces
            .take_until(pipeline.stop.cancelled())
            .then(|piece| async move {
                Ok::<_, Error>((piece, fill.lease("derive", size, piece).await?))
            })
            .try_filter_map(|(piece, lease)| {
                if lease.is_none() {
                    outcome = PassOutcome::LeftToOthers;
                }
                future::ok(lease.map(|lease| (piece, lease)))
            });
    let windows = leased.map_ok(|(piece, lease)| {
        reader.windows(&piece.into()).map_ok(move |window| (window, lease.clone()))
    });
    let tasks = windows.try_flatten().and_then(|(window, lease)| async move {
        let deriver = pipeline.deriver();
        let pending = deriver.pending_sources(window, |name| fill.writes_source(name)).await?;
        let task = spawned(derive_window(reader.clone(), deriver, window, pending));
        Ok(async move { Ok((window, task.await?, lease)) })
    });
    let committed = tasks.try_buffered(pipeline.options.workers.count()).try_for_each(
        |(window, DerivedWindow { runs, lake_damage }, lease)| async move {
            fill.report().merge(lake_damage);
            for derived in runs {
                let range = derived.window.range;
                let committed = pipeline.committer().commit(derived).await?;
                let mut report = fill.report();
                report.record_commit(committed);
                report.rederived.insert(range);
            }
            pipeline.progress.update(|progress| progress.done += window.len());
            drop(lease);
            Ok(())
        },
    );
    committed.await?;
    Ok(outcome)
}

/// The same for sources that need only the ledgers in which their contracts emit.
pub(super) async fn rederive_by_index(
    fill: &Fill<'_>,
    ledgers: &RangeSet,
) -> Result<PassOutcome, Error> {
    let pipeline = fill.pipeline;
    let mut outcome = PassOutcome::Complete;
    let Some(lake) = fill.lake else { return Ok(outcome) };
    pipeline.progress.update(|progress| progress.planned = progress.done + ledgers.len());
    let mut trimmed = RangeSet::new();
    if let Some((bucket, _)) = fill.bucket.as_ref().zip(fill.archive.as_ref()) {
        let live = bucket.bounds().await?.map(|bounds| LedgerRange::starting_at(bounds.first()));
        trimmed = ledgers.difference(&live.into_iter().collect());
    }
    for (bucket, ledgers) in
        [(&fill.archive, trimmed.clone()), (&fill.bucket, ledgers.difference(&trimmed))]
    {
        let reader = pipeline.reader_with(bucket.as_ref(), &fill.network);
        for stretch in Vec::from(ledgers).into_iter().flat_map(|it| it.chunks(SEARCHED_LEDGERS)) {
            if pipeline.stop.is_cancelled() {
                return Ok(outcome);
            }
            match fill.lease("derive by index", SEARCHED_LEDGERS, stretch).await? {
                Some(_lease) => {
                    commit_all(fill, IndexWalk::new(pipeline, lake, &reader, stretch)).await?;
                }
                None => outcome = PassOutcome::LeftToOthers,
            }
        }
    }
    Ok(outcome)
}

async fn commit_all(fill: &Fill<'_>, mut walk: IndexWalk<'_>) -> Result<(), Error> {
    let pipeline = fill.pipeline;
    while let Some(rest) = walk.rest().filter(|_| !pipeline.stop.is_cancelled()) {
        if walk.is_slower_than_a_scan() {
            locked(&fill.left_to_scan).insert(rest);
            break;
        }
        let mut pending =
            pipeline.deriver().pending_sources(rest, |name| fill.writes_source(name)).await?;
        pending.sources.retain(|source| source.projector.follows_emitters());
        if pending.sources.is_empty() {
            break;
        }
        let on_read = |ledgers: &Ledgers| fill.report().record_lake_damage(ledgers);
        let Some(derived) = walk.next(&pending, on_read).await? else { break };
        let range = derived.window.range;
        let committed = pipeline.committer().commit(derived).await?;
        let mut report = fill.report();
        if committed.wrote {
            report.rederived.insert(range);
        }
        report.record_commit(committed);
        pipeline.progress.update(|progress| progress.done += range.len());
    }
    locked(&fill.left_to_scan).extend(walk.unavailable.ranges());
    Ok(())
}

async fn derive_window(
    reader: LedgerReader,
    deriver: Deriver,
    window: LedgerRange,
    pending: PendingSources,
) -> Result<DerivedWindow, Error> {
    let mut result = DerivedWindow::default();
    if pending.sources.is_empty() {
        return Ok(result);
    }
    let ledgers = reader.read(window).await?;
    // A ledger that is merely absent has been removed since the pass began. The next pass sees that.
    result.lake_damage.record_lake_damage(&ledgers);
    for (range, rows) in ledgers.runs() {
        result.runs.push(deriver.derive(range, rows, pending.clone()).await?);
    }
    Ok(result)
}
