use stellar_xdr::ContractDataEntry;

use super::{EXCHANGE_TABLES, derive, swap};
use crate::{
    ContractId,
    decoder::{Child, Context, DecodeError, Decoder, Event, Operation, Output, Source},
    registry::Member,
};

pub(super) const SOURCE: Source = Source {
    tables: EXCHANGE_TABLES,
    listed_through: Some(64_116_662),
    decoder: || Box::new(Sushiswap),
    ..source!(
        "sushiswap_v3", version 1, Derivation,
        "SushiSwap's concentrated-liquidity pools and their position manager. A swap's amounts are \
         changes to the pool's balances, and it is a trade if one rose and the other fell."
    )
};

/// The factory's fee tiers, in millionths.
const FEES: [u32; 3] = [500, 3_000, 10_000];

struct Sushiswap;

impl Decoder for Sushiswap {
    fn derive(&self, emitter: ContractId, topic: &str, op: Operation) -> Option<Member> {
        let pairs = (topic == "swap").then(|| derive::pairs_moved(op, emitter))?;
        let mut markets = pairs.into_iter().flat_map(|tokens| FEES.map(|fee| (tokens, fee)));
        markets.find_map(|(tokens, fee)| {
            derive::pool(op.context, (emitter, "pool"), tokens, &fee.to_be_bytes())
        })
    }

    fn children(&self, of: ContractId, entry: &ContractDataEntry, context: &Context) -> Vec<Child> {
        let fees = FEES.map(u32::to_be_bytes);
        derive::pools_named(context, (of, entry), &fees.each_ref().map(|fee| &fee[..]))
    }

    fn event(&self, event: &Event, _: Operation, out: &mut Output) -> Result<(), DecodeError> {
        out.record(event);
        if event.kind() != "swap" {
            return Ok(());
        }
        let (fields, [token0, token1]) = (event.fields()?, swap::tokens(event)?);
        let (first, second) =
            ((token0, fields.amount("amount0")?), (token1, fields.amount("amount1")?));
        let (sold, (token, paid)) =
            if first.1.is_positive() { (first, second) } else { (second, first) };
        if paid.is_negative() {
            swap::trade(event, fields.address("recipient")?, sold, (token, paid.abs()), out);
        }
        Ok(())
    }
}
