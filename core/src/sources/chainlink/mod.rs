use crate::{
    decoder::{DecodeError, Decoder, Event, Operation, Output, Source, TimeRule, value},
    served::{OracleUpdate, ServedTable},
};

pub(super) const SOURCE: Source = Source {
    tables: &[ServedTable::OracleUpdates, ServedTable::ProtocolEvents],
    time_rule: Some(TIME_RULE),
    decoder: || Box::new(Chainlink),
    ..source!(
        "chainlink", version 1, AllowList,
        "Chainlink's data feeds. An update names its feed by id alone, so names come from a list. \
         A feed that is not on it has its id as `asset` and no quote; `chainlink_feed_config_set` \
         has its description. An answer of zero or less is recorded, and is no price."
    )
};

const TIME_RULE: TimeRule = TimeRule::WITHIN_A_DAY;
const DEFAULT_DECIMALS: u32 = 18;

/// How each feed's id begins, and what it prices in dollars.
const FEEDS: [(&str, &str); 10] = [
    ("01a0b4d920", "BTC"),
    ("01d585327c", "ETH"),
    ("01962615c3", "EURC"),
    ("0142ac24bc", "FLHY"),
    ("0101199b3b", "LINK"),
    ("01a80ff216", "USDC"),
    ("016d06ebb6", "USDT"),
    ("016e06407e", "USPC"),
    ("0197aabf9c", "XAUm"),
    ("017be2f55a", "XLM"),
];

struct Chainlink;

impl Decoder for Chainlink {
    fn event(&self, event: &Event, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        out.record(event);
        if event.kind() != "feed_updated" {
            return Ok(());
        }
        let fields = event.fields()?;
        let price = fields.amount("answer")?;
        if !price.is_positive() {
            return Ok(());
        }
        let id = fields.read("feed_id", value::text)?;
        let name = FEEDS.iter().find(|(start, _)| id.starts_with(start)).map(|(_, name)| *name);
        let millis = fields.u64("timestamp")?.saturating_mul(1_000);
        let update = OracleUpdate {
            contract: event.contract(),
            decimals: decimals(&id).unwrap_or(DEFAULT_DECIMALS),
            asset: name.map_or(id, str::to_owned),
            quote: name.map(|_| "USD".to_owned()),
            price,
            published_at: TIME_RULE.published_at(millis, op.closed_at()),
            publisher: None,
        };
        out.push(0, update);
        Ok(())
    }
}

/// The eighth byte of an id, here in hex, can state the feed's scale: 0x20 plus its decimals.
fn decimals(id: &str) -> Option<u32> {
    let scale = u32::from_str_radix(id.get(14..16)?, 16).ok()?;
    (0x20..=0x60).contains(&scale).then(|| scale - 0x20)
}
