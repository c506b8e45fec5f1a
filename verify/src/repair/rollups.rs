//! A rollup that differs from its rows may be the one that is right. So rollups are computed again
//! only in days whose rows have all been checked.

use ledgerproof_core::{LedgerRange, RangeSet, served::ServedTable};

use super::RepairPlan;
use crate::{
    deployment::{Deployment, VerifyRun},
    error::Result,
    observations::Subject,
};

pub(super) async fn plan(
    plan: &mut RepairPlan,
    run: &VerifyRun,
    deployment: &Deployment,
) -> Result<()> {
    let wrong = &run.outcome.tally.targets.rollups;
    if wrong.is_empty() {
        return Ok(());
    }
    plan.unchecked = unchecked(run);
    let mut unverifiable = plan.unchecked.clone();
    for day in days_of(wrong, deployment).await? {
        let unchecked = plan.unchecked.within(day);
        if !unchecked.is_empty() {
            unverifiable.insert(day);
        }
        if deployment.bucket.is_none() {
            plan.needs_bucket.extend(unchecked.difference(&run.survey.lake.current()).ranges());
        }
    }
    plan.rollups = wrong.difference(&unverifiable);
    let why = "their rollups differ from rows that are not known to be right";
    plan.withhold(why, &wrong.intersection(&unverifiable));
    Ok(())
}

/// The ledgers that may share a UTC day with one of these.
pub(super) async fn days_of(
    ledgers: &RangeSet,
    deployment: &Deployment,
) -> Result<Vec<LedgerRange>> {
    let mut snapshot = deployment.served.store().snapshot().await?;
    let Some(rollups) = snapshot.rollups() else { return Ok(Vec::new()) };
    Ok(rollups.days(ledgers).await?)
}

/// Where trades or oracle updates are wrong, or were not compared with a fresh derivation.
fn unchecked(run: &VerifyRun) -> RangeSet {
    let survey = &run.survey;
    let tally = &run.outcome.tally;
    let mut unchecked = tally.targets.rollup_inputs.clone();
    for name in survey.served.coverage.keys() {
        let tables = survey.source(name).map(|source| source.projector.tables());
        if tables.is_some_and(|tables| !tables.iter().copied().any(is_rolled_up)) {
            continue;
        }
        let compared = tally.certified(&Subject::Source(name.clone()));
        let written = survey.served.covered(name).intersection(&survey.served_ledgers());
        unchecked.extend(written.difference(&compared).ranges());
    }
    unchecked
}

pub(super) fn is_rolled_up(table: ServedTable) -> bool {
    matches!(table, ServedTable::Trades | ServedTable::OracleUpdates)
}
