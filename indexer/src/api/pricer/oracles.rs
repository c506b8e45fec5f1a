//! What oracles said of an asset. It is shown beside a price, and never enters one.

use std::sync::Arc;

use ledgerproof_core::{ContractId, Timestamp, price::Price};

use super::{DAY, DOLLARS, Node, Pricer, time};
use crate::api::problem::Result;

/// Each feed's last update of the 24 hours that was on chain by their end.
const FEEDS: &str = "SELECT feed.source, feed.contract, feed.quote, last.* FROM latest_prices feed, \
    LATERAL (SELECT price::text, decimals, epoch_micros(published_at), ledger, evidence = 'proven' \
        FROM oracle_updates it \
        WHERE (it.contract, it.asset) = (feed.contract, feed.asset) \
            AND (it.source || '', it.quote) = (feed.source, feed.quote) \
            AND published_at BETWEEN $2::timestamptz AND $3::timestamptz \
            AND closed_at < $3::timestamptz \
        ORDER BY published_at DESC, id DESC LIMIT 1) last \
    WHERE feed.asset = ANY($1) AND feed.source <> ALL($4) \
    ORDER BY feed.source, feed.contract, feed.asset, feed.quote";

type Row = (String, String, String, String, i64, i64, i64, bool);

pub(in crate::api) struct Feed {
    pub(in crate::api) source: String,
    pub(in crate::api) contract: String,
    /// An asset's key or a ticker.
    pub(in crate::api) quote: String,
    pub(in crate::api) price: Price,
    pub(in crate::api) published_at: Timestamp,
    pub(in crate::api) ledger: i64,
    pub(in crate::api) is_proven: bool,
}

impl Pricer<'_> {
    pub(in crate::api) async fn feeds(&self, asset: ContractId) -> Result<Arc<[Feed]>> {
        let read = async {
            let query = sqlx::query_as(FEEDS).bind(self.names(Node::Asset(asset)));
            let query = query.bind(self.moment.start(DAY).to_string()).bind(self.end().to_string());
            let rows: Vec<Row> =
                self.call.api.database.all(query.bind(&self.moment.inputs.disabled)).await?;
            Ok(rows.into_iter().filter_map(Feed::read).collect())
        };
        self.moment.feeds.get(asset, Box::pin(read)).await
    }

    /// The quotes of the feeds that can be compared with a price in this one. A dollar is compared
    /// with any other, since that is where a lost peg shows.
    pub(in crate::api) fn comparable_quotes(&self, quote: Node) -> Vec<String> {
        if self.is_dollar(quote) { self.names(DOLLARS) } else { self.names(quote) }
    }

    fn names(&self, node: Node) -> Vec<String> {
        let keys = self.assets(node).into_iter().map(|it| it.to_string());
        keys.chain(self.tickers(node).into_iter().map(str::to_owned)).collect()
    }
}

impl Feed {
    fn read(
        (source, contract, quote, price, decimals, micros, ledger, is_proven): Row,
    ) -> Option<Self> {
        let price = Price::from_scaled(&price, decimals.try_into().ok()?)?;
        Some(Self { source, contract, quote, price, published_at: time(micros), ledger, is_proven })
    }
}
