//! The lake's protocol: how ledgers are written and read so that neither a crash nor a second
//! writer leaves one that seems whole and is not.

mod code;
mod facts;
mod index;
mod ranges;
mod read;
mod store;
mod write;

use std::sync::Arc;

use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet, lake::EXTRACTOR_VERSION};
use ledgerproof_services::{Store, StoreError};

pub(crate) use self::index::SEARCHED_LEDGERS;
pub use self::{
    code::CodeLog,
    facts::{Floor, LakeFacts, LakeKeep},
    index::{
        IndexEntry, IndexSum, IndexSums, IndexTable, MentionPage, MentionQuery, Order,
        SUMMED_LEDGERS,
    },
    read::{Contents, Leftover, UnreadableRow},
    store::{Count, LakeStore, Run, Stored, Target},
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
    /// Those that have their bodies too.
    pub held: RangeSet,
    /// The others, which are read from a bucket.
    pub index_only: RangeSet,
    /// Those of either kind that an older extractor wrote.
    pub stale: RangeSet,
    /// Ledgers that name another hash than the ledger before them has.
    pub broken_links: Vec<LedgerSeq>,
}

impl LakeCoverage {
    pub fn current(&self) -> RangeSet {
        self.held.difference(&self.stale)
    }

    /// Every ledger that has its `ledgers` row.
    pub fn headers(&self) -> RangeSet {
        self.held.union(&self.index_only)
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

    /// Sets what later writes keep. It changes no stored ledger.
    pub(crate) async fn set_keep(&self, keep: LakeKeep) -> Result<(), StoreError> {
        if self.facts().await?.keep == keep { Ok(()) } else { self.store.note_keep(keep).await }
    }

    /// The lower floor is noted first, so that an interruption leaves the old one in force.
    pub(crate) async fn lower_floor(
        &self,
        of: Floor,
        floor: Option<LedgerSeq>,
    ) -> Result<(), StoreError> {
        if let Some(floor) = floor {
            self.store.note_floor(of, floor).await?;
        }
        self.store.delete_floors_above(of, floor.unwrap_or(LedgerSeq(0))).await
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
        if !coverage.held.is_empty() {
            // Read last, since a ledger is noted as indexed before it has its `ledgers` row.
            let index_only = self.facts().await?.index_only();
            let headers = coverage.held.intersection(within);
            coverage.held = headers.difference(&index_only);
            coverage.index_only = headers.intersection(&index_only);
        }
        coverage.stale = coverage.stale.intersection(within);
        Ok(coverage)
    }
}
