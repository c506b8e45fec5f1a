//! What the stores stop holding or expecting. Retention is a stored floor for each, at the first
//! ledger of a UTC day.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, Timestamp};
use serde::Serialize;

use super::{Ingest, Pipeline};
use crate::Error;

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

impl Pipeline {
    /// The floors that retention leads to: the first ledger of the day in which a store's time
    /// falls. A floor is only set where the store holds the ledger before it too: after a gap, the
    /// first ledger held may be far into what is to be kept.
    pub async fn floors(&self, retention: Retention) -> Result<Floors, Error> {
        let before = |first: Option<LedgerSeq>| first?.previous().map(LedgerRange::single);
        let mut floors = Floors::default();
        if let Some((lake, time)) = self.lake.as_ref().zip(retention.lake) {
            floors.lake = lake.facts().await?.floor;
            let first = lake.store().first_closed_since(start_of_day(time)).await?;
            if let Some(before) = before(first)
                && !lake.store().heads(before).await?.is_empty()
            {
                floors.lake = floors.lake.max(first);
            }
        }
        if let Some(time) = retention.served {
            let mut snapshot = self.served.store().snapshot().await?;
            floors.served = snapshot.state().await?.facts.floor;
            let first = snapshot.first_closed_since(start_of_day(time)).await?;
            if let Some(before) = before(first)
                && !snapshot.links(before).await?.is_empty()
            {
                floors.served = floors.served.max(first);
            }
        }
        Ok(floors)
    }

    /// The ledgers that [`Self::prune`] would take from each store.
    pub async fn prunable(&self, floors: Floors) -> Result<LedgersByStore, Error> {
        let mut prunable = LedgersByStore::default();
        if let Some(lake) = self.lake.as_ref().filter(|_| floors.lake.is_some()) {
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
    pub async fn pruned(&self, ledgers: &RangeSet) -> Result<LedgersByStore, Error> {
        let lake = match &self.lake {
            Some(lake) => lake.facts().await?.floor,
            None => None,
        };
        let served = self.served.state().await?.facts.floor;
        Ok(LedgersByStore {
            lake: ledgers.intersection(&below(lake)),
            served: ledgers.intersection(&below(served)),
        })
    }

    /// Lowers each floor to the first ledger of an ingest, which then fills in what was pruned. A
    /// floor stays above what `retention` would prune again.
    pub async fn lower_floors(&self, ingest: &Ingest, retention: Retention) -> Result<(), Error> {
        self.admit(ingest).await?;
        let Some(first) = ingest.ledgers.span().map(LedgerRange::first) else { return Ok(()) };
        // Where nothing is pruned below the new floor, none is left.
        let floor_for = |from, known: &RangeSet| {
            known.ledgers().next().is_some_and(|it| it < from).then_some(from)
        };
        if let Some(lake) = &self.lake
            && let Some(from) = self.first_retained(first, retention.lake).await?
            && let facts = lake.facts().await?
            && facts.floor > Some(from)
        {
            let pruned = below(facts.floor).within(LedgerRange::starting_at(from));
            lake.withdraw(&pruned.difference(&ingest.ledgers)).await?;
            lake.lower_floor(floor_for(from, &facts.requested)).await?;
        }
        if let Some(from) = self.first_retained(first, retention.served).await? {
            let written = self.served.state().await?.covered_by_any();
            self.served.lower_floor(floor_for(from, &written)).await?;
        }
        Ok(())
    }

    /// Goes by the served `ledgers`, which is never pruned.
    async fn first_retained(
        &self,
        first: LedgerSeq,
        since: Option<Timestamp>,
    ) -> Result<Option<LedgerSeq>, Error> {
        let Some(since) = since else { return Ok(Some(first)) };
        let mut snapshot = self.served.store().snapshot().await?;
        Ok(snapshot.first_closed_since(start_of_day(since)).await?.map(|kept| kept.max(first)))
    }

    /// Those of the ledgers in a range that the stores were asked for and do not have.
    pub async fn awaited(&self, range: LedgerRange) -> Result<RangeSet, Error> {
        let state = self.served.state().await?;
        let Some(lake) = &self.lake else {
            return Ok(state.facts.followed.within(range).difference(&state.covered_by_any()));
        };
        let asked = lake.facts().await?.requested.union(&state.facts.followed).within(range);
        Ok(asked.difference(&lake.coverage(&asked).await?.held))
    }

    /// Stops expecting ledgers, in both stores.
    pub async fn forget(&self, ledgers: &RangeSet) -> Result<(), Error> {
        self.served.change_followed(|followed| followed.difference(ledgers)).await?;
        if let Some(lake) = &self.lake {
            lake.withdraw(ledgers).await?;
            // A writer that found them requested already has made no request of its own.
            lake.request(&lake.coverage(ledgers).await?.held).await?;
        }
        Ok(())
    }

    /// Stores each floor before it deletes anything, so what is gone is never taken for missing.
    /// If it is interrupted, the next call finishes.
    pub async fn prune(&self, floors: Floors) -> Result<(), Error> {
        if let Some((lake, floor)) = self.lake.as_ref().zip(floors.lake) {
            lake.prune(floor).await?;
        }
        if let Some(floor) = floors.served {
            self.served.prune(floor).await?;
        }
        Ok(())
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
