//! How much of an asset came into being, and how much there is where that can be known.

use ledgerproof_core::{ContractId, project::asset_key, served::ServedTable};
use schemars::JsonSchema;
use serde::Serialize;

use super::{deployment::asset_name, lists::TRANSFERS};
use crate::{
    api::{
        coverage::{Basis, Coverage},
        database::ends,
        params::Accepts,
        problem::Result,
        route::{Call, Route},
        span::Span,
    },
    ledgers::FIRST_EXPORTED,
};

const OF_TRANSFERS: &str = "SELECT (minted - burned - clawed_back)::text, \
    minted::text, burned::text, clawed_back::text FROM (SELECT \
        coalesce(sum(amount) FILTER (WHERE kind = 'mint'), 0) AS minted, \
        coalesce(sum(amount) FILTER (WHERE kind = 'burn'), 0) AS burned, \
        coalesce(sum(amount) FILTER (WHERE kind = 'clawback'), 0) AS clawed_back \
    FROM token_transfers WHERE asset = $1 AND kind <> 'transfer' AND ledger BETWEEN $2 AND $3) sums";

const OF_HOLDINGS: &str = "SELECT coalesce(sum(balance_after - balance_before), 0)::text, \
    NULL::text, NULL::text, NULL::text FROM holdings WHERE asset = $1 AND ledger BETWEEN $2 AND $3";

/// Amounts count smallest units, over the ledgers of `coverage`.
#[derive(Serialize, JsonSchema)]
struct Supply {
    asset: String,
    /// Null unless it is a classic asset that the store has seen.
    name: Option<String>,
    /// Mints less burns and clawbacks, or the change in all balances.
    net_change: String,
    /// The supply after the last ledger. Null unless coverage is complete from the network's first
    /// ledger; and always null for `native`, which the first ledger already had.
    total: Option<String>,
    /// Null, as are the next two, on the basis of holdings.
    minted: Option<String>,
    burned: Option<String>,
    clawed_back: Option<String>,
    coverage: Coverage,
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
    let coverage = Coverage::of(&call, basis, span).await?;
    // Exactly the ledgers that coverage speaks of, though newer ones may have landed since.
    let summed = span.closed(call.snapshot.stored);
    let [first, last] = summed.map_or([1, 0], ends);
    let query = sqlx::query_as(sql).bind(asset.to_string()).bind(first).bind(last);
    let (net_change, minted, burned, clawed_back): (String, _, _, _) =
        call.api.database.one(query).await?;

    let name = asset_name(&call, asset).await?;
    let is_native = asset_key("native", &call.snapshot.network()) == Ok(asset);
    // Holdings see every balance only of a classic asset.
    let has_baseline = summed.is_some_and(|it| it.first() <= FIRST_EXPORTED)
        && !is_native
        && (name.is_some() || !of_holdings);
    let total = (has_baseline && coverage.complete).then(|| net_change.clone());
    let asset = asset.to_string();
    Ok(Supply { asset, name, net_change, total, minted, burned, clawed_back, coverage })
}
