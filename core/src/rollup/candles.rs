use std::collections::BTreeMap;

use super::{
    Period,
    candle::{Candle, Market},
};
use crate::{Timestamp, table::Record};

/// Builds candles. They come out in the order in which they end, shorter periods first.
///
/// A row that cannot be read is left out: it is the finding of another check.
#[derive(Clone, Debug)]
pub struct Candles {
    periods: Vec<Period>,
    /// By end, period, start and market.
    open: BTreeMap<(Timestamp, Period, Timestamp, Market), Candle>,
}

impl Candles {
    pub fn new(periods: &[Period]) -> Self {
        Self { periods: periods.to_vec(), open: BTreeMap::new() }
    }

    /// Takes a row of `trades`.
    pub fn add_trade(&mut self, row: &Record) {
        self.add(Candle::of_trade(row));
    }

    /// Takes a row of `candles`, of a period no longer than any of these.
    pub fn add_candle(&mut self, row: &Record) {
        self.add(Candle::read(row));
    }

    /// Removes the candles that no trade at `time` or later can change.
    pub fn take_ended(&mut self, time: Timestamp) -> Vec<Record> {
        let mut ended = Vec::new();
        while let Some(first) = self.open.first_entry().filter(|first| first.key().0 <= time) {
            let ((_, period, start, market), candle) = first.remove_entry();
            ended.push(candle.record(period, start, market));
        }
        ended
    }

    pub fn finish(mut self) -> Vec<Record> {
        self.take_ended(Timestamp::from_millis(u64::MAX))
    }

    fn add(&mut self, part: Option<(Timestamp, Market, Candle)>) {
        let Some((time, market, part)) = part else { return };
        for &period in &self.periods {
            self.open
                .entry((period.end(time), period, period.start(time), market.clone()))
                .and_modify(|candle| candle.absorb(&part))
                .or_insert_with(|| part.clone());
        }
    }
}
