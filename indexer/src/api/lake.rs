//! Asking the lake, which a request can do without.

use ledgerproof_core::{Hash, lake::TransactionRow};
use ledgerproof_ingest::{StoreError, describe, lake::Lake};
use schemars::JsonSchema;
use serde::Serialize;

use super::Api;

/// The lake gets this share of a request's time, so that the served tier can answer without it.
const LAKE_SHARE: u32 = 2;

/// What became of asking the lake.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum LakeAnswer {
    Found,
    NotHeld,
    /// It did not answer in time.
    Down,
    /// The server has no lake.
    None,
}

impl Api {
    /// By its outer or its inner hash.
    pub(super) async fn lake_transaction(
        &self,
        hash: Hash,
    ) -> (Option<TransactionRow>, LakeAnswer) {
        let read = async |lake: &Lake| {
            let mut all = lake.ledger_of(hash).await?.into_iter().flat_map(|it| it.transactions);
            Ok(all.find(|it| it.tx_hash == hash || it.inner_tx_hash == Some(hash)))
        };
        self.ask_lake(read).await
    }

    pub(super) async fn ask_lake<T>(
        &self,
        read: impl AsyncFnOnce(&Lake) -> std::result::Result<Option<T>, StoreError>,
    ) -> (Option<T>, LakeAnswer) {
        let Some(lake) = self.stores.pipeline().lake() else { return (None, LakeAnswer::None) };
        let in_turn = async {
            let _turn = self.lake_reads.acquire().await;
            read(lake).await.inspect_err(|error| tracing::warn!("{}", describe(error)))
        };
        match tokio::time::timeout(self.settings.timeout / LAKE_SHARE, in_turn).await {
            Ok(Ok(Some(found))) => (Some(found), LakeAnswer::Found),
            Ok(Ok(None)) => (None, LakeAnswer::NotHeld),
            _ => (None, LakeAnswer::Down),
        }
    }
}
