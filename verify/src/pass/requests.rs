//! Each store against what it should hold, with time for a writer to finish.

use std::time::Duration;

use ledgerproof_core::RangeSet;
use ledgerproof_ingest::lake::{LakeCoverage, LakeFacts};
use tokio::time::{Instant, sleep};

use super::{Pass, survey::survey_lake};
use crate::{Gate, error::Result, gates::chain, tally::Seen};

/// A writer asks before it takes a lease, and a follower's tail takes none. Within this time it
/// has written the ledgers or holds a lease.
const WRITER_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(500);

impl Pass {
    /// Holds what the lake has to what it should have, both at the start and now.
    pub(super) async fn check_requests(&self) -> Result<Seen> {
        let mut seen = Seen::default();
        let Some(lake) = &self.lake else { return Ok(seen) };
        let (absent, unrequested) = self.unmatched(&self.survey.lake_facts, &self.survey.lake);
        if absent.is_empty() && unrequested.is_empty() {
            return Ok(seen);
        }
        let has_arrived = || async { Ok(lake.coverage(&absent).await?.held == absent) };
        let is_filling = self.await_writer(has_arrived).await?;
        let (facts, coverage) = survey_lake(Some(lake)).await?;
        let now = self.unmatched(&facts, &coverage);
        let lost = if is_filling { RangeSet::new() } else { absent.intersection(&now.0) };
        seen.set_aside(&absent.difference(&lost).within(facts.kept()));
        seen.find(Gate::Chain, lost.intersection(&facts.requested).ranges().map(chain::absent));
        seen.find(Gate::Chain, lost.difference(&facts.requested).ranges().map(chain::only_served));
        seen.find(Gate::Chain, unrequested.intersection(&now.1).ranges().map(chain::unrequested));
        Ok(seen)
    }

    /// Those of the lake's ledgers that no writer is about to bring to the served tier.
    pub(super) async fn still_unserved(&self, ledgers: &RangeSet) -> Result<RangeSet> {
        let unserved = || async {
            Result::Ok(ledgers.difference(&self.served.state().await?.covered_by_any()))
        };
        if self.await_writer(|| async { Ok(unserved().await?.is_empty()) }).await? {
            return Ok(RangeSet::new());
        }
        unserved().await
    }

    /// The ledgers that the lake should have and lacks, then those that it holds unasked. It should
    /// have what it was asked for, and what the served tier has.
    fn unmatched(&self, facts: &LakeFacts, lake: &LakeCoverage) -> (RangeSet, RangeSet) {
        let due = facts.requested.union(&self.survey.served_ledgers());
        let due = due.within(facts.kept()).within(self.options.range);
        let held = lake.held.within(self.options.range);
        (due.difference(&held), held.difference(&facts.requested))
    }

    /// Gives ledgers time to arrive, unless a writer holds a lease. Returns whether one does.
    async fn await_writer<F: Future<Output = Result<bool>>>(
        &self,
        has_arrived: impl Fn() -> F,
    ) -> Result<bool> {
        let audit = self.served.audit()?;
        if audit.is_leased().await? {
            return Ok(true);
        }
        // Leases are not watched meanwhile: a retry's brief one would excuse a true hole.
        let deadline = Instant::now() + WRITER_PATIENCE;
        while Instant::now() < deadline && !has_arrived().await? {
            sleep(LOOK_EVERY).await;
        }
        Ok(audit.is_leased().await?)
    }
}
