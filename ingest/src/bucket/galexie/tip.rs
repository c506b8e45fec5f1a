//! Watching an object store for a new ledger without listing it.
//!
//! A listing costs ten times as much as a read. So while nothing new arrives, a poll only asks for
//! the object that would come next.

use std::{sync::Mutex, time::Duration};

use ledgerproof_core::{LedgerSeq, layout::Layout};
use ledgerproof_services::locked;
use tokio::time::Instant;

use super::listing::Lister;
use crate::bucket::BucketError;

/// Only a listing finds ledgers beyond a hole. It takes two requests, so this is one a minute.
const LIST_INTERVAL: Duration = Duration::from_mins(2);

#[derive(Default)]
pub(super) struct TipPoller(Mutex<Option<ListedTip>>);

#[derive(Clone)]
struct ListedTip {
    newest: LedgerSeq,
    next_key: String,
    listed_at: Instant,
}

impl TipPoller {
    pub(super) async fn poll(&self, lister: &Lister) -> Result<Option<LedgerSeq>, BucketError> {
        let known = locked(&self.0).clone();
        if let Some(tip) = known.filter(|tip| tip.listed_at.elapsed() < LIST_INTERVAL) {
            // A limit of no bytes leaves the body unread.
            match lister.storage.read(&tip.next_key, 0).await {
                Err(BucketError::NotFound { .. }) => return Ok(Some(tip.newest)),
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
        let Some((newest, key)) = lister.newest_key().await? else { return Ok(None) };
        let tip = next_key(&key).map(|next_key| ListedTip {
            newest,
            next_key,
            listed_at: Instant::now(),
        });
        *locked(&self.0) = tip;
        Ok(Some(newest))
    }
}

/// The key that follows in the same layout. `None` if no layout would have given this key.
fn next_key(key: &str) -> Option<String> {
    let batch = Layout::parse_key(key)?;
    let partition = key.split_once('/').and_then(|(folder, _)| Layout::parse_partition(folder));
    let batches = partition.map_or(1, |partition| partition.len() / batch.len());
    let layout = Layout::new(batch.len().try_into().ok()?, batches.try_into().ok()?)?;
    // Older exports end in `.zstd`, not `.zst`.
    let suffix = key.strip_prefix(&layout.key(batch.first()))?;
    Some(layout.key(batch.last().next()?) + suffix)
}
