//! Proof from an address: only a factory can deploy at the addresses that derive from its own.

use std::collections::BTreeSet;

use stellar_xdr::{ContractDataEntry, EnvelopeType, ScAddress, ScAddressType, ScVal};

use crate::{
    ContractId, Hash, Network,
    decoder::{Child, Context, Operation, value},
    registry::{Member, Reason},
};

const FACTORY: &str = "factory";

/// The address at which a contract deploys with a salt.
pub(super) fn deployed(network: &Network, deployer: ContractId, salt: [u8; 32]) -> ContractId {
    const FROM_ADDRESS: i32 = 0;
    let tags = [EnvelopeType::ContractId as i32, FROM_ADDRESS, ScAddressType::Contract as i32];
    let [preimage, from_address, contract] = tags.map(i32::to_be_bytes);
    let network = network.id().0;
    let pieces: [&[u8]; 6] = [&preimage, &network, &from_address, &contract, &deployer.0, &salt];
    ContractId(Hash::of(pieces).0)
}

/// A contract's address as salts have it.
pub(super) fn address_xdr(contract: ContractId) -> Vec<u8> {
    value::encode(&ScVal::Address(ScAddress::Contract(stellar_xdr::ContractId(contract.0.into()))))
}

pub(super) fn factories(context: &Context) -> impl Iterator<Item = ContractId> {
    context.listed.values().filter(|member| member.role == FACTORY).map(|member| member.contract)
}

/// The emitter as a pool, if a factory deployed it with a salt of two tokens and a suffix.
pub(super) fn pool(
    context: &Context,
    (contract, role): (ContractId, &str),
    tokens: [ContractId; 2],
    suffix: &[u8],
) -> Option<Member> {
    let salt = pool_salt(tokens, suffix);
    let factory = factories(context)
        .find(|factory| deployed(&context.network, *factory, salt) == contract)?;
    Some(member((contract, role), factory, tokens.into()))
}

/// The pools among the contracts that an entry names, its own included, whose addresses derive from
/// two more of them. So the layout of the storage need not be known.
pub(super) fn pools_named(
    context: &Context,
    (owner, entry): (ContractId, &ContractDataEntry),
    suffixes: &[&[u8]],
) -> Vec<Child> {
    // A pool names its tokens and a few helpers. More would only cost hashes.
    const MAX_NAMED: usize = 12;
    let mut named = BTreeSet::from([owner]);
    let mut values = vec![&entry.val, &entry.key];
    while let Some(next) = values.pop().filter(|_| named.len() < MAX_NAMED) {
        let fields = if let ScVal::Map(Some(map)) = next { &map[..] } else { value::storage(next) };
        values.extend(fields.iter().flat_map(|it| [&it.key, &it.val]).chain(value::items(next)));
        named.extend(value::contract(next));
    }
    let mut pools = Vec::new();
    for tokens in named.iter().flat_map(|&a| named.range(a..).skip(1).map(move |&b| [a, b])) {
        for salt in suffixes.iter().map(|suffix| pool_salt(tokens, suffix)) {
            for factory in factories(context) {
                let pool = deployed(&context.network, factory, salt);
                if named.contains(&pool) {
                    let member = member((pool, "pool"), factory, tokens.into());
                    pools.push(Child { member, reserves: None });
                }
            }
        }
    }
    pools
}

fn pool_salt(tokens: [ContractId; 2], suffix: &[u8]) -> [u8; 32] {
    let [first, second] = tokens.map(address_xdr);
    Hash::of([&first[..], &second[..], suffix]).0
}

pub(super) fn member(
    (contract, role): (ContractId, &str),
    factory: ContractId,
    tokens: Vec<ContractId>,
) -> Member {
    let role = role.to_owned();
    let parent = Some(factory);
    Member { contract, role, tokens, reason: Reason::Derived, parent }
}

/// Each pair of the tokens whose transfers in the operation name a contract, smaller first.
pub(super) fn pairs_moved(op: Operation, contract: ContractId) -> Vec<[ContractId; 2]> {
    // A pool moves its two tokens and perhaps its shares. More would only cost hashes.
    const MAX_TOKENS: usize = 4;
    let transfers = op.events().filter(|row| *row.topic == *"transfer");
    let moved = transfers.filter(|row| mentions(&row.event_xdr, contract));
    let tokens: BTreeSet<_> = moved.filter_map(|row| row.contract).collect();
    let tokens = || tokens.iter().copied().take(MAX_TOKENS);
    tokens()
        .flat_map(|first| tokens().filter(move |it| first < *it).map(move |it| [first, it]))
        .collect()
}

/// Whether some XDR may name a contract. It saves decoding the rest.
pub(super) fn mentions(xdr: &[u8], contract: ContractId) -> bool {
    const WORD: usize = 4;
    xdr.windows(contract.0.len()).step_by(WORD).any(|window| window == contract.0)
}
