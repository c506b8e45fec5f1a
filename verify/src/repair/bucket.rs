//! Whether a repair may write from its bucket.
//!
//! The bucket may be the one that is wrong. It mends a store that contradicts itself, but it
//! replaces a sound chain only where a trusted hash sides with it.

use std::{collections::BTreeMap, sync::Arc};

use futures::TryStreamExt;
use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq, RangeSet,
    lake::{LedgerRow, Link},
    table::Record,
};
use ledgerproof_ingest::{
    Anchor, Error, Store,
    bucket::Bucket,
    reader::{BucketReader, Reading},
    served::{Export, stored_hash},
};

use super::Plan;
use crate::{
    Options, VerifyError,
    deployment::{Deployment, Run},
    error::Result,
    gates::chain::proven_link,
};

const LEDGERS_AT_ONCE: u32 = 1_000;

/// What one store says of some ledgers' hashes, as far as that is not plainly damaged.
#[derive(Default)]
struct Claims {
    hashes: BTreeMap<LedgerSeq, Hash>,
    previous_hashes: BTreeMap<LedgerSeq, Hash>,
}

/// Both stores' `ledgers` rows in a range and next to it.
struct Stored {
    heads: BTreeMap<LedgerSeq, LedgerRow>,
    links: Vec<Record>,
    lake: Claims,
    served: Claims,
}

/// How the bucket's ledgers compare with the stored ones.
#[derive(Default)]
struct Comparison {
    offered: RangeSet,
    /// A store or a trusted hash has the same hash.
    confirmed: RangeSet,
    /// Those of them that a trusted hash confirms.
    trusted: RangeSet,
    /// A store has a sound ledger of another hash.
    parted: RangeSet,
    first_parted: BTreeMap<LedgerSeq, Store>,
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
    plan: &Plan,
    run: &Run,
    deployment: &Deployment,
    options: &Options,
) -> Result<RangeSet> {
    let Some(network) = run.survey.network() else { return Ok(RangeSet::new()) };
    let reader = deployment.pipeline.bucket_reader(bucket, network);
    let (bounds, trusted) = (bucket.bounds().await?, &run.outcome.trusted);
    let anchors = deployment.pipeline.anchors().within(LedgerRange::ALL).await?;
    let written = plan.refill.union(&plan.rederive);

    let mut samples = written.union(&trusted.keys().copied().collect());
    if let Some(bounds) = bounds {
        let shared = run.survey.stored_ledgers().within(bounds).span();
        let newest_anchor = anchors.iter().map(|it| it.ledger).rfind(|it| bounds.contains(*it));
        let ends = shared.into_iter().flat_map(|it| [it.first(), it.last()]);
        samples.extend(ends.chain(newest_anchor).map(LedgerRange::single));
    }
    let mut comparison = Comparison::default();
    let samples = Vec::from(bounds.map(|it| samples.within(it)).unwrap_or_default());
    for chunk in samples.into_iter().flat_map(|range| range.chunks(LEDGERS_AT_ONCE)) {
        let stored = Stored::read(deployment, chunk).await?;
        let mut readings = reader.read(&chunk.into());
        while let Some(reading) = readings.try_next().await? {
            let Reading::Checked(checked) = reading else { continue };
            let head = &checked.ledger.head;
            comparison.hold_to_trusted(&head.link(), trusted, &anchors)?;
            comparison.hold_to_stores(&head.link(), &stored, &written);
            if plan.refill.contains(head.ledger) && stored.is_fuller_than(head) {
                comparison.poorer.insert(LedgerRange::single(head.ledger));
            }
        }
    }

    // Where the bucket lacks a trusted ledger, the stores must have it, and the bucket answers to them.
    for trusted in options.trusted.iter().filter(|it| !comparison.offered.contains(it.ledger)) {
        let (ledger, hash) = (trusted.ledger, trusted.hash);
        let Stored { lake, served, .. } =
            Stored::read(deployment, LedgerRange::single(ledger)).await?;
        if [lake, served].iter().all(|store| store.hashes.get(&ledger) != Some(&hash)) {
            return Err(VerifyError::UntrustedBucket { ledger, hash });
        }
    }
    comparison.conclude(&reader, &at_stake(run).intersection(&plan.rederive)).await
}

/// The ledgers in which deriving again may delete or change a served row.
fn at_stake(run: &Run) -> RangeSet {
    let stale = run
        .survey
        .served
        .coverage
        .keys()
        .flat_map(|it| [run.survey.stale(it), run.survey.served.stale(it)]);
    run.outcome.tally.damage.replaced.values().cloned().chain(stale).flat_map(Vec::from).collect()
}

impl Comparison {
    fn hold_to_trusted(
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

    fn hold_to_stores(&mut self, offered: &Link, stored: &Stored, written: &RangeSet) {
        let (ledger, Stored { lake, served, .. }) = (offered.ledger, stored);
        self.offered.insert(LedgerRange::single(ledger));
        for (store, own, other) in [(Store::Lake, lake, served), (Store::Served, served, lake)] {
            if own.confirms(offered) {
                self.confirmed.insert(LedgerRange::single(ledger));
            } else if own.hashes.contains_key(&ledger)
                && !(own.differs_only_at_tip(offered) && other.confirms(offered))
            {
                if !ledger.previous().is_some_and(|it| self.parted.contains(it)) {
                    self.first_parted.entry(ledger).or_insert(store);
                }
                self.parted.insert(LedgerRange::single(ledger));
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

    async fn conclude(mut self, reader: &BucketReader, at_stake: &RangeSet) -> Result<RangeSet> {
        for (parted, (&ledger, &store)) in
            Vec::from(self.parted.clone()).into_iter().zip(&self.first_parted)
        {
            if !self.is_trusted(reader, parted).await? {
                return Err(Error::OtherHistory { store, ledger }.into());
            }
        }
        if let Some(error) = self.broken_anchor.take() {
            return Err(error.into());
        }
        for run in Vec::from(self.offered.difference(&self.parted)) {
            let confirmed = self.confirmed.within(run).span();
            let unconfirmed = confirmed.map_or(Some(run), |it| run.after(it.last()));
            if let Some(unconfirmed) = unconfirmed.and_then(|it| at_stake.within(it).span())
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

impl Claims {
    /// The hash that the next ledger names for this one.
    fn named_by_next(&self, ledger: LedgerSeq) -> Option<Hash> {
        self.previous_hashes.get(&ledger.next()?).copied()
    }

    fn hash_before(&self, ledger: LedgerSeq) -> Option<Hash> {
        self.hashes.get(&ledger.previous()?).copied()
    }

    fn confirms(&self, offered: &Link) -> bool {
        let own = self.hashes.get(&offered.ledger).copied();
        [own, self.named_by_next(offered.ledger)].contains(&Some(offered.hash))
    }

    /// Whether the store's chain ends with this ledger, and is the offered one until then.
    fn differs_only_at_tip(&self, offered: &Link) -> bool {
        let own = self.previous_hashes.get(&offered.ledger).copied();
        self.named_by_next(offered.ledger).is_none()
            && [own, self.hash_before(offered.ledger)].contains(&Some(offered.previous_hash))
    }

    /// The stored neighbours that would not link to `offered`, if it is new here.
    fn unlinked_from(&self, offered: &Link) -> impl Iterator<Item = LedgerSeq> {
        let ledger = offered.ledger;
        let is_new = self.hashes.get(&ledger) != Some(&offered.hash);
        let sides = [
            (ledger.previous(), self.hash_before(ledger), offered.previous_hash),
            (ledger.next(), self.named_by_next(ledger), offered.hash),
        ];
        sides.into_iter().filter_map(move |(neighbour, stored, offered)| {
            (is_new && stored? != offered).then_some(neighbour?)
        })
    }
}

impl Stored {
    async fn read(deployment: &Deployment, range: LedgerRange) -> Result<Self> {
        let (mut heads, mut lake, mut served) =
            (BTreeMap::new(), Claims::default(), Claims::default());
        if let Some(store) = &deployment.lake {
            let stored = store.store().heads(range.with_neighbours()).await?;
            heads.extend(stored.into_iter().filter_map(|it| Some((it.ledger, it.row.ok()?))));
        }
        for link in heads.values().filter_map(|head| proven_link(head, &deployment.limits)) {
            lake.hashes.insert(link.ledger, link.hash);
            lake.previous_hashes.insert(link.ledger, link.previous_hash);
        }
        let mut snapshot = deployment.served.store().snapshot().await?;
        let links = snapshot.links(range.with_neighbours()).await?;
        for link in &links {
            let claim = |column| link.ledger().zip(stored_hash(link, column));
            served.hashes.extend(claim("hash"));
            served.previous_hashes.extend(claim("previous_hash"));
        }
        Ok(Self { heads, links, lake, served })
    }

    fn is_fuller_than(&self, offered: &LedgerRow) -> bool {
        let ledger = offered.ledger;
        let head = self.heads.get(&ledger);
        // The digest tells the very same export, even if a flag beside it is damaged.
        if head.is_some_and(|head| head.digest == offered.digest) {
            return false;
        }
        let is_same_ledger = self.lake.hashes.get(&ledger).is_none_or(|it| *it == offered.hash);
        (is_same_ledger && head.is_some_and(|head| head.is_fuller_than(offered)))
            || !Export::new([offered.link()], []).fuller_links(&self.links).is_empty()
    }
}
