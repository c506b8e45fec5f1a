mod naming;
mod payload;

use ethnum::U256;

use crate::{
    decoder::{
        DecodeError, Decoder, Event, Operation, Output, Source, TimeRule, WHOLE_CALLS, value,
    },
    served::{OracleUpdate, ServedTable},
};

pub(super) const SOURCE: Source = Source {
    needs: WHOLE_CALLS,
    // Without entry changes, a price is named only where the call leaves no choice.
    holds_without_changes: |_| true,
    tables: &[ServedTable::OracleUpdates, ServedTable::ProtocolEvents],
    time_rule: Some(TIME_RULE),
    decoder: || Box::new(Redstone),
    ..source!(
        "redstone", version 1, AllowList,
        "RedStone's price adapter, from the builds that have events. The event names no feed, so \
         names come from the call, or from entry changes with evidence `uncommitted`; if they stay \
         ambiguous the event is a finding. A feed that is not known has no quote. `MXNe` is \
         published as pesos per dollar and stored as dollars per token; `redstone_update` has \
         each price as published."
    )
};

const TIME_RULE: TimeRule = TimeRule::WITHIN_A_DAY;
const DECIMALS: u32 = 8;
const INVERTED: &str = "MXNe";

const IN_DOLLARS: &[&str] = &[
    "BENJI_ETHEREUM_FUNDAMENTAL",
    "BTC",
    "CETES",
    "ETH",
    "EUROB",
    "EUROC",
    "GILTS",
    "KTB",
    "MXNe",
    "PYUSD",
    "SPXU",
    "SolvBTC",
    "TESOURO",
    "USDC",
    "USDT0",
    "USDe",
    "USST_FUNDAMENTAL",
    "USTRY",
    "XLM",
    "iBENJI_ETHEREUM_FUNDAMENTAL",
    "sUSDe",
    "savUSD_FUNDAMENTAL",
];

struct Redstone;

impl Decoder for Redstone {
    fn event(&self, event: &Event, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        if event.rows.is_empty() {
            return Ok(());
        }
        let feeds = naming::feeds(event, op, out)?;
        for (position, (fields, feed)) in event.rows.iter().zip(feeds).enumerate() {
            let feed = value::escape(&feed);
            let mut recorded = fields.json();
            recorded.insert("feed_id".into(), feed.as_str().into());
            out.record_as(event.shape.kind.clone(), event, position, recorded);

            let published = fields.read("price", value::u256)?;
            let price = if feed == INVERTED { inverse(published) } else { published };
            if price == 0 {
                continue;
            }
            let update = OracleUpdate {
                contract: event.contract(),
                quote: quote(&feed).map(str::to_owned),
                asset: feed,
                price: price.into(),
                decimals: DECIMALS,
                published_at: TIME_RULE
                    .published_at(fields.u64("package_timestamp")?, op.closed_at()),
                publisher: Some(fields.address("updater")?),
            };
            out.push(position, update);
        }
        Ok(())
    }
}

fn quote(feed: &str) -> Option<&'static str> {
    match feed {
        "EUROC/EUR" => Some("EUR"),
        "SolvBTC_FUNDAMENTAL" => Some("BTC"),
        "SolvBTC.BBN_FUNDAMENTAL" => Some("SolvBTC"),
        "earnUSDC_FUNDAMENTAL" => Some("USDC"),
        _ => (feed.ends_with("_FUNDAMENTAL/USD") || IN_DOLLARS.contains(&feed)).then_some("USD"),
    }
}

/// Rounded half up. Zero has none, and gives zero.
fn inverse(price: U256) -> U256 {
    (U256::new(10).pow(2 * DECIMALS) + price / 2).checked_div(price).unwrap_or_default()
}
