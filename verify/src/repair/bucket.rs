//! Whether a repair may write from its bucket.
//!
//! The bucket may be the one that is wrong. It mends a store that contradicts itself, but it
//! replaces a sound chain only where a trusted hash sides with it.

use std::{collections::BTreeMap, sync::Arc};

use futures::TryStreamExt;
use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, RangeSet, lake::Link};
use ledgerproof_ingest::{
    Anchor, Error,
    bucket::Bucket,
    reader::{BucketReader, Reading},
};
use ledgerproof_services::Store;

use super::{RepairPlan, stored_heads::StoredHeads};
use crate::{
    VerifyError, VerifyOptions,
    deployment::{Deployment, VerifyRun},
    error::Result,
    pass::{PassOutcome, Survey},
    remedy::Remedy,
    skipped::SkipReason,
};

const LEDGERS_AT_ONCE: u32 = 1_000;

/// How the bucket's ledgers compare with the stored ones.
#[derive(Default)]
struct BucketComparison {
    offered: RangeSet,
    /// A store or a trusted hash has the same hash.
    confirmed: RangeSet,
    /// Those of them that a trusted hash confirms.
    trusted: RangeSet,
    /// A store has a sound ledger of another hash.
    diverged: RangeSet,
    first_diverged: BTreeMap<LedgerSeq, Store>,
    /// The first anchor that the bucket contradicts.
    broken_anchor: Option<Error>,
    /// The first link that the repair would break, to a ledger that it does not write.
    broken_link: Option<Error>,
    poorer: RangeSet,
}

/// Returns the ledgers that the lake must not be refilled with, their export being poorer than the
/// stored one.
pub(super) async fn check(
    bucket: &Arc<dyn Bucket>,
    plan: &RepairPlan,
    run: &VerifyRun,
    deployment: &Deployment,
    options: &VerifyOptions,
) -> Result<RangeSet> {
    let Some(network) = run.survey.network() else { return Ok(RangeSet::new()) };
    let reader = deployment.pipeline.bucket_reader(bucket, network);
    let bounds = bucket.bounds().await?;
    let trusted = &run.outcome.anchors.given;
    let anchors = deployment.pipeline.anchors().within(LedgerRange::ALL).await?;
    let written = plan.refill.union(&plan.rederive);

    let mut samples = written.union(&trusted.keys().copied().collect());
    if let Some(bounds) = bounds {
        let shared = run.survey.stored_ledgers().within(bounds).span();
        let newest_anchor = anchors.iter().map(|it| it.ledger).rfind(|it| bounds.contains(*it));
        let ends = shared.into_iter().flat_map(|it| [it.first(), it.last()]);
        samples.extend(ends.chain(newest_anchor).map(LedgerRange::single));
    }
    let mut comparison = BucketComparison::default();
    let samples = Vec::from(bounds.map(|it| samples.within(it)).unwrap_or_default());
    for chunk in samples.into_iter().flat_map(|range| range.chunks(LEDGERS_AT_ONCE)) {
        let stored = StoredHeads::read(deployment, chunk).await?;
        let mut readings = reader.read(&chunk.into());
        while let Some(reading) = readings.try_next().await? {
            let Reading::Checked(checked) = reading else { continue };
            let head = &checked.ledger.head;
            comparison.compare_with_trusted(&head.link(), trusted, &anchors)?;
            comparison.compare_with_stores(&head.link(), &stored, &written);
            if plan.refill.contains(head.ledger) && stored.is_fuller_than(head) {
                comparison.poorer.insert(LedgerRange::single(head.ledger));
            }
        }
    }

    // Where the bucket lacks a trusted ledger, the stores must have it, and the bucket must match them.
    for &Anchor { ledger, hash } in
        options.trusted.iter().filter(|it| !comparison.offered.contains(it.ledger))
    {
        let StoredHeads { lake, served, .. } =
            StoredHeads::read(deployment, LedgerRange::single(ledger)).await?;
        if [lake, served].iter().all(|store| store.hashes.get(&ledger) != Some(&hash)) {
            return Err(VerifyError::UntrustedBucket { ledger, hash });
        }
    }
    comparison.conclude(&reader, &ledgers_at_risk(run).intersection(&plan.rederive)).await
}

/// Where a report must not advise a repair from its bucket, whose export is poorer than the stored
/// one. To keep this cheap, only the first ledger of each finding that the report shows is read.
pub(crate) async fn refused_as_poorer(
    deployment: &Deployment,
    survey: &Survey,
    outcome: &PassOutcome,
) -> Result<RangeSet> {
    let mut poorer = RangeSet::new();
    let (Some(bucket), Some(network)) = (&deployment.bucket, survey.network()) else {
        return Ok(poorer);
    };
    let in_lake = survey.lake.current();
    let mut wanted = RangeSet::new();
    for defect in outcome.tally.kept_defects() {
        let Some(ledger) = defect.finding.ledger else { continue };
        let is_derived_from_bucket =
            matches!(defect.remedy, Remedy::Rederive(_)) && !in_lake.contains(ledger);
        if defect.remedy == Remedy::RefillLake || is_derived_from_bucket {
            wanted.insert(LedgerRange::single(ledger));
        }
    }
    let unsound = outcome.skipped.iter().filter(|it| it.reason == SkipReason::LakeUnsound);
    wanted.extend(unsound.filter_map(|it| it.ledgers.ledgers().next().map(LedgerRange::single)));

    let reader = deployment.pipeline.bucket_reader(bucket, network);
    for range in Vec::from(wanted) {
        let stored = StoredHeads::read(deployment, range).await?;
        let mut readings = reader.read(&range.into());
        while let Some(reading) = readings.try_next().await? {
            if let Reading::Checked(checked) = reading
                && stored.is_fuller_than(&checked.ledger.head)
            {
                poorer.insert(LedgerRange::single(checked.ledger.sequence()));
            }
        }
    }
    Ok(poorer)
}

/// The ledgers in which deriving again may delete or change a served row.
fn ledgers_at_risk(run: &VerifyRun) -> RangeSet {
    let stale = run
        .survey
        .served
        .coverage
        .keys()
        .flat_map(|it| [run.survey.stale(it), run.survey.served.stale(it)]);
    run.outcome.tally.targets.replaced.values().cloned().chain(stale).flat_map(Vec::from).collect()
}

impl BucketComparison {
    fn compare_with_trusted(
        &mut self,
        offered: &Link,
        trusted: &BTreeMap<LedgerSeq, Vec<Hash>>,
        anchors: &[Anchor],
    ) -> Result<()> {
        let ledger = offered.ledger;
        let given = trusted.get(&ledger).map(Vec::as_slice).unwrap_or_default();
        if let Some(&hash) = given.iter().find(|hash| **hash != offered.hash) {
            return Err(VerifyError::UntrustedBucket { ledger, hash });
        }
        let from = anchors.partition_point(|it| it.ledger.next() < Some(ledger));
        let mut near = anchors.iter().skip(from).take_while(|it| it.ledger <= ledger);
        if let Err(error) = near.clone().try_for_each(|anchor| anchor.check(offered)) {
            self.broken_anchor.get_or_insert(error);
        }
        let is_anchored = near.any(|it| *it == Anchor { ledger, hash: offered.hash });
        if !given.is_empty() || is_anchored {
            self.trusted.insert(LedgerRange::single(ledger));
            self.confirmed.insert(LedgerRange::single(ledger));
        }
        Ok(())
    }

    fn compare_with_stores(&mut self, offered: &Link, stored: &StoredHeads, written: &RangeSet) {
        let ledger = offered.ledger;
        let StoredHeads { lake, served, .. } = stored;
        self.offered.insert(LedgerRange::single(ledger));
        for (store, own, other) in [(Store::Lake, lake, served), (Store::Served, served, lake)] {
            if own.confirms(offered) {
                self.confirmed.insert(LedgerRange::single(ledger));
            } else if own.hashes.contains_key(&ledger)
                && !(own.differs_only_at_tip(offered) && other.confirms(offered))
            {
                if !ledger.previous().is_some_and(|it| self.diverged.contains(it)) {
                    self.first_diverged.entry(ledger).or_insert(store);
                }
                self.diverged.insert(LedgerRange::single(ledger));
            }
            if written.contains(ledger)
                && let Some(held) = own.unlinked_from(offered).find(|it| !written.contains(*it))
            {
                self.broken_link.get_or_insert(Error::Contradiction {
                    store,
                    offered: ledger,
                    held,
                });
            }
        }
    }

    async fn conclude(
        mut self,
        reader: &BucketReader,
        ledgers_at_risk: &RangeSet,
    ) -> Result<RangeSet> {
        for (diverged, (&ledger, &store)) in
            Vec::from(self.diverged.clone()).into_iter().zip(&self.first_diverged)
        {
            if !self.is_trusted(reader, diverged).await? {
                return Err(Error::OtherHistory { store, ledger }.into());
            }
        }
        if let Some(error) = self.broken_anchor.take() {
            return Err(error.into());
        }
        for run in Vec::from(self.offered.difference(&self.diverged)) {
            let confirmed = self.confirmed.within(run).span();
            let unconfirmed = confirmed.map_or(Some(run), |it| run.after(it.last()));
            if let Some(unconfirmed) = unconfirmed.and_then(|it| ledgers_at_risk.within(it).span())
                && !self.is_trusted(reader, unconfirmed).await?
            {
                return Err(VerifyError::UnconfirmedBucket(unconfirmed.last()));
            }
        }
        self.broken_link.map_or(Ok(self.poorer), |error| Err(error.into()))
    }

    /// Whether the bucket's chain has a trusted hash within these ledgers, or leads on to one.
    async fn is_trusted(&self, reader: &BucketReader, ledgers: LedgerRange) -> Result<bool> {
        let later = self.trusted.within(LedgerRange::starting_at(ledgers.first()));
        let Some(trusted) = later.span().map(LedgerRange::first) else { return Ok(false) };
        let Some(between) = LedgerRange::new(ledgers.last(), trusted) else { return Ok(true) };
        // The reader refuses ledgers that do not link.
        let count = |checked, reading| async move {
            Ok(checked + u64::from(matches!(reading, Reading::Checked(_))))
        };
        Ok(reader.read(&between.into()).try_fold(0, count).await? == between.len())
    }
}
