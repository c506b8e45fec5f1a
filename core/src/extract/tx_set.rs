//! The transaction set: its hash, and the pairing of its envelopes with their results.

use std::collections::BTreeMap;

use bytes::Bytes;
use stellar_xdr::EnvelopeType;

use super::{
    count,
    error::{Check, CheckFailure},
    header::Header,
    transaction::AppliedTx,
};
use crate::{
    Hash, Network,
    xdr::{Node, Part, XdrError},
};

/// A transaction set that matches its header, or one envelope that matches its result.
pub(super) struct CheckedTxSet<'a>(Node<'a>);

impl<'a> CheckedTxSet<'a> {
    pub(super) fn check(set: Node<'a>, header: &Header) -> Result<Self, CheckFailure> {
        let (previous_hash, hash) = if header.meta_version == 0 {
            // A plain set is hashed without the count that stands between these two.
            let previous_hash: [u8; 32] = set.array_at(0)?;
            (previous_hash, Hash::of([&previous_hash, set.bytes_from(36)?]))
        } else {
            (set.array_at(4)?, Hash::of([set.bytes()]))
        };
        let matches = if header.drops_tx_set {
            header.tx_set_hash == Hash::default() && set.find(Part::Envelope).is_none()
        } else {
            header.tx_set_hash == hash
        };
        Check::TxSet.require(matches, "the transaction set's envelopes do not match the header")?;
        Check::Link.require(
            Hash(previous_hash) == header.previous_hash,
            "the transaction set and the header name different previous ledgers",
        )?;
        Ok(Self(set))
    }

    /// For a set that has been cut down to the envelope of the result at `tx_index`, if there is one.
    pub(super) fn of_one(
        set: Node<'a>,
        root: Node<'a>,
        tx_index: u32,
        network: &Network,
    ) -> Result<(Self, Vec<AppliedTx<'a>>), CheckFailure> {
        let Some(processing) = root.children(Part::Applied).nth(tx_index as usize) else {
            return Ok((Self(set), Vec::new()));
        };
        let envelope = set.child(Part::Envelope)?;
        let hash = Hash(processing.child(Part::ResultPair)?.array_at(0)?);
        if transaction_hash(envelope, network)? != hash {
            let detail = format!("the envelope is not that of transaction {hash} on {network}");
            return Err(Check::Results.failed(detail));
        }
        Ok((Self(set), vec![AppliedTx::new(tx_index, hash, envelope, processing)?]))
    }

    /// The set's bytes without its envelopes.
    pub(super) fn frame(&self) -> Bytes {
        let mut frame = Vec::new();
        let mut from = 0;
        for envelope in self.0.children(Part::Envelope) {
            let start = self.offset_of(envelope) as usize;
            frame.extend_from_slice(&self.0.bytes()[from..start]);
            from = start + envelope.bytes().len();
        }
        frame.extend_from_slice(&self.0.bytes()[from..]);
        frame.into()
    }

    pub(super) fn offset_of(&self, envelope: Node) -> u32 {
        count(envelope.range().start - self.0.range().start)
    }

    /// Pairs each result with its envelope. The set lists them in another order, so by hash.
    pub(super) fn in_apply_order(
        &self,
        root: Node<'a>,
        network: &Network,
    ) -> Result<Vec<AppliedTx<'a>>, CheckFailure> {
        // The oldest ledgers can hold one transaction twice, with different signatures.
        let mut waiting = BTreeMap::new();
        for (place, envelope) in self.0.children(Part::Envelope).enumerate() {
            waiting.insert((transaction_hash(envelope, network)?, place), envelope);
        }
        let mut applied = Vec::with_capacity(waiting.len());
        for (processing, tx_index) in root.children(Part::Applied).zip(0..) {
            let hash = Hash(processing.child(Part::ResultPair)?.array_at(0)?);
            let key = waiting.range((hash, 0)..=(hash, usize::MAX)).next().map(|(key, _)| *key);
            let Some(envelope) = key.and_then(|key| waiting.remove(&key)) else {
                return Err(unpaired(root, hash, network));
            };
            applied.push(AppliedTx::new(tx_index, hash, envelope, processing)?);
        }
        Check::Results.require(waiting.is_empty(), "an envelope has no result")?;
        Ok(applied)
    }
}

fn unpaired(root: Node, hash: Hash, network: &Network) -> CheckFailure {
    if is_signed_for(root, network) {
        return Check::Results.failed(format!("transaction {hash} has no envelope"));
    }
    let actual = Network::well_known().find(|other| is_signed_for(root, other));
    let actual = actual.map_or("another network".into(), |other| other.to_string());
    let expected = network.to_string();
    Check::Network.failed(format!("the transactions were signed for {actual}, not {expected:?}"))
}

/// Whether the set's first envelope has a result under this network's passphrase.
pub(super) fn is_signed_for(root: Node, network: &Network) -> bool {
    let envelope = root.find(Part::TxSet).and_then(|set| set.find(Part::Envelope));
    let Some(Ok(hash)) = envelope.map(|envelope| transaction_hash(envelope, network)) else {
        return false;
    };
    let mut pairs = root.children(Part::Applied).filter_map(|tx| tx.find(Part::ResultPair));
    pairs.any(|pair| pair.bytes().starts_with(&hash.0))
}

fn transaction_hash(envelope: Node, network: &Network) -> Result<Hash, XdrError> {
    let tag = envelope.tag()?;
    let own_tag = tag.to_be_bytes();
    // A v0 transaction is hashed as the v1 transaction that it would be, with a key type in front.
    let as_v1 = [(EnvelopeType::Tx as i32).to_be_bytes(), [0; 4]];
    let prefix = if tag == EnvelopeType::TxV0 as i32 { as_v1.as_flattened() } else { &own_tag };
    Ok(Hash::of([&network.id().0, prefix, envelope.child(Part::Tx)?.bytes()]))
}
