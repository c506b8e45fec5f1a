//! `getTransaction` and `getTransactions`.

use std::{fmt, num::ParseIntError, str::FromStr};

use ledgerproof_core::{
    Hash, LedgerSeq,
    lake::TransactionRow,
    rpc::{TransactionMeta, transaction_metas},
};
use ledgerproof_ingest::reader::Extracted;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Result, Rpc, base64, base64_each,
    history::CloseTimes,
    paging::{PageLimits, Paging, Start},
    scan::first_of,
    unix_seconds,
};
use crate::api::problem::Problem;

const LIMITS: PageLimits = PageLimits { default: 50, max: 200 };

#[derive(Deserialize)]
pub(super) struct Params {
    hash: Hash,
}

/// The last transaction given, from 1; or 0 before a ledger's first. It is written as the id of
/// that transaction's first operation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cursor {
    ledger: LedgerSeq,
    order: u32,
}

impl Rpc {
    pub(super) async fn get_transaction(&self, Params { hash }: Params) -> Result<Value> {
        let history = self.history().await?;
        // Without a bucket, a client that waits for a transaction would learn only when it came.
        self.bucket_reader(&history.network)?;
        let mut result = json!({"status": "NOT_FOUND"});
        let mut candidates = self.lake()?.ledgers_with_hash(hash).await?;
        candidates.retain(|ledger| history.stored.contains(*ledger));
        // Several fee bumps can wrap one transaction, and at most one of them succeeds.
        for candidate in candidates {
            history.check_verdict(candidate)?;
            let read = self.read_meta(candidate, &history.network).await?;
            let Some(tx) = read.ledger.transaction(hash) else { continue };
            if let Some(meta) = self.metas(&read)?.get(tx.tx_index as usize) {
                result = describe(tx, meta);
                result["createdAt"] = unix_seconds(read.ledger.head.closed_at).to_string().into();
            }
            if tx.successful {
                break;
            }
        }
        result["txHash"] = hash.to_string().into();
        Ok(history.describe(result, CloseTimes::Strings))
    }

    pub(super) async fn get_transactions(&self, paging: Paging) -> Result<Value> {
        let (start, mut page) = paging.open::<Cursor>(LIMITS)?;
        let history = self.history().await?;
        let mut cursor = match start {
            Start::After(cursor) => cursor,
            Start::Ledger(ledger) => Cursor { ledger, order: 0 },
        };
        let run = history.run_from(&start, |cursor| Some(cursor.ledger))?;
        let ledgers = run.map(|run| first_of(run, usize::MAX)).into_iter().collect();
        let mut scan = self.scan_meta(&ledgers, &history.network)?;
        while let Some(read) = scan.next(&page).await? {
            let ledger = read.ledger.sequence();
            cursor = cursor.max(Cursor { ledger, order: 0 });
            for (tx, meta) in read.ledger.transactions.iter().zip(&self.metas(&read)?) {
                let own = Cursor { ledger, order: tx.tx_index + 1 };
                if own > cursor && !page.is_full() {
                    let mut item = describe(tx, meta);
                    item["createdAt"] = unix_seconds(read.ledger.head.closed_at).into();
                    if page.push(item) {
                        cursor = own;
                    }
                }
            }
        }
        if start.cursor() == Some(cursor) {
            history.check_end(cursor.ledger)?;
        }
        Ok(history.describe(page.finish("transactions", &cursor), CloseTimes::Timestamps))
    }

    fn metas(&self, read: &Extracted) -> Result<Vec<TransactionMeta>> {
        Ok(transaction_metas(&read.meta, self.limits()).map_err(|it| Problem::internal(&it))?)
    }
}

/// All but `createdAt`, which the two methods spell differently.
fn describe(tx: &TransactionRow, meta: &TransactionMeta) -> Value {
    let contract_events: Vec<_> = meta.contract_events.iter().map(|it| base64_each(it)).collect();
    json!({
        "status": if tx.successful { "SUCCESS" } else { "FAILED" },
        "txHash": tx.tx_hash,
        "ledger": tx.ledger,
        "applicationOrder": tx.tx_index + 1,
        "feeBump": tx.fee_account.is_some(),
        "envelopeXdr": base64(&tx.envelope_xdr),
        "resultXdr": base64(&tx.result_xdr),
        "resultMetaXdr": base64(&meta.xdr),
        "diagnosticEventsXdr": base64_each(&meta.diagnostic_events),
        "events": {
            "transactionEventsXdr": base64_each(&meta.transaction_events),
            "contractEventsXdr": contract_events,
        },
    })
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ((u64::from(self.ledger.0) << 32) | (u64::from(self.order) << 12) | 1).fmt(f)
    }
}

impl FromStr for Cursor {
    type Err = ParseIntError;

    #[allow(clippy::cast_possible_truncation, reason = "it takes the id's two halves")]
    fn from_str(text: &str) -> std::result::Result<Self, ParseIntError> {
        let id: u64 = text.parse()?;
        Ok(Self { ledger: LedgerSeq((id >> 32) as u32), order: id as u32 >> 12 })
    }
}
