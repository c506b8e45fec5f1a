//! The transaction's envelope, which either format ties to the header in its own way.

use stellar_xdr::{LedgerHeader, TransactionEnvelope, VecM};

use super::{
    Proof, ProofError,
    file::{FIRST_FORMAT, FORMAT, SetXdr},
};
use crate::{Hash, LedgerSeq, Limits, consensus::TxSet};

impl Proof {
    /// Extraction then holds it to the hash in its result.
    pub(super) fn envelope(
        &self,
        header: &LedgerHeader,
        limits: &Limits,
    ) -> Result<TransactionEnvelope, ProofError> {
        let malformed = |why: &str| Err(ProofError::Malformed(why.to_owned()));
        match (self.format.as_str(), &self.committed.envelope_xdr, &self.committed.tx_set_xdr) {
            (FORMAT, Some(bytes), None) => {
                let envelope: TransactionEnvelope = bytes.read("envelope_xdr", limits)?;
                if unsigned(envelope.clone()) != envelope {
                    return malformed("envelope_xdr has signatures, which no hash here covers");
                }
                Ok(envelope)
            }
            (FIRST_FORMAT, None, Some(set)) => self.envelope_in(set, header, limits),
            (FIRST_FORMAT, ..) => malformed("this format has tx_set_xdr, and no envelope_xdr"),
            _ => malformed("this format has envelope_xdr, and no tx_set_xdr"),
        }
    }

    fn envelope_in(
        &self,
        bytes: &SetXdr,
        header: &LedgerHeader,
        limits: &Limits,
    ) -> Result<TransactionEnvelope, ProofError> {
        let ledger = LedgerSeq(header.ledger_seq);
        let set = bytes.read("tx_set_xdr", limits)?;
        let hash = match (&set, bytes) {
            // In the order of its ledger's meta, and without the count that stands between these.
            (TxSet::Plain(_), SetXdr::Plain(bytes)) => Hash::of([&bytes.0[..32], &bytes.0[36..]]),
            _ => set.hash(),
        };
        if hash.0 != header.scp_value.tx_set_hash.0 {
            return Err(ProofError::TxSet(ledger));
        }
        let tx_hash = self.tx_hash;
        let is_own = |it: &TransactionEnvelope| {
            it.hash(self.network.id().0).is_ok_and(|hash| hash == tx_hash.0)
        };
        let own = set.into_envelopes().into_iter().find(is_own);
        own.ok_or(ProofError::NoSuchTransaction { ledger, tx_hash })
    }
}

/// The part that the transaction's hash covers. That of a fee bump includes the inner signatures.
pub(super) fn unsigned(mut envelope: TransactionEnvelope) -> TransactionEnvelope {
    let signatures = match &mut envelope {
        TransactionEnvelope::TxV0(it) => &mut it.signatures,
        TransactionEnvelope::Tx(it) => &mut it.signatures,
        TransactionEnvelope::TxFeeBump(it) => &mut it.signatures,
    };
    *signatures = VecM::default();
    envelope
}
