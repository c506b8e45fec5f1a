//! The salts with which the router deploys its pools.

use std::sync::LazyLock;

use stellar_xdr::{ScSymbol, ScVal};

use crate::{ContractId, Hash, decoder::value, sources::derive};

/// The router numbers its pools. It had reached 445 by ledger 65675330, in over two years.
const MAX_POOLS: u128 = 2_000;

const CONSTANT_FEES: [u32; 3] = [10, 30, 100];
/// Each with its tick spacing.
const CONCENTRATED_FEES: [(u32, i32); 3] = [(10, 20), (30, 60), (100, 200)];

/// For each value of the counter: its own salt, and that of a stable pool.
static COUNTERS: LazyLock<Vec<[Hash; 2]>> = LazyLock::new(|| {
    let salts = |count: u128| {
        [hash(&[separator(), count.into(), separator()]), kind("stable", &[count.into()])]
    };
    (0..MAX_POOLS).map(salts).collect()
});

/// Every salt that a pool of these tokens can have, the oldest pools' first. The tokens ascend.
pub(super) fn of_pools(tokens: &[ContractId]) -> impl Iterator<Item = Hash> {
    let of_tokens = Hash::of(tokens.iter().copied().map(derive::address_xdr));
    let constant = CONSTANT_FEES.map(|fee| kind("standard", &[fee.into()]));
    let concentrated =
        CONCENTRATED_FEES.map(|(fee, spacing)| kind("cl", &[fee.into(), spacing.into()]));
    // Only a stable pool can have more than two tokens.
    let of_pairs = if tokens.len() == 2 { [constant, concentrated].concat() } else { Vec::new() };
    let markets: Vec<_> = of_pairs.into_iter().map(|kind| merge(of_tokens, kind)).collect();
    COUNTERS.iter().flat_map(move |&[counter, stable]| {
        let of_pairs = markets.clone().into_iter().map(move |market| merge(market, counter));
        of_pairs.chain([merge(of_tokens, stable)])
    })
}

fn kind(name: &str, parameters: &[ScVal]) -> Hash {
    let parts = [symbol(name)].into_iter().chain(parameters.iter().cloned());
    hash(&parts.flat_map(|part| [part, separator()]).collect::<Vec<_>>())
}

fn merge(left: Hash, right: Hash) -> Hash {
    // How the XDR of a value of 32 bytes begins: its type, and its length.
    const BYTES32: &[u8] = &[0, 0, 0, 13, 0, 0, 0, 32];
    Hash::of([BYTES32, &left.0, BYTES32, &right.0])
}

fn hash(values: &[ScVal]) -> Hash {
    Hash::of(values.iter().map(value::encode))
}

fn separator() -> ScVal {
    symbol("0x00")
}

fn symbol(name: &str) -> ScVal {
    ScVal::Symbol(ScSymbol(name.try_into().unwrap_or_default()))
}
