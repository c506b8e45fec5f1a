use std::sync::Arc;

use futures::future::try_join_all;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    lake::{EXTRACTOR_VERSION, LakeLedger, LakeTable},
};
use ledgerproof_services::{Retry, Store, StoreError};

use super::{Floor, IndexTable, Lake, LakeFacts, LakeKeep, Target};
use crate::{Error, anchor};

const HEADS: Target = Target::Rows(LakeTable::Ledgers);

/// A replica may show an insert only some time after another has acknowledged it. These retries
/// outlast a lag of ten seconds, after which the insert counts as lost.
const LAG_RETRIES: usize = 7;

/// So `status` reads about this many `ledgers` rows at most.
const NOTE_RUNS_EVERY: u32 = 5_000;

/// Which of some offered ledgers are stored already.
#[derive(Default)]
struct Held {
    current: RangeSet,
    /// Those of `current` that have another digest than the offered one.
    different: RangeSet,
    stale: RangeSet,
    /// Stale too, but from a fuller export than the offered one.
    fuller: RangeSet,
}

impl Lake {
    /// Adds consecutive ledgers. Those already here are left alone, unless they are stale or lack a
    /// body that is due. Returns those of them that stay because they are from a fuller export.
    pub(crate) async fn write(&self, ledgers: &[Arc<LakeLedger>]) -> Result<RangeSet, Error> {
        let Held { current, different, stale, fuller } = self.check_links(ledgers).await?;
        let facts = self.facts().await?;
        let lacking_body = facts.index_only().intersection(&facts.bodies_due());
        let fuller = fuller.union(&different.intersection(&lacking_body));
        let staying = current.difference(&lacking_body).union(&fuller);
        let new = among(ledgers, &RangeSet::from(LedgerRange::ALL).difference(&staying));
        let Some(span) = sequences(&new).span() else {
            return Ok(fuller);
        };
        let links: Vec<_> = new.iter().map(|ledger| ledger.head.link()).collect();
        anchor::check_all(&self.store.anchors(span.with_neighbours()).await?, &links)?;
        let whole = among(&new, &facts.bodies_to_write(&current.union(&stale)));
        let unindexed = among(&new, &RangeSet::from(span).difference(&current));
        futures::try_join!(self.insert_bodies(&whole), self.insert_entries(&unindexed))?;
        self.publish(&new, &sequences(&whole), &facts).await?;
        if !stale.is_empty() {
            let prefixes: Vec<_> = new.iter().map(|ledger| ledger.head.digest.prefix()).collect();
            for table in LakeTable::CHILDREN {
                self.store.delete(Target::Rows(table), &stale, &prefixes).await?;
            }
        }
        // Another writer may have added a neighbour meanwhile, without seeing these ledgers.
        self.check_links(ledgers).await?;
        if span.ledgers().any(|ledger| ledger.0.is_multiple_of(NOTE_RUNS_EVERY)) {
            self.store.note_runs().await?;
        }
        Ok(fuller)
    }

    /// Puts these ledgers, given in ascending order, in place of whatever is stored for them. If
    /// it is interrupted, they are missing rather than mixed. The index only gains entries.
    pub async fn replace(&self, ledgers: &[Arc<LakeLedger>]) -> Result<(), StoreError> {
        let all = sequences(ledgers);
        let Some(span) = all.span() else { return Ok(()) };
        self.request(&all).await?;
        let stored = self.coverage(&all).await?.headers();
        let facts = self.facts().await?;
        let whole = among(ledgers, &facts.bodies_to_write(&stored));
        self.store.delete(HEADS, &all, &[]).await?;
        self.delete_bodies(&all).await?;
        futures::try_join!(self.insert_bodies(&whole), self.insert_entries(ledgers))?;
        for table in LakeTable::CHILDREN {
            let mut waits = Retry { seed: Some(0), ..Retry::default() }.waits().take(LAG_RETRIES);
            while let Err(error) = self.confirm_stored(table, span, &whole).await {
                match (&error, waits.next()) {
                    (StoreError::Damaged { .. }, Some(wait)) => tokio::time::sleep(wait).await,
                    _ => return Err(error),
                }
            }
        }
        self.publish(ledgers, &sequences(&whole), &facts).await
    }

    /// Deletes every row of these ledgers, the `ledgers` rows first.
    pub async fn remove(&self, ledgers: &RangeSet) -> Result<(), StoreError> {
        if ledgers.is_empty() {
            return Ok(());
        }
        self.store.delete(HEADS, ledgers, &[]).await?;
        self.unindex(ledgers).await?;
        for table in IndexTable::ALL {
            self.store.delete(Target::Index(table), ledgers, &[]).await?;
        }
        self.delete_bodies(ledgers).await
    }

    /// Raises the floor, and then deletes the bodies below it.
    pub(crate) async fn prune(&self, floor: LedgerSeq) -> Result<(), StoreError> {
        self.store.note_floor(Floor::Bodies, floor).await?;
        let kept = LedgerRange::starting_at(floor).into();
        self.delete_bodies(&RangeSet::from(LedgerRange::ALL).difference(&kept)).await
    }

    /// Writes the `ledgers` rows, given which of them have got bodies. No row shows before the
    /// lake can tell whether it has one, and no body counts before its own row is there.
    async fn publish(
        &self,
        ledgers: &[Arc<LakeLedger>],
        whole: &RangeSet,
        facts: &LakeFacts,
    ) -> Result<(), StoreError> {
        let unnoted = sequences(ledgers).difference(&facts.indexed);
        self.note_indexed(LakeKeep::All, &unnoted.intersection(whole), facts).await?;
        self.note_indexed(LakeKeep::Index, &unnoted.difference(whole), facts).await?;
        self.store.insert(HEADS, ledgers).await?;
        self.note_indexed(LakeKeep::All, &whole.intersection(&facts.index_only()), facts).await
    }

    async fn insert_bodies(&self, ledgers: &[Arc<LakeLedger>]) -> Result<(), StoreError> {
        let inserts = Target::bodies().map(|target| self.store.insert(target, ledgers));
        try_join_all(inserts).await.map(drop)
    }

    async fn delete_bodies(&self, ledgers: &RangeSet) -> Result<(), StoreError> {
        let deletions = Target::bodies().map(|target| self.store.delete(target, ledgers, &[]));
        try_join_all(deletions).await.map(drop)
    }

    /// A server that deduplicates inserts can acknowledge one and store nothing.
    async fn confirm_stored(
        &self,
        table: LakeTable,
        span: LedgerRange,
        ledgers: &[Arc<LakeLedger>],
    ) -> Result<(), StoreError> {
        let counts = self.store.counts(table, span).await?;
        for head in ledgers.iter().map(|ledger| &ledger.head) {
            let key = (head.ledger, head.digest.prefix());
            let count = counts.iter().find(|count| (count.ledger, count.digest_prefix) == key);
            if count.map_or(0, |count| count.rows) != head.row_count(table) {
                let why = format!("it did not keep the {table} of ledger {}", head.ledger);
                return Err(StoreError::Damaged { store: Store::Lake, why });
            }
        }
        Ok(())
    }

    /// Holds consecutive ledgers to those stored in and beside their range.
    async fn check_links(&self, ledgers: &[Arc<LakeLedger>]) -> Result<Held, Error> {
        let mut found = Held::default();
        let ends = ledgers.first().zip(ledgers.last());
        let Some(range) = ends.and_then(|(a, z)| LedgerRange::new(a.sequence(), z.sequence()))
        else {
            return Ok(found);
        };
        for held in self.store.heads(range.with_neighbours()).await? {
            let Ok(held) = held.row else { continue };
            let nearest = held.ledger.clamp(range.first(), range.last());
            let Some(offered) = ledgers.get((nearest.0 - range.first().0) as usize) else {
                continue;
            };
            if offered.head.link().contradicts(&held.link()) {
                return Err(Error::Contradiction {
                    store: Store::Lake,
                    offered: nearest,
                    held: held.ledger,
                });
            }
            let kind = if !range.contains(held.ledger) {
                continue;
            } else if held.extractor_version >= EXTRACTOR_VERSION {
                if held.digest != offered.head.digest {
                    found.different.insert(LedgerRange::single(nearest));
                }
                &mut found.current
            } else if held.is_fuller_than(&offered.head) {
                &mut found.fuller
            } else {
                &mut found.stale
            };
            kind.insert(LedgerRange::single(nearest));
        }
        Ok(found)
    }
}

fn sequences(ledgers: &[Arc<LakeLedger>]) -> RangeSet {
    ledgers.iter().map(|ledger| ledger.sequence()).collect()
}

fn among(ledgers: &[Arc<LakeLedger>], wanted: &RangeSet) -> Vec<Arc<LakeLedger>> {
    ledgers.iter().filter(|ledger| wanted.contains(ledger.sequence())).cloned().collect()
}
