//! One market's trades summed up, and how two such sums combine.

use std::{cmp::Ordering, ops::AddAssign, str::FromStr};

use num_bigint::BigInt;

use super::Period;
use crate::{
    Amount, ContractId, Timestamp,
    table::{Column, Json, Label, Record},
};

/// A trade is dust if either side is fewer smallest units than this. Rounding an amount to a whole
/// unit moves the price of any other trade by 1% at most.
pub const DUST_BELOW: u32 = 100;

/// The columns of `candles`. A sum may outgrow any one [`Amount`].
pub const CANDLE_COLUMNS: &[Column] = &[
    Column::of::<Period>("period"),
    Column::of::<Timestamp>("starts_at"),
    Column::of::<Label>("source"),
    Column::of::<ContractId>("base"),
    Column::of::<ContractId>("quote"),
    Column::of::<u32>("first_ledger"),
    Column::of::<u32>("last_ledger"),
    Column::of::<u32>("trades"),
    Column::of::<Amount>("base_volume"),
    Column::of::<Amount>("quote_volume"),
    Column::of::<Option<Amount>>("open_base"),
    Column::of::<Option<Amount>>("open_quote"),
    Column::of::<Option<Amount>>("high_base"),
    Column::of::<Option<Amount>>("high_quote"),
    Column::of::<Option<Amount>>("low_base"),
    Column::of::<Option<Amount>>("low_quote"),
    Column::of::<Option<Amount>>("close_base"),
    Column::of::<Option<Amount>>("close_quote"),
    Column::of::<Option<Amount>>("vwap_base"),
    Column::of::<Option<Amount>>("vwap_quote"),
    Column::of::<Option<String>>("open_id"),
    Column::of::<Option<String>>("close_id"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Market {
    source: String,
    base: String,
    quote: String,
}

#[derive(Clone, Debug)]
pub(super) struct Candle {
    first_ledger: u64,
    last_ledger: u64,
    trades: u64,
    volume: Amounts,
    /// `None` while every trade is dust.
    prices: Option<Prices>,
}

#[derive(Clone, Debug)]
struct Prices {
    /// With the id of the trade.
    open: (String, Amounts),
    high: Amounts,
    low: Amounts,
    close: (String, Amounts),
    vwap: Amounts,
}

/// As a price, `quote / base`.
#[derive(Clone, Debug)]
struct Amounts {
    base: BigInt,
    quote: BigInt,
}

impl Amounts {
    fn read(row: &Record, name: &str) -> Option<Self> {
        let side = |side| parsed(row, &format!("{name}_{side}"));
        Some(Self { base: side("base")?, quote: side("quote")? })
    }

    fn cmp_price(&self, other: &Self) -> Ordering {
        (&self.quote * &other.base).cmp(&(&other.quote * &self.base))
    }

    /// Takes the other's place if its price lies that way, or is the same and its trade is larger.
    fn extend(&mut self, towards: Ordering, other: &Self) {
        let price = other.cmp_price(self);
        if price == towards || (price.is_eq() && other.base > self.base) {
            self.clone_from(other);
        }
    }

    fn values(&self) -> [Json; 2] {
        [&self.base, &self.quote].map(|amount| amount.to_string().into())
    }
}

impl AddAssign<&Self> for Amounts {
    fn add_assign(&mut self, other: &Self) {
        self.base += &other.base;
        self.quote += &other.quote;
    }
}

fn parsed<T: FromStr>(row: &Record, column: &str) -> Option<T> {
    row.text(column)?.parse().ok()
}

impl Candle {
    /// A row of `trades` as a candle of its own. A trade of an asset for itself is in no market.
    pub(super) fn of_trade(row: &Record) -> Option<(Timestamp, Market, Self)> {
        let side = |asset, amount| Some((row.text(asset)?, parsed::<BigInt>(row, amount)?));
        let sold = side("sold_asset", "sold_amount")?;
        let bought = side("bought_asset", "bought_amount")?;
        let (base, quote) = match sold.0.cmp(bought.0) {
            Ordering::Less => (sold, bought),
            Ordering::Equal => return None,
            Ordering::Greater => (bought, sold),
        };
        let source = row.text("source")?.to_owned();
        let market = Market { source, base: base.0.to_owned(), quote: quote.0.to_owned() };
        let volume = Amounts { base: base.1, quote: quote.1 };
        let is_dust = *(&volume.base).min(&volume.quote) < DUST_BELOW.into();
        let id = row.text("id")?;
        let prices = (!is_dust).then(|| Prices {
            open: (id.to_owned(), volume.clone()),
            high: volume.clone(),
            low: volume.clone(),
            close: (id.to_owned(), volume.clone()),
            vwap: volume.clone(),
        });
        let ledger = row.ledger()?.0.into();
        let candle = Self { first_ledger: ledger, last_ledger: ledger, trades: 1, volume, prices };
        Some((parsed(row, "closed_at")?, market, candle))
    }

    /// A row of `candles`.
    pub(super) fn read(row: &Record) -> Option<(Timestamp, Market, Self)> {
        let text = |column| row.text(column).map(str::to_owned);
        let prices = || {
            Some(Prices {
                open: (text("open_id")?, Amounts::read(row, "open")?),
                high: Amounts::read(row, "high")?,
                low: Amounts::read(row, "low")?,
                close: (text("close_id")?, Amounts::read(row, "close")?),
                vwap: Amounts::read(row, "vwap")?,
            })
        };
        let (base, quote) = (parsed(row, "base_volume")?, parsed(row, "quote_volume")?);
        let candle = Self {
            first_ledger: row.get("first_ledger").as_u64()?,
            last_ledger: row.get("last_ledger").as_u64()?,
            trades: row.get("trades").as_u64()?,
            volume: Amounts { base, quote },
            prices: prices(),
        };
        let market = Market { source: text("source")?, base: text("base")?, quote: text("quote")? };
        Some((parsed(row, "starts_at")?, market, candle))
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.first_ledger = self.first_ledger.min(other.first_ledger);
        self.last_ledger = self.last_ledger.max(other.last_ledger);
        self.trades = self.trades.saturating_add(other.trades);
        self.volume += &other.volume;
        let (Some(prices), Some(other)) = (&mut self.prices, &other.prices) else {
            self.prices = self.prices.take().or_else(|| other.prices.clone());
            return;
        };
        if other.open.0 < prices.open.0 {
            prices.open.clone_from(&other.open);
        }
        if other.close.0 > prices.close.0 {
            prices.close.clone_from(&other.close);
        }
        prices.high.extend(Ordering::Greater, &other.high);
        prices.low.extend(Ordering::Less, &other.low);
        prices.vwap += &other.vwap;
    }

    pub(super) fn record(self, period: Period, starts_at: Timestamp, market: Market) -> Record {
        let Market { source, base, quote } = market;
        let key = [period.to_string(), starts_at.to_string(), source, base, quote];
        let mut values = Vec::from(key.map(Json::from));
        values.extend([self.first_ledger, self.last_ledger, self.trades].map(Json::from));
        values.extend(self.volume.values());
        if let Some(Prices { open, high, low, close, vwap }) = self.prices {
            values.extend([open.1, high, low, close.1, vwap].iter().flat_map(Amounts::values));
            values.extend([open.0, close.0].map(Json::from));
        }
        values.resize(CANDLE_COLUMNS.len(), Json::Null);
        Record::new(CANDLE_COLUMNS, values)
    }
}
