//! The work that fills the stores: backfill, live tail and rebuild.
//!
//! Nothing here remembers a position. Each run asks the stores what they lack, so it can be killed
//! at any moment, and any number of runs can work side by side.

mod admission;
mod backfill;
mod derive;
mod digest;
mod digest_rollups;
mod fill;
mod follow;
mod hazard;
mod history;
mod ingest;
mod preview;
mod progress;
mod rebuild;
mod rederive;
mod report;
mod retention;
mod tail;
mod window;

use std::sync::{Arc, Mutex};

use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, Network};
use tokio_util::sync::CancellationToken;

pub use self::{
    digest::{Digest, TableDigest, TableHasher},
    follow::Follow,
    hazard::Hazard,
    ingest::{Estimate, Ingest},
    progress::{BucketHealth, Progress, ProgressReading},
    rebuild::{Rebuild, RebuildPlan, SourcePlan},
    report::Report,
    retention::{Floors, LedgersByStore, Retention},
};
use crate::{
    Error, Reader, Workers,
    bucket::Bucket,
    lake::Lake,
    served::{ActiveSource, Served},
};

/// How the work is done. None of it changes what the stores end up holding.
#[derive(Clone, Debug)]
pub struct Options {
    pub limits: Limits,
    pub workers: Workers,
    /// The most ledgers in a window, and the size of the pieces that processes lease.
    pub window_ledgers: u32,
    /// The most XDR in a window. A handful of windows are in memory at once.
    pub window_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            workers: Workers::default(),
            window_ledgers: 1_000,
            window_bytes: 32 << 20,
        }
    }
}

/// Both stores and the means to fill them. Cheap to clone; clones share progress and stopping.
#[derive(Clone)]
pub struct Pipeline {
    lake: Option<Lake>,
    served: Served,
    options: Options,
    /// The sources as last seen, so that their registries are not read again for each window.
    sources: Arc<Mutex<Vec<ActiveSource>>>,
    progress: Arc<Progress>,
    stop: CancellationToken,
}

impl Pipeline {
    pub fn new(lake: Option<Lake>, served: Served, options: Options) -> Self {
        let (sources, progress, stop) = Default::default();
        Self { lake, served, options, sources, progress, stop }
    }

    pub fn lake(&self) -> Option<&Lake> {
        self.lake.as_ref()
    }

    pub fn served(&self) -> &Served {
        &self.served
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    /// Makes running work finish the windows that it has begun, and return.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Resolves once [`Self::stop`] has been called.
    pub async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    /// The network that the stores belong to, once anything has been ingested.
    pub async fn network(&self) -> Result<Option<Network>, Error> {
        match (self.served.state().await?.facts.network, &self.lake) {
            (None, Some(lake)) => Ok(lake.facts().await?.network),
            (network, _) => Ok(network),
        }
    }

    /// The newest ledger that the stores which answer have written. Fails if none answers.
    pub async fn newest_stored(&self) -> Result<Option<LedgerSeq>, Error> {
        let served = self.served.state().await.map(|state| state.covered_by_any());
        let lake = match &self.lake {
            Some(lake) => lake.facts().await.ok().map(|facts| facts.requested),
            None => None,
        };
        let written = match lake {
            Some(lake) => lake.union(&served.unwrap_or_default()),
            None => served?,
        };
        Ok(written.span().map(LedgerRange::last))
    }

    pub fn reader(&self, bucket: &Arc<dyn Bucket>, network: &Network) -> Reader {
        let Options { limits, workers, .. } = &self.options;
        Reader::new(bucket.clone(), network.clone(), *limits, workers.clone())
    }
}

/// What these locks guard is whole after every statement, so a poisoned one is still good.
fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
