//! What goes wrong between a process and the stores.

use std::{future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, Network, lake::LakeLedger};
use ledgerproof_ingest::{
    bucket::{Bucket, BucketError, Fetched, Listing, Object},
    lake::{LakeStore, Target},
    served::{Lease, ServedStore},
};
use ledgerproof_services::{Store, StoreError};
use tokio_util::sync::CancellationToken;

use super::world::{STORM, Service, World};
use crate::support::{
    layer::{Call, Layer, Result},
    memory::MemoryBucket,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Crash,
    Failure,
    Refusal,
    PartialInsert,
    LandsButFails,
    ShortRead,
    Stall,
    Outage,
    LateObject,
    MissingObject,
    RivalHasLease,
    LostLease,
    OldRelease,
    LateContract,
}

impl Fault {
    pub(super) const ALL: [Self; 14] = [
        Self::Crash,
        Self::Failure,
        Self::Refusal,
        Self::PartialInsert,
        Self::LandsButFails,
        Self::ShortRead,
        Self::Stall,
        Self::Outage,
        Self::LateObject,
        Self::MissingObject,
        Self::RivalHasLease,
        Self::LostLease,
        Self::OldRelease,
        Self::LateContract,
    ];
}

/// One run of the binary, from its start to its end or its crash.
pub(super) struct Process {
    pub(super) world: Arc<World>,
    pub(super) number: usize,
    pub(super) crashed: CancellationToken,
}

impl Process {
    /// `weight` makes up for a kind of call being rare.
    fn suffers(&self, fault: Fault, what: &'static str, weight: u64) -> bool {
        let world = &self.world;
        let strikes = world.roll(0..4_000) < world.harshness * weight && world.now() < STORM;
        if strikes {
            world.note_fault(self.number, what, fault);
        }
        strikes
    }

    /// A crashed process gets no further, in any of its tasks.
    async fn may_crash(&self, what: &'static str, weight: u64) {
        if !self.crashed.is_cancelled() && self.suffers(Fault::Crash, what, weight) {
            self.crashed.cancel();
        }
        if self.crashed.is_cancelled() {
            pending::<()>().await;
        }
    }

    /// Lets time pass and rivals run. Returns whether the call arrives.
    async fn reaches(&self, service: Service, what: &'static str) -> bool {
        let world = &self.world;
        if self.suffers(Fault::Stall, what, 2) {
            tokio::time::sleep(Duration::from_millis(world.roll(100..1_500))).await;
        } else if world.one_in(4) {
            tokio::time::sleep(Duration::from_millis(world.roll(1..40))).await;
        }
        self.may_crash(what, 1).await;
        if world.is_down(service, world.now()) {
            world.note_fault(self.number, what, Fault::Outage);
            return false;
        }
        world.note(self.number, what, String::new());
        !self.suffers(Fault::Failure, what, 1)
    }
}

fn unreachable(store: Store) -> StoreError {
    StoreError::unreachable(store, "memory", "simulated")
}

#[async_trait]
impl Layer for Process {
    async fn before(&self, Call { store, name, .. }: Call) -> Result<()> {
        if !self.reaches(Some(store), name).await {
            Err(unreachable(store))
        } else if self.suffers(Fault::Refusal, name, 1) {
            Err(StoreError::refused(store, "simulated"))
        } else {
            Ok(())
        }
    }

    async fn after(&self, Call { store, name, publishes }: Call) -> Result<()> {
        if !publishes {
            return Ok(());
        }
        self.world.check(store);
        self.may_crash(name, 6).await;
        if self.suffers(Fault::LandsButFails, name, 6) { Err(unreachable(store)) } else { Ok(()) }
    }

    fn rows_read(&self, stored: usize) -> usize {
        let is_short = stored > 0 && self.suffers(Fault::ShortRead, "lake", 30);
        if is_short { self.world.below(stored) } else { stored }
    }

    async fn insert(&self, lake: &dyn LakeStore, to: Target, of: &[Arc<LakeLedger>]) -> Result<()> {
        if !self.suffers(Fault::PartialInsert, to.name(), 6) {
            return lake.insert(to, of).await;
        }
        let world = &self.world;
        let part = |ledger: &Arc<LakeLedger>| {
            let mut part = LakeLedger::clone(ledger);
            part.transactions.retain(|_| world.one_in(2));
            part.operations.retain(|_| world.one_in(2));
            part.events.retain(|_| world.one_in(2));
            part.changes.retain(|_| world.one_in(2));
            (!world.one_in(3)).then(|| Arc::new(part))
        };
        lake.insert(to, &of.iter().filter_map(part).collect::<Vec<_>>()).await?;
        world.check(Store::Lake);
        self.may_crash(to.name(), 100).await;
        Err(unreachable(Store::Lake))
    }

    async fn lease(&self, store: &dyn ServedStore, name: &str) -> Result<Option<Lease>> {
        let lease = store.lease(name).await?;
        if lease.is_some() {
            return Ok(lease);
        }
        self.world.note_fault(self.number, "lease", Fault::RivalHasLease);
        // As when the holder's connection broke, and it works on unaware.
        Ok(self.suffers(Fault::LostLease, "lease", 200).then(|| Arc::new(()) as Lease))
    }
}

/// A bucket as one process finds it.
pub(super) struct FaultyBucket {
    pub(super) inner: Arc<MemoryBucket>,
    pub(super) process: Arc<Process>,
}

type Answer<T> = std::result::Result<T, BucketError>;

impl FaultyBucket {
    async fn reach(&self, what: &'static str) -> Answer<()> {
        let name = self.name().to_owned();
        let cause = "simulated".into();
        if !self.process.reaches(None, what).await {
            Err(BucketError::Unreachable { name, cause })
        } else if self.process.suffers(Fault::Refusal, what, 1) {
            Err(BucketError::Denied { name, cause })
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl Bucket for FaultyBucket {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn network(&self) -> Option<Network> {
        self.inner.network()
    }

    async fn bounds(&self) -> Answer<Option<LedgerRange>> {
        self.reach("bounds").await?;
        self.inner.bounds().await
    }

    async fn newest(&self) -> Answer<Option<LedgerSeq>> {
        self.reach("newest").await?;
        self.inner.newest().await
    }

    async fn list(&self, range: LedgerRange) -> Answer<Listing> {
        self.reach("list").await?;
        self.inner.list(range).await
    }

    async fn fetch(&self, object: &Object) -> Answer<Fetched> {
        self.reach("fetch").await?;
        let mut bytes = self.inner.bytes(object)?;
        if self.process.suffers(Fault::ShortRead, "fetch", 6) {
            bytes.truncate(self.process.world.below(bytes.len()));
        }
        Ok(Fetched::galexie(object.clone(), bytes, Limits::default()))
    }
}
