//! The five things that a ledger's hash commits to.

use ledgerproof_core::{Hash, lake::LakeTable};
use stellar_xdr::StellarValueExt;

use super::{DecodedLedger, call::CallProof, count};
use crate::rows::TableRef;
use ledgerproof_report::{Fault, Finding};

impl DecodedLedger<'_> {
    /// Recomputes every hash. Links between ledgers are for the caller to check.
    pub(crate) fn broken_hashes(&self) -> Vec<Finding> {
        let header = &self.header.value;
        let mut findings = Vec::new();
        let mut require = |table,
                           row: Option<usize>,
                           name,
                           committed: Hash,
                           computed: Hash,
                           what| {
            if committed != computed {
                let mut finding = TableRef::from(table).at(self.sequence(), Fault::Different, what);
                finding.row = row.map(|index| format!("tx_index={index}"));
                findings.push(finding.column(name, committed.to_string(), computed.to_string()));
            }
        };
        let ledgers = LakeTable::Ledgers;
        let transactions = LakeTable::Transactions;

        let what = "the header does not have the ledger's hash";
        require(ledgers, None, "hash", self.claimed_hash, Hash::of([&self.header.xdr]), what);

        let (previous, set) = self.tx_set_hashes();
        let what = "the transaction set and the header name different previous ledgers";
        require(
            ledgers,
            None,
            "previous_hash",
            Hash(header.previous_ledger_hash.0),
            previous,
            what,
        );

        let what = "the envelopes do not have the hash that the header gives";
        require(transactions, None, "tx_set_hash", Hash(header.scp_value.tx_set_hash.0), set, what);

        let committed = Hash(header.tx_set_result_hash.0);
        let results = self.results_hash();
        let what = "the results do not have the hash that the header gives";
        require(transactions, None, "tx_set_result_hash", committed, results, what);

        for (index, tx) in self.transactions.iter().enumerate() {
            if let Some(CallProof::Broken { committed, computed }) = self.proof_of(tx) {
                let what = "the call's events and return value do not have the hash in its result";
                let events = LakeTable::ContractEvents;
                require(events, Some(index), "success_hash", committed, computed, what);
            }
        }
        findings
    }

    /// The previous ledger that the set names, and the set's own hash.
    fn tx_set_hashes(&self) -> (Hash, Hash) {
        let set = self.tx_set();
        let is_plain = self.meta_version == 0;
        let from = |offset| set.get(offset..).unwrap_or_default();
        let previous =
            from(if is_plain { 0 } else { 4 }).first_chunk().copied().unwrap_or_default();
        let is_dropped = matches!(
            self.header.value.scp_value.ext,
            StellarValueExt::EmptyTxSet(_) | StellarValueExt::EmptyTxSetMs(_)
        );
        let counted = count(self.transactions.len()).to_be_bytes();
        let hash = if is_dropped && self.transactions.is_empty() {
            Hash::default()
        } else if is_plain && from(32).starts_with(&counted) {
            Hash::of([&previous, from(36)])
        } else {
            Hash::of([&set])
        };
        (Hash(previous), hash)
    }

    /// The frame with each envelope put back. Wrong offsets give wrong bytes, which no hash fits.
    fn tx_set(&self) -> Vec<u8> {
        let mut placed: Vec<_> = self.transactions.iter().collect();
        placed.sort_by_key(|tx| tx.tx_set_offset);
        let mut set = Vec::new();
        let mut frame = &self.tx_set_frame[..];
        for tx in placed {
            let gap = (tx.tx_set_offset as usize).checked_sub(set.len());
            let Some((lead, rest)) = gap.and_then(|gap| frame.split_at_checked(gap)) else { break };
            set.extend_from_slice(lead);
            set.extend_from_slice(&tx.envelope.xdr);
            frame = rest;
        }
        set.extend_from_slice(frame);
        set
    }

    fn results_hash(&self) -> Hash {
        let counted = count(self.transactions.len()).to_be_bytes();
        let pairs = self.transactions.iter().flat_map(|tx| [&tx.hash.0[..], &tx.result.xdr]);
        Hash::of([&counted[..]].into_iter().chain(pairs))
    }
}
