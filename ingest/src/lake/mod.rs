//! The lake's protocol: how ledgers are written and read so that neither a crash nor a second
//! writer leaves one that seems whole and is not.

mod code;
mod read;
mod store;
mod write;

use std::sync::Arc;

use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet, lake::EXTRACTOR_VERSION};
use ledgerproof_services::{Store, StoreError};

pub use self::{
    code::CodeLog,
    read::{Contents, Leftover, UnreadableRow},
    store::{Count, LakeFacts, LakeStore, Run, Stored, Target, indexed_hashes},
};
use crate::Error;

/// Cheap to clone.
#[derive(Clone)]
pub struct Lake {
    store: Arc<dyn LakeStore>,
}

/// Which ledgers have their `ledgers` row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LakeCoverage {
    pub held: RangeSet,
    /// Those of `held` that an older extractor wrote.
    pub stale: RangeSet,
    /// Ledgers that name another hash than the ledger before them has.
    pub broken_links: Vec<LedgerSeq>,
}

impl LakeCoverage {
    pub fn current(&self) -> RangeSet {
        self.held.difference(&self.stale)
    }

    /// The ledgers on both sides of each broken link. One of each pair is not the network's.
    pub fn disputed(&self) -> RangeSet {
        self.broken_links
            .iter()
            .flat_map(|later| [later.previous(), Some(*later)])
            .flatten()
            .collect()
    }
}

impl LakeFacts {
    /// The ledgers that retention lets the lake hold.
    pub fn kept(&self) -> LedgerRange {
        self.floor.map_or(LedgerRange::ALL, LedgerRange::starting_at)
    }
}

impl Lake {
    pub fn new(store: Arc<dyn LakeStore>) -> Self {
        Self { store }
    }

    /// Direct access, which bypasses the write protocol and every check.
    pub fn store(&self) -> &dyn LakeStore {
        self.store.as_ref()
    }

    pub async fn facts(&self) -> Result<LakeFacts, StoreError> {
        self.store.facts().await
    }

    /// Makes the lake this network's, unless it is another's.
    pub(crate) async fn claim(&self, network: &Network) -> Result<LakeFacts, Error> {
        let mut facts = self.facts().await?;
        if facts.network.is_none() {
            self.store.note_network(network).await?;
            facts = self.facts().await?;
        }
        match facts.network.clone().filter(|held| held != network) {
            Some(actual) => Err(Error::wrong_network(Store::Lake, actual, network)),
            None => Ok(self.store.note_runs().await.map(|()| facts)?),
        }
    }

    /// Records that the lake is to hold these ledgers, so that a hole among them is a finding.
    pub async fn request(&self, ledgers: &RangeSet) -> Result<(), StoreError> {
        let requested = self.facts().await?.requested;
        let grown = requested.union(ledgers);
        let is_new = |range: &LedgerRange| !requested.ranges().any(|known| known == *range);
        let new: RangeSet = grown.ranges().filter(is_new).collect();
        if new.is_empty() { Ok(()) } else { self.store.note_requested(&new).await }
    }

    /// Takes ledgers out of those requested. A request that a writer makes meanwhile stays.
    pub(crate) async fn withdraw(&self, ledgers: &RangeSet) -> Result<(), StoreError> {
        let mut affected = self.store.requests().await?;
        affected.retain(|request| !ledgers.within(*request).is_empty());
        let rest = affected.iter().copied().collect::<RangeSet>().difference(ledgers);
        // A remainder that starts where its request did is lost in a merge with it. So all but its
        // first ledger is noted beforehand, and an interruption costs at most that one.
        let beyond_first = rest.ranges().filter_map(|range| range.after(range.first()));
        self.store.note_requested(&beyond_first.collect()).await?;
        self.store.delete_requests(&affected).await?;
        self.store.note_requested(&rest).await
    }

    /// The lower floor is noted first, so that an interruption leaves the old one in force.
    pub(crate) async fn lower_floor(&self, floor: Option<LedgerSeq>) -> Result<(), StoreError> {
        if let Some(floor) = floor {
            self.store.note_floor(floor).await?;
        }
        self.store.delete_floors_above(floor.unwrap_or(LedgerSeq(0))).await
    }

    pub async fn coverage(&self, within: &RangeSet) -> Result<LakeCoverage, StoreError> {
        let mut coverage = LakeCoverage::default();
        let around = within.ranges().map(LedgerRange::with_neighbours).collect();
        for run in self.store.runs(&around).await? {
            coverage.held.insert(run.ledgers);
            if run.extractor_version < EXTRACTOR_VERSION {
                coverage.stale.insert(run.ledgers);
            }
            if run.follows_broken_link {
                coverage.broken_links.push(run.ledgers.first());
            }
        }
        coverage.held = coverage.held.intersection(within);
        coverage.stale = coverage.stale.intersection(within);
        Ok(coverage)
    }
}
