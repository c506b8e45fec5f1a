use std::{
    mem,
    num::NonZeroUsize,
    sync::{Arc, mpsc},
    thread,
};

use ledgerproof_core::Limits;
use tokio::{
    runtime::{Builder, Runtime},
    task::{JoinError, JoinSet},
};

use crate::Error;

/// Runs CPU work on threads of its own, in the order that it is given.
///
/// They are not shared with file I/O: the allocator keeps a high-water mark of memory for each
/// thread, so ledgers should pass through few.
#[derive(Clone, Debug)]
pub struct Workers {
    count: NonZeroUsize,
    /// `None` runs work in place.
    threads: Option<Arc<Threads>>,
}

/// A runtime that serves only for its pool of blocking threads.
#[derive(Debug)]
struct Threads(Option<Runtime>);

impl Workers {
    /// Each thread has the stack that XDR within `limits` needs.
    pub fn new(count: NonZeroUsize, limits: &Limits) -> Self {
        let mut pool = Builder::new_current_thread();
        pool.max_blocking_threads(count.get().min(1 << 16)).thread_stack_size(limits.stack_bytes());
        // Only a runtime with drivers or workers can fail to build.
        Self { count, threads: Some(Arc::new(Threads(pool.thread_name("worker").build().ok()))) }
    }

    /// One for each core.
    pub fn per_core(limits: &Limits) -> Self {
        Self::new(thread::available_parallelism().unwrap_or(NonZeroUsize::MIN), limits)
    }

    /// Starts no thread, so that a simulation's order of events depends on its seed alone.
    pub fn inline(count: NonZeroUsize) -> Self {
        Self { count, threads: None }
    }

    pub fn count(&self) -> usize {
        self.count.get()
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        match self.threads.as_deref() {
            Some(Threads(Some(pool))) => pool.spawn_blocking(work).await,
            _ => Ok(work()),
        }
    }
}

/// Runs work as a task of its own, so that it advances while the consumer is busy.
pub(crate) fn spawned<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> impl Future<Output = Result<T, Error>> + Send {
    // Dropping the set aborts the task.
    let mut task = JoinSet::new();
    task.spawn(work);
    async move { task.join_next().await.ok_or(Error::Worker("a task vanished".into()))?? }
}

impl Default for Workers {
    fn default() -> Self {
        Self::per_core(&Limits::default())
    }
}

impl Drop for Threads {
    /// A runtime's own drop joins its threads, which async code may not wait for, so another
    /// thread drops it. That one is detached before it can end: glibc may crash on detaching a
    /// thread that is ending.
    fn drop(&mut self) {
        let (hand_over, handed) = mpsc::channel();
        drop(thread::Builder::new().spawn(move || drop(handed.recv())));
        if let Err(pool) = hand_over.send(self.0.take()) {
            // No thread could be started. The pool's own end once they have been idle.
            mem::forget(pool);
        }
    }
}
