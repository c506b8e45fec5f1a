//! Bugs that the simulation must catch, each a wrapper that reorders or blinds the real protocol.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use ledgerproof_core::{
    lake::{LakeLedger, LakeTable},
    served::Coverage,
};
use ledgerproof_ingest::{
    lake::{LakeStore, Target},
    served::{Lock, ServedState, SourceState},
};

use crate::support::layer::{Layer, Result, Tx};

#[derive(Clone, Copy, Debug)]
pub(super) enum Bug {
    CoverageBeforeRows,
    LedgersRowFirst,
    NoStampCheck,
}

impl Bug {
    pub(super) fn layer(self) -> Arc<dyn Layer> {
        match self {
            Self::CoverageBeforeRows => Arc::new(CoverageBeforeRows),
            Self::LedgersRowFirst => Arc::new(LedgersRowFirst),
            Self::NoStampCheck => Arc::new(NoStampCheck::default()),
        }
    }
}

struct CoverageBeforeRows;

#[async_trait]
impl Layer for CoverageBeforeRows {
    async fn put_coverage(&self, tx: &mut Tx, of: &BTreeMap<String, Coverage>) -> Result<()> {
        let mut early = tx.store.begin().await?;
        early.lock(&[Lock::Log]).await?;
        early.put_coverage(of).await?;
        early.commit().await
    }
}

struct LedgersRowFirst;

#[async_trait]
impl Layer for LedgersRowFirst {
    async fn insert(&self, lake: &dyn LakeStore, to: Target, of: &[Arc<LakeLedger>]) -> Result<()> {
        if to == Target::Rows(LakeTable::Transactions) {
            lake.insert(Target::Rows(LakeTable::Ledgers), of).await?;
        }
        lake.insert(to, of).await
    }
}

/// Under a source's lock it shows the stamp that the writer last saw, so the check always passes.
#[derive(Default)]
struct NoStampCheck(Mutex<BTreeMap<String, SourceState>>);

#[async_trait]
impl Layer for NoStampCheck {
    async fn state(&self, tx: &mut Tx) -> Result<ServedState> {
        let mut state = tx.inner.state().await?;
        let mut seen = self.0.lock().unwrap();
        match tx.first_lock {
            None => seen.clone_from(&state.sources),
            Some(Lock::Source(_)) => {
                for (name, stored) in &mut state.sources {
                    if let Some(seen) = seen.get(name).filter(|it| it.stamp() != stored.stamp()) {
                        stored.clone_from(seen);
                    }
                }
            }
            Some(_) => {}
        }
        Ok(state)
    }

    /// Writing the blinded stamp back would be a second bug.
    async fn put_source(&self, tx: &mut Tx, name: &str, state: &SourceState) -> Result<()> {
        let mut state = state.clone();
        if matches!(tx.first_lock, Some(Lock::Source(_))) {
            let stored = tx.inner.state().await?.sources.remove(name).unwrap();
            let registry_revision = stored.registry_revision + 1;
            let rebuilding = state.rebuilding;
            state = SourceState { registry_revision, rebuilding, ..stored };
        }
        tx.inner.put_source(name, &state).await
    }
}
