//! What pools hold, read from a whole ledger's entry changes.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use stellar_xdr::LedgerEntry;

use super::{Balance, Token, balances, holdings::may_hold_balance};
use crate::{
    Address, Amount, ContractId,
    decoder::{Admission, Decoder, Needs, Scope, Source, WholeLedger},
    lake::EntryChangeRow,
    served::{HeldIn, PoolReserves, ServedTable},
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { changes: Scope::All, events: Scope::Calls, ..Needs::NOTHING },
    tables: &[ServedTable::PoolReserves],
    decoder: || Box::new(Reserves),
    ..Source::new(
        ServedTable::PoolReserves.name(),
        1,
        Admission::Ledger,
        "The reserves of each classic pool that a ledger changed. Also the changed token balances \
         of any contract that emitted an event like a pool's, for the venues whose events give no \
         reserves. Such a row does not make it a pool: [`/v1/pools`](prices.md#pools) reads only \
         those of admitted contracts.",
    )
};

/// The first topics with which Aquarius, Comet, Phoenix and SushiSwap report that tokens moved.
const POOL_TOPICS: &[&str] = &[
    "POOL",
    "collect",
    "deposit_liquidity",
    "mint",
    "provide_liquidity",
    "swap",
    "trade",
    "withdraw_liquidity",
];

struct Reserves;

/// A pool's row, with the position of its first change.
struct Changed {
    position: u32,
    held: Vec<(ContractId, Amount)>,
    removed: bool,
}

impl Decoder for Reserves {
    fn ledger(&self, ledger: &mut WholeLedger) {
        let mut pools = classic_pools(ledger);
        pools.extend(contracts(ledger));
        pools.sort_by_key(|(_, changed)| changed.position);
        for (pool, Changed { position, held, removed }) in pools {
            let tokens = held.iter().map(|(token, _)| token.to_string()).collect();
            let reserves = held.iter().map(|(_, amount)| amount.to_string()).collect();
            ledger.push(position, 0, PoolReserves { pool, tokens, reserves, removed });
        }
    }
}

fn classic_pools(ledger: &mut WholeLedger) -> Vec<(Address, Changed)> {
    let is_pool = |row: &EntryChangeRow| *row.entry_type == *HeldIn::LiquidityPool.name();
    let mut pools = Vec::new();
    for (first, last) in ledger.changed_entries(is_pool) {
        let removed = last.after_xdr.is_none();
        let sides = read(last.after_xdr.as_ref().or(last.before_xdr.as_ref()), ledger);
        let mut held = Vec::new();
        for side in &sides {
            if let (Token::Classic(asset), Ok(amount)) = (&side.token, side.amount) {
                held.push((ledger.asset(asset), if removed { Amount::default() } else { amount }));
            }
        }
        let changed = Changed { position: first.position, held, removed };
        pools.extend(sides.first().map(|side| (side.holder, changed)));
    }
    pools
}

fn contracts(ledger: &WholeLedger) -> BTreeMap<Address, Changed> {
    let like_a_pools = ledger.events().filter(|row| POOL_TOPICS.contains(&&*row.topic));
    let emitters: BTreeSet<Address> =
        like_a_pools.filter_map(|row| row.contract.map(Into::into)).collect();
    let is_balance = |row: &EntryChangeRow| row.contract.is_some() && may_hold_balance(row);
    let mut pools = BTreeMap::new();
    for (first, last) in ledger.changed_entries(is_balance) {
        let before = read(first.before_xdr.as_ref(), ledger).pop();
        let after = read(last.after_xdr.as_ref(), ledger).pop();
        let amount = |it: Option<&Balance>| it.map_or(Ok(Amount::default()), |it| it.amount);
        if let Some(Balance { holder, token: Token::Contract(token), .. }) =
            after.as_ref().or(before.as_ref())
            && emitters.contains(holder)
            && let Ok(held) = amount(after.as_ref())
            && amount(before.as_ref()) != Ok(held)
        {
            let new = Changed { position: first.position, held: Vec::new(), removed: false };
            pools.entry(*holder).or_insert(new).held.push((*token, held));
        }
    }
    pools
}

fn read(entry: Option<&Bytes>, ledger: &WholeLedger) -> Vec<Balance> {
    let entry = entry.and_then(|entry| ledger.decode::<LedgerEntry>(entry));
    entry.map(|entry| balances(entry.data)).unwrap_or_default()
}
