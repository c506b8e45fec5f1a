use super::{EXCHANGE_TABLES, derive, swap};
use crate::{
    ContractId,
    decoder::{DecodeError, Decoder, Event, Operation, Output, Source},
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
            derive::pool(op, (emitter, "pool"), tokens, &fee.to_be_bytes())
        })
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
