use stellar_xdr::ScVal;

use super::{EXCHANGE_TABLES, derive, swap};
use crate::{
    ContractId,
    decoder::{
        DecodeError, Decoder, EVENTS, Event, Needs, Operation, Output, Scope, Source, value,
    },
    registry::Member,
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { changes: Scope::Calls, ..EVENTS },
    // Entry changes only suggest which tokens to try on a pair's address.
    holds_without_changes: |_| true,
    tables: EXCHANGE_TABLES,
    decoder: || Box::new(Soroswap),
    ..source!(
        "soroswap", version 1, Derivation,
        "Soroswap's constant-product pairs. A swap is a trade if exactly one token went in and the \
         other came out. The taker is whoever received the output."
    )
};

struct Soroswap;

impl Decoder for Soroswap {
    /// A pair rewrites its instance, which holds its tokens, whenever its reserves move.
    fn derive(&self, emitter: ContractId, topic: &str, op: Operation) -> Option<Member> {
        let storage = (topic == "SoroswapPair").then(|| op.instance(emitter))??;
        let token =
            |key| value::contract(&storage.iter().find(|it| it.key == ScVal::U32(key))?.val);
        derive::pool(op, (emitter, "pair"), [token(0)?, token(1)?], &[])
    }

    fn event(&self, event: &Event, _: Operation, out: &mut Output) -> Result<(), DecodeError> {
        out.record(event);
        if event.kind() != "swap" {
            return Ok(());
        }
        let (fields, [token_0, token_1]) = (event.fields()?, swap::tokens(event)?);
        let (in_0, in_1) = (fields.amount("amount_0_in")?, fields.amount("amount_1_in")?);
        let (out_0, out_1) = (fields.amount("amount_0_out")?, fields.amount("amount_1_out")?);
        let taker = fields.address("to")?;
        if in_1.is_zero() && out_0.is_zero() {
            swap::trade(event, taker, (token_0, in_0), (token_1, out_1), out);
        } else if in_0.is_zero() && out_1.is_zero() {
            swap::trade(event, taker, (token_1, in_1), (token_0, out_0), out);
        }
        Ok(())
    }
}
