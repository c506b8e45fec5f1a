//! The ledgers that the stores were asked to hold, so that a hole among them is a finding.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};

use crate::{Error, lake::Lake, served::Served};

#[derive(Clone, Copy)]
pub struct Requests<'a> {
    pub(super) lake: Option<&'a Lake>,
    pub(super) served: &'a Served,
}

impl Requests<'_> {
    /// The newest ledger that the stores which answer have written or been asked for. Fails if none
    /// answers.
    pub async fn newest(self) -> Result<Option<LedgerSeq>, Error> {
        let served = self.served.state().await.map(|state| state.covered_by_any());
        let lake = match self.lake {
            Some(lake) => lake.facts().await.ok().map(|facts| facts.requested),
            None => None,
        };
        let written = match lake {
            Some(lake) => lake.union(&served.unwrap_or_default()),
            None => served?,
        };
        Ok(written.span().map(LedgerRange::last))
    }

    /// Those of the ledgers in a range that the stores were asked for and do not have.
    pub async fn outstanding(self, range: LedgerRange) -> Result<RangeSet, Error> {
        let state = self.served.state().await?;
        let Some(lake) = self.lake else {
            return Ok(state.facts.followed.within(range).difference(&state.covered_by_any()));
        };
        let facts = lake.facts().await?;
        let asked =
            facts.requested.union(&facts.indexed).union(&state.facts.followed).within(range);
        Ok(asked.difference(&lake.coverage(&asked).await?.headers()))
    }

    /// Stops expecting ledgers, in both stores.
    pub async fn forget(self, ledgers: &RangeSet) -> Result<(), Error> {
        self.served.change_followed(|followed| followed.difference(ledgers)).await?;
        if let Some(lake) = self.lake {
            lake.withdraw(ledgers).await?;
            // A writer that found them requested already has made no request of its own.
            let stored = lake.coverage(ledgers).await?.headers();
            lake.request(&stored).await?;
            lake.unindex(&ledgers.difference(&stored)).await?;
        }
        Ok(())
    }
}
