//! The sources as last seen, so that their registries are not read again for each window.

use std::sync::{Arc, Mutex};

use ledgerproof_core::Limits;
use ledgerproof_services::StoreError;

use super::locked;
use crate::served::{ActiveSource, Served, ServedState};

/// Cheap to clone; clones share the cache.
#[derive(Clone)]
pub struct SourceCache {
    served: Served,
    limits: Limits,
    cached: Arc<Mutex<Vec<ActiveSource>>>,
}

impl SourceCache {
    pub(super) fn new(served: Served, limits: Limits) -> Self {
        Self { served, limits, cached: Arc::default() }
    }

    /// The stored state, and the enabled sources that this release can run.
    pub async fn load(&self) -> Result<(ServedState, Vec<ActiveSource>), StoreError> {
        let cached = locked(&self.cached).clone();
        let (state, active) = self.served.active_sources(&cached, &self.limits).await?;
        locked(&self.cached).clone_from(&active);
        Ok((state, active))
    }

    /// Forces the registries to be read again. A manual edit changes no revision, so the cache
    /// would not notice it.
    pub fn clear(&self) {
        locked(&self.cached).clear();
    }

    pub(super) fn insert(&self, source: ActiveSource) {
        let mut cached = locked(&self.cached);
        cached.retain(|it| it.name() != source.name());
        cached.push(source);
    }
}
