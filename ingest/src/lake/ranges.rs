//! The sets of ledgers that the lake records as ranges: those asked for, and those indexed.
//!
//! Of two stored ranges with the same first ledger the longer stays, so a growing set is noted
//! again and again without taking more room.

use ledgerproof_core::{LedgerRange, RangeSet};
use ledgerproof_services::StoreError;

use super::{Lake, LakeFacts, LakeKeep};

type Result<T> = std::result::Result<T, StoreError>;

/// Windows that finish out of order leave ranges which a longer one covers. So many are let pile
/// up before a deletion, which is slow.
const MAX_COVERED_RANGES: usize = 64;

#[derive(Clone, Copy)]
enum Record {
    Requested,
    Indexed(LakeKeep),
}

impl Lake {
    /// Records that the lake is to hold these ledgers, so that a hole among them is a finding.
    pub async fn request(&self, ledgers: &RangeSet) -> Result<()> {
        let requested = self.store.requests().await?.into();
        self.note(Record::Requested, &grown(&requested, ledgers)).await
    }

    /// Takes ledgers out of those requested. A request that a writer makes meanwhile stays.
    pub(crate) async fn withdraw(&self, ledgers: &RangeSet) -> Result<()> {
        self.take_out(Record::Requested, ledgers).await
    }

    /// Call it once the ledgers have their entries, and their bodies if `keep` says so.
    pub(crate) async fn note_indexed(
        &self,
        keep: LakeKeep,
        ledgers: &RangeSet,
        facts: &LakeFacts,
    ) -> Result<()> {
        if ledgers.is_empty() {
            return Ok(());
        }
        let record = Record::Indexed(keep);
        let stored = self.stored(record).await?;
        let mut known: RangeSet = stored.iter().copied().collect();
        if keep == LakeKeep::All {
            // Growing from below the floor could undo `Self::forget_pruned_bodies`.
            known = known.within(facts.kept());
        }
        self.note(record, &grown(&known, ledgers)).await?;

        let mut reach = None;
        let is_covered = |range: &LedgerRange| {
            let before = reach;
            reach = reach.max(Some(range.last()));
            reach == before
        };
        let covered: Vec<_> = stored.into_iter().filter(is_covered).collect();
        if covered.len() > MAX_COVERED_RANGES {
            self.delete(record, &covered).await
        } else {
            Ok(())
        }
    }

    /// The index no longer answers for these ledgers.
    pub(crate) async fn unindex(&self, ledgers: &RangeSet) -> Result<()> {
        self.take_out(Record::Indexed(LakeKeep::All), ledgers).await?;
        self.take_out(Record::Indexed(LakeKeep::Index), ledgers).await
    }

    /// Call it before lowering the floor, which is all that tells pruned bodies from lost ones.
    pub(crate) async fn forget_pruned_bodies(&self, facts: &LakeFacts) -> Result<()> {
        let pruned = facts.with_bodies.difference(&facts.kept().into());
        self.note_indexed(LakeKeep::Index, &pruned, facts).await?;
        self.take_out(Record::Indexed(LakeKeep::All), &pruned).await
    }

    async fn take_out(&self, record: Record, ledgers: &RangeSet) -> Result<()> {
        if ledgers.is_empty() {
            return Ok(());
        }
        let mut affected = self.stored(record).await?;
        affected.retain(|range| !ledgers.within(*range).is_empty());
        let rest = affected.iter().copied().collect::<RangeSet>().difference(ledgers);
        // A remainder that starts where its range did is lost in a merge with it. So all but its
        // first ledger is noted beforehand, and an interruption costs at most that one.
        let is_start = |rest: &LedgerRange| affected.iter().any(|it| it.first() == rest.first());
        let safe =
            |rest: LedgerRange| if is_start(&rest) { rest.after(rest.first()) } else { Some(rest) };
        self.note(record, &rest.ranges().filter_map(safe).collect()).await?;
        self.delete(record, &affected).await?;
        self.note(record, &rest).await
    }

    /// Ascending. They may overlap.
    async fn stored(&self, record: Record) -> Result<Vec<LedgerRange>> {
        let Record::Indexed(keep) = record else { return self.store.requests().await };
        let ranges = self.store.index_ranges().await?.into_iter();
        Ok(ranges.filter(|(of, _)| *of == keep).map(|(_, range)| range).collect())
    }

    async fn note(&self, record: Record, ledgers: &RangeSet) -> Result<()> {
        match record {
            _ if ledgers.is_empty() => Ok(()),
            Record::Requested => self.store.note_requested(ledgers).await,
            Record::Indexed(keep) => self.store.note_index_ranges(keep, ledgers).await,
        }
    }

    async fn delete(&self, record: Record, ranges: &[LedgerRange]) -> Result<()> {
        match record {
            Record::Requested => self.store.delete_requests(ranges).await,
            Record::Indexed(keep) => self.store.delete_index_ranges(keep, ranges).await,
        }
    }
}

/// The ranges of the union that `known` does not have as they are.
fn grown(known: &RangeSet, added: &RangeSet) -> RangeSet {
    let is_new = |range: &LedgerRange| !known.ranges().any(|it| it == *range);
    known.union(added).ranges().filter(is_new).collect()
}
