//! Holds everything that a proof states to what its bytes give.

use std::fmt::Display;

use stellar_xdr::LedgerHeader;

use super::{Checkpoint, Proof, ProofError, Subject, Verdict, rows};
use crate::{Hash, LedgerSeq, Limits, lake::LakeLedger};

impl Proof {
    /// Recomputes every hash and derives the rows again. `trusted` must be the hash of one of the
    /// proof's headers. The proof holds only if the verdict has no [`Verdict::failure`].
    /// Needs [`Limits::stack_bytes`] of stack.
    pub fn check(&self, trusted: Hash, limits: &Limits) -> Result<Verdict, ProofError> {
        let (ledger, chain) = self.check_hashes(limits)?;
        let anchor = chain.into_iter().find(|header| header.hash == trusted);
        let trusted = anchor.ok_or(ProofError::Untrusted { trusted, last: self.to.sequence })?;
        let mut derived = rows::derive(&ledger, &self.claims, &self.network, limits)?;
        let undecoded = std::mem::take(&mut derived.undecoded);
        let gaps = std::mem::take(&mut derived.gaps);
        let (rows, unsupported) = self.compare(derived)?;
        Ok(Verdict {
            trusted,
            signed: None,
            subject: Subject {
                network: self.network.clone(),
                tx_hash: self.tx_hash,
                inner_tx_hash: ledger.transactions.first().and_then(|tx| tx.inner_tx_hash),
                successful: ledger.transactions.first().is_some_and(|tx| tx.successful),
                ledger: self.ledger,
                closed_at: ledger.head.closed_at,
                to: self.to,
            },
            proven_signatures: self.committed.tx_set_xdr.is_some(),
            proven_events: self.committed.call.as_ref().map(|call| call.events_xdr.len()),
            exported_events: self.uncommitted.iter().map(|it| it.events_xdr.len()).sum(),
            entry_changes: ledger.changes.len(),
            rows,
            unsupported,
            undecoded,
            gaps,
        })
    }

    /// Checks only that the file agrees with itself, as a forgery can, and so gives no verdict.
    pub fn check_consistency(&self, limits: &Limits) -> Result<Subject, ProofError> {
        let verdict = self.check(self.to.hash, limits)?;
        verdict.failure().map_or(Ok(verdict.subject), Err)
    }

    /// The transaction's lake rows, and every header's hash from its ledger's on.
    pub(super) fn check_hashes(
        &self,
        limits: &Limits,
    ) -> Result<(LakeLedger, Vec<Checkpoint>), ProofError> {
        self.check_size()?;
        let ledger = self.extract(limits)?;
        same("the ledger", &self.ledger.sequence, &ledger.sequence())?;
        let mut chain = vec![self.ledger];
        let mut last = self.ledger;
        for bytes in &self.committed.later_headers_xdr {
            let header: LedgerHeader = bytes.read("later_headers_xdr", limits)?;
            let sequence = LedgerSeq(header.ledger_seq);
            if header.previous_ledger_hash.0 != last.hash.0
                || last.sequence.next() != Some(sequence)
            {
                return Err(ProofError::BrokenLink(last.sequence));
            }
            last = Checkpoint { sequence, hash: Hash::of([&bytes.0]) };
            chain.push(last);
        }
        same("the last ledger", &self.to.sequence, &last.sequence)?;
        same("the last hash", &self.to.hash, &last.hash)?;
        Ok((ledger, chain))
    }
}

fn same<T: PartialEq + Display>(
    field: &'static str,
    stated: &T,
    found: &T,
) -> Result<(), ProofError> {
    if stated == found {
        return Ok(());
    }
    Err(ProofError::Misstated { field, stated: stated.to_string(), found: found.to_string() })
}
