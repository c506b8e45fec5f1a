//! A store in galexie's layout that can list its objects: on S3, on Google Cloud Storage or in a
//! folder.

mod folder;
mod gcs;
mod gcs_tokens;
mod listing;
mod s3;
mod storage;
mod tip;

use std::{
    path::Path,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, Network,
    layout::{Layout, Manifest},
};
use ledgerproof_services::s3::S3Options;

pub(super) use self::s3::S3;
use self::{
    folder::Folder,
    gcs::Gcs,
    listing::Lister,
    storage::{Entry, Kind, Start, Storage},
    tip::TipPoller,
};
use super::{
    Bucket, BucketError, BucketOptions, Fetched, Listing, Object, PAGE, batch,
    manifest::{self, SavedManifest},
};

pub(super) const PUBLIC_BUCKET: &str = "aws-public-blockchain";
const PUBLIC_REGION: &str = "us-east-2";
const PUBLIC_ENDPOINT: &str = "https://s3.us-east-2.amazonaws.com";
const PUBLIC_PUBNET: &str = "v1.1/stellar/ledgers/pubnet";
const PUBLIC_TESTNET: &str = "v1.1/stellar/ledgers/testnet";

pub(super) struct Galexie {
    name: String,
    network: Option<Network>,
    lister: Lister,
    /// The oldest ledger when last looked for. Confirming it takes a third of the requests.
    oldest: AtomicU32,
    limits: Limits,
    /// `None` for a folder, which costs nothing to list.
    tip: Option<TipPoller>,
}

impl Galexie {
    pub(super) async fn in_folder(
        name: String,
        path: &Path,
        limits: Limits,
    ) -> Result<Self, BucketError> {
        // A partition may be given by a link or as `.`, so its real path is looked at too.
        let real = tokio::fs::canonicalize(path).await.unwrap_or_else(|_| path.to_owned());
        let roots = [path, &real].into_iter().filter_map(|folder| {
            Layout::parse_partition(folder.file_name()?.to_str()?).and(folder.parent())
        });
        let folders: Vec<_> = [path].into_iter().chain(roots).map(Path::to_owned).collect();
        let manifest = SavedManifest::in_folders(&name, folders).await?;
        Self::new(name, Box::new(Folder::new(path)), manifest, limits).await
    }

    pub(super) async fn on_s3(
        name: String,
        bucket: &str,
        prefix: &str,
        options: &BucketOptions,
    ) -> Result<Self, BucketError> {
        let storage = S3::connect(bucket, prefix, options).await?;
        Self::remote(name, prefix, |prefix| Box::new(storage.at(prefix)), options.limits).await
    }

    pub(super) async fn on_gcs(
        name: String,
        bucket: &str,
        prefix: &str,
        options: &BucketOptions,
    ) -> Result<Self, BucketError> {
        let storage = Gcs::connect(bucket, prefix, options).await?;
        Self::remote(name, prefix, |prefix| Box::new(storage.at(prefix)), options.limits).await
    }

    async fn remote(
        name: String,
        prefix: &str,
        storage_at: impl Fn(&str) -> Box<dyn Storage>,
        limits: Limits,
    ) -> Result<Self, BucketError> {
        let storage = storage_at(prefix);
        let mut manifest = read_manifest(&name, &*storage).await?;
        let (parent, last) = prefix.rsplit_once('/').unwrap_or(("", prefix));
        if manifest.is_none() && Layout::parse_partition(last).is_some() {
            manifest = read_manifest(&name, &*storage_at(parent)).await?;
        }
        let store = Self::new(name, storage, manifest, limits).await?;
        Ok(Self { tip: Some(TipPoller::default()), ..store })
    }

    pub(super) async fn pubnet(name: String, options: &BucketOptions) -> Result<Self, BucketError> {
        let store = Self::on_s3(name, PUBLIC_BUCKET, PUBLIC_PUBNET, &public(options)).await?;
        Ok(Self { network: Some(Network::pubnet()), ..store })
    }

    pub(super) async fn testnet(
        name: String,
        options: &BucketOptions,
    ) -> Result<Self, BucketError> {
        let options = public(options);
        let resets = S3::connect(PUBLIC_BUCKET, PUBLIC_TESTNET, &options).await?;
        let reset = newest_reset(first_entries(&resets).await?)
            .ok_or_else(|| BucketError::usage(&name, "the public store lists no testnet reset"))?;
        let prefix = format!("{PUBLIC_TESTNET}/{reset}");
        let store = Self::on_s3(name, PUBLIC_BUCKET, &prefix, &options).await?;
        Ok(Self { network: Some(Network::testnet()), ..store })
    }

    async fn new(
        name: String,
        storage: Box<dyn Storage>,
        manifest: Option<SavedManifest>,
        limits: Limits,
    ) -> Result<Self, BucketError> {
        let lister = Lister::new(storage).await?;
        // With a manifest, it is an export that has only just begun.
        if manifest.is_none() && lister.newest().await?.is_none() {
            let entries = first_entries(&*lister.storage).await?;
            return Err(BucketError::usage(&name, why_no_bucket(&entries)));
        }
        let network = manifest.and_then(SavedManifest::network);
        Ok(Self { name, network, lister, oldest: u32::MAX.into(), limits, tip: None })
    }
}

#[async_trait]
impl Bucket for Galexie {
    fn name(&self) -> &str {
        &self.name
    }

    fn network(&self) -> Option<Network> {
        self.network.clone()
    }

    async fn bounds(&self) -> Result<Option<LedgerRange>, BucketError> {
        let Some(newest) = self.newest().await? else { return Ok(None) };
        let mut unseen =
            LedgerRange::new(LedgerSeq(0), newest.min(LedgerSeq(self.oldest.load(Relaxed))));
        while let Some(range) = unseen {
            let listing = self.lister.list(range, 1).await?;
            if let Some(oldest) = listing.objects.first() {
                self.oldest.store(oldest.ledgers.first().0, Relaxed);
                return Ok(LedgerRange::new(oldest.ledgers.first(), newest));
            }
            unseen = listing.through.next().and_then(|next| LedgerRange::new(next, newest));
        }
        Ok(None)
    }

    async fn newest(&self) -> Result<Option<LedgerSeq>, BucketError> {
        self.lister.newest().await
    }

    async fn poll_newest(&self) -> Result<Option<LedgerSeq>, BucketError> {
        match &self.tip {
            Some(tip) => tip.poll(&self.lister).await,
            None => self.newest().await,
        }
    }

    async fn list(&self, range: LedgerRange) -> Result<Listing, BucketError> {
        self.lister.list(range, PAGE).await
    }

    async fn fetch(&self, object: &Object) -> Result<Fetched, BucketError> {
        let cap = batch::max_stored_bytes(object, &self.limits);
        let stored = self.lister.storage.read(&object.name, cap).await?;
        Fetched::within_limit(object, stored, self.limits)
    }
}

/// `AWS_ENDPOINT_URL` names the user's own store, which may be read beside the public one.
fn public(options: &BucketOptions) -> BucketOptions {
    let s3 = S3Options {
        endpoint: options.s3.endpoint.clone().or_else(|| Some(PUBLIC_ENDPOINT.to_owned())),
        region: Some(PUBLIC_REGION.to_owned()),
        anonymous: true,
        credentials: None,
    };
    BucketOptions { s3, ..options.clone() }
}

async fn read_manifest(
    name: &str,
    storage: &dyn Storage,
) -> Result<Option<SavedManifest>, BucketError> {
    SavedManifest::from_read(name, storage.read(Manifest::KEY, manifest::MAX_BYTES).await)
}

async fn first_entries(storage: &dyn Storage) -> Result<Vec<Entry>, BucketError> {
    Ok(storage.list("", &Start::After(String::new()), PAGE).await?.entries)
}

/// Each reset has a folder named for its date, year first.
fn newest_reset(entries: Vec<Entry>) -> Option<String> {
    let dated = |entry: &Entry| entry.name.starts_with(|c: char| c.is_ascii_digit());
    let resets = entries.into_iter().filter(|entry| entry.kind == Kind::Folder && dated(entry));
    resets.map(|entry| entry.name).max()
}

fn why_no_bucket(entries: &[Entry]) -> String {
    const EXAMPLES: usize = 3;
    if entries.is_empty() {
        return "it is empty".to_owned();
    }
    let names: Vec<_> = entries.iter().take(EXAMPLES).map(|entry| &entry.name).collect();
    format!(
        "it holds no ledger objects, which have names like FFFFFC18--999.xdr.zst, but things like \
         {names:?}; name the folder that galexie wrote to, or a single file"
    )
}

#[cfg(test)]
mod tests {
    use super::{Entry, Kind, newest_reset};

    #[test]
    fn testnet_is_the_folder_with_the_latest_date() {
        let entries = [
            ("2025-08-14", Kind::Folder),
            ("2025-12-17", Kind::Folder),
            ("2026-notes.txt", Kind::File),
            ("scratch", Kind::Folder),
        ];
        let entries = entries.map(|(name, kind)| Entry { name: name.into(), kind, size: 0 });
        assert_eq!(newest_reset(entries.into()).as_deref(), Some("2025-12-17"));
    }
}
