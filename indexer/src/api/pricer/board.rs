//! All the chain's markets of 24 hours, in the order of their dollar volume.

use std::{cmp::Reverse, collections::BTreeMap, iter::successors, sync::Arc};

use ledgerproof_core::{
    ContractId, LedgerRange,
    price::{Price, Units},
    rollup::Period,
};
use sqlx::AssertSqlSafe;

use super::{DAY, DustFloor, MARKET_TRADES, NOT_DUST, Node, Pricer, Worth};
use crate::api::{
    database::{ends, ledger},
    problem::Result,
    tokens::Token,
};

/// Sums the candles of periods `$1` that start at `$2`.
const SUMS: &str = "SELECT base, quote, source, sum(trades)::bigint, sum(base_volume)::text, \
        sum(quote_volume)::text, min(first_ledger), max(last_ledger) \
    FROM unnest($1::text[], $2::timestamptz[]) AS part(per, start), \
        LATERAL (SELECT * FROM candles WHERE starts_at = start AND period = per OFFSET 0) candle \
    WHERE source <> ALL($3) GROUP BY base, quote, source";

type Sum = (String, String, String, i64, String, String, i64, i64);
/// Its id and its amounts.
type Trade = [String; 3];

pub(in crate::api) struct Market {
    /// The quote is the side that it is valued by.
    pub(in crate::api) sides: [ContractId; 2],
    pub(in crate::api) worth: Option<Worth>,
    pub(in crate::api) dollars: Option<Units>,
    /// The busiest first.
    pub(in crate::api) venues: Vec<Tally>,
}

/// One market on one venue.
pub(in crate::api) struct Tally {
    pub(in crate::api) source: String,
    pub(in crate::api) trades: i64,
    /// In smallest units.
    pub(in crate::api) volumes: [String; 2],
    pub(in crate::api) ledgers: LedgerRange,
}

/// The first and the last trade that is not dust, each with its id.
pub(in crate::api) type Ends = Option<[(String, Price); 2]>;

impl Market {
    fn turn(&mut self) {
        self.sides.reverse();
        self.venues.iter_mut().for_each(|it| it.volumes.reverse());
    }

    fn trades(&self) -> i64 {
        self.venues.iter().map(|it| it.trades).sum()
    }
}

impl Tally {
    pub(in crate::api) fn volume(all: &[Self], side: usize, token: &Token) -> Result<Units> {
        all.iter().try_fold(Units::default(), |sum, it| Ok(sum + &token.units(&it.volumes[side])?))
    }
}

impl Pricer<'_> {
    pub(in crate::api) async fn board(&self) -> Result<Arc<[Market]>> {
        self.moment.board.get((), Box::pin(self.rank())).await
    }

    async fn rank(&self) -> Result<Arc<[Market]>> {
        let mut markets = self.sums().await?;
        let mut against_hubs = BTreeMap::<_, Units>::new();
        let mut others = Vec::new();
        for market in &mut markets {
            let [one, other] = market.sides.map(Node::Asset);
            let Some([_, quote]) = self.by_hub(one, other) else {
                others.push(market);
                continue;
            };
            if quote == one {
                market.turn();
            }
            self.value(market).await?;
            if let Some(dollars) = &market.dollars {
                *against_hubs.entry(market.sides[0]).or_default() += dollars;
            }
        }
        // Only an asset with this much can have a firm price, so the others' trades are not read.
        let floor = Units::whole(self.call.api.settings.prices.min_window_usd);
        for market in others {
            let mut sides = market.sides.map(|it| (against_hubs.get(&it), it));
            sides.sort();
            for (dollars, side) in sides.into_iter().rev() {
                if market.dollars.is_some() || dollars < Some(&floor) {
                    break;
                }
                if side == market.sides[0] {
                    market.turn();
                }
                self.value(market).await?;
            }
        }
        markets
            .sort_by_cached_key(|it| (Reverse(it.dollars.clone()), Reverse(it.trades()), it.sides));
        Ok(markets.into())
    }

    /// By its quote, if that can be done.
    async fn value(&self, market: &mut Market) -> Result<()> {
        let volume = Tally::volume(&market.venues, 1, &*self.token(market.sides[1]).await?)?;
        let worth = self.worth(Node::Asset(market.sides[1])).await?;
        (market.dollars, market.worth) =
            worth.and_then(|it| Some((it.value(&volume)?, it))).unzip();
        Ok(())
    }

    /// From whole hours where it can, and from minutes at the two ends.
    async fn sums(&self) -> Result<Vec<Market>> {
        let period = |start| {
            let is_whole =
                Period::Hour.start(start) == start && Period::Hour.end(start) <= self.end();
            if is_whole { Period::Hour } else { Period::Minute }
        };
        let starts = successors(Some(self.moment.start(DAY)), |it| Some(period(*it).end(*it)));
        let (periods, starts): (Vec<_>, Vec<_>) = starts
            .take_while(|it| *it < self.end())
            .map(|it| (period(it).name(), it.to_string()))
            .unzip();
        let query =
            sqlx::query_as(SUMS).bind(periods).bind(starts).bind(&self.moment.inputs.disabled);
        let mut markets = BTreeMap::<_, Vec<_>>::new();
        for (base, quote, source, trades, of_base, of_quote, first, last) in
            self.call.api.database.all::<Sum>(query).await?
        {
            let ledgers =
                LedgerRange::single(ledger(first)).hull(LedgerRange::single(ledger(last)));
            if let (Ok(base), Ok(quote)) = (base.parse(), quote.parse()) {
                let tally = Tally { source, trades, volumes: [of_base, of_quote], ledgers };
                markets.entry([base, quote]).or_default().push(tally);
            }
        }
        let market = |(sides, mut venues): (_, Vec<Tally>)| {
            venues.sort_by(|a, b| (b.trades, &a.source).cmp(&(a.trades, &b.source)));
            Market { sides, worth: None, dollars: None, venues }
        };
        Ok(markets.into_iter().map(market).collect())
    }

    /// For each of a market's venues. `place` is the market's on the board.
    pub(in crate::api) async fn ends(&self, place: usize, market: &Market) -> Result<Arc<[Ends]>> {
        self.moment.ends.get(place, Box::pin(self.read_ends(market))).await
    }

    async fn read_ends(&self, market: &Market) -> Result<Arc<[Ends]>> {
        let end = |order: &str| {
            format!(
                "(SELECT ARRAY[id, base_amount::text, quote_amount::text] FROM {MARKET_TRADES} trade \
                 WHERE source = market.venue AND {NOT_DUST} ORDER BY ledger {order}, id {order} LIMIT 1)"
            )
        };
        let sql = format!(
            "SELECT {}, {} FROM (SELECT *, $4::text AS base, $5::text AS quote, $6::text AS rarer, \
                 $7::numeric AS least, $8::numeric AS exempt, {} AS units \
             FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS venues(venue, low, high)) market",
            end("ASC"),
            end("DESC"),
            DustFloor::UNITS,
        );
        let [base, quote] = market.sides;
        let (of_base, of_quote) = (self.token(base).await?, self.token(quote).await?);
        let floor = DustFloor::new(market.worth.as_ref(), &of_quote);
        let venues: Vec<_> = market.venues.iter().map(|it| it.source.as_str()).collect();
        let (lows, highs): (Vec<_>, Vec<_>) =
            market.venues.iter().map(|it| <(i64, i64)>::from(ends(it.ledgers))).unzip();
        let mut query = sqlx::query_as(AssertSqlSafe(sql)).bind(venues).bind(lows).bind(highs);
        for asset in [base, quote, self.rarer(base, quote)] {
            query = query.bind(asset.to_string());
        }
        let rows: Vec<(Option<Trade>, Option<Trade>)> =
            self.call.api.database.all(query.bind(floor.least).bind(floor.exempt)).await?;
        let priced = |[id, base, quote]: Trade| {
            Some((id, Price::of(&of_quote.units(&quote).ok()?, &of_base.units(&base).ok()?)?))
        };
        Ok(rows.into_iter().map(|(first, last)| Some([priced(first?)?, priced(last?)?])).collect())
    }
}
