//! Retention: a stored floor for each store, at the first ledger of a UTC day.

use ledgerproof_core::{LedgerSeq, Timestamp};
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
    /// The floors that retention leads to: the first ledger that a store holds of the day in which
    /// its time falls. A floor never sinks, and a store with nothing that recent gets none.
    pub async fn floors(&self, retention: Retention) -> Result<Floors, Error> {
        let mut floors = Floors::default();
        if let Some((lake, time)) = self.lake.as_ref().zip(retention.lake) {
            let floor = lake.store().first_closed_since(start_of_day(time)).await?;
            let has_older = lake.store().first_closed_since(Timestamp::default()).await? < floor;
            floors.lake = floor.filter(|_| has_older).max(lake.facts().await?.floor);
        }
        if let Some(time) = retention.served {
            let mut snapshot = self.served.store().snapshot().await?;
            let floor = snapshot.first_closed_since(start_of_day(time)).await?;
            let has_older = snapshot.first_closed_since(Timestamp::default()).await? < floor;
            floors.served = floor.filter(|_| has_older).max(snapshot.state().await?.facts.floor);
        }
        Ok(floors)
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
