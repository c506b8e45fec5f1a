//! Layers that let a test choose the moment at which something happens.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use async_trait::async_trait;
use ledgerproof_services::{Store, StoreError};
use tokio::sync::Notify;

use super::{Call, Layer, Result};

/// Holds up one call of a name.
#[derive(Default)]
pub(crate) struct Pause {
    name: &'static str,
    allowed: usize,
    calls: AtomicUsize,
    reached: Notify,
    resumed: Notify,
}

impl Pause {
    pub(crate) fn before(name: &'static str) -> Arc<Self> {
        Self::after(0, name)
    }

    pub(crate) fn after(allowed: usize, name: &'static str) -> Arc<Self> {
        Arc::new(Self { name, allowed, ..Self::default() })
    }

    /// Runs `meanwhile` while the call waits.
    pub(crate) async fn during<T>(&self, meanwhile: impl Future<Output = T>) -> T {
        self.reached.notified().await;
        let done = Box::pin(meanwhile).await;
        self.resumed.notify_one();
        done
    }
}

#[async_trait]
impl Layer for Pause {
    async fn before(&self, call: Call) -> Result<()> {
        if call.name == self.name && self.calls.fetch_add(1, Ordering::Relaxed) == self.allowed {
            self.reached.notify_one();
            self.resumed.notified().await;
        }
        Ok(())
    }
}

/// Lets so many calls of a name through, and fails the rest or just the next.
pub(crate) struct Cut {
    name: &'static str,
    failing: Range<usize>,
    calls: AtomicUsize,
}

impl Cut {
    pub(crate) fn after(allowed: usize, name: &'static str) -> Arc<Self> {
        Arc::new(Self { name, failing: allowed..usize::MAX, calls: AtomicUsize::new(0) })
    }

    pub(crate) fn once_after(allowed: usize, name: &'static str) -> Arc<Self> {
        Arc::new(Self { name, failing: allowed..allowed + 1, calls: AtomicUsize::new(0) })
    }
}

#[async_trait]
impl Layer for Cut {
    async fn before(&self, call: Call) -> Result<()> {
        if call.name == self.name
            && self.failing.contains(&self.calls.fetch_add(1, Ordering::Relaxed))
        {
            return Err(StoreError::unreachable(call.store, "test", "cut"));
        }
        Ok(())
    }
}

/// Keeps one store down, or none.
#[derive(Default)]
pub(crate) struct Outage(Mutex<Option<Store>>);

impl Outage {
    pub(crate) fn of(store: Store) -> Arc<Self> {
        Arc::new(Self(Some(store).into()))
    }

    pub(crate) fn end(&self) {
        *self.0.lock().unwrap() = None;
    }
}

#[async_trait]
impl Layer for Outage {
    async fn before(&self, call: Call) -> Result<()> {
        if *self.0.lock().unwrap() == Some(call.store) {
            return Err(StoreError::unreachable(call.store, "test", "down"));
        }
        Ok(())
    }
}
