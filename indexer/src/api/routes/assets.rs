//! Assets, with their decimals, symbols and names.

use std::sync::Arc;

use ledgerproof_core::ContractId;
use schemars::JsonSchema;
use serde::Serialize;

use crate::api::{
    list::{encode, forward_params, page_rows, page_start},
    params::Accepts,
    problem::{Problem, Result},
    route::{Call, Route},
    tokens::Token,
};

/// The first `$2` after `$1`. A token has a row for each sighting, so its index is entered anew.
const KNOWN: &str = "WITH RECURSIVE seen(asset) AS (
        SELECT (SELECT min(asset) FROM tokens WHERE asset > $1)
        UNION ALL SELECT (SELECT min(asset) FROM tokens WHERE asset > seen.asset)
        FROM seen WHERE asset IS NOT NULL)
    (SELECT asset FROM seen WHERE asset IS NOT NULL LIMIT $2)
    UNION (SELECT asset FROM assets WHERE asset > $1 ORDER BY asset LIMIT $2)
    ORDER BY 1 LIMIT $2";

#[derive(Serialize, JsonSchema)]
struct Assets {
    data: Vec<Arc<Token>>,
    /// Null at the end.
    next: Option<String>,
}

pub(super) fn routes() -> [Route; 2] {
    let one = Accepts::Asset.named("asset", "`XLM`, `CODE:ISSUER` or its contract's address.");
    let some = Accepts::Assets.named("asset", "Only these, separated by commas, on one page.");
    let params = [some].into_iter().chain(forward_params()).collect();
    let about = "An asset's spellings, decimals, symbol and name";
    [
        Route::new("/v1/assets", "The assets that the stored ledgers name", params, list)
            .with_id("assets_list"),
        Route::new("/v1/assets/{asset}", about, vec![one.required()], asset),
    ]
}

async fn asset(call: Call) -> Result<Arc<Token>> {
    let found = read(&call, &[call.params.require("asset")?]).await?.pop();
    found.ok_or_else(|| Problem::not_found("no such asset"))
}

async fn list(call: Call) -> Result<Assets> {
    let asked: Vec<_> = call.params.each("asset")?;
    if !asked.is_empty() {
        return Ok(Assets { data: read(&call, &asked).await?, next: None });
    }
    let limit = page_rows(&call)?;
    let after = page_start::<ContractId>(&call.params)?.map(|it| it.to_string());
    let query = sqlx::query_as(KNOWN).bind(after.unwrap_or_default()).bind(i64::from(limit) + 1);
    let keys: Vec<(String,)> = call.api.database.all(query).await?;
    let mut keys: Vec<ContractId> = keys.iter().filter_map(|(key,)| key.parse().ok()).collect();
    let has_more = keys.len() > limit as usize;
    keys.truncate(limit as usize);
    let next = if has_more { keys.last().map(encode) } else { None };
    Ok(Assets { data: read(&call, &keys).await?, next })
}

async fn read(call: &Call, assets: &[ContractId]) -> Result<Vec<Arc<Token>>> {
    Token::newest(call, assets, &call.params.classic("asset")).await
}
