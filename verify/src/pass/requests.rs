//! The lake against the record of what it was asked to hold.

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
    /// Holds what the lake has to what it was asked to have, both at the start and now.
    pub(super) async fn check_requests(&self) -> Result<Seen> {
        let mut seen = Seen::default();
        let (absent, unrequested) = self.unmatched(&self.survey.lake_facts, &self.survey.lake);
        if !self.options.runs(Gate::Chain) || (absent.is_empty() && unrequested.is_empty()) {
            return Ok(seen);
        }
        let is_filling = self.await_writer(&absent).await?;
        let (facts, lake) = survey_lake(self.lake.as_ref()).await?;
        let now = self.unmatched(&facts, &lake);
        let (absent, unrequested) = (absent.intersection(&now.0), unrequested.intersection(&now.1));
        if is_filling {
            seen.passed_over.push((Gate::Chain, "an ingest has yet to write them", absent));
        } else {
            seen.find(Gate::Chain, absent.ranges().map(chain::absent));
        }
        seen.find(Gate::Chain, unrequested.ranges().map(chain::unrequested));
        Ok(seen)
    }

    /// The ledgers that the lake was asked for and lacks, then those that it holds unasked.
    fn unmatched(&self, facts: &LakeFacts, lake: &LakeCoverage) -> (RangeSet, RangeSet) {
        let asked = facts.requested.within(facts.kept()).within(self.options.range);
        let held = lake.held.within(self.options.range);
        (asked.difference(&held), held.difference(&asked))
    }

    /// Gives ledgers time to arrive, unless a writer holds a lease. Returns whether one does.
    async fn await_writer(&self, absent: &RangeSet) -> Result<bool> {
        let (Some(lake), audit) = (&self.lake, self.served.audit()?) else { return Ok(false) };
        if audit.is_leased().await? {
            return Ok(true);
        }
        // Leases are not watched meanwhile: a retry's brief one would excuse a true hole.
        let deadline = Instant::now() + WRITER_PATIENCE;
        while Instant::now() < deadline && lake.coverage(absent).await?.held != *absent {
            sleep(LOOK_EVERY).await;
        }
        Ok(audit.is_leased().await?)
    }
}
