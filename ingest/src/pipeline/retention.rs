//! What the stores stop holding or expecting. Retention is a stored floor for each, at the first
//! ledger of a UTC day.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, Timestamp};
use serde::Serialize;

use super::Pipeline;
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

impl Pipeline {
    /// The floors that retention leads to: the first ledger of the day in which a store's time
    /// falls. A floor never sinks, so it is only set where the store holds the ledger before it
    /// too: after a gap, the first ledger held may be far into what is to be kept.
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
            for range in Vec::from(ledgers.clone()) {
                lake.store().withdraw_requested(range).await?;
            }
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

fn start_of_day(time: Timestamp) -> Timestamp {
    let millis = time.millis().unsigned_abs();
    Timestamp::from_millis(millis - millis % DAY_MILLIS)
}
