//! Trades of Binance, Kraken, Coinbase and Bitstamp, and the ECB's reference rates.
//!
//! `model` is pure: what each venue's messages mean, and which of its trades they prove complete.
//! `feed` has the sockets, the requests and the store. No ledger stands behind these rows, so
//! nothing here takes part in the digest or the verdict.

mod error;
mod feed;
mod model;

pub use self::{
    error::Error,
    feed::{
        Decoded, ExchangeFeed, ExchangeSettings, ExchangeStatus, KnownGap, MarketStatus, decode,
        status,
    },
    model::{Decimal, Pair, Rate, Side, Trade, Unreadable, Venue},
};
