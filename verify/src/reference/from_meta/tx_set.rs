//! Takes a transaction set apart into its envelopes and the frame around them.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use ledgerproof_core::{Hash, Network};
use stellar_xdr::{
    Error, GeneralizedTransactionSet, TransactionEnvelope, TransactionPhase, TransactionSet,
    TxSetComponent, VecM, WriteXdr,
};

use crate::reference::{Coded, count, encode};

/// An envelope, and where it starts in its set.
pub(super) type Placed = (Coded<TransactionEnvelope>, u32);

pub(super) struct TxSet<'a> {
    network: &'a Network,
    frame: Vec<u8>,
    envelope_bytes: usize,
    /// The oldest ledgers can hold one transaction twice.
    by_hash: BTreeMap<Hash, VecDeque<Placed>>,
}

impl<'a> TxSet<'a> {
    pub(super) fn plain(set: TransactionSet, network: &'a Network) -> Result<Self, Error> {
        let mut parts = Self::new(network);
        parts.put(&set.previous_ledger_hash)?;
        parts.envelopes(set.txs)?;
        Ok(parts)
    }

    pub(super) fn generalized(
        set: GeneralizedTransactionSet,
        network: &'a Network,
    ) -> Result<Self, Error> {
        let mut parts = Self::new(network);
        parts.put(&set.discriminant())?;
        let GeneralizedTransactionSet::V1(set) = set;
        parts.put(&set.previous_ledger_hash)?;
        for phase in parts.list(set.phases)? {
            parts.put(&phase.discriminant())?;
            parts.phase(phase)?;
        }
        Ok(parts)
    }

    pub(super) fn take(&mut self, hash: Hash) -> Option<Placed> {
        self.by_hash.get_mut(&hash)?.pop_front()
    }

    /// The frame, unless an envelope was never taken.
    pub(super) fn finish(self) -> Option<Bytes> {
        self.by_hash.values().all(VecDeque::is_empty).then(|| self.frame.into())
    }

    fn new(network: &'a Network) -> Self {
        Self { network, frame: Vec::new(), envelope_bytes: 0, by_hash: BTreeMap::new() }
    }

    fn phase(&mut self, phase: TransactionPhase) -> Result<(), Error> {
        match phase {
            TransactionPhase::V0(components) => {
                for component in self.list(components)? {
                    self.put(&component.discriminant())?;
                    let TxSetComponent::TxsetCompTxsMaybeDiscountedFee(component) = component;
                    self.put(&component.base_fee)?;
                    self.envelopes(component.txs)?;
                }
            }
            TransactionPhase::V1(parallel) => {
                self.put(&parallel.base_fee)?;
                for stage in self.list(parallel.execution_stages)? {
                    for cluster in self.list(stage.0)? {
                        self.envelopes(cluster.0)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn envelopes(&mut self, envelopes: VecM<TransactionEnvelope>) -> Result<(), Error> {
        for envelope in self.list(envelopes)? {
            let hash = Hash(envelope.hash(self.network.id().0)?);
            let offset = count(self.frame.len() + self.envelope_bytes);
            let envelope = Coded::encode(envelope)?;
            self.envelope_bytes += envelope.xdr.len();
            self.by_hash.entry(hash).or_default().push_back((envelope, offset));
        }
        Ok(())
    }

    fn list<T>(&mut self, items: VecM<T>) -> Result<Vec<T>, Error> {
        self.put(&count(items.len()))?;
        Ok(items.into())
    }

    fn put(&mut self, value: &impl WriteXdr) -> Result<(), Error> {
        self.frame.extend_from_slice(&encode(value)?);
        Ok(())
    }
}
