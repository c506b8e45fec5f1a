use std::fs;

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Hash, LedgerSeq, Limits, Network,
    consensus::{Agreement, Anchored, Certificate, Quorum, TxSet, Validators, VoteError},
    xdr,
};
use ledgerproof_fixtures::{Format, encode};
use serde_json::Value;
use stellar_xdr::{
    LedgerCloseMeta, ScpBallot, ScpEnvelope, ScpHistoryEntry, ScpQuorumSet, ScpStatementConfirm,
    ScpStatementExternalize, ScpStatementPledges as Pledges, ScpStatementPrepare, StellarValue,
    StellarValueExt, StellarValueProposedValue, TransactionSet,
};

use super::{ballot, config::config_of, signed, two_of_three, vote};
use crate::support::{Damage, by_alice, chain, decode, for_all, payment};

const HEADER: Hash = Hash([7; 32]);

/// The set of ledger 10, which follows this hash.
fn set_after(previous: Hash) -> TxSet {
    let ledger = chain(Format::protocol(19)).close([1, 2].map(|it| by_alice(payment(it))));
    let LedgerCloseMeta::V0(ledger) = ledger else { panic!("not a plain set") };
    TxSet::Plain(TransactionSet { previous_ledger_hash: previous.0.into(), ..ledger.tx_set })
}

fn anchor(votes: &[ScpEnvelope], tx_set: Option<TxSet>) -> Result<Anchored, VoteError> {
    let certificate = Certificate { votes: votes.to_vec(), tx_set };
    certificate.check(LedgerSeq(9), HEADER, &two_of_three(), &Network::generated())
}

#[test]
fn a_quorum_of_final_or_confirming_votes_anchors_the_header_before() {
    let set = set_after(HEADER);
    let confirm = ScpStatementConfirm { ballot: ballot(set.hash()), ..Default::default() };
    let mut forged = vote(1, 10, set.hash());
    forged.signature = vote(2, 10, set.hash()).signature;
    // A false vote must not use up its key.
    let votes = [forged, vote(1, 10, set.hash()), signed(3, 10, Pledges::Confirm(confirm))];
    let anchored = anchor(&votes, Some(set)).unwrap();
    assert_eq!(anchored.to_string(), "ledger 9, by 2 votes of the list ours (3 keys)");
}

#[test]
fn each_vote_that_does_not_count_is_named() {
    let set = set_after(HEADER);
    let hash = set.hash();
    let prepare = ScpStatementPrepare { ballot: ballot(hash), n_c: 1, ..Default::default() };
    let again = ScpStatementExternalize { commit: ballot(hash), n_h: 5, ..Default::default() };
    let mut moved = vote(2, 11, hash);
    moved.statement.slot_index = 10;
    let cases = [
        (vote(4, 10, hash), "1 by keys that are not on the list"),
        (vote(1, 10, hash), "1 repeated"),
        (signed(1, 10, Pledges::Externalize(again)), "1 repeated"),
        (signed(2, 10, Pledges::Prepare(prepare)), "1 only PREPARE or NOMINATE"),
        (vote(2, 11, hash), "1 for another ledger"),
        (moved, "1 with a signature that is false or under another network passphrase"),
        (vote(2, 10, HEADER), "1 for another value"),
    ];
    for (second, why) in cases {
        let error = anchor(&[vote(1, 10, hash), second], Some(set.clone())).unwrap_err();
        let expected =
            "the votes for ledger 10 make no quorum of the list ours (3 keys): 1 counted";
        assert_eq!(error.to_string(), format!("{expected}, {why}"));
    }
    assert_eq!(anchor(&[], Some(set)), Err(VoteError::NoVotes(LedgerSeq(10))));

    let votes = [1, 2].map(|node| vote(node, 10, hash));
    assert!(Agreement::find(LedgerSeq(10), &votes, &two_of_three(), &Network::pubnet()).is_err());
}

#[test]
fn a_swapped_previous_hash_is_refused_with_either_set() {
    let ledger = LedgerSeq(10);
    let real = Hash([8; 32]);
    let votes = [1, 2].map(|node| vote(node, 10, set_after(real).hash()));
    let refusal = VoteError::OtherPrevious { ledger, voted: real, found: HEADER };
    assert_eq!(anchor(&votes, Some(set_after(real))), Err(refusal));
    assert_eq!(anchor(&votes, Some(set_after(HEADER))), Err(VoteError::OtherSet(ledger)));
    assert_eq!(anchor(&votes, None), Err(VoteError::MissingSet(ledger)));

    let for_empty = |previous: Hash| [1, 2].map(|node| vote(node, 10, Hash::of([previous.0])));
    assert!(anchor(&for_empty(HEADER), None).is_ok());
    assert_eq!(anchor(&for_empty(real), None), Err(VoteError::MissingSet(ledger)));

    let both = [for_empty(HEADER), for_empty(real)].concat();
    assert_eq!(anchor(&both, None), Err(VoteError::TwoHistories(ledger)));
}

#[test]
fn a_value_that_drops_its_set_names_the_previous_hash_itself() {
    let votes_after = |previous: Hash| {
        let proposed = StellarValueProposedValue {
            previous_ledger_hash: previous.0.into(),
            ..Default::default()
        };
        let value =
            StellarValue { ext: StellarValueExt::EmptyTxSet(proposed), ..Default::default() };
        let commit = ScpBallot { counter: 1, value: encode(&value).try_into().unwrap() };
        let pledge = ScpStatementExternalize { commit, ..Default::default() };
        [1, 2].map(|node| signed(node, 10, Pledges::Externalize(pledge.clone())))
    };
    assert!(anchor(&votes_after(HEADER), None).is_ok());
    let other = anchor(&votes_after(Hash([8; 32])), Some(set_after(HEADER)));
    assert!(matches!(other, Err(VoteError::OtherPrevious { .. })));
}

#[test]
fn no_damaged_vote_counts() {
    let hash = Hash::of([HEADER.0]);
    let whole = vote(2, 10, hash);
    let bytes = encode(&whole);
    for_all(200, &Damage::any(), |damage| {
        if let Ok(read) = xdr::decode::<ScpEnvelope>(&damage.done_to(&bytes, 0), &Limits::default())
        {
            let is_whole = read == whole;
            assert_eq!(anchor(&[vote(1, 10, hash), read], None).is_ok(), is_whole);
        }
    });
}

/// As stellar-core sorts a set before it hashes it.
fn normalised(quorum: &Quorum) -> ScpQuorumSet {
    let mut keys = quorum.keys.clone();
    keys.sort();
    let mut inner: Vec<_> = quorum.inner.iter().map(normalised).collect();
    inner.sort_by(|a, b| a.validators.cmp(&b.validators));
    ScpQuorumSet {
        threshold: quorum.threshold.try_into().unwrap(),
        validators: keys.try_into().unwrap(),
        inner_sets: inner.try_into().unwrap(),
    }
}

#[test]
fn mainnets_votes_of_2022_meet_the_quorum_of_their_time() {
    let Some(archives) = corpus().map(|corpus| corpus.join("archives")) else { return };
    let list = |name: &str| {
        let json = fs::read(archives.join("validators").join(name)).unwrap();
        let json: Value = serde_json::from_slice(&json).unwrap();
        Validators::from_config(name, &config_of(&json)).unwrap()
    };
    let same = |a: Validators, b: Validators| {
        assert_eq!((a.network, normalised(&a.quorum)), (b.network, normalised(&b.quorum)));
    };
    same(list("pubnet-2026-03.json"), Validators::pubnet());
    same(list("testnet.json"), Validators::testnet());

    let validators = list("pubnet-2022-03.json");
    let quorum_hash = Hash::of([encode(&normalised(&validators.quorum))]);
    let stream = fs::read(archives.join("votes/pubnet-42867088-42867102.xdr")).unwrap();
    let mut rest = &stream[..];
    let mut counted = 0;
    while let Some((mark, after)) = rest.split_first_chunk() {
        let record;
        (record, rest) = after.split_at((u32::from_be_bytes(*mark) & !(1 << 31)) as usize);
        let ScpHistoryEntry::V0(entry) = decode(record);
        let ledger = LedgerSeq(entry.ledger_messages.ledger_seq);
        let votes = entry.ledger_messages.messages.to_vec();
        let agreed = Agreement::find(ledger, &votes, &validators, &Network::pubnet()).unwrap();
        counted += agreed.votes.len();
        assert!(agreed.votes.iter().any(|vote| match &vote.statement.pledges {
            Pledges::Externalize(it) => it.commit_quorum_set_hash.0 == quorum_hash.0,
            Pledges::Confirm(it) => it.quorum_set_hash.0 == quorum_hash.0,
            _ => false,
        }));
        // Five organisations take at least ten keys.
        assert!(Agreement::find(ledger, &votes[..9], &validators, &Network::pubnet()).is_err());
    }
    assert_eq!(counted, 345);
}
