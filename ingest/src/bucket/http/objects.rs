//! Reads the objects of a store that cannot list them, by working out their keys.

use std::sync::OnceLock;

use bytes::Bytes;
use ledgerproof_core::{
    LedgerRange, LedgerSeq,
    layout::{Layout, Manifest},
};
use reqwest::StatusCode;

use super::client::{HttpClient, status_of};
use crate::bucket::{
    BucketError, BucketOptions, HttpUrl, Object,
    manifest::{self, SavedManifest},
};

/// Ledgers to a batch and batches to a partition, to try where no manifest gives them: galexie's
/// default, a flat folder, and the sizes in galexie's older example.
const COMMON_LAYOUTS: [(u32, u32); 3] = [(1, 64_000), (1, 1), (64, 10)];
/// A key that no store has, to learn how this one reports a missing object.
const ABSENT_KEY: &str = "no-such-object";
/// About a busy ledger, for an object whose size the server does not state.
const ASSUMED_BYTES: u64 = 256 << 10;

pub(super) struct Objects {
    root: HttpUrl,
    client: HttpClient,
    /// From the manifest, or else from the first object found.
    layout: OnceLock<Layout>,
    /// The server answers 403 for a missing object, as S3 does to a reader who may not list.
    pub(super) denies_missing: bool,
}

impl Objects {
    pub(super) async fn open(
        root: &HttpUrl,
        options: &BucketOptions,
    ) -> Result<(Self, Option<SavedManifest>), BucketError> {
        let name = root.to_string();
        let client = HttpClient::new(&name, &root.join(""), options)?;
        let denies_missing = match client.size(&name, &root.join(ABSENT_KEY)).await {
            Err(BucketError::NotFound { .. }) => false,
            Err(error) if is_forbidden(&error) => true,
            Err(error) => return Err(error),
            Ok(_) => {
                let why = "the server answers every path, even one that no bucket has";
                return Err(BucketError::usage(&name, why));
            }
        };
        let mut objects =
            Self { root: root.clone(), client, layout: OnceLock::new(), denies_missing };
        let manifest = match objects.read(Manifest::KEY, manifest::MAX_BYTES).await {
            // Many web servers forbid every name that starts with a dot.
            Err(error) if is_forbidden(&error) => None,
            read => SavedManifest::from_read(&name, read)?,
        };
        if let Some(layout) = manifest.as_ref().and_then(SavedManifest::layout) {
            objects.layout = layout.into();
        }
        Ok((objects, manifest))
    }

    pub(super) fn knows_layout(&self) -> bool {
        self.layout.get().is_some()
    }

    /// The object that is named for `ledger`, if the server has one.
    pub(super) async fn find(&self, ledger: LedgerSeq) -> Result<Option<Object>, BucketError> {
        for layout in self.possible_layouts() {
            let key = layout.key(ledger);
            // Before version 23, galexie ended its keys in `.zstd`.
            for key in [key.clone(), key + "d"] {
                match self.client.size(&self.name(&key), &self.root.join(&key)).await {
                    Ok(size) => {
                        self.layout.get_or_init(|| layout);
                        return Ok(Object::galexie(key, size.unwrap_or(ASSUMED_BYTES)));
                    }
                    Err(BucketError::NotFound { .. }) => {}
                    Err(error) if self.may_mean_missing(&error) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(None)
    }

    /// The ledger after the batch that would hold `ledger`.
    pub(super) fn next_batch(&self, ledger: LedgerSeq) -> Option<LedgerSeq> {
        let batch = self.layout.get().and_then(|layout| Layout::parse_key(&layout.key(ledger)));
        batch.map_or(ledger, LedgerRange::last).next()
    }

    /// The bytes at `key`, or `None` if there are more than `cap`.
    pub(super) async fn read(&self, key: &str, cap: usize) -> Result<Option<Bytes>, BucketError> {
        self.client.get(&self.name(key), &self.root.join(key), None, cap).await
    }

    pub(super) fn may_mean_missing(&self, error: &BucketError) -> bool {
        self.denies_missing && is_forbidden(error)
    }

    fn possible_layouts(&self) -> Vec<Layout> {
        match self.layout.get() {
            Some(layout) => vec![*layout],
            None => {
                COMMON_LAYOUTS.iter().filter_map(|sizes| Layout::new(sizes.0, sizes.1)).collect()
            }
        }
    }

    fn name(&self, key: &str) -> String {
        format!("{}/{key}", self.root)
    }
}

fn is_forbidden(error: &BucketError) -> bool {
    status_of(error) == Some(StatusCode::FORBIDDEN)
}
