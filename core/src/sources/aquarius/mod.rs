mod salts;

use std::collections::BTreeSet;

use stellar_xdr::{ContractDataEntry, ContractEvent, ContractEventBody, ScMapEntry, ScVal};

use super::{EXCHANGE_TABLES, derive, swap};
use crate::{
    ContractId,
    decoder::{
        Child, Context, DecodeError, Decoder, EVENTS, Event, Needs, Operation, Output, Scope,
        Source, value,
    },
    lake::EventRow,
    registry::Member,
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { changes: Scope::Calls, ..EVENTS },
    // Entry changes only suggest which tokens to try on a pool's address.
    holds_without_changes: |_| true,
    tables: EXCHANGE_TABLES,
    listed_through: Some(63_343_398),
    decoder: || Box::new(Aquarius),
    ..source!(
        "aquarius", version 2, Derivation,
        "Aquarius's constant-product, stable and concentrated pools. On a routed swap the taker is \
         the router, whose own event names the user. Amounts are never adjusted by `fee`, whose \
         token differs between builds. Each of the router's first 2,000 pools is admitted on its \
         address, once an operation shows all its tokens. At most 32 unlisted contracts are tried \
         in a ledger."
    )
};

const POOL: &str = "pool";
const ROUTER: &str = "router";

/// Keys of a pool's instance. Each kind of pool has its own.
const TOKENS: [&str; 5] = ["TokenA", "TokenB", "Token0", "Token1", "Tokens"];
const RESERVES: [&str; 5] = ["ReserveA", "ReserveB", "Reserve0", "Reserve1", "Reserves"];

struct Aquarius;

impl Decoder for Aquarius {
    fn claimed_tokens(&self, event: &EventRow, op: Operation) -> Option<Vec<ContractId>> {
        if !op.shapes().starts_with(POOL, &event.topic) {
            return None;
        }
        let sets = [stored_tokens, named_tokens].into_iter().filter_map(|read| read(event, op));
        sets.map(Vec::from_iter).find(|tokens| tokens.len() >= 2)
    }

    fn search(&self, emitter: ContractId, tokens: &[ContractId], op: Operation) -> Option<Member> {
        pool(emitter, tokens, op.context)
    }

    fn children(&self, of: ContractId, entry: &ContractDataEntry, context: &Context) -> Vec<Child> {
        let storage = value::storage(&entry.val);
        let tokens: Vec<_> = stored(storage, TOKENS).filter_map(value::contract).collect();
        let reserves: Option<Vec<_>> = stored(storage, RESERVES).map(value::amount).collect();
        let reserves = reserves.filter(|all| all.len() == tokens.len());
        let member = (tokens.len() >= 2).then(|| pool(of, &tokens, context)).flatten();
        member.map(|member| Child { member, reserves }).into_iter().collect()
    }

    fn event(&self, event: &Event, _: Operation, out: &mut Output) -> Result<(), DecodeError> {
        out.record(event);
        let fields = event.fields()?;
        let count = |name| value::items(fields.get(name)).len();
        match event.kind() {
            "trade" => {
                let sold = swap::leg(fields, "token_in", "amount_in")?;
                let bought = swap::leg(fields, "token_out", "amount_out")?;
                if sold.1.is_negative() || bought.1.is_negative() {
                    return Err(DecodeError::new("a trade has a negative amount"));
                }
                swap::trade(event, fields.address("user")?, sold, bought, out);
            }
            "deposit_liquidity" | "withdraw_liquidity" if count("tokens") != count("amounts") => {
                return Err(DecodeError::new("the event does not have one amount for each token"));
            }
            _ => {}
        }
        Ok(())
    }
}

fn pool(contract: ContractId, tokens: &[ContractId], context: &Context) -> Option<Member> {
    let routers = context.listed.values().filter(|member| member.role == ROUTER);
    let router = routers.map(|member| member.contract).find(|router| {
        salts::of_pools(tokens)
            .any(|salt| derive::deployed(&context.network, *router, salt.0) == contract)
    })?;
    Some(derive::member((contract, POOL), router, tokens.into()))
}

/// The values under these keys, with a list's items in its place.
fn stored<'a>(storage: &'a [ScMapEntry], keys: [&'a str; 5]) -> impl Iterator<Item = &'a ScVal> {
    let found = storage.iter().filter(move |entry| {
        matches!(value::items(&entry.key), [key] if keys.iter().any(|it| value::is_text(key, it)))
    });
    found.flat_map(|entry| match &entry.val {
        ScVal::Vec(_) => value::items(&entry.val),
        single => std::slice::from_ref(single),
    })
}

/// A trade names two tokens, however many a stable pool has. Its instance has them all.
fn stored_tokens(event: &EventRow, op: Operation) -> Option<BTreeSet<ContractId>> {
    let storage = op.instance(event.contract?)?;
    Some(stored(&storage, TOKENS).filter_map(value::contract).collect())
}

fn named_tokens(event: &EventRow, op: Operation) -> Option<BTreeSet<ContractId>> {
    let (skipped, taken) = match &*event.topic {
        "trade" => (1, 2),
        "claim_fees" => (2, 2),
        "deposit_liquidity" | "withdraw_liquidity" => (1, usize::MAX),
        _ => return None,
    };
    let ContractEventBody::V0(body) = op.decode::<ContractEvent>(&event.event_xdr).ok()?.body;
    body.topics.iter().skip(skipped).take(taken).map(value::contract).collect()
}
