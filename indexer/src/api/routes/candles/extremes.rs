//! A candle's open, high, low and close, among the trades that are worth a cent.
//!
//! The stored candles go by units, because a trade's value is not known when it is written. Each
//! stores the four trades that set its prices. Where one of those is dust by value, and could hide
//! a better trade than any found so far, its shorter candles are read, and at last a minute's trades.

use std::sync::Arc;

use ledgerproof_core::{
    ContractId, Timestamp,
    price::{Price, Units},
    rollup::Period,
};
use sqlx::AssertSqlSafe;

use crate::api::{
    pricer::{DustFloor, MARKET_TRADES, NOT_DUST, Pricer, Worth},
    problem::{Problem, Result},
    route::Call,
    tokens::Token,
};

/// The candles of period `$3` from each of `$4` for the length of `$5`, of one source or of all. Each
/// trade is its id, if it has one, and its amounts.
const PARTS: &str = r#"SELECT owner, source, epoch_micros(starts_at) AS start, first_ledger, last_ledger,
        ARRAY[base_volume, quote_volume, base_volume - coalesce(vwap_base, 0),
            quote_volume - coalesce(vwap_quote, 0)]::text[] AS volumes,
        CASE WHEN open_id IS NOT NULL THEN ARRAY[open_id, open_base::text, open_quote::text,
            '', high_base::text, high_quote::text, '', low_base::text, low_quote::text,
            close_id, close_base::text, close_quote::text] END AS trades
    FROM unnest($4::timestamptz[], $6::bigint[], $7::text[]) AS asked(since, owner, venue), LATERAL (
        SELECT * FROM candles
        WHERE (base, quote, period) = (least($1 COLLATE "C", $2), greatest($1 COLLATE "C", $2), $3)
            AND starts_at >= since AND starts_at < since + $5::interval
        OFFSET 0) candle
    WHERE source = venue OR venue IS NULL AND source NOT IN (SELECT source FROM sources WHERE NOT enabled)"#;

/// A candle, and the side and price that it is valued by.
pub(super) struct Valued {
    pub(super) start: Timestamp,
    pub(super) dollars: Option<Units>,
    pub(super) by: Option<(usize, Worth)>,
}

/// The open and the close have their trades' ids.
pub(super) struct Extremes {
    pub(super) open: (String, Price),
    pub(super) high: Price,
    pub(super) low: Price,
    pub(super) close: (String, Price),
}

struct Stored {
    owner: i64,
    source: String,
    start: i64,
    first_ledger: i64,
    last_ledger: i64,
    volumes: [String; 4],
    trades: Option<[String; 12]>,
}

/// One source's candle within a candle of the page, which is its `owner`.
struct Part {
    stored: Stored,
    /// Its four trades that are dust. The others have been counted.
    dust: [Option<(String, Price)>; 4],
    /// Whether trades of too few units to be stored are worth enough to count.
    has_unstored: bool,
}

/// The best of a candle's trades so far.
#[derive(Default)]
struct Best {
    open: Option<(String, Price)>,
    high: Option<Price>,
    low: Option<Price>,
    close: Option<(String, Price)>,
}

struct Search<'a> {
    call: &'a Call,
    sides: &'a [(ContractId, Arc<Token>); 2],
    /// For each candle: the side that its floor is of, and the floor.
    floors: Vec<(usize, DustFloor)>,
    best: Vec<Best>,
}

/// `None` for a candle that has only dust.
pub(super) async fn read(
    call: &Call,
    pricer: &Pricer<'_>,
    sides: &[(ContractId, Arc<Token>); 2],
    mut period: Period,
    candles: &[Valued],
) -> Result<Vec<Option<Extremes>>> {
    let floor = |candle: &Valued| match &candle.by {
        Some((side, worth)) => (*side, DustFloor::new(Some(worth), &sides[*side].1)),
        None => (1, DustFloor::new(None, &sides[1].1)),
    };
    let floors = candles.iter().map(floor).collect();
    let mut search =
        Search { call, sides, floors, best: candles.iter().map(|_| Best::default()).collect() };
    let source = call.params.text("source").map(str::to_owned);
    let whole =
        candles.iter().zip(0..).map(|(it, owner)| (it.start.to_string(), owner, source.clone()));
    let mut parts = search.parts(period, period, whole.collect()).await?;
    for shorter in [Period::Hour, Period::Minute] {
        if shorter < period {
            let within = |Part { stored, .. }| {
                (start(&stored).to_string(), stored.owner, Some(stored.source))
            };
            parts = search.parts(shorter, period, parts.into_iter().map(within).collect()).await?;
            period = shorter;
        }
    }
    search.trades(pricer, &parts).await?;
    let whole = |Best { open, high, low, close }| {
        Some(Extremes { open: open?, high: high?, low: low?, close: close? })
    };
    Ok(search.best.into_iter().map(whole).collect())
}

impl Search<'_> {
    /// Counts the trades of the candles within each of `asked`, and gives those that may hide better.
    async fn parts(
        &mut self,
        period: Period,
        within: Period,
        asked: Vec<(String, i64, Option<String>)>,
    ) -> Result<Vec<Part>> {
        let (starts, owners, sources): (Vec<_>, Vec<_>, Vec<_>) = asked.into_iter().collect();
        let [base, quote] = self.sides.each_ref().map(|(asset, _)| asset.to_string());
        let is_turned = quote < base;
        let length = if within == Period::Day { "24 hours".into() } else { format!("1 {within}") };
        let query = sqlx::query_as(PARTS).bind(base).bind(quote).bind(period.name()).bind(starts);
        let rows =
            self.call.api.database.all(query.bind(length).bind(owners).bind(sources)).await?;
        let mut parts = Vec::new();
        for (owner, source, start, first_ledger, last_ledger, volumes, trades) in rows {
            let stored =
                Stored { owner, source, start, first_ledger, last_ledger, volumes, trades };
            parts.extend(self.count(stored, is_turned)?);
        }
        parts.retain(|part| {
            self.best.get(owner(part.stored.owner)).is_some_and(|it| it.may_lose_to(part))
        });
        Ok(parts)
    }

    /// `None` if the whole candle is worth too little to hide anything.
    fn count(&mut self, stored: Stored, is_turned: bool) -> Result<Option<Part>> {
        let at = owner(stored.owner);
        let (Some((side, floor)), Some(best)) = (self.floors.get(at), self.best.get_mut(at)) else {
            return Ok(None);
        };
        let valued = side ^ usize::from(is_turned);
        let mut dust = <[_; 4]>::default();
        for (place, [id, first, second]) in
            stored.trades.iter().flat_map(|it| it.as_chunks().0).enumerate()
        {
            // The stored high of a turned market is its low.
            let place = if is_turned { [0, 2, 1, 3][place] } else { place };
            let price = if is_turned {
                price(self.sides, second, first)
            } else {
                price(self.sides, first, second)
            }?;
            if is_at_least([first, second][valued], &floor.least) {
                best.add(id, &price);
            } else {
                dust[place] = Some((id.clone(), price));
            }
        }
        let has_unstored = is_at_least(&stored.volumes[2 + valued], &floor.exempt);
        Ok(is_at_least(&stored.volumes[valued], &floor.least).then_some(Part {
            stored,
            dust,
            has_unstored,
        }))
    }

    async fn trades(&mut self, pricer: &Pricer<'_>, minutes: &[Part]) -> Result<()> {
        let sql = format!(
            "SELECT owner, min(ARRAY[id, base_amount::text, quote_amount::text]), \
                 max(ARRAY[id, base_amount::text, quote_amount::text]), \
                 max(ARRAY[price_rank(quote_amount, base_amount), base_amount, quote_amount])::text[], \
                 min(ARRAY[price_rank(quote_amount, base_amount), base_amount, quote_amount])::text[] \
             FROM (SELECT *, $1::text AS base, $2::text AS quote, $3::text AS rarer, {} AS units \
                     FROM unnest($4::bigint[], $5::bigint[], $6::bigint[], $7::text[], $8::numeric[], $9::numeric[]) \
                         AS minutes(owner, low, high, venue, least, exempt)) market, \
                 LATERAL (SELECT * FROM {MARKET_TRADES} trade WHERE source = venue AND {NOT_DUST} OFFSET 0) kept \
             GROUP BY owner",
            DustFloor::UNITS,
        );
        // The statement's quote is the side that the floor is of.
        for side in [0, 1] {
            let of_side = |Part { stored, .. }: &Part| {
                let (_, floor) = self.floors.get(owner(stored.owner)).filter(|it| it.0 == side)?;
                let Stored { owner, first_ledger, last_ledger, source, .. } = stored;
                Some((
                    *owner,
                    *first_ledger,
                    *last_ledger,
                    source.clone(),
                    floor.least.clone(),
                    floor.exempt.clone(),
                ))
            };
            let (owners, lows, highs, venues, least, exempt): (
                Vec<_>,
                Vec<_>,
                Vec<_>,
                Vec<_>,
                Vec<_>,
                Vec<_>,
            ) = minutes.iter().filter_map(of_side).collect();
            let (base, quote) = (self.sides[1 - side].0, self.sides[side].0);
            let mut query = sqlx::query_as(AssertSqlSafe(sql.clone()));
            for asset in [base, quote, pricer.rarer(base, quote)] {
                query = query.bind(asset.to_string());
            }
            let query =
                query.bind(owners).bind(lows).bind(highs).bind(venues).bind(least).bind(exempt);
            let rows: Vec<(i64, Trade, Trade, Trade, Trade)> =
                self.call.api.database.all(query).await?;
            for (at, open, close, mut high, mut low) in rows {
                high[0].clear();
                low[0].clear();
                for [id, other, valued] in [open, close, high, low] {
                    let (base, quote) = if side == 1 { (other, valued) } else { (valued, other) };
                    let price = price(self.sides, &base, &quote)?;
                    self.best.get_mut(owner(at)).into_iter().for_each(|best| best.add(&id, &price));
                }
            }
        }
        Ok(())
    }
}

type Trade = [String; 3];

impl Best {
    /// The id is empty for a trade of which only the price is known.
    fn add(&mut self, id: &str, price: &Price) {
        self.high = self.high.take().max(Some(price.clone()));
        self.low = self.low.take().into_iter().chain([price.clone()]).min();
        if !id.is_empty() {
            let trade = (id.to_owned(), price.clone());
            self.close = self.close.take().max(Some(trade.clone()));
            self.open = self.open.take().into_iter().chain([trade]).min();
        }
    }

    /// A part's other trades lie between its stored ones, in time and in price.
    fn may_lose_to(&self, part: &Part) -> bool {
        let [open, high, low, close] = part.dust.each_ref().map(Option::as_ref);
        part.has_unstored
            || open.is_some_and(|it| self.open.as_ref().is_none_or(|best| it < best))
            || high.is_some_and(|(_, it)| self.high.as_ref().is_none_or(|best| it > best))
            || low.is_some_and(|(_, it)| self.low.as_ref().is_none_or(|best| it < best))
            || close.is_some_and(|it| self.close.as_ref().is_none_or(|best| it > best))
    }
}

fn price(sides: &[(ContractId, Arc<Token>); 2], base: &str, quote: &str) -> Result<Price> {
    Price::of(&sides[1].1.units(quote)?, &sides[0].1.units(base)?)
        .ok_or_else(|| Problem::bad_number(base))
}

/// Of two integers that are not negative, and have no leading zeros.
fn is_at_least(amount: &str, floor: &str) -> bool {
    (amount.len(), amount) >= (floor.len(), floor)
}

fn owner(stored: i64) -> usize {
    usize::try_from(stored).unwrap_or(usize::MAX)
}

fn start(stored: &Stored) -> Timestamp {
    Timestamp::from_millis((stored.start / 1_000).unsigned_abs())
}
