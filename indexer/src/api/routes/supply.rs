//! How much of an asset came into being, and how much there is where that can be known.

use ledgerproof_core::{ContractId, project::asset_key, served::ServedTable};
use ledgerproof_ingest::bucket::FIRST_EXPORTED;
use schemars::JsonSchema;
use serde::Serialize;

use super::{deployment::asset_name, lists::TRANSFERS, starting_supply::FromState};
use crate::api::{
    coverage::{Basis, Coverage, Question},
    database::ends,
    params::Accepts,
    problem::Result,
    route::{Call, Route},
    span::Span,
};

const OF_TRANSFERS: &str = "SELECT (minted - burned - clawed_back)::text, \
    minted::text, burned::text, clawed_back::text FROM (SELECT \
        coalesce(sum(amount) FILTER (WHERE kind = 'mint'), 0) AS minted, \
        coalesce(sum(amount) FILTER (WHERE kind = 'burn'), 0) AS burned, \
        coalesce(sum(amount) FILTER (WHERE kind = 'clawback'), 0) AS clawed_back \
    FROM token_transfers WHERE asset = $1 AND kind <> 'transfer' AND ledger BETWEEN $2 AND $3) sums";

/// Null if any balance is.
const OF_HOLDINGS: &str = "SELECT CASE WHEN count(*) = count(balance_after - balance_before) \
        THEN coalesce(sum(balance_after - balance_before), 0)::text END, \
    NULL::text, NULL::text, NULL::text FROM holdings WHERE asset = $1 AND ledger BETWEEN $2 AND $3";

const HAS_HOLDINGS: &str = "SELECT EXISTS (SELECT FROM holdings WHERE asset = $1)";

/// Amounts count smallest units, over the ledgers of `coverage`.
#[derive(Serialize, JsonSchema)]
struct Supply {
    asset: String,
    /// Null unless it is a classic asset that the store has seen.
    name: Option<String>,
    /// Mints less burns and clawbacks, or the change in all balances.
    net_change: Option<String>,
    /// Why `net_change` is null, which it can be only on the basis of holdings.
    reason: Option<NoClaim>,
    /// The supply after the last ledger. Null unless coverage is complete from the network's first
    /// ledger, or from a starting state that has this asset. For `native` it needs such a state and
    /// the basis of holdings, and leaves out the fee pool.
    total: Option<String>,
    /// The checkpoint of the starting state that `total` rests on, if it rests on one.
    starting_ledger: Option<u32>,
    /// How many hold some after the last ledger. Null unless `total` rests on a starting state and
    /// on holdings.
    holders: Option<i64>,
    /// Null, as are the next two, on the basis of holdings.
    minted: Option<String>,
    burned: Option<String>,
    clawed_back: Option<String>,
    coverage: Coverage,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum NoClaim {
    /// Some balance in these ledgers could not be read.
    UnknownBalances,
    /// No balance of this token was ever found, so it may keep them where none is looked for.
    NoBalances,
}

pub(super) fn route() -> Route {
    let bases = Accepts::OneOf(vec!["transfers", "holdings"]);
    let own = [
        Accepts::Asset.named("asset", "A watched asset.").required(),
        bases.named(
            "basis",
            "What to sum: `transfers` by default. `holdings` needs no classic events.",
        ),
    ];
    let params = own.into_iter().chain(Span::params()).collect();
    Route::new("/v1/supply", "The net change in an asset's supply", params, supply)
}

async fn supply(call: Call) -> Result<Supply> {
    let asset: ContractId = call.params.require("asset")?;
    let of_holdings = call.params.text("basis") == Some("holdings");
    let (basis, sql) = if of_holdings {
        (Basis::of(&[ServedTable::Holdings]), OF_HOLDINGS)
    } else {
        (TRANSFERS, OF_TRANSFERS)
    };
    let span = Span::asked(&call).await?;
    // Exactly the ledgers that coverage is reported for, though newer ones may have landed since.
    let summed = span.closed(call.snapshot.stored);
    let [first, last] = summed.map_or([1, 0], ends);
    let query = sqlx::query_as(sql).bind(asset.to_string()).bind(first).bind(last);
    let read = async {
        let sums: (Option<String>, _, _, _) = call.api.database.one(query).await?;
        Ok((sums, FromState::read(&call, asset, of_holdings, summed).await?))
    };
    let (((net_change, minted, burned, clawed_back), from_state), coverage) =
        Coverage::around(&call, Question::new(basis, span), read).await?;

    let name = asset_name(&call, asset).await?;
    let is_native = asset_key("native", &call.snapshot.network()) == Ok(asset);
    let is_named = !call.params.classic("asset").is_empty();
    // Holdings see every balance only of a classic asset.
    let sees_all = !of_holdings || is_native || is_named || name.is_some();
    let reason = if net_change.is_none() {
        Some(NoClaim::UnknownBalances)
    } else if sees_all || has_holdings(&call, asset).await? {
        None
    } else {
        Some(NoClaim::NoBalances)
    };
    let net_change = if reason.is_none() { net_change } else { None };
    let has_baseline =
        summed.is_some_and(|it| it.first() <= FIRST_EXPORTED) && !is_native && sees_all;
    // A starting state too has every balance only of a classic asset. Fees are not transfers.
    let is_whole = if is_native { of_holdings } else { is_named || name.is_some() };
    let from_state = from_state.filter(|_| is_whole && coverage.complete);
    let from_genesis = if has_baseline && coverage.complete { net_change.clone() } else { None };
    Ok(Supply {
        asset: asset.to_string(),
        name,
        net_change,
        reason,
        starting_ledger: from_state.as_ref().map(|it| it.checkpoint.0),
        holders: from_state.as_ref().and_then(|it| it.holders),
        total: from_state.map(|it| it.total).or(from_genesis),
        minted,
        burned,
        clawed_back,
        coverage,
    })
}

async fn has_holdings(call: &Call, asset: ContractId) -> Result<bool> {
    let query = sqlx::query_as(HAS_HOLDINGS).bind(asset.to_string());
    call.api.database.one(query).await.map(|(exists,)| exists)
}
