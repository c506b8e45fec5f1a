//! The lake holds the ledgers that it was asked for, and no others.

use ledgerproof_core::{LedgerRange, RangeSet};
use ledgerproof_ingest::lake::{Lake, LakeCoverage, LakeFacts};
use ledgerproof_report::Fault;

use super::heads;
use crate::{
    error::Result,
    observations::Observations,
    pass::{PassContext, await_writer, survey_lake},
    remedy::Remedy,
    rows::TableRef,
};

struct Mismatch {
    /// The lake was asked for them or the served tier has them, and the lake does not.
    absent: RangeSet,
    unrequested: RangeSet,
}

impl Mismatch {
    fn of(context: &PassContext, facts: &LakeFacts, lake: &LakeCoverage) -> Self {
        let range = context.options.range;
        let served = context.survey.served_ledgers().within(facts.kept());
        let due = asked(facts).union(&served).within(range);
        let stored = lake.headers().within(range);
        // `ingest --restore` withdraws the request for the bodies that it passes over.
        let recorded = facts.requested.union(&lake.index_only.intersection(&facts.indexed));
        Self { absent: due.difference(&stored), unrequested: stored.difference(&recorded) }
    }
}

/// A lookup takes an indexed ledger to be there, so it is due like one that was requested.
fn asked(facts: &LakeFacts) -> RangeSet {
    facts.requested.union(&facts.indexed).within(facts.indexable())
}

/// Reports what is wrong both at the start of the pass and now, after a writer had time to finish.
pub(super) async fn check(
    context: &PassContext,
    lake: &Lake,
    seen: &mut Observations,
) -> Result<()> {
    let Mismatch { absent, unrequested } =
        Mismatch::of(context, &context.survey.lake_facts, &context.survey.lake);
    if absent.is_empty() && unrequested.is_empty() {
        return Ok(());
    }
    let has_arrived = || async { Ok(lake.coverage(&absent).await?.headers() == absent) };
    let is_filling = await_writer(context, has_arrived).await?;
    let (facts, coverage) = survey_lake(Some(lake)).await?;
    let now = Mismatch::of(context, &facts, &coverage);
    let lost = if is_filling { RangeSet::new() } else { absent.intersection(&now.absent) };
    seen.mark_changing(&absent.difference(&lost).within(facts.indexable()));

    let missing = |ledgers: LedgerRange, what| {
        heads().finding(Fault::Missing, what).in_ledgers(ledgers).column("rows", ledgers.len(), 0)
    };
    let what = "the lake was asked to hold these ledgers, and does not";
    let requested = lost.intersection(&asked(&facts));
    seen.fail(&Remedy::RefillLake, requested.ranges().map(|it| missing(it, what)));
    let what = "the served tier has these ledgers, and the lake neither holds nor has pruned them";
    let only_served = lost.difference(&requested);
    seen.fail(&Remedy::RefillLake, only_served.ranges().map(|it| missing(it, what)));

    let what = "the lake holds these ledgers, and has no record of being asked to";
    let unrecorded = |ledgers| TableRef::REQUESTS.finding(Fault::Missing, what).in_ledgers(ledgers);
    let unrequested = unrequested.intersection(&now.unrequested);
    seen.fail(&Remedy::RecordRequest, unrequested.ranges().map(unrecorded));
    Ok(())
}
