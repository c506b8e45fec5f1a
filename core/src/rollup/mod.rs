//! What the rollups must hold, written for plainness rather than speed.
//!
//! The served tier keeps its rollups with SQL of its own, and the verifier holds that to this.
//! Rows go in and come out as [`Record`](crate::table::Record)s, in any order.

mod candle;
mod candles;
mod latest_prices;
mod period;

pub use self::{
    candle::{CANDLE_COLUMNS, DUST_BELOW},
    candles::Candles,
    latest_prices::LatestPrices,
    period::Period,
};
