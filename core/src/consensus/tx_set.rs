use stellar_xdr::{
    GeneralizedTransactionSet, StellarValue, StellarValueExt, TransactionEnvelope,
    TransactionHistoryEntry, TransactionHistoryEntryExt, TransactionPhase, TransactionSet,
    TxSetComponent,
};

use super::encode;
use crate::Hash;

/// A ledger's transaction set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TxSet {
    /// Before protocol 20.
    Plain(TransactionSet),
    Generalized(GeneralizedTransactionSet),
}

impl From<TransactionHistoryEntry> for TxSet {
    fn from(entry: TransactionHistoryEntry) -> Self {
        match entry.ext {
            TransactionHistoryEntryExt::V0 => Self::Plain(entry.tx_set),
            TransactionHistoryEntryExt::V1(set) => Self::Generalized(set),
        }
    }
}

impl TxSet {
    pub fn hash(&self) -> Hash {
        match self {
            Self::Generalized(set) => Hash::of([encode(set)]),
            // An archive keeps a plain set in another order than the one that was hashed.
            Self::Plain(set) => {
                let mut envelopes: Vec<_> = set.txs.iter().map(encode).collect();
                envelopes.sort_by_cached_key(|envelope| Hash::of([envelope]));
                Hash::of([set.previous_ledger_hash.0.to_vec()].into_iter().chain(envelopes))
            }
        }
    }

    pub fn previous_hash(&self) -> Hash {
        match self {
            Self::Plain(set) => Hash(set.previous_ledger_hash.0),
            Self::Generalized(GeneralizedTransactionSet::V1(set)) => {
                Hash(set.previous_ledger_hash.0)
            }
        }
    }

    pub(crate) fn into_envelopes(self) -> Vec<TransactionEnvelope> {
        let phases = match self {
            Self::Plain(set) => return set.txs.into(),
            Self::Generalized(GeneralizedTransactionSet::V1(set)) => Vec::from(set.phases),
        };
        let mut envelopes = Vec::new();
        for phase in phases {
            match phase {
                TransactionPhase::V0(components) => {
                    for TxSetComponent::TxsetCompTxsMaybeDiscountedFee(it) in Vec::from(components)
                    {
                        envelopes.extend(Vec::from(it.txs));
                    }
                }
                TransactionPhase::V1(parallel) => {
                    let stages = Vec::from(parallel.execution_stages).into_iter();
                    let clusters = stages.flat_map(|stage| Vec::from(stage.0));
                    envelopes.extend(clusters.flat_map(|cluster| Vec::from(cluster.0)));
                }
            }
        }
        envelopes
    }
}

/// Whether `hash` is that of an empty set after `previous`. Archives leave such sets out.
pub(super) fn is_empty_set(hash: Hash, previous: Hash) -> bool {
    let generalized = |phases: &[u32]| {
        let phases: Vec<_> = phases.iter().flat_map(|word| word.to_be_bytes()).collect();
        Hash::of([&1_u32.to_be_bytes()[..], &previous.0, &phases])
    };
    // Before protocol 20, then with two phases, and from 23 with a parallel second phase.
    [Hash::of([previous.0]), generalized(&[2, 0, 0, 0, 0]), generalized(&[2, 0, 0, 1, 0, 0])]
        .contains(&hash)
}

/// The previous ledger's hash, if consensus dropped the set (CAP-83) and so named it in the value.
pub(super) fn previous_of_dropped_set(value: &StellarValue) -> Option<Hash> {
    match &value.ext {
        StellarValueExt::EmptyTxSet(it) => Some(Hash(it.previous_ledger_hash.0)),
        StellarValueExt::EmptyTxSetMs(it) => Some(Hash(it.previous_ledger_hash.0)),
        StellarValueExt::Basic | StellarValueExt::Signed(_) | StellarValueExt::SignedMs(_) => None,
    }
}
