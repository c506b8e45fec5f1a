//! Deleting old ledgers. Each store keeps a floor, at the first ledger of a UTC day, below which
//! nothing is expected but the lake's index.

use std::time::Duration;

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, Timestamp};
use serde::Serialize;

use super::Pipeline;
use crate::{
    Error,
    lake::{Floor, Lake},
    served::{Lease, Served},
};

/// How often to ask whether another process has finished moving the floors.
const FLOOR_LOCK_POLL: Duration = Duration::from_millis(250);

const DAY_MILLIS: u64 = 86_400_000;

/// The oldest time that each store must keep. `None` prunes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub lake: Option<Timestamp>,
    pub served: Option<Timestamp>,
}

/// The lowest ledger that each store keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Floors {
    pub lake: Option<LedgerSeq>,
    pub served: Option<LedgerSeq>,
}

/// Some ledgers of each store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LedgersByStore {
    pub lake: RangeSet,
    pub served: RangeSet,
}

/// Moves the stores' floors, and deletes what lies below them.
#[derive(Clone, Copy)]
pub struct Pruner<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) lake: Option<&'a Lake>,
    pub(super) served: &'a Served,
}

impl Pruner<'_> {
    /// The floors that retention leads to: the first ledger of the day in which a store's time
    /// falls.
    pub async fn floors(self, retention: Retention) -> Result<Floors, Error> {
        let before = |first: Option<LedgerSeq>| first?.previous().map(LedgerRange::single);
        let mut floors = Floors::default();
        if let Some((lake, time)) = self.lake.zip(retention.lake) {
            let first = lake.first_closed_since(start_of_day(time)).await?;
            let holds_previous = match before(first) {
                Some(previous) => !lake.store().heads(previous).await?.is_empty(),
                None => false,
            };
            floors.lake = floor_at(first, holds_previous, lake.facts().await?.floor);
        }
        if let Some(time) = retention.served {
            let first = self.served.first_closed_since(start_of_day(time)).await?;
            let mut snapshot = self.served.store().snapshot().await?;
            let holds_previous = match before(first) {
                Some(previous) => !snapshot.links(previous).await?.is_empty(),
                None => false,
            };
            floors.served = floor_at(first, holds_previous, snapshot.state().await?.facts.floor);
        }
        Ok(floors)
    }

    pub async fn stored_floors(self) -> Result<Floors, Error> {
        let lake = match self.lake {
            Some(lake) => lake.facts().await?.floor,
            None => None,
        };
        Ok(Floors { lake, served: self.served.state().await?.facts.floor })
    }

    /// The ledgers that [`Self::prune`] would take from each store.
    pub async fn prunable(self, floors: Floors) -> Result<LedgersByStore, Error> {
        let mut prunable = LedgersByStore::default();
        if let Some(lake) = self.lake
            && floors.lake.is_some()
        {
            let going = below(floors.lake).difference(&below(lake.facts().await?.floor));
            prunable.lake = lake.coverage(&going).await?.held;
        }
        if floors.served.is_some() {
            let state = self.served.state().await?;
            let going = below(floors.served).difference(&below(state.facts.floor));
            prunable.served = state.covered_by_any().intersection(&going);
        }
        Ok(prunable)
    }

    /// Those of these ledgers that lie below each store's floor.
    pub async fn pruned(self, ledgers: &RangeSet) -> Result<LedgersByStore, Error> {
        let floors = self.stored_floors().await?;
        Ok(LedgersByStore {
            lake: ledgers.intersection(&below(floors.lake)),
            served: ledgers.intersection(&below(floors.served)),
        })
    }

    /// Stores each floor before it deletes anything, so what is gone is never taken for missing.
    /// If it is interrupted, the next call finishes.
    pub async fn prune(self, floors: Floors) -> Result<(), Error> {
        if floors == Floors::default() {
            return Ok(());
        }
        let _lock = self.lock_floors().await?;
        if let Some((lake, floor)) = self.lake.zip(floors.lake) {
            // The index outlives the bodies, so an earlier release's ledgers must have it first.
            let indexing = self.pipeline.index_stored(&below(Some(floor))).await?;
            if indexing.stopped_early {
                return Ok(());
            }
            for problem in indexing.problems {
                tracing::warn!("{problem}");
            }
            lake.prune(floor).await?;
        }
        if let Some(floor) = floors.served {
            self.served.prune(floor).await?;
        }
        Ok(())
    }

    pub(super) async fn lower_floors(
        self,
        wanted: &RangeSet,
        retention: Retention,
    ) -> Result<(), Error> {
        let Some(first) = wanted.span().map(LedgerRange::first) else { return Ok(()) };
        let _lock = self.lock_floors().await?;
        // Where nothing is pruned below the new floor, none is left.
        let floor_for = |from, known: &RangeSet| {
            let has_earlier = known.span().is_some_and(|known| known.first() < from);
            if has_earlier { Some(from) } else { None }
        };
        if let Some(lake) = self.lake
            && let facts = lake.facts().await?
            && let Some(floor) = facts.index_floor.filter(|floor| *floor > first)
        {
            let pruned = below(Some(floor)).within(LedgerRange::starting_at(first));
            lake.withdraw(&pruned.difference(wanted)).await?;
            lake.store().note_floor(Floor::Bodies, floor).await?;
            lake.lower_floor(Floor::Index, floor_for(first, &facts.requested)).await?;
        }
        if let Some(lake) = self.lake
            && let Some(from) = self.first_retained(first, retention.lake).await?
            && let facts = lake.facts().await?
            && facts.floor > Some(from)
        {
            let pruned = below(facts.floor).within(LedgerRange::starting_at(from));
            lake.withdraw(&pruned.difference(wanted)).await?;
            lake.forget_pruned_bodies(&facts).await?;
            lake.lower_floor(Floor::Bodies, floor_for(from, &facts.requested)).await?;
        }
        if let Some(from) = self.first_retained(first, retention.served).await? {
            let written = self.served.state().await?.covered_by_any();
            self.served.lower_floor(floor_for(from, &written)).await?;
        }
        Ok(())
    }

    /// Goes by the served `ledgers`, which is never pruned.
    async fn first_retained(
        self,
        first: LedgerSeq,
        since: Option<Timestamp>,
    ) -> Result<Option<LedgerSeq>, Error> {
        let Some(since) = since else { return Ok(Some(first)) };
        Ok(self.served.first_closed_since(start_of_day(since)).await?.map(|kept| kept.max(first)))
    }

    /// Keeps a prune from deleting what an ingest writes again below a floor that it has lowered.
    /// It is a lease, because a prune spans both stores and many transactions.
    async fn lock_floors(self) -> Result<Lease, Error> {
        let mut has_waited = false;
        loop {
            if let Some(lease) = self.served.store().lease("floors").await? {
                return Ok(lease);
            }
            if !std::mem::replace(&mut has_waited, true) {
                tracing::info!("waiting for another process to finish pruning or restoring");
            }
            tokio::time::sleep(FLOOR_LOCK_POLL).await;
        }
    }
}

/// The floor to prune at, given the `first` stored ledger that retention keeps.
///
/// A new floor is only set where the store holds the ledger before `first` too: after a gap,
/// `first` may be far into what is to be kept. Otherwise the stored floor is given, so that an
/// interrupted prune is finished. It never counts beyond `first`, because it may be damaged.
fn floor_at(
    first: Option<LedgerSeq>,
    holds_previous: bool,
    stored: Option<LedgerSeq>,
) -> Option<LedgerSeq> {
    match first {
        Some(_) if holds_previous => first,
        Some(_) => stored.min(first),
        None => stored,
    }
}

fn below(floor: Option<LedgerSeq>) -> RangeSet {
    let last = floor.and_then(LedgerSeq::previous);
    last.and_then(|last| LedgerRange::new(LedgerSeq(0), last)).into_iter().collect()
}

fn start_of_day(time: Timestamp) -> Timestamp {
    let millis = time.millis().unsigned_abs();
    Timestamp::from_millis(millis - millis % DAY_MILLIS)
}
