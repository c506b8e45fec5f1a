//! One market's candles: as they are stored, or in whole units and dollars.

mod extremes;
mod rates;

use std::sync::{Arc, LazyLock};

use axum::Json;
use ledgerproof_core::{
    Amount, ContractId, Timestamp,
    price::{Price, Units},
    rollup::Period,
    table::{Column, Kind, Record},
};
use schemars::json_schema;
use serde_json::Value;

use self::extremes::{Extremes, Valued};
use super::lists::{TRADES, source};
use crate::api::{
    coverage::Caveat,
    list::{Extent, Filter::Argument, List, Page, Relation, page_rows, page_schema},
    params::Accepts,
    pricer::Pricer,
    problem::{Problem, Result},
    route::{Call, Route},
    tokens::Token,
};

/// Each candle in whole units may need some of its trades read.
const MAX_WHOLE_CANDLES: u32 = 100;

/// What `market_candles` gives. Its prices are decimals, and null if every trade was dust.
const STORED: &[Column] = &[
    Column::of::<Timestamp>("starts_at"),
    decimal("open"),
    decimal("high"),
    decimal("low"),
    decimal("close"),
    decimal("vwap"),
    Column::of::<Amount>("base_volume"),
    Column::of::<Amount>("quote_volume"),
    Column::of::<u32>("trades"),
    Column::of::<u32>("first_ledger"),
    Column::of::<u32>("last_ledger"),
];

/// The same with volumes that are decimals, and their value.
static WHOLE: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let whole =
        |it: &Column| if it.kind == Kind::Amount { Column::of::<String>(it.name) } else { *it };
    STORED.iter().map(whole).chain([decimal("usd_volume")]).collect()
});

const fn decimal(name: &'static str) -> Column {
    Column::of::<Option<String>>(name)
}

/// The rows that `market_candles` merges.
const MARKET_ROWS: &str = r#"FROM candles
    WHERE base = least($1 COLLATE "C", $2) AND quote = greatest($1 COLLATE "C", $2) AND period = $3
    AND (source = $4 OR $4 IS NULL AND source NOT IN (SELECT source FROM sources WHERE NOT enabled))"#;

pub(super) fn route() -> Route {
    let list = Arc::new(list());
    let units = "`whole` gives whole units and `usd_volume`, lets no trade under a cent set a price, \
                 and has at most 100 candles on a page. `smallest` by default.";
    let mut params = list.params();
    params.push(Accepts::OneOf(vec!["smallest", "whole"]).named("units", units));
    let schema = |generator: &mut _| {
        let pages = [("market_candles", STORED), ("whole_candles", WHOLE.as_slice())];
        json_schema!({"anyOf": pages.map(|(name, columns)| page_schema(generator, name, columns))})
    };
    Route::described(list.path, list.summary, params, schema, move |call| {
        let list = list.clone();
        async move { page(&list, &call).await.map(Json) }
    })
}

fn list() -> List {
    let periods = Accepts::OneOf(Period::ALL.iter().map(|period| period.name()).collect());
    List {
        path: "/v1/candles",
        summary: "One market's candles, in the quote for one of the base",
        relation: Relation {
            grouped_from: Some(MARKET_ROWS),
            ..Relation::new("market_candles", STORED, &["starts_at"])
        },
        filters: vec![
            Argument(Accepts::Asset.named("base", "The asset that is priced.").required()),
            Argument(Accepts::Asset.named("quote", "The asset that it is priced in.").required()),
            Argument(periods.named("period", "Each candle's length.").required()),
            Argument(source()),
        ],
        extent: Extent::Times,
        basis: TRADES.of_enabled_sources().with(Caveat::DIRTY_CANDLES),
    }
}

async fn page(list: &List, call: &Call) -> Result<Page> {
    if call.params.text("units") != Some("whole") {
        return list.page(call, page_rows(call)?).await;
    }
    let pricer = Pricer::asked(call).await?;
    let sides = [side(call, "base").await?, side(call, "quote").await?];
    let period = call.params.text("period").and_then(Period::named).unwrap_or(Period::Day);
    let mut page = list.page(call, page_rows(call)?.min(MAX_WHOLE_CANDLES)).await?;

    let read = |row: &Record| {
        let volume = |at: usize, column| sides[at].1.units(row.text(column).unwrap_or_default());
        let start = row.text("starts_at").unwrap_or_default();
        let start = start.parse().map_err(|_| Problem::bad_number(start))?;
        Ok((start, [volume(0, "base_volume")?, volume(1, "quote_volume")?]))
    };
    let candles: Vec<(Timestamp, [Units; 2])> =
        page.data.iter().map(read).collect::<Result<_>>()?;
    let valued = rates::value(call, &pricer, [sides[0].0, sides[1].0], period, &candles).await?;
    let extremes = extremes::read(call, &pricer, &sides, period, &valued).await?;
    for (((row, (_, volumes)), valued), extremes) in
        page.data.iter_mut().zip(&candles).zip(&valued).zip(&extremes)
    {
        *row = whole(row, volumes, valued, extremes.as_ref());
    }
    Ok(page)
}

async fn side(call: &Call, name: &str) -> Result<(ContractId, Arc<Token>)> {
    let asset = call.params.require(name)?;
    let token = Token::newest(call, &[asset], &call.params.classic(name)).await?.pop();
    let why = "its decimals are not known: give them under [tokens], or ask for `units=smallest`";
    Ok((
        asset,
        token.filter(|it| it.decimals.is_some()).ok_or_else(|| Problem::parameter(name, why))?,
    ))
}

fn whole(
    stored: &Record,
    [base, quote]: &[Units; 2],
    valued: &Valued,
    prices: Option<&Extremes>,
) -> Record {
    let price = |price: Option<&Price>| Value::from(price.map(Price::to_string));
    let cell = |column: &Column| match column.name {
        "open" => price(prices.map(|it| &it.open.1)),
        "high" => price(prices.map(|it| &it.high)),
        "low" => price(prices.map(|it| &it.low)),
        "close" => price(prices.map(|it| &it.close.1)),
        "vwap" => price(prices.and(Price::of(quote, base)).as_ref()),
        "base_volume" => base.to_string().into(),
        "quote_volume" => quote.to_string().into(),
        "usd_volume" => valued.dollars.as_ref().map(Units::to_dollars).into(),
        other => stored.get(other).clone(),
    };
    Record::new(&WHOLE, WHOLE.iter().map(cell).collect())
}
