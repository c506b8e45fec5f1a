//! A rollup that differs from its rows may be the one that is right. So rollups are computed again
//! only in days whose rows have all been checked.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, rollup::Period, served::ServedTable};

use super::Plan;
use crate::{
    Gate,
    deployment::{Deployment, Run},
    error::Result,
    tally::Subject,
};

pub(super) async fn plan(plan: &mut Plan, run: &Run, deployment: &Deployment) -> Result<()> {
    let wrong = &run.outcome.tally.damage.rollups;
    if wrong.is_empty() {
        return Ok(());
    }
    plan.unchecked = unchecked(run);
    let mut doubted = plan.unchecked.clone();
    for day in days_of(wrong, deployment).await? {
        let unchecked = plan.unchecked.within(day);
        if !unchecked.is_empty() {
            doubted.insert(day);
        }
        if deployment.bucket.is_none() {
            plan.needs_bucket.extend(unchecked.difference(&run.survey.lake.current()).ranges());
        }
    }
    plan.rollups = wrong.difference(&doubted);
    let why = "their rollups differ from rows that are not known to be right";
    plan.withhold(why, &wrong.intersection(&doubted));
    Ok(())
}

/// The ledgers of each UTC day in which one of these closed.
pub(super) async fn days_of(
    ledgers: &RangeSet,
    deployment: &Deployment,
) -> Result<Vec<LedgerRange>> {
    let mut snapshot = deployment.served.store().snapshot().await?;
    let Some(rollups) = snapshot.rollups() else { return Ok(Vec::new()) };
    let hours = rollups.hours(ledgers).await?;
    let mut starts: Vec<_> = hours.iter().map(|hour| Period::Day.start(hour.starts_at)).collect();
    starts.dedup();
    let mut days = Vec::new();
    for start in starts {
        let first = snapshot.first_closed_since(start).await?;
        let next = snapshot.first_closed_since(Period::Day.end(start)).await?;
        let last = next.and_then(LedgerSeq::previous).unwrap_or(LedgerRange::ALL.last());
        days.extend(first.and_then(|first| LedgerRange::new(first, last)));
    }
    Ok(days)
}

/// Where trades or oracle updates are wrong, or were not compared with a fresh derivation.
fn unchecked(run: &Run) -> RangeSet {
    let (survey, tally) = (&run.survey, &run.outcome.tally);
    let mut unchecked = tally.damage.beneath_rollups.clone();
    for name in survey.served.coverage.keys() {
        let source = survey.sources.iter().find(|source| source.name() == name);
        let is_rolled_up =
            |it: &ServedTable| matches!(it, ServedTable::Trades | ServedTable::OracleUpdates);
        if source.is_some_and(|it| !it.projector.tables().iter().any(is_rolled_up)) {
            continue;
        }
        let reconcile = tally.gates.get(&Gate::Reconcile);
        let compared = reconcile.map(|it| it.compared(&Subject::Source(name.clone())));
        let written = survey.served.covered(name).intersection(&survey.served_ledgers());
        unchecked.extend(written.difference(&compared.unwrap_or_default()).ranges());
    }
    unchecked
}
