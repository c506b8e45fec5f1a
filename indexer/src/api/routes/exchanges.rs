//! The off-chain feed. No ledger stands behind its rows, so a page has `market` in place of `coverage`.

use axum::Json;
use ledgerproof_core::{
    Timestamp,
    rollup::Period,
    table::{Column, Record},
};
use ledgerproof_exchanges::{ExchangeStatus, MarketStatus, Pair, Venue};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use crate::api::{
    list::{
        ForwardCursor, KeyColumn, KeyType, Order, Relation, Start, Walk, decode, encode, page_rows,
    },
    openapi,
    params::{Accepts, Param},
    problem::{Problem, Result},
    route::{Call, Route},
    span::Times,
};

/// A table whose index leads with the columns that `filters` name, and goes on with `key`.
struct FeedList {
    path: &'static str,
    summary: &'static str,
    table: &'static str,
    columns: &'static [Column],
    filters: fn() -> Vec<Param>,
    /// The first is a time or a date.
    key: &'static [KeyColumn],
}

const fn text(name: &'static str) -> Column {
    Column::of::<String>(name)
}

const TRADES: FeedList = FeedList {
    path: "/v1/exchanges/trades",
    summary: "One exchange market's trades, in whole units",
    table: "exchange_trades",
    columns: &[
        text("venue"),
        text("pair"),
        text("trade_id"),
        Column::of::<Timestamp>("traded_at"),
        text("price"),
        text("amount"),
        text("side"),
    ],
    filters: market,
    key: &[
        KeyColumn::new("traded_at", KeyType::Time),
        KeyColumn::new("trade_id", KeyType::Integer),
    ],
};

const CANDLES: FeedList = FeedList {
    path: "/v1/exchanges/candles",
    summary: "One exchange market's candles, in whole units",
    table: "exchange_candles",
    columns: &[
        Column::of::<Timestamp>("starts_at"),
        text("open"),
        text("high"),
        text("low"),
        text("close"),
        Column::of::<Option<String>>("vwap"),
        text("base_volume"),
        text("quote_volume"),
        Column::of::<u32>("trades"),
    ],
    filters: || {
        let periods = Accepts::OneOf(Period::ALL.iter().map(|period| period.name()).collect());
        [market(), vec![periods.named("period", "Each candle's length.").required()]].concat()
    },
    key: &[KeyColumn::new("starts_at", KeyType::Time)],
};

const RATES: FeedList = FeedList {
    path: "/v1/exchanges/rates",
    summary: "The ECB's daily reference rates, in units of a currency for one euro",
    table: "fx_rates",
    columns: &[text("date"), text("currency"), text("rate")],
    filters: || vec![Accepts::Text.named("currency", "Such as `USD`.")],
    key: &[KeyColumn::new("date", KeyType::Date), KeyColumn::new("currency", KeyType::Text)],
};

fn market() -> Vec<Param> {
    let exchanges = Venue::ALL.iter().filter(|it| **it != Venue::Ecb).map(|it| it.name());
    vec![
        Accepts::OneOf(exchanges.collect()).named("venue", "The exchange.").required(),
        Accepts::Text.named("pair", "Such as `XLM/USD` or `XLM-USD`.").required(),
    ]
}

#[derive(Serialize)]
struct Page {
    data: Vec<Record>,
    next: Option<String>,
    market: Option<MarketStatus>,
}

pub(super) fn routes() -> Vec<Route> {
    let summary = "Each off-chain market's freshness and known gaps";
    let all = |call: Call| async move { standing(&call, None, None).await.map(Json) };
    let schema = |_: &mut SchemaGenerator| standing_schema();
    let overview = Route::described("/v1/exchanges", summary, Vec::new(), schema, all);
    [&TRADES, &CANDLES, &RATES].map(FeedList::route).into_iter().chain([overview]).collect()
}

async fn standing(call: &Call, venue: Option<&str>, pair: Option<&str>) -> Result<ExchangeStatus> {
    let database = &call.api.database;
    ExchangeStatus::read(&database.pool, venue, pair)
        .await
        .map_err(|error| database.map_error(error))
}

fn standing_schema() -> Schema {
    let markets = json_schema!({"type": "array", "items": market_schema()});
    json_schema!({"type": "object", "required": ["markets"], "properties": {"markets": markets}})
}

fn market_schema() -> Schema {
    let time = |about| json_schema!({"type": ["string", "null"], "description": about});
    json_schema!({
        "type": "object",
        "required": ["venue", "pair", "fresh", "open_gaps", "lost_gaps", "gaps"],
        "properties": {
            "venue": {"type": "string"},
            "pair": {"type": "string"},
            "wanted_since": time("What is missing from then on is a gap."),
            "newest_at": time("Of the newest trade or rate."),
            "heard_at": time("The venue's last sign of life."),
            "fresh": {"type": "boolean"},
            "problem": {"type": ["string", "null"]},
            "broken_frames": {"type": "integer"},
            "conflicts": {"type": "integer", "description": "Trades left out for having another's id."},
            "open_gaps": {"type": "integer"},
            "lost_gaps": {"type": "integer", "description": "Those that the venue cannot fill."},
            "gaps": {"type": "array", "items": {"type": "object"}, "description": "The newest 20."},
        },
    })
}

impl FeedList {
    fn route(&'static self) -> Route {
        let paging = [
            Accepts::OneOf(vec!["asc", "desc"]).named("order", "`asc` by default."),
            Accepts::Limit.named("limit", "The most rows on the page: 100 by default."),
            Accepts::Text.named("cursor", "A page's `next`. Repeat its filters."),
        ];
        let params = (self.filters)().into_iter().chain(Times::params()).chain(paging).collect();
        let schema = move |generator: &mut SchemaGenerator| {
            json_schema!({
                "type": "object",
                "required": ["data", "next", "market"],
                "properties": {
                    "data": {"type": "array", "items": openapi::row(generator, self.table, self.columns)},
                    "next": {"type": ["string", "null"], "description": "Null at the end."},
                    "market": openapi::or_null(&market_schema()),
                },
            })
        };
        Route::described(self.path, self.summary, params, schema, move |call| async move {
            self.page(&call).await.map(Json)
        })
    }

    /// The order to walk in, and where to begin.
    fn start(&self, call: &Call) -> Result<(Order, Option<Start>)> {
        let asked = Order::asked(&call.params);
        let Some(cursor) = call.params.text("cursor") else {
            return Ok((asked.unwrap_or(Order::Asc), None));
        };
        let foreign = || Problem::parameter("cursor", "it is not one of this route and order");
        let (order, start) = decode::<ForwardCursor>(cursor).ok_or_else(foreign)?.into_parts();
        if asked.is_some_and(|asked| asked != order) {
            return Err(foreign());
        }
        Ok((order, Some(start.checked(self.key).ok_or_else(foreign)?)))
    }

    async fn page(&self, call: &Call) -> Result<Page> {
        let params = &call.params;
        let venue = params.get::<Venue>("venue")?.unwrap_or(Venue::Ecb);
        let pair = params.get::<Pair>("pair")?.map(|pair| venue.canonicalize(pair).to_string());
        let filter = |Param { name, .. }| {
            let value = match name {
                "pair" => pair.clone(),
                "currency" => params.text(name).map(str::to_uppercase),
                _ => params.text(name).map(str::to_owned),
            };
            Some((name, value?))
        };
        let relation =
            Relation { key: self.key.to_vec(), ..Relation::new(self.table, self.columns, &[]) };
        let times = Times::asked(params)?;
        let (order, start) = self.start(call)?;
        let prefix = (self.filters)().into_iter().filter_map(filter).collect();
        let walk = Walk { prefix, times, start, order, ..Walk::new(&relation, page_rows(call)?) };

        let market = standing(call, Some(venue.name()), pair.as_deref()).await?.markets.pop();
        let found = walk.run(&call.api.database).await?;
        let next = found.rest.map(|start| encode(&ForwardCursor::new(order, start)));
        Ok(Page { data: found.rows, next, market })
    }
}
