//! Classic pools and the venues' pools: their tokens, latest reserves and dollar value.

mod read;

use ledgerproof_core::{Address, ContractId, price::Units, served::ServedTable};
use schemars::JsonSchema;
use serde::Serialize;

use self::read::{Found, Reserves};
use super::{lists::source, markets::XlmPrice};
use crate::api::{
    coverage::{Basis, Coverage, Question},
    list::{encode, forward_params, page_rows, page_start},
    params::Accepts,
    pricer::{Node, Pricer},
    problem::Result,
    route::{Call, Route},
    span::Span,
};

const BASIS: Basis =
    Basis::of(&[ServedTable::PoolReserves, ServedTable::Trades]).of_enabled_sources();
/// A page that is filtered by asset looks at this many pools, and says where it was.
const MAX_SCANNED_POOLS: u32 = 2_000;
const CLASSIC_DECIMALS: u32 = 7;

#[derive(Serialize, JsonSchema)]
struct Pools {
    /// In the order of their addresses.
    data: Vec<Pool>,
    /// Null at the end. A short or empty page is not the end.
    next: Option<String>,
    /// The dollar values are at the prices of the minute that ended then.
    priced_at: String,
    xlm_usd: Option<XlmPrice>,
    /// A classic pool is listed once a stored ledger or a loaded state has shown it.
    coverage: Coverage,
}

#[derive(Serialize, JsonSchema)]
struct Pool {
    #[serde(rename = "pool")]
    address: String,
    /// `sdex` for a classic pool.
    source: String,
    /// Null if they are not known.
    tokens: Option<Vec<Reserve>>,
    /// `entry`, `registry`, `state`, or `trades`, which may not have shown them all.
    tokens_from: Option<&'static str>,
    /// `entry`, `event`, `state`, or `balances`, which include fees and gifts that no swap can use.
    reserves_from: Option<&'static str>,
    /// The reserves are those after this ledger.
    ledger: Option<u32>,
    /// Whether every later ledger is indexed, and none is known to have changed them.
    up_to_date: Option<bool>,
    usd_value: Option<String>,
    /// Why `usd_value` is null: `unknown_tokens`, `unknown_reserves` or `unknown_price`.
    reason: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct Reserve {
    asset: String,
    /// For showing.
    label: String,
    decimals: Option<u32>,
    /// In smallest units.
    #[serde(rename = "reserve")]
    smallest: Option<String>,
    /// The same in whole units.
    amount: Option<String>,
    /// Null unless it is a dollar, XLM, or has a firm price in either.
    usd_value: Option<String>,
}

pub(super) fn route() -> Route {
    let own = [
        Accepts::Address.named("pool", "Only this pool."),
        Accepts::Asset.named("asset", "Only pools that are known to hold it."),
        source(),
    ];
    let params = own.into_iter().chain(forward_params()).collect();
    Route::new("/v1/pools", "Pools, with their tokens, reserves and dollar value", params, pools)
}

async fn pools(call: Call) -> Result<Pools> {
    let pricer = Pricer::asked(&call).await?;
    let read = async {
        let (found, next) = page(&call).await?;
        let assets: Vec<_> = found.iter().flat_map(Found::assets).copied().collect();
        pricer.tokens(&assets).await?;
        let mut data = Vec::new();
        for found in found {
            data.push(pool(&call, &pricer, found).await?);
        }
        Ok((data, next, XlmPrice::read(&pricer).await?))
    };
    let question = Question::new(BASIS, Span::default());
    let ((data, next, xlm_usd), coverage) = Coverage::around(&call, question, read).await?;
    Ok(Pools { data, next, priced_at: pricer.end().to_string(), xlm_usd, coverage })
}

async fn page(call: &Call) -> Result<(Vec<Found>, Option<String>)> {
    let limit = page_rows(call)?;
    let asset: Option<ContractId> = call.params.get("asset")?;
    let after = page_start::<Address>(&call.params)?;
    let scanned = if asset.is_some() { MAX_SCANNED_POOLS } else { limit };
    let (mut found, mut last) = read::pools(call, after, scanned).await?;
    found.retain(|pool| asset.is_none_or(|it| pool.assets().contains(&it)));
    if found.len() > limit as usize {
        found.truncate(limit as usize);
        last = found.last().map(|it| it.pool);
    }
    Ok((found, last.map(|it| encode(&it))))
}

async fn pool(call: &Call, pricer: &Pricer<'_>, found: Found) -> Result<Pool> {
    let mut reserves = Vec::new();
    let mut total = Some(Units::default());
    for (place, &asset) in found.assets().iter().enumerate() {
        let token = pricer.token(asset).await?;
        let smallest = found.reserves.as_ref().and_then(|it| it.amounts.get(place)).cloned();
        let units = smallest.as_deref().map(|it| token.units(it)).transpose()?;
        let worth = if units.is_some() { pricer.worth(Node::Asset(asset)).await? } else { None };
        let dollars = worth.zip(units).and_then(|(worth, units)| worth.value(&units));
        total = total.zip(dollars.as_ref()).map(|(total, dollars)| total + dollars);
        // A state names no asset of a classic pool, but that it is in one shows its decimals.
        let decimals =
            token.decimals.or(found.pool.contract().is_none().then_some(CLASSIC_DECIMALS));
        let amount =
            smallest.as_deref().zip(decimals).and_then(|(it, by)| Units::from_smallest(it, by));
        reserves.push(Reserve {
            asset: asset.to_string(),
            label: token.label.clone(),
            decimals,
            smallest,
            amount: amount.as_ref().map(Units::to_string),
            usd_value: dollars.as_ref().map(Units::to_dollars),
        });
    }
    let reason = if !found.has_all_tokens {
        Some("unknown_tokens")
    } else if found.reserves.is_none() {
        Some("unknown_reserves")
    } else {
        total.is_none().then_some("unknown_price")
    };
    let is_up_to_date = |it: &Reserves| {
        let since = call.snapshot.stored.and_then(|stored| stored.after(it.ledger));
        let is_read = |source| since.is_none_or(|since| call.snapshot.is_current(source, since));
        !found.has_changed_since && found.readers().all(is_read)
    };
    Ok(Pool {
        address: found.pool.to_string(),
        tokens: found.tokens.as_ref().map(|_| reserves),
        tokens_from: found.tokens.as_ref().map(|(_, from)| *from),
        reserves_from: found.reserves.as_ref().map(|it| it.from),
        ledger: found.reserves.as_ref().map(|it| it.ledger.0),
        up_to_date: found.reserves.as_ref().map(is_up_to_date),
        usd_value: if reason.is_none() { total.as_ref().map(Units::to_dollars) } else { None },
        reason,
        source: found.source,
    })
}
