//! Finding a transaction's ledger through the index.

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq};

use super::{CheckedLedger, LakeFault, LedgerReader, Unavailable};
use crate::Error;

/// What some candidates turned out to hold.
#[derive(Default)]
struct Search {
    succeeded: Option<CheckedLedger>,
    failed: Option<CheckedLedger>,
    unread: Option<Unavailable>,
}

impl LedgerReader {
    /// The ledger that holds a transaction, by its outer or inner hash. Of several fee bumps of one
    /// transaction, the one that succeeded. The inner error is a ledger that may hold it, and is
    /// damaged or could not be read from a bucket.
    pub async fn ledger_with_transaction(
        &self,
        tx_hash: Hash,
    ) -> Result<Result<Option<CheckedLedger>, Unavailable>, Error> {
        let Some(lake) = &self.lake else { return Ok(Ok(None)) };
        let mut search = Search::default();
        // First, so that a ledger which is indexed meanwhile does not fall between the searches.
        let indexed = lake.indexed(LedgerRange::ALL).await?;
        let candidates = lake.ledgers_with_hash(tx_hash).await?;
        search.look_in(self, candidates, tx_hash).await?;
        if search.succeeded.is_none() {
            let unindexed = lake.unindexed_ledgers_with_hash(tx_hash, &indexed).await?;
            search.look_in(self, unindexed, tx_hash).await?;
        }
        Ok(match search {
            Search { succeeded: None, unread: Some(ledger), .. } => Err(ledger),
            Search { succeeded, failed, .. } => Ok(succeeded.or(failed)),
        })
    }
}

impl Search {
    async fn look_in(
        &mut self,
        reader: &LedgerReader,
        candidates: Vec<LedgerSeq>,
        tx_hash: Hash,
    ) -> Result<(), Error> {
        for candidate in candidates {
            match reader.stored_ledger(candidate).await? {
                Ok(ledger) => match ledger.rows.transaction(tx_hash).map(|tx| tx.successful) {
                    Some(true) => {
                        self.succeeded = Some(ledger);
                        break;
                    }
                    Some(false) => _ = self.failed.get_or_insert(ledger),
                    None => {}
                },
                // The index is written before a ledger's `ledgers` row, and deleted after it.
                Err(Unavailable { lake: LakeFault::Absent | LakeFault::Stale, .. }) => {}
                Err(unavailable) => self.unread = Some(unavailable),
            }
        }
        Ok(())
    }
}
