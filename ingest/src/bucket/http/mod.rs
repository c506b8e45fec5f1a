//! A galexie store behind a plain web server, which cannot list its objects.
//!
//! A listing asks for each key of its range, so it is exact. The bounds are searched for, so they
//! can miss a short run of ledgers far from the others.

mod client;
mod objects;
mod search;

use std::{
    iter,
    sync::{
        Once,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, Network};

pub(super) use self::client::HttpClient;
use self::{
    objects::Objects,
    search::{CONCURRENT_PROBES, Search},
};
use super::{
    Bucket, BucketError, BucketOptions, Fetched, HttpUrl, Listing, Object, batch, exported,
    manifest::SavedManifest,
};

/// After this many empty pages in a row, the user is told why nothing seems to happen.
const LONG_GAP_PAGES: usize = 256;

pub(super) struct HttpBucket {
    name: String,
    network: Option<Network>,
    search: Search,
    limits: Limits,
    empty_pages: AtomicUsize,
    bounds_logged: Once,
}

impl HttpBucket {
    pub(super) async fn open(root: &HttpUrl, options: &BucketOptions) -> Result<Self, BucketError> {
        let (objects, manifest) = Objects::open(root, options).await?;
        Ok(Self {
            name: root.to_string(),
            network: manifest.and_then(SavedManifest::network),
            search: Search::new(root.to_string(), objects),
            limits: options.limits,
            empty_pages: AtomicUsize::new(0),
            bounds_logged: Once::new(),
        })
    }

    fn count_empty_page(&self, through: LedgerSeq) {
        if self.empty_pages.fetch_add(1, Relaxed) + 1 == LONG_GAP_PAGES {
            tracing::warn!(
                "{} lacks a long run of ledgers around {through}. HTTP cannot list, so each one \
                 is asked for: narrow the range to skip them",
                self.name
            );
        }
    }
}

#[async_trait]
impl Bucket for HttpBucket {
    fn name(&self) -> &str {
        &self.name
    }

    fn network(&self) -> Option<Network> {
        self.network.clone()
    }

    fn hint(&self, ledgers: LedgerRange) {
        // An open end says nothing about where the ledgers are.
        let open_ends = [LedgerRange::ALL.first(), LedgerRange::ALL.last()];
        for end in [ledgers.first(), ledgers.last()] {
            if !open_ends.contains(&end) {
                self.search.add_hint(end.max(super::FIRST_EXPORTED));
            }
        }
    }

    async fn bounds(&self) -> Result<Option<LedgerRange>, BucketError> {
        let oldest = self.search.oldest().await?;
        let newest = self.search.newest().await?;
        self.bounds_logged.call_once(|| {
            tracing::info!(
                "{} cannot be listed; a search found its ends at ledgers {oldest} and {newest}. \
                 If it has others beyond a long gap, name them with --from and --to",
                self.name
            );
        });
        Ok(LedgerRange::new(oldest, newest))
    }

    async fn newest(&self) -> Result<Option<LedgerSeq>, BucketError> {
        self.search.newest().await.map(Some)
    }

    async fn list(&self, range: LedgerRange) -> Result<Listing, BucketError> {
        let batches = iter::successors(exported(range).map(LedgerRange::first), |ledger| {
            self.search.objects.next_batch(*ledger)
        });
        let mut page: Vec<_> =
            batches.take_while(|it| range.contains(*it)).take(CONCURRENT_PROBES + 1).collect();
        let next_page = if page.len() > CONCURRENT_PROBES { page.pop() } else { None };
        let through = next_page.and_then(LedgerSeq::previous).unwrap_or(range.last());

        let probed = self.search.probe_all(&page).await?;
        if probed.contains(&None) {
            self.search.check_access().await?;
        }
        let mut objects: Vec<_> = probed.into_iter().flatten().collect();
        // Until the layout is known, several probes can find the same batch.
        objects.dedup();
        let Some(last) = objects.last() else {
            self.count_empty_page(through);
            return Ok(Listing { objects, through });
        };
        self.empty_pages.store(0, Relaxed);
        let through = through.max(last.ledgers.last()).min(range.last());
        Ok(Listing { objects, through })
    }

    async fn fetch(&self, object: &Object) -> Result<Fetched, BucketError> {
        let objects = &self.search.objects;
        match objects.read(&object.name, batch::max_stored_bytes(object, &self.limits)).await {
            Err(error) if objects.may_mean_missing(&error) => {
                self.search.check_access().await?;
                Err(BucketError::NotFound { name: object.name.clone(), cause: error.into() })
            }
            stored => Fetched::within_limit(object, stored?, self.limits),
        }
    }
}
