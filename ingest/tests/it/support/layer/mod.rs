//! Wrappers that stand between the production protocols and a store, simulated or real.

mod lake;
mod old_release;
mod served;
mod steering;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use ledgerproof_core::{
    lake::LakeLedger,
    served::{Coverage, ServedRow, ServedTable},
};
use ledgerproof_ingest::{
    Pipeline, PipelineOptions,
    lake::{Lake, LakeStore, Target},
    served::{Lease, Served, ServedState, ServedStore, SourceState},
};
use ledgerproof_services::{Store, StoreError};

pub(crate) use self::{
    old_release::OldRelease,
    served::Tx,
    steering::{Cut, Outage, Pause},
};

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// One method of a store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) store: Store,
    pub(crate) name: &'static str,
    /// Whether others can see a change once it returns.
    pub(crate) publishes: bool,
}

/// What a wrapper does differently. Each default passes the call on as it is.
#[async_trait]
pub(crate) trait Layer: Send + Sync {
    async fn before(&self, _: Call) -> Result<()> {
        Ok(())
    }

    async fn after(&self, _: Call) -> Result<()> {
        Ok(())
    }

    /// How many of a table's rows arrive.
    fn rows_read(&self, stored: usize) -> usize {
        stored
    }

    fn extractor_version(&self, stored: u32) -> u32 {
        stored
    }

    async fn insert(&self, lake: &dyn LakeStore, to: Target, of: &[Arc<LakeLedger>]) -> Result<()> {
        lake.insert(to, of).await
    }

    async fn lease(&self, store: &dyn ServedStore, name: &str) -> Result<Option<Lease>> {
        store.lease(name).await
    }

    async fn state(&self, tx: &mut Tx) -> Result<ServedState> {
        tx.inner.state().await
    }

    async fn put_source(&self, tx: &mut Tx, name: &str, state: &SourceState) -> Result<()> {
        tx.inner.put_source(name, state).await
    }

    async fn put_coverage(&self, tx: &mut Tx, of: &BTreeMap<String, Coverage>) -> Result<()> {
        tx.inner.put_coverage(of).await
    }

    async fn insert_rows(&self, tx: &mut Tx, to: ServedTable, rows: &[&ServedRow]) -> Result<()> {
        tx.inner.insert_rows(to, rows).await
    }
}

struct Layered<S> {
    inner: S,
    layer: Arc<dyn Layer>,
}

async fn around<T>(
    layer: &dyn Layer,
    call: Call,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    layer.before(call).await?;
    let done = work.await?;
    layer.after(call).await.map(|()| done)
}

/// One process's way to the two stores.
#[derive(Clone)]
pub(crate) struct Connections {
    pub(crate) lake: Option<Arc<dyn LakeStore>>,
    pub(crate) served: Arc<dyn ServedStore>,
}

impl Connections {
    pub(crate) fn through(self, layer: Arc<dyn Layer>) -> Self {
        let lake = self.lake.map(|inner| Arc::new(Layered { inner, layer: layer.clone() }) as _);
        Self { lake, served: Arc::new(Layered { inner: self.served, layer }) }
    }

    pub(crate) fn pipeline(self, options: PipelineOptions) -> Pipeline {
        Pipeline::new(self.lake.map(Lake::new), Served::new(self.served), options)
    }
}
