//! Asking the lake, which a request can do without.

use ledgerproof_core::{
    Hash, LedgerSeq,
    lake::{LakeLedger, LedgerRow, TransactionRow},
};
use ledgerproof_ingest::{
    Error,
    reader::{LedgerReader, Unavailable},
};
use ledgerproof_services::describe;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Api,
    problem::{Problem, Result},
};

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

/// What was found, unless the lake's ledger is damaged.
type Lookup<T> = std::result::Result<Option<T>, Unavailable>;

impl Api {
    pub(super) async fn lake_header(
        &self,
        ledger: LedgerSeq,
    ) -> Result<(Option<LedgerRow>, LakeAnswer)> {
        // The whole ledger is read, because only its digest covers every cell of this row.
        self.in_lake_ledger(ledger, |rows| Some(rows.head.clone())).await
    }

    pub(super) async fn in_lake_ledger<T>(
        &self,
        ledger: LedgerSeq,
        pick: impl FnOnce(&LakeLedger) -> Option<T>,
    ) -> Result<(Option<T>, LakeAnswer)> {
        let read = async |reader: LedgerReader| {
            Ok(match reader.ledger(ledger).await? {
                Ok(ledger) => Ok(pick(&ledger.rows)),
                Err(unavailable) if unavailable.is_damaged() => Err(unavailable),
                Err(_) => Ok(None),
            })
        };
        self.ask_lake(read).await
    }

    /// By its outer or its inner hash.
    pub(super) async fn lake_transaction(
        &self,
        hash: Hash,
    ) -> Result<(Option<TransactionRow>, LakeAnswer)> {
        let read = async |reader: LedgerReader| {
            let found = reader.ledger_with_transaction(hash).await?;
            Ok(found.map(|ledger| ledger?.rows.transaction(hash).cloned()))
        };
        self.ask_lake(read).await
    }

    async fn ask_lake<T>(
        &self,
        read: impl AsyncFnOnce(LedgerReader) -> std::result::Result<Lookup<T>, Error>,
    ) -> Result<(Option<T>, LakeAnswer)> {
        let pipeline = self.stores.pipeline();
        if pipeline.lake().is_none() {
            return Ok((None, LakeAnswer::None));
        }
        let read = async {
            let _permit = self.lake_reads.acquire().await;
            let reader = pipeline.reader().accepting_stale();
            read(reader).await.inspect_err(|error| tracing::warn!("{}", describe(error)))
        };
        let Ok(Ok(lookup)) = tokio::time::timeout(self.settings.timeout / LAKE_SHARE, read).await
        else {
            return Ok((None, LakeAnswer::Down));
        };
        match lookup.map_err(|damaged| Problem::damaged(&damaged))? {
            Some(found) => Ok((Some(found), LakeAnswer::Found)),
            None => Ok((None, LakeAnswer::NotHeld)),
        }
    }
}
