//! Telling damage from the work of a writer that runs beside the pass.

use std::time::Duration;

use ledgerproof_core::{LedgerRange, RangeSet};
use tokio::time::{Instant, sleep};

use super::{PassContext, unpruned};
use crate::{error::Result, observations::Observations};

/// A writer requests ledgers before it takes a lease, and a follower's tail takes none. Within this
/// time it has written the ledgers or holds a lease.
const WRITER_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Gives ledgers time to arrive, unless a writer holds a lease. Returns whether one does.
pub(crate) async fn await_writer<F: Future<Output = Result<bool>>>(
    context: &PassContext,
    has_arrived: impl Fn() -> F,
) -> Result<bool> {
    let audit = context.served.audit()?;
    if audit.is_leased().await? {
        return Ok(true);
    }
    // Leases are not polled meanwhile: a retrying writer's brief lease would hide a real hole.
    let deadline = Instant::now() + WRITER_TIMEOUT;
    while Instant::now() < deadline && !has_arrived().await? {
        sleep(POLL_INTERVAL).await;
    }
    Ok(audit.is_leased().await?)
}

/// Cuts out of these findings the ledgers that were written, made stale or pruned since the survey,
/// and returns those ledgers.
pub(crate) async fn drop_rewritten(
    context: &PassContext,
    observations: Vec<&mut Observations>,
) -> Result<RangeSet> {
    let survey = &context.survey;
    let now = context.served.state().await?;
    let log = context.served.audit()?.logged(survey.log.position).await?;
    let rewritten = |source: Option<&String>| {
        let kept = source.map_or(unpruned(&now), |it| survey.kept_by(it, &now));
        let pruned = RangeSet::from(LedgerRange::ALL).difference(&kept.into());
        let written = log.touched.iter().filter(|(name, _)| source.is_none_or(|it| it == *name));
        let written: RangeSet = written.flat_map(|(_, ledgers)| ledgers.ranges()).collect();
        let staled = source.map(|it| now.stale(it).intersection(&survey.served.fresh(it)));
        written.union(&staled.unwrap_or_default()).union(&pruned)
    };
    let mut dropped = RangeSet::new();
    for seen in observations {
        for defect in std::mem::take(&mut seen.defects) {
            let Some(ledgers) = defect.finding.ledgers() else {
                seen.defects.push(defect);
                continue;
            };
            let rewritten = rewritten(defect.finding.source.as_ref()).within(ledgers);
            let rest = RangeSet::from(ledgers).difference(&rewritten);
            let parts = rest.ranges().map(|range| defect.finding.clone().in_ledgers(range));
            seen.fail(&defect.remedy, parts);
            dropped.extend(rewritten.ranges());
        }
    }
    Ok(dropped)
}
