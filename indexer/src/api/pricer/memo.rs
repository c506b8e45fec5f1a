//! Values that are worked out once, however many requests want them at the same time.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use futures::future::BoxFuture;
use ledgerproof_services::locked;
use tokio::sync::OnceCell;

use crate::api::problem::Result;

/// Requests choose the keys. Beyond this many, a memo starts again.
const MAX_ENTRIES: usize = 20_000;

type Cells<K, V> = BTreeMap<K, Arc<OnceCell<V>>>;

pub(super) struct Memo<K, V>(Mutex<Cells<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord, V: Clone> Memo<K, V> {
    /// A failure is not remembered. `work` must not ask for its own key. It is boxed, because these
    /// futures nest deeply.
    pub(super) async fn get(&self, key: K, work: BoxFuture<'_, Result<V>>) -> Result<V> {
        let cell = self.with_room().entry(key).or_default().clone();
        cell.get_or_try_init(|| work).await.cloned()
    }

    pub(super) fn peek(&self, key: &K) -> Option<V> {
        self.cells().get(key)?.get().cloned()
    }

    pub(super) fn extend(&self, values: impl IntoIterator<Item = (K, V)>) {
        let cells = values.into_iter().map(|(key, value)| (key, Arc::new(OnceCell::from(value))));
        self.with_room().extend(cells);
    }

    fn cells(&self) -> MutexGuard<'_, Cells<K, V>> {
        locked(&self.0)
    }

    fn with_room(&self) -> MutexGuard<'_, Cells<K, V>> {
        let mut cells = self.cells();
        if cells.len() >= MAX_ENTRIES {
            cells.clear();
        }
        cells
    }
}
