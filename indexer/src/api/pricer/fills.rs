//! A market's trades in one window.

use ledgerproof_core::{
    ContractId, LedgerSeq,
    price::{Fill, Units},
};
use sqlx::AssertSqlSafe;

use super::{Pricer, books::Book, time};
use crate::api::{
    database::{ends, ledger},
    problem::Result,
};

/// Of each book, the largest by their quote amounts. So no flood of dust can crowd out the others.
const MAX_FILLS: i64 = 5_000;

/// The trades of `market.base` for `market.quote`, in ledgers `market.low` to `market.high`. They are
/// found by `market.rarer`, which is one of the two: `|| ''` keeps Postgres off the other's index.
pub(in crate::api) const MARKET_TRADES: &str = "(SELECT \
        source || '' AS source, id, ledger, closed_at, evidence, tx_hash, taker, \
        CASE sold_asset WHEN market.base THEN sold_amount ELSE bought_amount END AS base_amount, \
        CASE sold_asset WHEN market.base THEN bought_amount ELSE sold_amount END AS quote_amount \
    FROM (SELECT * FROM trades WHERE sold_asset = market.rarer \
            AND bought_asset || '' = coalesce(nullif(market.base, market.rarer), market.quote) \
        UNION ALL SELECT * FROM trades WHERE bought_asset = market.rarer \
            AND sold_asset || '' = coalesce(nullif(market.base, market.rarer), market.quote)) sides \
    WHERE ledger BETWEEN market.low AND market.high AND least(sold_amount, bought_amount) > 0)";

/// Holds such a trade to a [`DustFloor`](super::DustFloor) in `market.least` and `market.exempt`.
pub(in crate::api) const NOT_DUST: &str = "quote_amount >= market.least \
    AND (least(base_amount, quote_amount) >= market.units OR quote_amount >= market.exempt)";

/// Aquarius names its router as the taker, and the router's own event names the user.
const USER: &str = "coalesce((SELECT fields->>'user' FROM protocol_events routed \
    WHERE largest.taker LIKE 'C%' AND routed.ledger = largest.ledger AND routed.tx_hash = largest.tx_hash \
        AND routed.contract || '' = largest.taker AND routed.kind || '' = 'router_swap' \
    ORDER BY routed.id || '' LIMIT 1), taker)";

const ON_EXCHANGE: &str = "SELECT venue, NULL::text, NULL::bigint, false, epoch_micros(traded_at), \
        base::text, quote::text, '0' \
    FROM exchange_trades, LATERAL (SELECT CASE WHEN $5 THEN price * amount ELSE amount END AS base, \
        CASE WHEN $5 THEN amount ELSE price * amount END AS quote) sides \
    WHERE (venue, pair) = ($1, $2) AND traded_at >= $3::timestamptz AND traded_at < $4::timestamptz \
    ORDER BY sides.quote DESC, trade_id LIMIT $6";

type Row = (String, Option<String>, Option<i64>, bool, i64, String, String, String);

#[derive(Default)]
pub(super) struct Window {
    pub(super) fills: Vec<Fill>,
    /// One for each fill.
    pub(super) places: Vec<Place>,
    /// The quote volume of the chain's trades that were too small to be read.
    pub(super) unread: Units,
}

pub(super) struct Place {
    /// A source or an exchange.
    pub(super) venue: String,
    /// On an exchange, its market.
    pub(super) pair: Option<String>,
    pub(super) ledger: Option<LedgerSeq>,
    pub(super) is_proven: bool,
}

impl Pricer<'_> {
    /// The side of a market that is in fewer trades. Its quote is the more trusted one.
    pub(in crate::api) fn rarer(&self, base: ContractId, quote: ContractId) -> ContractId {
        if base == self.moment.declared.xlm { quote } else { base }
    }

    pub(super) async fn window(&self, books: &[Book], minutes: u32) -> Result<Window> {
        let mut window = Window::default();
        for book in books {
            let rows = self.largest(book, minutes).await?;
            let pair = if let Book::Exchange { pair, .. } = book { Some(pair) } else { None };
            let mut read = Units::default();
            let mut total = Units::default();
            for (venue, taker, at, is_proven, micros, base, quote, of_all) in rows {
                let [base, quote] = book.units(&base, &quote)?;
                if !total.is_positive() {
                    [_, total] = book.units("0", &of_all)?;
                }
                read += &quote;
                window.fills.push(Fill { base, quote, at: time(micros), taker });
                window.places.push(Place {
                    venue,
                    pair: pair.cloned(),
                    ledger: at.map(ledger),
                    is_proven,
                });
            }
            window.unread += &(&total - &read).max(Units::default());
        }
        Ok(window)
    }

    async fn largest(&self, book: &Book, minutes: u32) -> Result<Vec<Row>> {
        let [since, until] = [self.moment.start(minutes), self.end()].map(|it| it.to_string());
        let query = match book {
            Book::Exchange { venue, pair, is_inverted } => {
                let query = sqlx::query_as(ON_EXCHANGE).bind(venue).bind(pair);
                query.bind(since).bind(until).bind(is_inverted).bind(MAX_FILLS)
            }
            Book::Chain([(base, _), (quote, _)]) => {
                let sql = format!(
                    "SELECT source, {USER}, ledger, evidence = 'proven', epoch_micros(closed_at), \
                         base_amount::text, quote_amount::text, total::text \
                     FROM (SELECT trade.*, sum(quote_amount) OVER () AS total \
                         FROM (SELECT $1::text AS base, $2::text AS quote, $3::text AS rarer, \
                             $4::bigint AS low, $5::bigint AS high) market, LATERAL {MARKET_TRADES} trade \
                         WHERE closed_at >= (SELECT $6::timestamptz) AND closed_at < (SELECT $7::timestamptz) \
                             AND source <> ALL($8) \
                         ORDER BY quote_amount DESC, id, source LIMIT $9) largest"
                );
                let [low, high] = self.moment.span(minutes).searched().map_or([1, 0], ends);
                let query = sqlx::query_as(AssertSqlSafe(sql))
                    .bind(base.to_string())
                    .bind(quote.to_string());
                let query = query.bind(self.rarer(*base, *quote).to_string()).bind(low).bind(high);
                query.bind(since).bind(until).bind(&self.moment.inputs.disabled).bind(MAX_FILLS)
            }
        };
        self.call.api.database.all(query).await
    }
}
