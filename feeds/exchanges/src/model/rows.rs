use std::fmt::Display;

use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize, Serializer};

use super::{Decimal, Pair, TradePosition, Venue};

/// What the taker did with the base asset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[serde(alias = "b")]
    Buy,
    #[serde(alias = "s")]
    Sell,
}

impl Side {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Buy => "buy",
            Self::Sell => "sell",
        }
    }
}

/// Its identity is `(venue, pair, trade_id)`: a socket and REST may give it different times.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trade {
    pub venue: Venue,
    pub pair: Pair,
    #[serde(serialize_with = "as_text")]
    pub trade_id: i64,
    #[serde(serialize_with = "as_text")]
    pub traded_at: Timestamp,
    /// Whole units of the quote asset for one of the base.
    pub price: Decimal,
    /// Whole units of the base asset.
    pub amount: Decimal,
    pub side: Side,
}

impl Trade {
    /// A trade that the venue has withdrawn. It gives no row, but its id is no gap either.
    pub(crate) fn is_void(&self) -> bool {
        self.price.is_zero()
    }

    pub(crate) fn position(&self) -> TradePosition {
        TradePosition { id: self.trade_id, at: self.traded_at }
    }
}

/// Units of a currency for one euro.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rate {
    #[serde(serialize_with = "as_text")]
    pub date: Date,
    pub currency: String,
    pub rate: Decimal,
}

fn as_text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}
