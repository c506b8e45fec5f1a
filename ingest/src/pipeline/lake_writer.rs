//! Writing a bucket's windows to the lake, and waiting for another process that does.

use std::{sync::Arc, time::Duration};

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};
use tokio::time::Instant;

use super::{Progress, batch::Batch, follow::QUEUED_LEDGERS};
use crate::{Error, lake::Lake, served::Served};

/// How far the lake may trail the served tier at the tip. A ledger takes it about 135 ms.
const LAKE_LAG: Duration = Duration::from_secs(5);
const LAKE_POLL: Duration = Duration::from_millis(100);

/// Cheap to clone.
#[derive(Clone)]
pub(super) struct LakeWriter {
    pub(super) lake: Lake,
    pub(super) progress: Arc<Progress>,
}

impl LakeWriter {
    /// Returns the ledgers that the lake keeps from a fuller export instead.
    pub(super) async fn write(&self, batch: &Batch) -> Result<RangeSet, Error> {
        let mut poorer = RangeSet::new();
        // The lake may have been asked for only parts of a window.
        for run in batch.ledgers.chunk_by(|a, b| a.sequence().next() == Some(b.sequence())) {
            poorer.extend(self.lake.write(run).await?.ranges());
        }
        self.progress.update(|progress| progress.written_to_lake += batch.ledgers.len() as u64);
        Ok(poorer)
    }
}

/// A follower gives the newest ledgers to the served tier before the lake has them. Waits for those
/// among `absent`, and returns whether any has arrived.
pub(super) async fn wait_for_tip(
    lake: Option<&Lake>,
    served: &Served,
    absent: &RangeSet,
) -> Result<bool, Error> {
    let Some(lake) = lake else { return Ok(false) };
    if absent.is_empty() {
        return Ok(false);
    }
    let facts = lake.facts().await?;
    let whole = facts.bodies_due().difference(&facts.index_only());
    let expected = absent.intersection(&whole).intersection(&asked_at_tip(lake, served).await?);
    Ok(lake.wait_for(&expected, LAKE_LAG).await? != expected)
}

/// The ledgers that may be in a follower's queue for the lake.
pub(super) async fn asked_at_tip(lake: &Lake, served: &Served) -> Result<RangeSet, Error> {
    let state = served.state().await?;
    let facts = lake.facts().await?;
    let Some(written) = state.covered_by_any().span() else { return Ok(RangeSet::new()) };
    let tip = LedgerSeq(written.last().0.saturating_sub(QUEUED_LEDGERS));
    let asked = state.followed().union(&facts.requested).within(facts.indexable());
    Ok(asked.within(LedgerRange::starting_at(tip)))
}

impl Lake {
    /// Waits for another process to write ledgers. Returns those that it has not written in time.
    pub async fn wait_for(&self, ledgers: &RangeSet, timeout: Duration) -> Result<RangeSet, Error> {
        let deadline = Instant::now() + timeout;
        loop {
            let stored = self.coverage(ledgers).await?;
            let absent = ledgers.difference(&stored.headers().difference(&stored.stale));
            if absent.is_empty() || Instant::now() >= deadline {
                return Ok(absent);
            }
            tokio::time::sleep(LAKE_POLL).await;
        }
    }
}
