use stellar_xdr::{LedgerHeader, StellarValueExt};

use super::error::{Check, CheckFailure};
use crate::{
    Hash, LedgerSeq, Limits, Timestamp,
    movements::applied_protocol,
    xdr::{self, Node, Part},
};

/// What extraction needs of a ledger's header.
pub(super) struct Header<'a> {
    pub(super) node: Node<'a>,
    pub(super) meta_version: u32,
    pub(super) sequence: LedgerSeq,
    /// As given beside the header; see [`Self::check_hash`].
    pub(super) hash: Hash,
    pub(super) previous_hash: Hash,
    pub(super) tx_set_hash: Hash,
    pub(super) results_hash: Hash,
    pub(super) closed_at: Timestamp,
    pub(super) protocol: u32,
    /// The newest protocol that the transactions can have run under: an upgrade comes after them.
    pub(super) applied_protocol: u32,
    /// Consensus agreed to close the ledger without any transaction set.
    pub(super) drops_tx_set: bool,
}

impl<'a> Header<'a> {
    pub(super) fn read(root: Node<'a>, limits: &Limits) -> Result<Self, CheckFailure> {
        let node = root.child(Part::Header)?;
        let header: LedgerHeader = xdr::decode(node.bytes(), limits)?;
        let value = &header.scp_value;
        let in_seconds = Timestamp::from_seconds(value.close_time.0);
        let (closed_at, drops_tx_set) = match &value.ext {
            StellarValueExt::Basic | StellarValueExt::Signed(_) => (in_seconds, false),
            StellarValueExt::EmptyTxSet(_) => (in_seconds, true),
            StellarValueExt::SignedMs(ext) => (Timestamp::from_millis(ext.close_time_ms.0), false),
            StellarValueExt::EmptyTxSetMs(ext) => {
                (Timestamp::from_millis(ext.close_time_ms.0), true)
            }
        };
        Ok(Self {
            node,
            meta_version: root.tag()?.cast_unsigned(),
            sequence: LedgerSeq(header.ledger_seq),
            hash: Hash(root.child(Part::ClaimedHash)?.array_at(0)?),
            previous_hash: Hash(header.previous_ledger_hash.0),
            tx_set_hash: Hash(value.tx_set_hash.0),
            results_hash: Hash(header.tx_set_result_hash.0),
            closed_at,
            protocol: header.ledger_version,
            applied_protocol: applied_protocol(&header),
            drops_tx_set,
        })
    }

    pub(super) fn check_hash(&self) -> Result<(), CheckFailure> {
        let holds = Hash::of([self.node.bytes()]) == self.hash;
        Check::Header.require(holds, "the header does not match its hash")
    }
}
