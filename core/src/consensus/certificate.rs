use std::fmt;

use serde::Serialize;
use stellar_xdr::ScpEnvelope;

use super::{Agreement, TxSet, Validators, VoteError, tx_set};
use crate::{Hash, LedgerSeq, Network};

/// What it takes to anchor a header: the votes for the next ledger, and that ledger's set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub votes: Vec<ScpEnvelope>,
    /// `None` if it was empty.
    pub tx_set: Option<TxSet>,
}

/// A header that a quorum built the next ledger on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Anchored {
    pub ledger: LedgerSeq,
    pub hash: Hash,
    pub network: Network,
    /// How many of the trusted keys signed.
    pub votes: usize,
    /// The list that was trusted, in words.
    pub validators: String,
}

impl Certificate {
    /// Checks that `validators` agreed on a ledger that follows this one.
    ///
    /// The next header is of no use here. Its previous hash is not in the signed value, so a forger
    /// could keep the value and change that.
    pub fn check(
        &self,
        ledger: LedgerSeq,
        hash: Hash,
        validators: &Validators,
        network: &Network,
    ) -> Result<Anchored, VoteError> {
        let next = ledger.next().ok_or(VoteError::NoVotes(ledger))?;
        let Agreement { value, votes } = Agreement::find(next, &self.votes, validators, network)?;
        let set_hash = Hash(value.tx_set_hash.0);
        let voted = match (tx_set::previous_of_dropped_set(&value), &self.tx_set) {
            (Some(previous), _) => previous,
            (None, Some(set)) if set.hash() == set_hash => set.previous_hash(),
            (None, _) if tx_set::is_empty_set(set_hash, hash) => hash,
            (None, Some(_)) => return Err(VoteError::OtherSet(next)),
            (None, None) => return Err(VoteError::MissingSet(next)),
        };
        if voted != hash {
            return Err(VoteError::OtherPrevious { ledger: next, voted, found: hash });
        }
        let validators = validators.to_string();
        Ok(Anchored { ledger, hash, network: network.clone(), votes: votes.len(), validators })
    }
}

impl fmt::Display for Anchored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.votes == 1 { "" } else { "s" };
        write!(f, "ledger {}, by {} vote{plural} of {}", self.ledger, self.votes, self.validators)
    }
}
