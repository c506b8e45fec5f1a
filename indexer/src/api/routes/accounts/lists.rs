//! An address's lists. A page finds a few of its ledgers in the index, and reads them whole.

use std::collections::BTreeMap;

use axum::Json;
use futures::TryStreamExt;
use ledgerproof_core::{
    Amount, LedgerRange, LedgerSeq, Party, RangeSet,
    lake::{Roles, TransactionRow},
    served::ServedTable,
    statement::{AssetSummary, Gap, GapReason, Line, NoBalance, Statement},
    table::{Column, Record, Row},
};
use ledgerproof_ingest::{
    accounts::{Accounts, Found, Period},
    lake::{MentionQuery, Order},
};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;

use super::{AssetName, except_asset, fill, open, selected};
use crate::api::{
    coverage::{Coverage, Range},
    list::{LedgerPager, page_schema, paging_params},
    params::{Accepts, Param},
    problem::Result,
    route::{Call, Route},
    span::{Span, Times},
};

/// How many of an address's ledgers on each side of a statement's page may be read for balances.
const NEARBY_LEDGERS: u32 = 8;

#[derive(Serialize)]
struct Page {
    data: Vec<Record>,
    #[serde(skip_serializing_if = "Option::is_none")]
    balances: Option<Balances>,
    next: Option<String>,
    previous: Option<String>,
    coverage: Coverage,
}

/// The balances around the ledgers that a statement's page was read from.
#[derive(Default, Serialize, JsonSchema)]
struct Balances {
    /// They can have more lines than the page. On a list's only page, they are the request's.
    ledgers: Option<Range>,
    assets: Vec<AssetBalances>,
}

#[derive(Serialize, JsonSchema)]
struct AssetBalances {
    #[serde(flatten)]
    asset: AssetName,
    /// In smallest units, before the first ledger.
    opening: Option<String>,
    closing: Option<String>,
    /// Why either is null: `not_seen`, `issuer` or `filtered`.
    reason: Option<&'static str>,
    /// Whether the movements equal the change of the entries. Null if nothing tells.
    balanced: Option<bool>,
}

/// A request, and the part of it that one page reads.
struct Search {
    accounts: Accounts,
    party: Party,
    pager: LedgerPager,
    asked: Option<LedgerRange>,
    read: Option<LedgerRange>,
    has_more: bool,
    gaps: Vec<(GapReason, RangeSet)>,
}

pub(super) fn routes() -> [Route; 3] {
    let filters = || {
        let asset = Accepts::Asset.named("asset", "What moved.");
        vec![
            asset,
            except_asset(),
            Accepts::Text.named("memo", "Its text, its id, or its hash in hex."),
        ]
    };
    let rows = |name: &'static str, columns: &'static [Column]| {
        move |generator: &mut SchemaGenerator| page_schema(generator, name, columns)
    };
    let with_balances = |generator: &mut SchemaGenerator| {
        let mut schema = page_schema(generator, "statement_lines", Line::columns());
        let balances = generator.subschema_for::<Balances>();
        if let Some(fields) = schema.get_mut("properties").and_then(|it| it.as_object_mut()) {
            fields.insert("balances".into(), balances.into());
        }
        schema
    };
    [
        Route::described(
            "/v1/accounts/{address}/movements",
            "Every movement of an address's money, with nothing watched",
            params(filters()),
            rows("movements", ServedTable::Movements.columns()),
            movements,
        ),
        Route::described(
            "/v1/accounts/{address}/transactions",
            "The transactions that an address sent, paid for or acted in, or that moved its money",
            params(Vec::new()),
            rows("lake_transactions", TransactionRow::COLUMNS),
            transactions,
        ),
        Route::described(
            "/v1/accounts/{address}/statement",
            "An address's movements, each with its change and the balance after it",
            params(filters()),
            with_balances,
            statement,
        ),
    ]
}

fn params(filters: Vec<Param>) -> Vec<Param> {
    let about = "An account, muxed address, contract, pool or claimable balance.";
    let address = Accepts::Party.named("address", about).required();
    [address].into_iter().chain(filters).chain(Span::params()).chain(paging_params()).collect()
}

async fn movements(call: Call) -> Result<Json<Page>> {
    let _permit = call.api.lake_reads.acquire().await;
    let mut search = Search::new(&call, Roles::ACCOUNT).await?;
    let (_, lines) = search.statement(&call, 0).await?;
    // A token's events are its movements, whatever its entries say.
    search.gaps.retain(|(reason, _)| *reason != GapReason::UncheckedToken);
    let rows = lines.into_iter().map(|line| (line.movement.ledger, line)).collect();
    Ok(Json(search.page(rows, |line: Line| line.movement.row(line.closed_at).record())))
}

async fn statement(call: Call) -> Result<Json<Page>> {
    let _permit = call.api.lake_reads.acquire().await;
    let mut search = Search::new(&call, Roles::ACCOUNT).await?;
    let (assets, lines) = search.statement(&call, NEARBY_LEDGERS).await?;
    let mut running: BTreeMap<_, _> =
        assets.iter().map(|it| (it.asset, it.running_balance())).collect();
    let with_balance = |line: Line| {
        let balance = running.get_mut(&line.movement.asset).and_then(|it| it.after(line.change));
        (line.movement.ledger, (line, balance))
    };
    let rows = lines.into_iter().map(with_balance).collect();
    let balances = Balances {
        ledgers: search.read.map(Into::into),
        assets: assets.iter().map(Into::into).collect(),
    };
    let page = search.page(rows, |(line, balance): (Line, Option<Amount>)| line.record(balance));
    Ok(Json(Page { balances: Some(balances), ..page }))
}

async fn transactions(call: Call) -> Result<Json<Page>> {
    let _permit = call.api.lake_reads.acquire().await;
    let mut search = Search::new(&call, Roles::ANY).await?;
    let mut rows = Vec::new();
    if let Some(read) = search.read {
        let mut ledgers = search.accounts.transactions(search.party, read);
        while let Some(found) = ledgers.try_next().await? {
            match found {
                Found::Read(own) => rows.extend(own.into_iter().map(|row| (row.ledger, row))),
                Found::NotIndexed(it) => search.gaps.push((GapReason::NotIndexed, it.into())),
                Found::Unreadable(it) => {
                    search.gaps.push((GapReason::Unreadable, it.ledgers.into()));
                }
            }
        }
    }
    Ok(Json(search.page(rows, |row: TransactionRow| row.record())))
}

impl Search {
    async fn new(call: &Call, roles: Roles) -> Result<Self> {
        let party: Party = call.params.require("address")?;
        let pager = LedgerPager::asked(call)?;
        let (from, to) = Span::numbered(&call.params)?;
        let Times { since, until } = Times::asked(&call.params)?;
        let (accounts, _) = open(call).await?;
        let lake = accounts.lake();
        let asked = Period { from, to, since, until }.ledgers(lake).await?;
        let query = |range, order, limit| MentionQuery {
            address: party.address,
            roles,
            range,
            order,
            limit,
        };

        // Coverage is of the whole request, so these are told before a page comes to them.
        let mut gaps = Vec::new();
        if let Some(asked) = asked {
            let unindexed = RangeSet::from(asked).difference(&lake.indexed(asked).await?);
            gaps.push((GapReason::NotIndexed, unindexed));
            let bodiless = lake.facts().await?.index_only().within(asked);
            if let Some(span) = bodiless.span()
                && call.api.bucket.is_none()
                && !lake.mentions(query(span, Order::Ascending, 1)).await?.ledgers.is_empty()
            {
                gaps.push((GapReason::Unreadable, bodiless));
            }
        }
        let (read, has_more) = match asked.and_then(|asked| pager.remaining(asked)) {
            Some(range) => {
                let query = query(range, pager.order(), pager.max_ledgers());
                let (read, page) = accounts.search(query).await?;
                (read, page.rest.is_some())
            }
            None => (None, false),
        };
        Ok(Self { accounts, party, pager, asked, read, has_more, gaps })
    }

    async fn statement(
        &mut self,
        call: &Call,
        nearby: u32,
    ) -> Result<(Vec<AssetSummary>, Vec<Line>)> {
        let Some(read) = self.read else { return Ok((Vec::new(), Vec::new())) };
        let book = selected(call, read, &call.snapshot.network())?;
        let (Statement { assets, gaps, .. }, lines) =
            fill(book, &self.accounts, self.party.address, read, nearby).await?;
        self.gaps.extend(gaps.into_iter().map(|Gap { reason, ledgers, .. }| (reason, ledgers)));
        Ok((assets, lines))
    }

    fn page<T>(self, rows: Vec<(LedgerSeq, T)>, record: impl Fn(T) -> Record) -> Page {
        let (data, next, previous) = self.pager.page(rows, self.read, self.has_more, record);
        let coverage = Coverage::of_index(self.asked, self.gaps);
        Page { data, balances: None, next, previous, coverage }
    }
}

impl From<&AssetSummary> for AssetBalances {
    fn from(summary: &AssetSummary) -> Self {
        Self {
            asset: summary.into(),
            opening: summary.opening.map(|amount| amount.to_string()),
            closing: summary.closing.map(|amount| amount.to_string()),
            reason: summary.reason.map(NoBalance::name),
            balanced: summary.balanced,
        }
    }
}
