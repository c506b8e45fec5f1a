//! The off-chain feed. No ledger stands behind its rows, so a page has `market` in place of `coverage`.

use axum::Json;
use ledgerproof_core::{
    Timestamp,
    rollup::Period,
    table::{Column, Record},
};
use ledgerproof_exchanges::{Market, Pair, Standing, Venue};
use ledgerproof_services::{read_record, select_list};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use sqlx::QueryBuilder;

use crate::api::{
    list::{decode, encode},
    openapi,
    params::{Accepts, Param},
    problem::{Problem, Result},
    route::{Call, Route},
    span::Times,
};

const DEFAULT_PAGE_ROWS: u32 = 100;

/// A table whose index leads with the columns that `filters` name, and goes on with `key`.
struct Listing {
    path: &'static str,
    summary: &'static str,
    table: &'static str,
    columns: &'static [Column],
    filters: fn() -> Vec<Param>,
    /// Each column and its SQL type. The first is a time.
    key: &'static [(&'static str, &'static str)],
}

const fn text(name: &'static str) -> Column {
    Column::of::<String>(name)
}

const TRADES: Listing = Listing {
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
    key: &[("traded_at", "timestamptz"), ("trade_id", "bigint")],
};

const CANDLES: Listing = Listing {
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
    key: &[("starts_at", "timestamptz")],
};

const RATES: Listing = Listing {
    path: "/v1/exchanges/rates",
    summary: "The ECB's daily reference rates, in units of a currency for one euro",
    table: "fx_rates",
    columns: &[text("date"), text("currency"), text("rate")],
    filters: || vec![Accepts::Text.named("currency", "Such as `USD`.")],
    key: &[("date", "date"), ("currency", "text")],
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
    market: Option<Market>,
}

pub(super) fn routes() -> Vec<Route> {
    let summary = "Each off-chain market's freshness and known gaps";
    let all = |call: Call| async move { standing(&call, None, None).await.map(Json) };
    let schema = |_: &mut SchemaGenerator| standing_schema();
    let overview = Route::described("/v1/exchanges", summary, Vec::new(), schema, all);
    [&TRADES, &CANDLES, &RATES].map(Listing::route).into_iter().chain([overview]).collect()
}

async fn standing(call: &Call, venue: Option<&str>, pair: Option<&str>) -> Result<Standing> {
    let database = &call.api.database;
    Standing::read(&database.pool, venue, pair).await.map_err(|error| database.map_error(error))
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

/// `None` unless Postgres can read it as that type.
fn canonicalize(text: &str, sql_type: &str) -> Option<String> {
    match sql_type {
        "timestamptz" => {
            let time = text.parse::<jiff::Timestamp>().ok();
            time.filter(|time| time.as_second() >= 0).map(|time| time.to_string())
        }
        "date" => {
            let date = text.parse::<jiff::civil::Date>().ok();
            date.filter(|date| date.year() > 0).map(|date| date.to_string())
        }
        "bigint" => text.parse::<i64>().ok().map(|number| number.to_string()),
        _ => (!text.contains('\0')).then(|| text.to_owned()),
    }
}

impl Listing {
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

    /// Whether to go from the newest, and the key that the page follows.
    fn start(&self, call: &Call) -> Result<(bool, Vec<String>)> {
        let asked = call.params.text("order").map(|order| order == "desc");
        let Some(cursor) = call.params.text("cursor") else {
            return Ok((asked.unwrap_or_default(), Vec::new()));
        };
        let checked = |(descends, key): (bool, Vec<String>)| {
            (key.len() == self.key.len() && asked.is_none_or(|it| it == descends)).then_some(())?;
            let key = key.iter().zip(self.key).map(|(text, column)| canonicalize(text, column.1));
            Some((descends, key.collect::<Option<_>>()?))
        };
        let foreign = || Problem::parameter("cursor", "it is not one of this route and order");
        decode(cursor).and_then(checked).ok_or_else(foreign)
    }

    async fn page(&self, call: &Call) -> Result<Page> {
        let (params, database) = (&call.params, &call.api.database);
        let venue = params.get::<Venue>("venue")?.unwrap_or(Venue::Ecb);
        let pair = params.get::<Pair>("pair")?.map(|pair| venue.canonicalize(pair).to_string());
        let (times, (descends, after)) = (Times::asked(params)?, self.start(call)?);
        let default = DEFAULT_PAGE_ROWS.min(call.api.settings.max_page_rows);
        let limit = params.get::<u32>("limit")?.unwrap_or(default);
        let market = standing(call, Some(venue.name()), pair.as_deref()).await?.markets.pop();

        let mut sql = QueryBuilder::<sqlx::Postgres>::new("SELECT ");
        sql.push(format_args!("{} FROM {} WHERE true", select_list(self.columns), self.table));
        for Param { name, .. } in (self.filters)() {
            let value = match name {
                "pair" => pair.clone(),
                "currency" => params.text(name).map(str::to_uppercase),
                _ => params.text(name).map(str::to_owned),
            };
            if let Some(value) = value {
                sql.push(format_args!(" AND {name} = ")).push_bind(value);
            }
        }
        // The last millisecond asked for includes its microseconds.
        let until = times.until.map(|it| Timestamp::from_millis(it.millis().unsigned_abs() + 1));
        for (operator, time) in [(">=", times.since), ("<", until)] {
            if let Some((time, (column, _))) = time.zip(self.key.first()) {
                sql.push(format_args!(" AND {column} {operator} "));
                sql.push_bind(time.to_string()).push("::timestamptz");
            }
        }
        let names = || self.key.iter().map(|(name, _)| *name);
        let (onward, direction) = if descends { ("<", " DESC") } else { (">", "") };
        for (index, (value, (_, sql_type))) in after.iter().zip(self.key).enumerate() {
            let opening = format!(" AND ({}) {onward} (", names().collect::<Vec<_>>().join(", "));
            sql.push(if index == 0 { opening.as_str() } else { ", " });
            sql.push_bind(value.clone()).push(format_args!("::{sql_type}"));
        }
        sql.push(if after.is_empty() { "" } else { ")" });
        let ordering: Vec<_> = names().map(|name| format!("{name}{direction}")).collect();
        sql.push(format_args!(" ORDER BY {} LIMIT ", ordering.join(", ")));
        sql.push_bind(i64::from(limit) + 1);

        let rows = database.rows(sql.build()).await?;
        let data = rows.iter().take(limit as usize).map(|row| read_record(self.columns, row));
        let data = data.collect::<sqlx::Result<Vec<_>>>().map_err(|it| database.map_error(it))?;
        let next = data.last().filter(|_| rows.len() > data.len()).map(|last| {
            encode(&(descends, names().map(|name| last.get(name)).collect::<Vec<_>>()))
        });
        Ok(Page { data, next, market })
    }
}
