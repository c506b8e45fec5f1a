//! An asset's largest holders, by the last balance that is stored of each.

use ledgerproof_core::{ContractId, LedgerSeq, served::ServedTable};
use schemars::JsonSchema;
use serde::Serialize;

use super::starting_supply::FromState;
use crate::api::{
    coverage::{Basis, Coverage, Question},
    database::ends,
    list::{page_rows, paging_params},
    params::Accepts,
    problem::Result,
    route::{Call, Route},
    span::Span,
};

/// From the changes of ledgers `$2` to `$3`, and else from the state at checkpoint `$4`.
const LARGEST: &str = "SELECT holder, entry, balance::text, reason, ledger FROM ( \
        SELECT DISTINCT ON (holder, entry) * FROM ( \
            SELECT holder, entry, balance_after AS balance, reason, ledger, id FROM holdings \
            WHERE asset = $1 AND ledger BETWEEN $2 AND $3 \
            UNION ALL SELECT holder, entry, balance, reason, ledger, '' FROM state_balances \
            WHERE asset = $1 AND ledger = $4) seen \
        ORDER BY holder, entry, ledger DESC, id DESC) newest \
    WHERE balance IS DISTINCT FROM 0 ORDER BY newest.balance DESC NULLS LAST, holder LIMIT $5";

#[derive(Serialize, JsonSchema)]
struct Holders {
    /// The largest first, and then those whose balance cannot be read.
    data: Vec<Holder>,
    /// The checkpoint of the starting state that the list rests on. If null, it has only those
    /// whose balance changed in the stored ledgers.
    starting_ledger: Option<u32>,
    coverage: Coverage,
}

#[derive(Serialize, JsonSchema)]
struct Holder {
    #[serde(rename = "holder")]
    address: String,
    /// The kind of ledger entry that has the balance.
    entry: String,
    /// In smallest units.
    balance: Option<String>,
    /// Why it is null, as in `holdings`.
    reason: Option<String>,
    /// The ledger after which it had this balance.
    ledger: i64,
}

pub(super) fn route() -> Route {
    let asset = Accepts::Asset.named("asset", "A watched asset.").required();
    let [_, limit, _] = paging_params();
    let summary = "An asset's largest holders";
    Route::new("/v1/assets/{asset}/holders", summary, vec![asset, limit], holders)
}

async fn holders(call: Call) -> Result<Holders> {
    let asset: ContractId = call.params.require("asset")?;
    let span = Span::asked(&call).await?;
    let stored = span.closed(call.snapshot.stored);
    let read = async {
        let checkpoint = FromState::read(&call, asset, true, stored).await?.map(|it| it.checkpoint);
        let [first, last] = stored.map_or([1, 0], ends);
        let query = sqlx::query_as(LARGEST).bind(asset.to_string()).bind(first).bind(last);
        let query = query.bind(checkpoint.map(|LedgerSeq(ledger)| i64::from(ledger)));
        let rows = call.api.database.all(query.bind(i64::from(page_rows(&call)?))).await?;
        Ok((rows, checkpoint))
    };
    let question = Question::new(Basis::of(&[ServedTable::Holdings]), span);
    let ((rows, checkpoint), coverage) = Coverage::around(&call, question, read).await?;
    let holder = |(address, entry, balance, reason, ledger)| Holder {
        address,
        entry,
        balance,
        reason,
        ledger,
    };
    Ok(Holders {
        data: rows.into_iter().map(holder).collect(),
        starting_ledger: checkpoint.map(|it| it.0),
        coverage,
    })
}
