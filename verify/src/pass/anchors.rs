//! Trusted hashes. One of them authenticates every ledger that links up to it.

use std::collections::BTreeMap;

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, RangeSet};
use ledgerproof_ingest::Anchor;

use super::Survey;
use crate::{
    VerifyOptions, archive::Published, deployment::Deployment, error::Result, tally::RunTally,
};

#[derive(Clone, Default)]
pub(crate) struct Anchors {
    /// From `--trusted` and from the history archive.
    pub(crate) given: BTreeMap<LedgerSeq, Vec<Hash>>,
    /// Those that came from the archive.
    pub(crate) archived: RangeSet,
    pub(crate) published: Published,
    /// Those of `archived` that lack the votes which their network has. They are compared, and
    /// anchor nothing.
    pub(crate) unvoted: RangeSet,
    /// Those of earlier runs, ascending.
    stored: Vec<Anchor>,
}

impl Anchors {
    pub(super) async fn gather(
        deployment: &Deployment,
        survey: &Survey,
        options: &VerifyOptions,
        work: &RangeSet,
    ) -> Result<Self> {
        let stored = deployment.pipeline.anchors().within(options.range).await?;
        let mut anchors = Self { stored, ..Self::default() };
        let mut given = options.trusted.clone();
        if let Some(archive) = &options.history_archive {
            let published =
                Published::read(archive, work, survey.network(), options.validators.as_ref())
                    .await?;
            anchors.archived = published.anchors.iter().map(|anchor| anchor.ledger).collect();
            if published.validators.is_some() {
                let mut vouched: RangeSet = given.iter().map(|anchor| anchor.ledger).collect();
                vouched.extend(published.signed.iter().map(|(ledgers, _)| *ledgers));
                anchors.unvoted = anchors.archived.difference(&vouched);
            }
            given.extend(&published.anchors);
            anchors.published = published;
        }
        for Anchor { ledger, hash } in given {
            anchors.given.entry(ledger).or_default().push(hash);
        }
        Ok(anchors)
    }

    /// Adds the stored ledgers that have a given hash, even outside the range. With `links_onward`,
    /// also adds those that link the end of `work` to a later one.
    pub(super) fn widen(
        &self,
        mut work: RangeSet,
        stored: &RangeSet,
        links_onward: bool,
    ) -> RangeSet {
        let trusted = self.ledgers();
        if links_onward && let Some(span) = work.span() {
            let onward = stored.within(LedgerRange::starting_at(span.last())).ranges().next();
            work.extend(anchored(&RangeSet::from_iter(onward), &trusted).ranges());
        }
        work.union(&trusted.intersection(stored))
    }

    /// Those that have a given hash.
    pub(crate) fn ledgers(&self) -> RangeSet {
        self.given.keys().copied().collect()
    }

    pub(crate) fn given_for(&self, ledger: LedgerSeq) -> &[Hash] {
        self.given.get(&ledger).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn stored_for(&self, ledger: LedgerSeq) -> impl Iterator<Item = &Hash> {
        let from = self.stored.partition_point(|it| it.ledger < ledger);
        self.stored.iter().skip(from).take_while(move |it| it.ledger == ledger).map(|it| &it.hash)
    }

    /// The ledgers that were compared with a given hash, and have it.
    pub(crate) fn confirmed(&self, sound: &RangeSet, tally: &RunTally) -> RangeSet {
        self.ledgers().intersection(sound).difference(&tally.broken_ledgers())
    }
}

/// The ledgers from which an unbroken run of `sound` ones leads to one of `anchors`.
pub(crate) fn anchored(sound: &RangeSet, anchors: &RangeSet) -> RangeSet {
    let up_to_newest =
        |run: LedgerRange| LedgerRange::new(run.first(), anchors.within(run).span()?.last());
    sound.ranges().filter_map(up_to_newest).collect()
}
