//! A ledger as a history archive has it: a header, a set and results, and no meta.

use std::collections::BTreeMap;

use stellar_xdr::{
    LedgerHeader, StellarValueExt, TransactionEnvelope, TransactionResult, TransactionResultSet,
};

use super::{TxSet, encode, tx_set};
use crate::{Hash, LedgerSeq, Network, Timestamp, movements, text::printable};

const GENESIS: LedgerSeq = LedgerSeq(1);

/// A header, and the hash that it was found to have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub hash: Hash,
    pub xdr: LedgerHeader,
}

impl Header {
    pub fn new(xdr: LedgerHeader) -> Self {
        Self { hash: Hash::of([encode(&xdr)]), xdr }
    }

    pub fn ledger(&self) -> LedgerSeq {
        LedgerSeq(self.xdr.ledger_seq)
    }

    pub fn previous_hash(&self) -> Hash {
        Hash(self.xdr.previous_ledger_hash.0)
    }

    pub fn closed_at(&self) -> Timestamp {
        let value = &self.xdr.scp_value;
        match &value.ext {
            StellarValueExt::SignedMs(it) => Timestamp::from_millis(it.close_time_ms.0),
            StellarValueExt::EmptyTxSetMs(it) => Timestamp::from_millis(it.close_time_ms.0),
            _ => Timestamp::from_seconds(value.close_time.0),
        }
    }
}

/// A ledger whose set and results match its header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchivedLedger {
    pub header: Header,
    /// The newest that its transactions can have run under.
    pub applied_protocol: u32,
    /// In the order in which they were applied.
    pub transactions: Vec<ArchivedTx>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchivedTx {
    pub hash: Hash,
    pub envelope: TransactionEnvelope,
    pub result: TransactionResult,
}

/// How a ledger's records contradict its header.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LedgerError {
    #[error("the transaction set of ledger {0} is missing, or does not match the header")]
    TxSet(LedgerSeq),
    #[error("the results of ledger {0} are missing, or do not match the header")]
    Results(LedgerSeq),
    #[error("the transactions of ledger {0} were not signed for {network}", network = printable(&.1.to_string()))]
    Network(LedgerSeq, Network),
}

impl ArchivedLedger {
    /// An archive has no record for a ledger without transactions, and the header must confirm
    /// that. Needs [`Limits::stack_bytes`](crate::Limits::stack_bytes) of stack.
    pub fn check(
        header: Header,
        set: Option<TxSet>,
        results: Option<TransactionResultSet>,
        network: &Network,
    ) -> Result<Self, LedgerError> {
        let ledger = header.ledger();
        let applied_protocol = movements::applied_protocol(&header.xdr);
        // Nothing was agreed or applied there, and its header has zeros for both hashes.
        if ledger == GENESIS {
            return Ok(Self { header, applied_protocol, transactions: Vec::new() });
        }
        let envelopes = envelopes(&header, set).ok_or(LedgerError::TxSet(ledger))?;
        let results = results.unwrap_or_default();
        if Hash::of([encode(&results)]).0 != header.xdr.tx_set_result_hash.0
            || results.results.len() != envelopes.len()
        {
            return Err(LedgerError::Results(ledger));
        }
        let transactions = pair(envelopes, results, network)
            .ok_or(LedgerError::Network(ledger, network.clone()))?;
        Ok(Self { header, applied_protocol, transactions })
    }
}

/// `None` if the set is not the header's.
fn envelopes(header: &Header, set: Option<TxSet>) -> Option<Vec<TransactionEnvelope>> {
    let value = &header.xdr.scp_value;
    let hash = Hash(value.tx_set_hash.0);
    let previous = header.previous_hash();
    if tx_set::previous_of_dropped_set(value).is_some() || tx_set::is_empty_set(hash, previous) {
        return Some(Vec::new());
    }
    set.filter(|set| set.hash() == hash && set.previous_hash() == previous)
        .map(TxSet::into_envelopes)
}

fn pair(
    envelopes: Vec<TransactionEnvelope>,
    results: TransactionResultSet,
    network: &Network,
) -> Option<Vec<ArchivedTx>> {
    // The oldest ledgers can hold one transaction twice, with different signatures.
    let mut waiting: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for envelope in envelopes {
        waiting.entry(envelope.hash(network.id().0).ok()?).or_default().push(envelope);
    }
    let paired = Vec::from(results.results).into_iter().map(|pair| {
        let envelope = waiting.get_mut(&pair.transaction_hash.0)?.pop()?;
        Some(ArchivedTx { hash: Hash(pair.transaction_hash.0), envelope, result: pair.result })
    });
    paired.collect()
}
