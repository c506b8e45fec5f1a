use std::sync::Arc;

use futures::future::try_join_all;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    lake::{EXTRACTOR_VERSION, LakeLedger, LakeTable},
};
use ledgerproof_services::{Retry, Store, StoreError};

use super::{Lake, Target};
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
    stale: RangeSet,
    /// Stale too, but from a fuller export than the offered one.
    fuller: RangeSet,
}

impl Lake {
    /// Adds consecutive ledgers. Those already here are left alone, unless they are stale. Returns
    /// the stale ones that stay because they are from a fuller export.
    pub(crate) async fn write(&self, ledgers: &[Arc<LakeLedger>]) -> Result<RangeSet, Error> {
        let Held { current, stale, fuller } = self.check_links(ledgers).await?;
        let staying = current.union(&fuller);
        let new: Vec<_> =
            ledgers.iter().filter(|it| !staying.contains(it.sequence())).cloned().collect();
        let Some(span) = new.iter().map(|it| it.sequence()).collect::<RangeSet>().span() else {
            return Ok(fuller);
        };
        let links: Vec<_> = new.iter().map(|ledger| ledger.head.link()).collect();
        anchor::check_all(&self.store.anchors(span.with_neighbours()).await?, &links)?;
        self.insert_children(&new).await?;
        self.store.insert(HEADS, &new).await?;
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
    /// it is interrupted, they are missing rather than mixed.
    pub async fn replace(&self, ledgers: &[Arc<LakeLedger>]) -> Result<(), StoreError> {
        let sequences: RangeSet = ledgers.iter().map(|ledger| ledger.sequence()).collect();
        let Some(span) = sequences.span() else { return Ok(()) };
        self.request(&sequences).await?;
        self.remove(&sequences).await?;
        self.insert_children(ledgers).await?;
        for table in LakeTable::CHILDREN {
            let mut waits = Retry { seed: Some(0), ..Retry::default() }.waits().take(LAG_RETRIES);
            while let Err(error) = self.confirm_stored(table, span, ledgers).await {
                match (&error, waits.next()) {
                    (StoreError::Damaged { .. }, Some(wait)) => tokio::time::sleep(wait).await,
                    _ => return Err(error),
                }
            }
        }
        self.store.insert(HEADS, ledgers).await
    }

    /// Deletes every row of these ledgers, the `ledgers` rows first.
    pub async fn remove(&self, ledgers: &RangeSet) -> Result<(), StoreError> {
        self.store.delete(HEADS, ledgers, &[]).await?;
        let children = Target::children().map(|target| self.store.delete(target, ledgers, &[]));
        try_join_all(children).await.map(drop)
    }

    /// Raises the floor, and then deletes what lies below it.
    pub(crate) async fn prune(&self, floor: LedgerSeq) -> Result<(), StoreError> {
        self.store.note_floor(floor).await?;
        self.remove(
            &RangeSet::from(LedgerRange::ALL).difference(&LedgerRange::starting_at(floor).into()),
        )
        .await
    }

    async fn insert_children(&self, ledgers: &[Arc<LakeLedger>]) -> Result<(), StoreError> {
        let children = Target::children().map(|target| self.store.insert(target, ledgers));
        try_join_all(children).await.map(drop)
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
