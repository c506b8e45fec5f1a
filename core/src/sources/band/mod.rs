use stellar_xdr::{ContractDataEntry, ScVal};

use crate::{
    decoder::{
        DecodeError, Decoder, Event, Operation, Output, Source, TimeRule, WHOLE_CALLS,
        shape::Fields, value,
    },
    served::{OracleUpdate, ServedTable},
};

pub(super) const SOURCE: Source = Source {
    needs: WHOLE_CALLS,
    // Only storage shows whether a plain relay was ignored.
    holds_without_changes: |function| function == b"force_relay",
    tables: &[ServedTable::OracleUpdates],
    time_rule: Some(TIME_RULE),
    decoder: || Box::new(Band),
    ..source!(
        "band", version 1, AllowList,
        "Band's rates in USD. The contract has no events, so they are read from an operation's own \
         call, and a relay made through another contract is missed. A relayed rate gives no row \
         if the entry changes show that the contract ignored it or, where they show nothing, if \
         its time is not plausible."
    )
};

/// The contract ignores a relay that is an hour or more ahead.
const TIME_RULE: TimeRule = TimeRule { max_ahead_seconds: 3_599 };
const DECIMALS: u32 = 9;
const QUOTE: &str = "USD";

struct Band;

impl Decoder for Band {
    fn event(&self, call: &Event, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        let written: Vec<_> = op.written(call.contract()).collect();
        let is_forced = call.kind() == "force_relay";
        for (position, fields) in call.rows.iter().enumerate() {
            let millis = fields.u64("resolve_time")?.saturating_mul(1_000);
            let is_plausible = TIME_RULE.finds_plausible(millis, op.closed_at());
            let took_effect = is_forced || was_stored(fields, &written).unwrap_or(is_plausible);
            let asset = fields.read("symbol", value::text)?;
            let price = fields.amount("rate")?;
            if !took_effect || asset == QUOTE || price.is_zero() {
                continue;
            }
            let update = OracleUpdate {
                contract: call.contract(),
                asset,
                quote: Some(QUOTE.to_owned()),
                price,
                decimals: DECIMALS,
                published_at: TIME_RULE.published_at(millis, op.closed_at()),
                publisher: fields.address("from").ok().or(op.row().map(|row| row.source_account)),
            };
            out.push(position, update);
        }
        Ok(())
    }
}

/// `None` if the operation wrote no entry for the symbol. An ignored one is rewritten unchanged.
fn was_stored(rate: &Fields, written: &[(ContractDataEntry, Option<ScVal>)]) -> Option<bool> {
    let (entry, before) = written.iter().find(|(entry, _)| {
        matches!(value::items(&entry.key), [tag, symbol]
            if value::is_text(tag, "RefData") && symbol == rate.get("symbol"))
    })?;
    let ScVal::Map(Some(stored)) = &entry.val else { return None };
    Some(before.as_ref() != Some(&entry.val) && value::entry(stored, "rate")? == rate.get("rate"))
}
