use stellar_xdr::{ContractDataEntry, ScMapEntry, ScVal};

use super::{EXCHANGE_TABLES, derive, swap};
use crate::{
    ContractId,
    decoder::{
        Child, Context, DecodeError, Decoder, EVENTS, Event, Needs, Operation, Output, Scope,
        Source, value,
    },
    registry::Member,
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { changes: Scope::Calls, ..EVENTS },
    // Entry changes only suggest which tokens to try on a pair's address.
    holds_without_changes: |_| true,
    tables: EXCHANGE_TABLES,
    finds_all_children: true,
    decoder: || Box::new(Soroswap),
    ..source!(
        "soroswap", version 1, Derivation,
        "Soroswap's constant-product pairs. A swap is a trade if exactly one token went in and the \
         other came out. The taker is whoever received the output."
    )
};

/// Keys of a pair's instance.
const TOKENS: [u32; 2] = [0, 1];
const RESERVES: [u32; 2] = [2, 3];

struct Soroswap;

impl Decoder for Soroswap {
    /// A pair rewrites its instance, which holds its tokens, whenever its reserves move.
    fn derive(&self, emitter: ContractId, topic: &str, op: Operation) -> Option<Member> {
        let storage = (topic == "SoroswapPair").then(|| op.instance(emitter))??;
        pair(emitter, &storage, op.context)
    }

    fn children(&self, of: ContractId, entry: &ContractDataEntry, context: &Context) -> Vec<Child> {
        let storage = value::storage(&entry.val);
        let reserves = RESERVES.iter().map(|key| value::amount(stored(storage, *key)?)).collect();
        pair(of, storage, context).map(|member| Child { member, reserves }).into_iter().collect()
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

fn pair(contract: ContractId, storage: &[ScMapEntry], context: &Context) -> Option<Member> {
    let [first, second] = TOKENS.map(|key| value::contract(stored(storage, key)?));
    derive::pool(context, (contract, "pair"), [first?, second?], &[])
}

fn stored(storage: &[ScMapEntry], key: u32) -> Option<&ScVal> {
    storage.iter().find(|it| it.key == ScVal::U32(key)).map(|it| &it.val)
}
