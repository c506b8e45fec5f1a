//! A checkpoint's list of buckets.

use ledgerproof_core::{Hash, LedgerSeq, Network};
use serde::{Deserialize, Deserializer};

use super::{
    Archive, ArchiveError,
    checkpoint::path_of,
    error::Result,
    source::{MAX_JSON_BYTES, Source},
};

const LEVELS: usize = 11;

/// What an archive claims of a checkpoint. Believe it once its hashes give the header's.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ArchiveState {
    #[serde(rename = "currentLedger")]
    pub ledger: LedgerSeq,
    #[serde(rename = "networkPassphrase", default, deserialize_with = "passphrase")]
    pub network: Option<Network>,
    #[serde(rename = "currentBuckets")]
    pub live: Vec<Level>,
    /// From protocol 23.
    #[serde(rename = "hotArchiveBuckets")]
    pub hot: Option<Vec<Level>>,
}

/// One level of a bucket list. An empty bucket's hash is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Level {
    pub curr: Hash,
    pub snap: Hash,
}

pub(super) fn passphrase<'de, D: Deserializer<'de>>(
    json: D,
) -> std::result::Result<Option<Network>, D::Error> {
    let passphrase = Option::<String>::deserialize(json)?;
    Ok(passphrase.filter(|it| !it.is_empty()).as_deref().map(Network::from_passphrase))
}

impl Archive {
    pub async fn state(&self, checkpoint: LedgerSeq) -> Result<ArchiveState> {
        self.first_of(|source| read(source, checkpoint)).await
    }
}

async fn read(source: &Source, checkpoint: LedgerSeq) -> Result<ArchiveState> {
    let file = path_of("history", checkpoint, "json");
    let damaged = |why: String| ArchiveError::damaged(&source.name, &file, why);
    let json = source.read(&file, MAX_JSON_BYTES).await?;
    let state: ArchiveState = serde_json::from_slice(&json)
        .map_err(|error| damaged(format!("it is not a checkpoint's JSON: {error}")))?;
    if state.ledger != checkpoint {
        return Err(damaged(format!("it is of ledger {}, not {checkpoint}", state.ledger)));
    }
    if state.hot.iter().chain([&state.live]).any(|list| list.len() != LEVELS) {
        return Err(damaged(format!("a bucket list does not have {LEVELS} levels")));
    }
    Ok(state)
}
