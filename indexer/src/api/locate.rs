//! Finds a transaction by either of its hashes. Rows carry only a fee bump's outer one.

use ledgerproof_core::{Hash, LedgerSeq, RangeSet, lake::TransactionRow};

use super::{database::ledger, lake::LakeAnswer, problem::Result, route::Call};

const IN_SERVED: &str = "SELECT tx_hash, ledger FROM (SELECT) AS one LEFT JOIN ( \
        (SELECT tx_hash, ledger FROM fee_bumps WHERE inner_tx_hash = $1 LIMIT 1) \
        UNION ALL (SELECT tx_hash, ledger FROM trades WHERE tx_hash = $1 LIMIT 1) \
        UNION ALL (SELECT tx_hash, ledger FROM oracle_updates WHERE tx_hash = $1 LIMIT 1) \
        UNION ALL (SELECT tx_hash, ledger FROM token_transfers WHERE tx_hash = $1 LIMIT 1) \
        UNION ALL (SELECT tx_hash, ledger FROM movements WHERE tx_hash = $1 LIMIT 1) \
        UNION ALL (SELECT tx_hash, ledger FROM protocol_events WHERE tx_hash = $1 LIMIT 1) \
        LIMIT 1 \
    ) found ON true";

pub(super) struct Located {
    /// The hash as it was given, if nothing says that it is an inner one.
    pub(super) outer: Hash,
    pub(super) ledger: Option<LedgerSeq>,
    /// Where it could still be an inner hash: neither store's inner hashes were searched there.
    pub(super) unsearched: RangeSet,
}

impl From<&TransactionRow> for Located {
    fn from(row: &TransactionRow) -> Self {
        Self { outer: row.tx_hash, ledger: Some(row.ledger), unsearched: RangeSet::new() }
    }
}

/// The lake is asked only where the served tier lacks some ledgers, or their fee bumps.
pub(super) async fn locate(call: &Call, hash: Hash) -> Result<Located> {
    let mut located = locate_in_served(call, hash).await?;
    let stored = RangeSet::from_iter(call.snapshot.stored);
    let mut enabled = call.snapshot.sources.values().filter(|it| it.enabled);
    let is_whole = enabled.all(|it| it.covered == stored) && located.unsearched.is_empty();
    if located.ledger.is_some() || is_whole {
        return Ok(located);
    }
    match call.api.lake_transaction(hash).await? {
        (Some(row), _) => return Ok(Located::from(&row)),
        (None, LakeAnswer::NotHeld) => {
            let status = call.api.monitor.status().await.ok();
            if let Some(lake) = status.as_ref().and_then(|it| it.lake.as_ref()) {
                let searched = lake.index_only.difference(&lake.unindexed).union(&lake.covered);
                located.unsearched = located.unsearched.difference(&searched);
            }
        }
        (None, _) => {}
    }
    Ok(located)
}

pub(super) async fn locate_in_served(call: &Call, hash: Hash) -> Result<Located> {
    let query = sqlx::query_as(IN_SERVED).bind(hash.to_string());
    let (outer, found): (Option<String>, Option<i64>) = call.api.database.one(query).await?;
    let mut unsearched = RangeSet::new();
    if found.is_none() {
        unsearched.extend(call.snapshot.sources.values().flat_map(|it| it.unannotated.ranges()));
    }
    Ok(Located {
        outer: outer.and_then(|it| it.parse().ok()).unwrap_or(hash),
        ledger: found.map(ledger),
        unsearched,
    })
}
