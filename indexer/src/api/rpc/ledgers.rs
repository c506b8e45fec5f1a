//! `getLedgers`, and the methods that tell of the latest ledger.

use ledgerproof_core::{LedgerSeq, rpc::header_entry};
use serde_json::{Value, json};

use super::{
    Result, Rpc, RpcError, base64,
    history::CloseTimes,
    paging::{PageLimits, Paging},
    scan::first_of,
    unix_seconds,
};
use crate::status::now;

const LIMITS: PageLimits = PageLimits { default: 50, max: 200 };

/// Stellar RPC's own threshold.
const MAX_HEALTHY_LAG_SECONDS: i64 = 30;

impl Rpc {
    pub(super) async fn get_ledgers(&self, paging: Paging) -> Result<Value> {
        let (start, mut page) = paging.open::<LedgerSeq>(LIMITS)?;
        let history = self.history().await?;
        let run = history.run_from(&start, |cursor| cursor.next())?;
        let ledgers = run.map(|run| first_of(run, page.room())).into_iter().collect();
        let mut scan = self.scan_meta(&ledgers, &history.network)?;
        // Only a cursor at the latest ledger gets an empty page.
        let mut cursor = history.latest.ledger;
        while let Some(read) = scan.next(&page).await? {
            let head = &read.ledger.head;
            let item = json!({
                "hash": head.hash,
                "sequence": head.ledger,
                "ledgerCloseTime": unix_seconds(head.closed_at).to_string(),
                "headerXdr": base64(header_entry(head)),
                "metadataXdr": base64(&read.meta),
            });
            if page.push(item) {
                cursor = head.ledger;
            }
        }
        Ok(history.describe(page.finish("ledgers", &cursor), CloseTimes::Numbers))
    }

    pub(super) async fn get_latest_ledger(&self) -> Result<Value> {
        let history = self.history().await?;
        let read = self.read_meta(history.latest.ledger, &history.network).await?;
        let head = &read.ledger.head;
        Ok(json!({
            "id": head.hash,
            "protocolVersion": head.protocol_version,
            "sequence": head.ledger,
            "closeTime": unix_seconds(head.closed_at).to_string(),
            "headerXdr": base64(&head.header_xdr),
            "metadataXdr": base64(&read.meta),
        }))
    }

    pub(super) async fn get_health(&self) -> Result<Value> {
        let history = self.history().await?;
        let oldest = history.oldest.ledger;
        let latest = history.latest.ledger;
        let lag = unix_seconds(now()) - unix_seconds(history.latest.closed_at);
        if lag > MAX_HEALTHY_LAG_SECONDS {
            return Err(RpcError::internal(format!(
                "the latest ledger closed {lag} s ago, which is over {MAX_HEALTHY_LAG_SECONDS} s. \
                 Ledgers {oldest} - {latest} can still be read"
            )));
        }
        Ok(json!({
            "status": "healthy",
            "latestLedger": latest,
            "oldestLedger": oldest,
            "ledgerRetentionWindow": (latest.0 - oldest.0).saturating_add(1),
        }))
    }

    pub(super) async fn get_network(&self) -> Result<Value> {
        let history = self.history().await?;
        // From the header, since its hash does not cover the row's own column.
        let version = history.latest.header_xdr.first_chunk().copied().map(u32::from_be_bytes);
        Ok(json!({"passphrase": history.network.passphrase(), "protocolVersion": version}))
    }
}
