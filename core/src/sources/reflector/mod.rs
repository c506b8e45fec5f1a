use stellar_xdr::{ScMap, ScVal};

use crate::{
    decoder::{
        DecodeError, Decoder, Event, Operation, Output, Source, TimeRule, WHOLE_CALLS, value,
    },
    served::{OracleUpdate, ServedTable},
};

pub(super) const SOURCE: Source = Source {
    needs: WHOLE_CALLS,
    // An event has its prices, and the shipped list has their unit.
    holds_without_changes: |_| true,
    tables: &[ServedTable::OracleUpdates],
    time_rule: Some(TIME_RULE),
    decoder: || Box::new(Reflector),
    ..source!(
        "reflector", version 1, AllowList,
        "Reflector's three feeds: Stellar's own markets in USDC, and exchanges and currencies in \
         USD. Until March 2026 they had no events. Those prices are read from the call and named \
         by the contract's storage, so their evidence is `uncommitted`."
    )
};

const TIME_RULE: TimeRule = TimeRule::WITHIN_A_DAY;
const DECIMALS: u32 = 14;

struct Reflector;

impl Decoder for Reflector {
    fn event(&self, event: &Event, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        let storage = op.instance(event.contract()).unwrap_or_default();
        // A feed's one token in the registry is its quote.
        let listed =
            (event.emitter.tokens.first().map_or("USD".into(), ToString::to_string), DECIMALS);
        let (quote, decimals) = stored_unit(&storage).unwrap_or_else(|| listed.clone());
        let is_call = event.index.is_none();
        if is_call || quote != listed.0 || decimals != listed.1 {
            out.mark_uncommitted();
        }
        for (position, fields) in event.rows.iter().enumerate() {
            let price = fields.amount("price")?;
            if !price.is_positive() {
                continue;
            }
            let asset = if is_call {
                stored_asset(&storage, position)?
            } else {
                fields.read("asset", name)?
            };
            let update = OracleUpdate {
                contract: event.contract(),
                asset,
                quote: Some(quote.clone()),
                price,
                decimals,
                published_at: TIME_RULE.published_at(fields.u64("timestamp")?, op.closed_at()),
                publisher: None,
            };
            out.push(position, update);
        }
        Ok(())
    }
}

/// The quote and the decimals, which are settings of the contract and in no event.
fn stored_unit(storage: &ScMap) -> Option<(String, u32)> {
    let ScVal::U32(decimals) = value::entry(storage, "decimals")? else {
        return None;
    };
    Some((tagged_name(value::entry(storage, "base_asset")?)?, *decimals))
}

fn stored_asset(storage: &ScMap, position: usize) -> Result<String, DecodeError> {
    let asset = value::entry(storage, "assets").and_then(|it| value::items(it).get(position));
    asset.and_then(tagged_name).ok_or_else(|| {
        DecodeError::new(format!("the operation's entry changes do not name asset {position}"))
    })
}

fn tagged_name(asset: &ScVal) -> Option<String> {
    match value::items(asset) {
        [ScVal::Symbol(_), asset] => name(asset),
        _ => None,
    }
}

fn name(asset: &ScVal) -> Option<String> {
    matches!(asset, ScVal::Address(_) | ScVal::Symbol(_)).then(|| value::text(asset))?
}
