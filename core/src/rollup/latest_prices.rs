use std::collections::BTreeMap;

use crate::{Timestamp, table::Record};

/// Of each feed's rows in `oracle_updates`, the one published last, and of those the last on chain.
#[derive(Clone, Debug, Default)]
pub struct LatestPrices(BTreeMap<[Option<String>; 4], Record>);

impl LatestPrices {
    /// The columns that tell feeds apart.
    pub const FEED: [&str; 4] = ["source", "contract", "asset", "quote"];

    /// Takes a row of `oracle_updates`.
    pub fn add(&mut self, row: &Record) {
        let feed = Self::FEED.map(|column| row.text(column).map(str::to_owned));
        if self.0.get(&feed).is_none_or(|latest| recency(latest) < recency(row)) {
            self.0.insert(feed, row.clone());
        }
    }

    /// In the order of [`Self::FEED`], an unknown quote first.
    pub fn finish(self) -> Vec<Record> {
        self.0.into_values().collect()
    }
}

fn recency(row: &Record) -> (Option<Timestamp>, Option<&str>) {
    (row.text("published_at").and_then(|time| time.parse().ok()), row.text("id"))
}
