//! Votes, quorums, and the files that name them.

mod config;
mod votes;

use ed25519_dalek::{Signer, SigningKey};
use ledgerproof_core::{
    Hash, Network,
    consensus::{Quorum, Validators},
};
use ledgerproof_fixtures::encode;
use stellar_xdr::{
    NodeId, PublicKey, ScpBallot, ScpEnvelope, ScpStatement, ScpStatementExternalize,
    ScpStatementPledges, StellarValue,
};

fn secret(node: u8) -> SigningKey {
    SigningKey::from_bytes(&[node; 32])
}

fn key(node: u8) -> NodeId {
    NodeId(PublicKey::PublicKeyTypeEd25519(secret(node).verifying_key().to_bytes().into()))
}

fn set(threshold: usize, nodes: &[u8], inner: &[Quorum]) -> Quorum {
    Quorum { threshold, keys: nodes.iter().copied().map(key).collect(), inner: inner.to_vec() }
}

/// Two of the nodes 1 to 3, on the generated network.
pub(crate) fn two_of_three() -> Validators {
    let network = Some(Network::generated());
    Validators { name: "ours".to_owned(), network, quorum: set(2, &[1, 2, 3], &[]) }
}

fn ballot(set_hash: Hash) -> ScpBallot {
    let value = StellarValue { tx_set_hash: set_hash.0.into(), ..Default::default() };
    ScpBallot { counter: 1, value: encode(&value).try_into().unwrap() }
}

fn signed(node: u8, ledger: u32, pledges: ScpStatementPledges) -> ScpEnvelope {
    let statement = ScpStatement { node_id: key(node), slot_index: ledger.into(), pledges };
    let message = [&Network::generated().id().0[..], &[0, 0, 0, 1], &encode(&statement)].concat();
    let signature = secret(node).sign(&message).to_bytes().to_vec();
    ScpEnvelope { statement, signature: signature.try_into().unwrap() }
}

/// A node's final vote for the set with this hash.
pub(crate) fn vote(node: u8, ledger: u32, set_hash: Hash) -> ScpEnvelope {
    let pledge = ScpStatementExternalize { commit: ballot(set_hash), ..Default::default() };
    signed(node, ledger, ScpStatementPledges::Externalize(pledge))
}
