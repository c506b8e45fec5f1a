//! What each venue says, and how it is asked.

mod binance;
mod bitstamp;
mod coinbase;
pub(crate) mod ecb;
mod kraken;

use std::{fmt, str::FromStr, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Decimal, Pair, Refill, Side, Trade, Unreadable};

type Result<T> = std::result::Result<T, Unreadable>;

/// The most that any venue gives in a page.
const PAGE_TRADES: u32 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Venue {
    Binance,
    Bitstamp,
    Coinbase,
    Kraken,
    /// The European Central Bank, which has rates and no trades.
    Ecb,
}

impl Venue {
    pub const ALL: &[Self] =
        &[Self::Binance, Self::Bitstamp, Self::Coinbase, Self::Kraken, Self::Ecb];

    pub fn name(self) -> &'static str {
        match self {
            Self::Binance => "binance",
            Self::Bitstamp => "bitstamp",
            Self::Coinbase => "coinbase",
            Self::Kraken => "kraken",
            Self::Ecb => "ecb",
        }
    }

    /// The one name under which a market is stored, where the venue accepts several.
    pub fn canonicalize(self, pair: Pair) -> Pair {
        if self == Self::Kraken { kraken::canonicalize(&pair) } else { pair }
    }

    pub(crate) fn dialect(self) -> Option<&'static dyn Dialect> {
        match self {
            Self::Binance => Some(&binance::Binance),
            Self::Bitstamp => Some(&bitstamp::Bitstamp),
            Self::Coinbase => Some(&coinbase::Coinbase),
            Self::Kraken => Some(&kraken::Kraken),
            Self::Ecb => None,
        }
    }
}

impl FromStr for Venue {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|venue| venue.name().eq_ignore_ascii_case(text.trim()));
        let names = || Self::ALL.iter().map(|venue| venue.name()).collect::<Vec<_>>().join(", ");
        found.copied().ok_or_else(|| Unreadable::new(format!("the venues are {}", names())))
    }
}

impl fmt::Display for Venue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How a pair's trade ids follow one another. They always rise.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbering {
    Consecutive,
    /// A jump is suspect, and REST settles it.
    MostlyConsecutive,
    /// A jump says nothing.
    Sparse,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Paging {
    Forwards,
    Backwards,
    /// Each page ends at the present, and reaches further back than the one before.
    Widening,
}

pub(crate) struct Profile {
    pub(crate) socket: &'static str,
    pub(crate) rest: &'static str,
    /// The least time between two requests.
    pub(crate) spacing: Duration,
    /// The message that keeps a socket open, beside WebSocket pings.
    pub(crate) keep_alive: Option<&'static str>,
    /// What XLM is followed in unless pairs are named.
    pub(crate) dollar: &'static str,
    pub(crate) numbering: Numbering,
    pub(crate) paging: Paging,
}

/// How to ask a socket for some pairs.
#[derive(Default)]
pub(crate) struct Subscription {
    pub(crate) query: Option<String>,
    pub(crate) messages: Vec<String>,
    /// How many [`Frame::Subscribed`] it earns.
    pub(crate) confirmations: usize,
}

pub(crate) enum Frame {
    Trades(Vec<Trade>),
    /// The id of a pair's newest trade.
    Newest(Pair, i64),
    Subscribed,
    Error(String),
    /// The venue is about to close the socket, as a matter of routine.
    Reconnect,
    /// Understood, and of no use but as a sign of life.
    Noise,
}

pub(crate) struct TradePage {
    pub(crate) trades: Vec<Trade>,
    /// The cursor of the next page.
    pub(crate) next: Option<String>,
    /// Whether it lacks no trade that the venue still has between the gap's start and its own first.
    pub(crate) reaches_since: bool,
}

/// What a reply with a successful status can still mean.
pub(crate) enum VenueReply {
    Page(TradePage),
    Limited,
    Unavailable(String),
    Refused(String),
}

pub(crate) trait Dialect: Sync {
    fn profile(&self) -> Profile;

    fn subscription(&self, pairs: &[Pair]) -> Subscription;

    /// `known` helps to split symbols that have no separator.
    fn frame(&self, text: &str, known: &[Pair]) -> Result<Frame>;

    /// The path and query of a refill's next page.
    fn request(&self, refill: &Refill) -> String;

    /// Where pages go forwards: the cursor of a page that starts before trade `id`, if the venue
    /// has any earlier trade.
    fn cursor_before(&self, _id: i64) -> Option<String> {
        None
    }

    /// `older` is the reply's `CB-AFTER` header.
    fn reply(
        &self,
        refill: &Refill,
        body: &str,
        older: Option<&str>,
        now: Timestamp,
    ) -> Result<VenueReply>;
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    Ok(serde_json::from_str(text)?)
}

fn data<'a, T: Deserialize<'a>>(data: Option<&'a RawValue>) -> Result<T> {
    parse(data.ok_or_else(|| Unreadable::new("missing field `data`"))?.get())
}

fn unknown(what: &str, name: &str) -> Unreadable {
    Unreadable::new(format!("unknown {what} {name:?}"))
}

/// `count` units of so many microseconds each, since 1970.
fn time_of(count: &Decimal, micros_each: u32) -> Result<Timestamp> {
    let time = count.times(micros_each).and_then(|it| Timestamp::from_microsecond(it).ok());
    time.ok_or_else(|| Unreadable::new(format!("{count} is no time")))
}

/// To the microsecond, as Postgres keeps it.
fn time_in(text: &str) -> Result<Timestamp> {
    let micros = text.parse().ok().map(Timestamp::as_microsecond).filter(|micros| *micros >= 0);
    let time = micros.and_then(|micros| Timestamp::from_microsecond(micros).ok());
    time.ok_or_else(|| Unreadable::new(format!("{text:?} is no RFC 3339 time")))
}

fn id_of(id: &Decimal) -> Result<i64> {
    id.to_string().parse().map_err(|_| Unreadable::new(format!("{id} is no trade id")))
}

/// A trade's id, price and amount.
type Figures = [Decimal; 3];

fn trade(
    venue: Venue,
    pair: Pair,
    figures: Figures,
    traded_at: Timestamp,
    side: Side,
) -> Result<Trade> {
    let [id, price, amount] = figures;
    if price.is_zero() {
        return Err(Unreadable::new(format!("trade {id} has no price")));
    }
    Ok(Trade { venue, pair, trade_id: id_of(&id)?, traded_at, price, amount, side })
}
