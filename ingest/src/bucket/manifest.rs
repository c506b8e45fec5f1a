//! Finds a bucket's manifest. It names the network, and the sizes that the keys follow from.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use ledgerproof_core::{
    Network,
    layout::{Layout, Manifest},
};
use ledgerproof_services::text;
use serde::Deserialize;
use serde_json::Value;

use super::BucketError;

/// A real one is 150 bytes.
pub(super) const MAX_BYTES: usize = 64 << 10;

/// A manifest as it was found. Any field may be missing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SavedManifest {
    #[serde(default)]
    network_passphrase: String,
    /// Of any type, since a store that can list has no use for the sizes.
    #[serde(default)]
    ledgers_per_batch: Value,
    #[serde(default)]
    batches_per_partition: Value,
}

impl SavedManifest {
    /// Takes the outcome of reading [`Manifest::KEY`], with a cap of [`MAX_BYTES`], from the remote
    /// bucket `name`.
    pub(super) fn from_read(
        name: &str,
        read: Result<Option<Bytes>, BucketError>,
    ) -> Result<Option<Self>, BucketError> {
        match read {
            Ok(Some(saved)) => Self::parse(name, &saved).map(Some),
            Ok(None) => {
                Err(BucketError::usage(name, format!("its {} is too large", Manifest::KEY)))
            }
            Err(BucketError::NotFound { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn parse(name: &str, saved: &[u8]) -> Result<Self, BucketError> {
        serde_json::from_reader(text::reader(saved)).map_err(|error| {
            BucketError::usage(
                name,
                format!("its manifest {} is not valid: {error}", Manifest::KEY),
            )
        })
    }

    pub(super) fn network(self) -> Option<Network> {
        let passphrase = self.network_passphrase;
        (!passphrase.is_empty()).then(|| Network::from_passphrase(&passphrase))
    }

    pub(super) fn layout(&self) -> Option<Layout> {
        let size = |value: &Value| value.as_u64()?.try_into().ok();
        Layout::new(size(&self.ledgers_per_batch)?, size(&self.batches_per_partition)?)
    }

    /// The manifest in the first of `folders` that has one.
    pub(super) async fn in_folders(
        name: &str,
        folders: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Option<Self>, BucketError> {
        for folder in folders {
            let path = folder.join(Manifest::KEY);
            let shown = path.display().to_string();
            match super::blocking(move || read_start(&path)).await {
                Ok(Some(saved)) => return Self::parse(name, &saved).map(Some),
                Ok(None) => {}
                Err(cause) => return Err(BucketError::from_io(&shown, cause)),
            }
        }
        Ok(None)
    }
}

fn read_start(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if !path.is_file() {
        return Ok(None);
    }
    let mut saved = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES as u64).read_to_end(&mut saved)?;
    Ok(Some(saved))
}
