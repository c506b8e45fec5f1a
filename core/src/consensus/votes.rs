//! Counts the votes for one ledger.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use ed25519_dalek::{Signature, VerifyingKey};
use stellar_xdr::{
    EnvelopeType, NodeId, PublicKey, ScpEnvelope, ScpStatementPledges, StellarValue, Value,
};

use super::{Validators, encode};
use crate::{Hash, LedgerSeq, Limits, Network, xdr};

/// What a quorum of the trusted validators signed as a ledger's input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agreement {
    pub value: StellarValue,
    /// One for each key.
    pub votes: Vec<ScpEnvelope>,
}

/// Why votes anchor no header. `ledger` is the one that was voted on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VoteError {
    #[error("there are no votes for ledger {0}")]
    NoVotes(LedgerSeq),
    #[error(
        "the votes for ledger {ledger} make no quorum of {validators}: {counted} counted{ignored}"
    )]
    NoQuorum { ledger: LedgerSeq, validators: String, counted: usize, ignored: Ignored },
    #[error(
        "quorums signed different values for ledger {0}, so the votes are of two histories, as \
         before and after a reset of testnet"
    )]
    TwoHistories(LedgerSeq),
    #[error(
        "the value that was agreed for ledger {0} is newer than this release. Upgrade ledgerproof"
    )]
    UnreadableValue(LedgerSeq),
    #[error("the transaction set of ledger {0} is not the one that the validators voted for")]
    OtherSet(LedgerSeq),
    #[error(
        "ledger {0} comes with no transaction set, and the validators did not vote for an empty one \
         that follows the header before it"
    )]
    MissingSet(LedgerSeq),
    #[error(
        "the validators voted for a ledger {ledger} that follows the hash {voted}, and the header \
         before it has the hash {found}"
    )]
    OtherPrevious { ledger: LedgerSeq, voted: Hash, found: Hash },
}

impl VoteError {
    /// Votes are optional, so too few of them say nothing against a ledger.
    pub fn is_lack_of_votes(&self) -> bool {
        matches!(self, Self::NoVotes(_) | Self::NoQuorum { .. })
    }
}

/// How many envelopes did not count, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ignored {
    pub other_ledger: usize,
    pub strangers: usize,
    pub undecided: usize,
    pub bad_signatures: usize,
    pub repeated: usize,
    pub other_value: usize,
}

impl fmt::Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons = [
            (self.other_ledger, "for another ledger"),
            (self.strangers, "by keys that are not on the list"),
            (self.undecided, "only PREPARE or NOMINATE"),
            (
                self.bad_signatures,
                "with a signature that is false or under another network passphrase",
            ),
            (self.repeated, "repeated"),
            (self.other_value, "for another value"),
        ];
        let mut given = reasons.iter().filter(|(count, _)| *count > 0);
        given.try_for_each(|(count, why)| write!(f, ", {count} {why}"))
    }
}

impl Agreement {
    /// Finds the value for which `envelopes` hold a quorum's votes. Any others do no harm, so
    /// they may be pooled from anywhere.
    pub fn find(
        ledger: LedgerSeq,
        envelopes: &[ScpEnvelope],
        validators: &Validators,
        network: &Network,
    ) -> Result<Self, VoteError> {
        if envelopes.is_empty() {
            return Err(VoteError::NoVotes(ledger));
        }
        let (by_value, mut ignored) = tally(ledger, envelopes, validators, network);
        let mut agreed = (by_value.iter())
            .filter(|(_, votes)| validators.quorum.is_met_by(&votes.keys().copied().collect()));
        let Some((value, votes)) = agreed.next() else {
            let counted = by_value.values().map(BTreeMap::len).max().unwrap_or(0);
            ignored.other_value = by_value.values().map(BTreeMap::len).sum::<usize>() - counted;
            let validators = validators.to_string();
            return Err(VoteError::NoQuorum { ledger, validators, counted, ignored });
        };
        if agreed.next().is_some() {
            return Err(VoteError::TwoHistories(ledger));
        }
        let value = xdr::decode(value.as_slice(), &Limits::default())
            .map_err(|_| VoteError::UnreadableValue(ledger))?;
        Ok(Self { value, votes: votes.values().copied().cloned().collect() })
    }
}

type VotesByValue<'a> = BTreeMap<&'a Value, BTreeMap<&'a NodeId, &'a ScpEnvelope>>;

fn tally<'a>(
    ledger: LedgerSeq,
    envelopes: &'a [ScpEnvelope],
    validators: &Validators,
    network: &Network,
) -> (VotesByValue<'a>, Ignored) {
    let listed: BTreeSet<_> = validators.quorum.all_keys().into_iter().collect();
    let mut by_value = VotesByValue::new();
    let mut ignored = Ignored::default();
    for envelope in envelopes {
        let statement = &envelope.statement;
        let key = &statement.node_id;
        let Some(value) = committed_value(&statement.pledges) else {
            ignored.undecided += 1;
            continue;
        };
        if statement.slot_index != u64::from(ledger.0) {
            ignored.other_ledger += 1;
        } else if !listed.contains(key) {
            ignored.strangers += 1;
        } else if by_value.get(value).is_some_and(|votes| votes.contains_key(key)) {
            ignored.repeated += 1;
        } else if is_signed(envelope, network) {
            by_value.entry(value).or_default().insert(key, envelope);
        } else {
            ignored.bad_signatures += 1;
        }
    }
    (by_value, ignored)
}

/// `CONFIRM` counts too: its node has accepted the commit, and it is often the last that was heard.
///
/// Counters need not match. A node never leaves a value whose commit it has accepted, so while
/// quorums share an honest node, no other value can get one.
fn committed_value(pledges: &ScpStatementPledges) -> Option<&Value> {
    match pledges {
        ScpStatementPledges::Externalize(it) => Some(&it.commit.value),
        ScpStatementPledges::Confirm(it) => Some(&it.ballot.value),
        ScpStatementPledges::Prepare(_) | ScpStatementPledges::Nominate(_) => None,
    }
}

fn is_signed(envelope: &ScpEnvelope, network: &Network) -> bool {
    let NodeId(PublicKey::PublicKeyTypeEd25519(key)) = &envelope.statement.node_id;
    let tag = (EnvelopeType::Scp as i32).to_be_bytes();
    let message = [&network.id().0[..], &tag, &encode(&envelope.statement)].concat();
    let Ok(signature) = Signature::from_slice(envelope.signature.as_slice()) else { return false };
    VerifyingKey::from_bytes(&key.0)
        .is_ok_and(|key| key.verify_strict(&message, &signature).is_ok())
}
