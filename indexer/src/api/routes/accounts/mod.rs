//! One address's balances and history. All but its trades are read through the lake's index.

mod lists;

use futures::TryStreamExt;
use ledgerproof_core::{
    Address, LedgerRange, LedgerSeq, Network,
    statement::{AssetSummary, Book, Line, NoBalance, Selection, Statement},
};
use ledgerproof_ingest::accounts::Accounts;
use schemars::JsonSchema;
use serde::Serialize;

use crate::api::{
    coverage::Coverage,
    list::{Filter, List},
    params::{Accepts, Param},
    problem::{Problem, Result},
    route::{Call, Route},
};

/// How many of an address's ledgers on each side of the one asked about may be read for balances.
const NEARBY_LEDGERS: u32 = 32;

#[derive(Serialize, JsonSchema)]
struct Account {
    address: String,
    /// The balances are those after this ledger.
    ledger: u32,
    balances: Vec<Holding>,
    /// Whether it is known to hold no other classic asset. If not, one that lay still may be missing.
    all_assets: bool,
    coverage: Coverage,
}

#[derive(Serialize, JsonSchema)]
struct Holding {
    #[serde(flatten)]
    asset: AssetName,
    /// In smallest units.
    balance: Option<String>,
    /// Why it is null: `not_seen` or `issuer`.
    reason: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct AssetName {
    asset: String,
    /// `native` or `CODE:ISSUER`. Null unless it is known to be a classic asset.
    name: Option<String>,
    decimals: Option<u8>,
}

pub(super) fn routes() -> Vec<Route> {
    let address =
        Accepts::Address.named("address", "An account, contract, pool or claimable balance.");
    let ledger =
        Accepts::Ledger.named("ledger", "After this ledger: the newest indexed by default.");
    let params = vec![address.required(), ledger, except_asset()];
    let account = Route::new("/v1/accounts/{address}", "An address's balances", params, account);
    [account, trades().into()].into_iter().chain(lists::routes()).collect()
}

fn except_asset() -> Param {
    let about = "Assets to leave out, such as tokens that a stranger sent, separated by commas.";
    Accepts::Assets.named("except_asset", about)
}

fn trades() -> List {
    let address = Accepts::Address.named("address", "The taker or the maker.").required();
    let asset = Accepts::Asset.named("asset", "On either side.");
    List {
        path: "/v1/accounts/{address}/trades",
        summary: "An address's fills on every exchange",
        filters: vec![
            Filter::Indexed(address, &["taker", "maker"]),
            Filter::Scanned(asset, &["sold_asset", "bought_asset"]),
            Filter::Scanned(super::lists::source(), &["source"]),
        ],
        ..super::lists::trades()
    }
}

async fn account(call: Call) -> Result<Account> {
    let address: Address = call.params.require("address")?;
    let (accounts, indexed) = open(&call).await?;
    let ledger: LedgerSeq = call.params.get("ledger")?.unwrap_or(indexed.last());
    let period = LedgerRange::single(ledger);
    // The balances rest on earlier ledgers, so a fault in one of those is a gap here.
    let checked = period.hull(LedgerRange::single(LedgerSeq(0)));
    let except = call.params.each("except_asset")?;
    let selection = Selection { except, ..Selection::all(address.into()) };
    let book = Book::new(selection, period, checked, &call.snapshot.network());
    let _permit = call.api.lake_reads.acquire().await;
    let (statement, _) = fill(book, &accounts, address, period, NEARBY_LEDGERS).await?;
    let balance = |it: &AssetSummary| Holding {
        asset: it.into(),
        balance: it.closing.map(|amount| amount.to_string()),
        reason: if it.closing.is_none() { it.reason.map(NoBalance::name) } else { None },
    };
    let gaps = statement.gaps.into_iter().map(|gap| (gap.reason, gap.ledgers));
    Ok(Account {
        address: address.to_string(),
        ledger: ledger.0,
        balances: statement.assets.iter().map(balance).collect(),
        all_assets: statement.all_assets,
        coverage: Coverage::of_index(Some(period), gaps),
    })
}

/// The reader of accounts, and from the first indexed ledger to the last.
async fn open(call: &Call) -> Result<(Accounts, LedgerRange)> {
    let reader = call.api.reader().await?;
    let accounts = Accounts::new(call.api.stores.pipeline(), reader, call.snapshot.network())
        .ok_or_else(|| Problem::not_found("accounts are read from the lake, and there is none"))?;
    let indexed = accounts.lake().indexed(LedgerRange::ALL).await?.span();
    Ok((accounts, indexed.ok_or_else(|| Problem::not_found("the lake's index has no ledger"))?))
}

/// Books a period that is short enough for its lines to fit in memory.
async fn fill(
    mut book: Book,
    accounts: &Accounts,
    holder: Address,
    period: LedgerRange,
    nearby: u32,
) -> Result<(Statement, Vec<Line>)> {
    let mut steps = accounts.steps(holder, period, nearby).await?;
    let mut lines = Vec::new();
    while let Some(step) = steps.try_next().await? {
        lines.extend(book.add(step));
        if book.is_settled() {
            break;
        }
    }
    Ok((book.finish(), lines))
}

/// The book of the movements that a request's parameters select.
fn selected(call: &Call, period: LedgerRange, network: &Network) -> Result<Book> {
    let params = &call.params;
    let selection = Selection {
        party: params.require("address")?,
        asset: params.get("asset")?,
        except: params.each("except_asset")?,
        memo: params.get("memo")?,
    };
    let mut book = Book::new(selection, period, period, network);
    if let Some(name) = params.classic("asset").pop() {
        book.name_asset(&name, network);
    }
    Ok(book)
}

impl From<&AssetSummary> for AssetName {
    fn from(summary: &AssetSummary) -> Self {
        Self {
            asset: summary.asset.to_string(),
            name: summary.name.as_ref().map(ToString::to_string),
            decimals: summary.decimals,
        }
    }
}
