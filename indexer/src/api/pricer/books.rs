//! Where two things are traded for each other, and how busily, as the minute candles show it.

use std::{collections::BTreeSet, sync::Arc};

use ledgerproof_core::{
    ContractId,
    price::{Currency, Units},
};

use super::{DAY, MINUTE_MILLIS, Node, Pricer, WINDOWS, time};
use crate::api::{
    problem::{Problem, Result},
    tokens::Token,
};

/// A market that traded in fewer minutes of the day, or within fewer, has no firm price.
const MIN_ACTIVE_MINUTES: usize = 20;
const MIN_SPAN_MINUTES: i64 = 6 * 60;
/// Routes go through this many of an asset's markets, beside those with dollars and XLM.
const MAX_PARTNERS: i64 = 8;

const ON_CHAIN: &str = "SELECT epoch_micros(starts_at), sum(base_volume)::text, sum(quote_volume)::text \
    FROM candles WHERE (base, quote, period) = ($1, $2, 'minute') AND source <> ALL($5) \
        AND starts_at >= $3::timestamptz AND starts_at < $4::timestamptz \
    GROUP BY starts_at";

const ON_EXCHANGE: &str = "SELECT epoch_micros(starts_at), base_volume::text, quote_volume::text \
    FROM exchange_candles WHERE (venue, pair, period) = ($1, $2, 'minute') \
        AND starts_at >= $3::timestamptz AND starts_at < $4::timestamptz";

/// By the asset's own volume. An hour that is still open shows a market, and adds nothing to its rank.
const PARTNERS: &str = "SELECT partner FROM ( \
        SELECT quote AS partner, base_volume AS volume, starts_at, first_ledger, source \
        FROM candles WHERE base = $1 AND period = 'hour' \
        UNION ALL SELECT base, quote_volume, starts_at, first_ledger, source \
        FROM candles WHERE quote = $1 AND period = 'hour') hours \
    WHERE starts_at >= $2::timestamptz AND starts_at < $3::timestamptz \
        AND first_ledger <= $4 AND source <> ALL($5) \
    GROUP BY partner \
    ORDER BY sum(volume) FILTER (WHERE starts_at + interval '1 hour' <= $3::timestamptz) \
        DESC NULLS LAST, partner \
    LIMIT $6";

/// One place in which a base is traded for a quote.
pub(super) enum Book {
    /// All the chain's venues.
    Chain([(ContractId, Arc<Token>); 2]),
    Exchange {
        venue: String,
        pair: String,
        is_inverted: bool,
    },
}

/// A market's last 24 hours, outliers and all.
pub(super) struct Activity {
    sides: [Node; 2],
    /// For each of the windows, the volume of each side.
    volumes: [[Units; 2]; WINDOWS.len()],
    /// Whether it traded in enough minutes, over enough hours.
    pub(super) is_steady: bool,
}

impl Activity {
    pub(super) fn volume(&self, side: Node, minutes: u32) -> &Units {
        let window = WINDOWS.iter().position(|it| *it == minutes).unwrap_or(WINDOWS.len() - 1);
        &self.volumes[window][usize::from(side == self.sides[1])]
    }
}

impl Pricer<'_> {
    /// The chain's assets that count as this side.
    pub(super) fn assets(&self, node: Node) -> BTreeSet<ContractId> {
        let declared = &self.moment.declared;
        match node {
            Node::Asset(asset) => [asset].into(),
            Node::Currency(_) => BTreeSet::new(),
            Node::Pegged(currency) => {
                let coins =
                    currency.stablecoins().iter().filter_map(|it| declared.tickers.get(*it));
                // Which assets are dollars is declared on its own.
                if currency == Currency::Usd {
                    declared.dollars.iter().copied().collect()
                } else {
                    coins.copied().collect()
                }
            }
        }
    }

    /// What exchanges and oracles call this side.
    pub(super) fn tickers(&self, node: Node) -> Vec<&str> {
        let assets = self.assets(node);
        let declared = self.moment.declared.tickers.iter().filter(|(_, it)| assets.contains(it));
        let mut tickers: Vec<_> = declared.map(|(ticker, _)| ticker.as_str()).collect();
        if let Node::Currency(currency) | Node::Pegged(currency) = node {
            tickers.push(currency.name());
        }
        if let Node::Pegged(currency) = node {
            tickers.extend(currency.stablecoins());
        }
        tickers
    }

    /// Whether one side is, or is part of, the other.
    pub(in crate::api) fn overlap(&self, one: Node, other: Node) -> bool {
        let theirs = self.tickers(other);
        !self.assets(one).is_disjoint(&self.assets(other))
            || self.tickers(one).iter().any(|it| theirs.contains(it))
    }

    pub(super) async fn books(&self, sides: [Node; 2]) -> Result<Vec<Book>> {
        let mut books = Vec::new();
        if self.overlap(sides[0], sides[1]) {
            return Ok(books);
        }
        for base in self.assets(sides[0]) {
            for quote in self.assets(sides[1]) {
                let tokens = [(base, self.token(base).await?), (quote, self.token(quote).await?)];
                books.push(Book::Chain(tokens));
            }
        }
        let [bases, quotes] = sides.map(|side| self.tickers(side));
        let has = |all: &[&str], ticker: &str| all.iter().any(|it| it.eq_ignore_ascii_case(ticker));
        for market in &self.moment.inputs.exchanges {
            if let [venue, pair, _] = market.split(' ').collect::<Vec<_>>()[..]
                && let Some((base, quote)) = pair.split_once('/')
            {
                let is_inverted = has(&bases, quote) && has(&quotes, base);
                if is_inverted || (has(&bases, base) && has(&quotes, quote)) {
                    books.push(Book::Exchange {
                        venue: venue.into(),
                        pair: pair.into(),
                        is_inverted,
                    });
                }
            }
        }
        Ok(books)
    }

    /// `None` if the two were not traded for each other.
    pub(super) async fn activity(&self, one: Node, other: Node) -> Result<Option<Arc<Activity>>> {
        let sides = [one.min(other), one.max(other)];
        self.moment.activity.get(sides, Box::pin(self.read_activity(sides))).await
    }

    async fn read_activity(&self, sides: [Node; 2]) -> Result<Option<Arc<Activity>>> {
        let mut volumes = <[[Units; 2]; WINDOWS.len()]>::default();
        let mut ages = BTreeSet::new();
        for book in self.books(sides).await? {
            for (micros, amounts) in self.minutes(&book).await? {
                let age = (self.end().millis() - time(micros).millis()) / MINUTE_MILLIS;
                ages.insert(age);
                for (sums, _) in volumes.iter_mut().zip(WINDOWS).filter(|it| age <= it.1.into()) {
                    sums.iter_mut().zip(&amounts).for_each(|(sum, amount)| *sum += amount);
                }
            }
        }
        Ok(ages.first().zip(ages.last()).map(|(newest, oldest)| {
            let is_steady = ages.len() >= MIN_ACTIVE_MINUTES && oldest - newest >= MIN_SPAN_MINUTES;
            Arc::new(Activity { sides, volumes, is_steady })
        }))
    }

    /// Each minute's start, and its volumes of the book's base and quote.
    async fn minutes(&self, book: &Book) -> Result<Vec<(i64, [Units; 2])>> {
        let (sql, key, is_inverted) = match book {
            Book::Chain(sides) => {
                let [base, quote] = sides.each_ref().map(|(asset, _)| asset.to_string());
                if base < quote {
                    (ON_CHAIN, [base, quote], false)
                } else {
                    (ON_CHAIN, [quote, base], true)
                }
            }
            Book::Exchange { venue, pair, is_inverted } => {
                (ON_EXCHANGE, [venue.clone(), pair.clone()], *is_inverted)
            }
        };
        let query = sqlx::query_as(sql).bind(&key[0]).bind(&key[1]);
        let query = query.bind(self.moment.start(DAY).to_string()).bind(self.end().to_string());
        let rows = self.call.api.database.all(query.bind(&self.moment.inputs.disabled)).await?;
        let read = |(micros, first, second): (i64, String, String)| {
            let (base, quote) = if is_inverted { (second, first) } else { (first, second) };
            Ok((micros, book.units(&base, &quote)?))
        };
        rows.into_iter().map(read).collect()
    }

    /// What an asset was most traded against.
    pub(super) async fn partners(&self, asset: ContractId) -> Result<Vec<Node>> {
        let read = async {
            let query = sqlx::query_as(PARTNERS).bind(asset.to_string());
            let query = query.bind(self.moment.start(DAY).to_string()).bind(self.end().to_string());
            let query = query.bind(i64::from(self.moment.last_ledger().0));
            let query = query.bind(&self.moment.inputs.disabled).bind(MAX_PARTNERS);
            let rows: Vec<(String,)> = self.call.api.database.all(query).await?;
            let partners: Vec<_> = rows.iter().filter_map(|(it,)| it.parse().ok()).collect();
            self.tokens(&partners).await?;
            Ok(partners.into_iter().map(Node::Asset).collect())
        };
        self.moment.partners.get(asset, Box::pin(read)).await
    }
}

impl Book {
    /// Takes stored amounts of its base and its quote.
    pub(super) fn units(&self, base: &str, quote: &str) -> Result<[Units; 2]> {
        let whole = |text| Units::from_decimal(text).ok_or_else(|| Problem::bad_number(text));
        Ok(match self {
            Self::Chain([(_, of_base), (_, of_quote)]) => {
                [of_base.units(base)?, of_quote.units(quote)?]
            }
            Self::Exchange { .. } => [whole(base)?, whole(quote)?],
        })
    }
}
