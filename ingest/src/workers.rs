use std::{num::NonZeroUsize, sync::Arc};

use tokio::{sync::Semaphore, task::JoinError};

/// Runs CPU work off the async threads, a bounded amount at a time.
///
/// The runtime's threads need [`Limits::stack_bytes`](ledgerproof_core::Limits::stack_bytes).
#[derive(Clone, Debug)]
pub struct Workers {
    count: NonZeroUsize,
    /// `None` runs work in place.
    slots: Option<Arc<Semaphore>>,
}

impl Workers {
    pub fn new(count: NonZeroUsize) -> Self {
        Self { count, slots: Some(Arc::new(Semaphore::new(count.get().min(1 << 16)))) }
    }

    /// Starts no thread, so that a simulation's order of events depends on its seed alone.
    pub fn inline(count: NonZeroUsize) -> Self {
        Self { count, slots: None }
    }

    pub fn count(&self) -> usize {
        self.count.get()
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let Some(slots) = &self.slots else { return Ok(work()) };
        // A task of its own, so that a caller who is not being polled holds no slot.
        let slot = slots.clone().acquire_owned();
        let task = tokio::spawn(async move {
            let _slot = slot.await;
            tokio::task::spawn_blocking(work).await
        });
        task.await?
    }
}

impl Default for Workers {
    /// One for each core.
    fn default() -> Self {
        Self::new(std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN))
    }
}
