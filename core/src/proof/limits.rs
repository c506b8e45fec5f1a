//! Bounds on what a stranger's file can make its checker do.

use std::collections::BTreeMap;

use super::{Proof, ProofError, file::Claims};
use crate::lake::{LakeLedger, OperationRow};

/// The most that a proof's file may take. One of a busy ledger takes 330 KB with its votes.
pub const MAX_PROOF_BYTES: usize = 64 << 20;

/// A full file of true rows has fewer. A value can take 300 times its text in memory.
pub(super) const MAX_JSON_VALUES: usize = 2_000_000;

/// The most headers after a proof's own. They span about 16 hours and take 6 MB.
pub const MAX_LATER_HEADERS: usize = 10_000;

/// Each costs a signature's check. Mainnet has about 20 validators that matter.
const MAX_VOTES: usize = 1_000;

/// Far more than any deployment runs. Each costs a few derivations.
const MAX_CLAIMED_SOURCES: usize = 256;

/// A decoder may look through its source's contracts at every event.
const MAX_CLAIMED_CONTRACTS: usize = 20_000;

/// For one source. Deriving an address can take thousands of hashes for each factory or router.
const MAX_CLAIMED_DEPLOYERS: usize = 16;

/// A decoder may read the whole call for each event. The network's 16 KiB of events hold about 300.
const MAX_CALL_EVENTS: usize = 1_000;

/// A call's arguments, events and entry changes. The network lets a call write 130 KiB.
const MAX_CALL_BYTES: usize = 2 << 20;

/// A call's events, counted once for each declared source, whose patterns are the file's own.
const MAX_DECLARED_BYTES: usize = 256 << 10;

pub(super) fn exceeded(what: &'static str, limit: usize) -> ProofError {
    ProofError::Limit { what, limit }
}

fn at_most(limit: usize, what: &'static str, found: usize) -> Result<(), ProofError> {
    if found > limit { Err(exceeded(what, limit)) } else { Ok(()) }
}

impl Proof {
    /// The limits that can be checked before any XDR is read.
    pub(super) fn check_size(&self) -> Result<(), ProofError> {
        let headers = self.committed.later_headers_xdr.len();
        at_most(MAX_LATER_HEADERS, "headers after its own", headers)?;
        at_most(MAX_VOTES, "votes", self.votes.as_ref().map_or(0, |it| it.envelopes_xdr.len()))?;
        at_most(MAX_CLAIMED_SOURCES, "sources in its claims", self.claims.len())?;
        let deployers = self.claims.values().map(Claims::deployers).max().unwrap_or_default();
        at_most(MAX_CLAIMED_DEPLOYERS, "added factories and routers of a source", deployers)?;
        let contracts = self.claims.values().map(Claims::contracts).sum();
        at_most(MAX_CLAIMED_CONTRACTS, "contracts in its claims", contracts)
    }
}

impl Claims {
    fn deployers(&self) -> usize {
        let built_in = self.settings.iter().filter(|it| it.declaration.is_none());
        let added = built_in.flat_map(|it| it.contracts.values());
        added.filter(|it| ["factory", "router"].contains(&it.role.as_str())).count()
    }

    fn contracts(&self) -> usize {
        let settings = self.settings.iter();
        let declared = settings.clone().flat_map(|it| &it.declaration);
        self.announced.len()
            + settings.map(|it| it.contracts.len()).sum::<usize>()
            + declared.map(|it| it.contracts.len() + it.factories.len()).sum::<usize>()
    }
}

/// The limits on a contract call. `tx` holds the rows of one transaction.
pub(super) fn check_call(
    tx: &LakeLedger,
    claims: &BTreeMap<String, Claims>,
) -> Result<(), ProofError> {
    if !tx.operations.iter().any(|it| it.successful && *it.op_type == *OperationRow::CALL) {
        return Ok(());
    }
    at_most(MAX_CALL_EVENTS, "events of a call", tx.events.len())?;
    let events: usize = tx.events.iter().map(|it| it.event_xdr.len()).sum();
    let entries = tx.changes.iter().flat_map(|it| it.before_xdr.iter().chain(&it.after_xdr));
    let others = entries.chain(tx.operations.iter().map(|it| &it.body_xdr));
    let bytes = events + others.map(bytes::Bytes::len).sum::<usize>();
    at_most(MAX_CALL_BYTES, "bytes of a call's arguments, events and entry changes", bytes)?;
    let declared = claims.values().filter_map(|it| it.settings.as_ref()?.declaration.as_ref());
    let what = "bytes of a call's events, counted once for each declared source";
    at_most(MAX_DECLARED_BYTES, what, events * declared.count())
}
