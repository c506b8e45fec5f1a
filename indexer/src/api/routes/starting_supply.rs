//! An asset's supply as the starting state has it, carried forward through the stored ledgers.

use ledgerproof_core::{ContractId, LedgerRange, LedgerSeq};

use crate::api::{database::ends, problem::Result, route::Call};

/// Each gives the change in the supply and in the count of holders, from `$3` to `$4`.
const BY_HOLDINGS: &str = "SELECT \
        CASE WHEN count(*) = count(balance_after - balance_before) \
            THEN coalesce(sum(balance_after - balance_before), 0) END, \
        count(*) FILTER (WHERE balance_after > 0) - count(*) FILTER (WHERE balance_before > 0) \
    FROM holdings WHERE asset = $2 AND ledger BETWEEN $3 AND $4";
const BY_TRANSFERS: &str = "SELECT \
        coalesce(sum(CASE kind WHEN 'mint' THEN amount ELSE -amount END), 0), NULL::bigint \
    FROM token_transfers WHERE asset = $2 AND kind <> 'transfer' AND ledger BETWEEN $3 AND $4";

pub(super) struct FromState {
    pub(super) checkpoint: LedgerSeq,
    pub(super) total: String,
    pub(super) holders: Option<i64>,
}

impl FromState {
    /// After the last of `ledgers`. `None` unless a sound starting state has the asset, and the
    /// ledgers go on from its checkpoint on the same chain.
    pub(super) async fn read(
        call: &Call,
        asset: ContractId,
        of_holdings: bool,
        ledgers: Option<LedgerRange>,
    ) -> Result<Option<Self>> {
        let served = call.api.stores.pipeline().served();
        let Some((loaded, ledgers)) = served.loaded_state().await?.zip(ledgers) else {
            return Ok(None);
        };
        let checked = call.snapshot.verdict().starting_state;
        if !loaded.starts(ledgers)
            || !loaded.scope.as_ref().is_some_and(|it| it.assets.covers(&asset))
            || checked.is_some_and(|it| it.load == loaded.id && !it.ok)
        {
            return Ok(None);
        }
        let mut snapshot = served.store().snapshot().await?;
        let is_linked = loaded.checkpoint.is_linked(snapshot.as_mut()).await?;
        snapshot.commit().await?;
        if is_linked != Some(true) {
            return Ok(None);
        }

        // One statement, so that a load which is replaced meanwhile gives null and not zero.
        let sql = format!(
            "SELECT (CASE WHEN asset IS NULL THEN 0 ELSE total END + amount)::text, \
                 coalesce(holders, 0) + gained \
             FROM ({}) change (amount, gained) \
                 LEFT JOIN state_assets_by_load ON load = $1 AND asset = $2 \
             WHERE EXISTS (SELECT FROM state_loads WHERE load = $1) \
             UNION ALL SELECT NULL, NULL ORDER BY 1 LIMIT 1",
            if of_holdings { BY_HOLDINGS } else { BY_TRANSFERS },
        );
        let checkpoint = loaded.checkpoint.ledger;
        let [first, last] = ledgers.after(checkpoint).map_or([1, 0], ends);
        let query =
            sqlx::query_as(sqlx::AssertSqlSafe(sql)).bind(loaded.id).bind(asset.to_string());
        let (total, holders): (Option<String>, _) =
            call.api.database.one(query.bind(first).bind(last)).await?;
        Ok(total.map(|total| Self { checkpoint, total, holders }))
    }
}
