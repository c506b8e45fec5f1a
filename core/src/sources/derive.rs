//! Proof from an address: only a factory can deploy at the addresses that derive from its own.

use std::collections::BTreeSet;

use stellar_xdr::{EnvelopeType, ScAddress, ScAddressType, ScVal};

use crate::{
    ContractId, Hash, Network,
    decoder::{Operation, value},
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

pub(super) fn factories(op: Operation<'_>) -> impl Iterator<Item = ContractId> {
    op.listed().values().filter(|member| member.role == FACTORY).map(|member| member.contract)
}

/// The emitter as a pool, if a factory deployed it with a salt of two tokens and a suffix.
pub(super) fn pool(
    op: Operation,
    (contract, role): (ContractId, &str),
    tokens: [ContractId; 2],
    suffix: &[u8],
) -> Option<Member> {
    let [first, second] = tokens.map(address_xdr);
    let salt = Hash::of([&first[..], &second[..], suffix]).0;
    let factory =
        factories(op).find(|factory| deployed(op.network(), *factory, salt) == contract)?;
    Some(member((contract, role), factory, tokens.into()))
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
