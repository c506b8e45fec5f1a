//! Asking the lake, which a request can do without.

use futures::TryFutureExt;
use ledgerproof_core::{
    Hash, LedgerSeq,
    lake::{LakeLedger, LedgerRow, TransactionRow},
};
use ledgerproof_ingest::{
    Error,
    reader::{BucketFault, LakeFault, LedgerReader, Unavailable},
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
    /// It keeps only the ledger's index, and the server has no bucket with the rest.
    IndexOnly,
    /// It, or the bucket behind it, did not answer in time.
    Down,
    /// The server has no lake.
    None,
}

/// What was found, unless a stored ledger could not be read.
type Lookup<T> = std::result::Result<Option<T>, Unavailable>;

impl Api {
    /// Reads the lake, and the bucket for what the lake does not keep.
    pub(super) async fn reader(&self) -> std::result::Result<LedgerReader, Error> {
        let pipeline = self.stores.pipeline();
        let network = if self.bucket.is_some() { pipeline.network().await? } else { None };
        let reader = match network {
            Some(network) => pipeline.reader_with(self.bucket.as_ref(), &network),
            None => pipeline.reader(),
        };
        Ok(reader.accepting_stale())
    }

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
            Ok(match reader.stored_ledger(ledger).await? {
                Ok(ledger) => Ok(pick(&ledger.rows)),
                Err(Unavailable { lake: LakeFault::Absent, .. }) => Ok(None),
                Err(unavailable) => Err(unavailable),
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
        if self.stores.pipeline().lake().is_none() {
            return Ok((None, LakeAnswer::None));
        }
        let read = async {
            let _permit = self.lake_reads.acquire().await;
            read(self.reader().await?).await
        };
        let read = read.inspect_err(|error| tracing::warn!("{}", describe(error)));
        let Ok(Ok(lookup)) = tokio::time::timeout(self.settings.timeout / LAKE_SHARE, read).await
        else {
            return Ok((None, LakeAnswer::Down));
        };
        match lookup {
            Ok(Some(found)) => Ok((Some(found), LakeAnswer::Found)),
            Ok(None) => Ok((None, LakeAnswer::NotHeld)),
            Err(Unavailable {
                lake: LakeFault::IndexOnly,
                bucket: BucketFault::NotGiven | BucketFault::Absent,
                ..
            }) => Ok((None, LakeAnswer::IndexOnly)),
            Err(ledger) => Err(Problem::unread(&ledger)),
        }
    }
}
