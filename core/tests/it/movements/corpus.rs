//! Real ledgers, held to what the Python SDK derives from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    path::Path,
};

use flate2::read::GzDecoder;
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Network,
    lake::LakeLedger,
    movements::{Basis, Kind, Lacks, Movement, Transaction},
};
use serde_json::{Value, json};

use super::{derive, hashed_parts, whole};
use crate::support::{Damage, bucket, extract_on, for_all, json_lines, pubnet_ledger, standalone};

fn ledgers(corpus: &Path, name: &str, network: &Network) -> Vec<LakeLedger> {
    let all = bucket(&corpus.join("ledgers").join(name));
    all.map(|ledger| extract_on(network, ledger).unwrap()).collect()
}

/// The known answers leave out tokens other than classic assets.
fn of_classic_assets(ledger: &LakeLedger, network: &Network) -> Vec<Movement> {
    let derived = whole(ledger, network);
    assert_eq!(derived.gaps, []);
    let ids: Vec<_> = derived.movements.iter().map(Movement::id).collect();
    assert!(ids.is_sorted_by(|a, b| a < b), "ids are unique and in order");
    derived.movements.into_iter().filter(|it| it.classic.is_some()).collect()
}

fn as_expected(it: &Movement, network: &Network) -> Value {
    let asset = it.classic.as_ref().unwrap();
    assert_eq!(it.asset, asset.contract_id(network));
    json!({
        "ledger": it.ledger,
        "tx": it.tx_hash,
        "position": it.tx_index + 1,
        "op": it.op_index,
        "type": it.op_type.unwrap_or("fee").to_uppercase(),
        "basis": it.basis,
        "kind": it.kind,
        "source": it.from,
        "to": if it.kind == Kind::Fee { json!("fee_pool") } else { json!(it.to) },
        "asset": asset,
        "amount": i64::try_from(it.amount).unwrap(),
    })
}

#[test]
fn every_mainnet_movement_is_the_known_one_from_either_export() {
    let Some(corpus) = corpus() else { return };
    let network = Network::pubnet();
    let file = File::open(corpus.join("expected/movements-pubnet.jsonl.gz")).unwrap();
    let text = io::read_to_string(GzDecoder::new(file)).unwrap();
    let mut expected = BTreeMap::<u64, Vec<Value>>::new();
    for line in text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        expected.entry(line["ledger"].as_u64().unwrap()).or_default().push(line);
    }
    for (export, ledger_count, movement_count) in
        [("pubnet", 47, 17_295), ("pubnet-meta-v2", 11, 668)]
    {
        let ledgers = ledgers(&corpus, export, &network);
        assert_eq!(ledgers.len(), ledger_count);
        let mut compared = 0;
        for ledger in ledgers {
            let found = of_classic_assets(&ledger, &network);
            let expected = expected.get(&ledger.sequence().0.into()).map_or(&[][..], Vec::as_slice);
            for (found, expected) in found.iter().zip(expected) {
                assert_eq!(as_expected(found, &network), *expected);
            }
            assert_eq!(found.len(), expected.len(), "{export} {}", ledger.sequence());
            compared += found.len();
        }
        assert_eq!(compared, movement_count);
    }
}

fn summary(movements: &[Movement]) -> Value {
    let count_by = |name: fn(&Movement) -> &'static str| {
        let mut counts = BTreeMap::<_, u32>::new();
        for movement in movements {
            *counts.entry(name(movement)).or_default() += 1;
        }
        counts
    };
    let lumens = |kind| {
        let of_kind = movements.iter().filter(|it| it.kind == kind);
        let native = of_kind.filter(|it| it.classic.as_ref().unwrap().issuer().is_none());
        u64::try_from(native.map(|it| it.amount).sum::<i128>()).unwrap()
    };
    json!({
        "movements": movements.len(),
        "zero_amount": movements.iter().filter(|it| it.amount == 0).count(),
        "by_basis": count_by(|it| it.basis.name()),
        "by_kind": count_by(|it| it.kind.name()),
        "fees": lumens(Kind::Fee),
        "xlm_transferred": lumens(Kind::Transfer),
        "assets": movements.iter().map(|it| it.asset).collect::<BTreeSet<_>>().len(),
    })
}

fn assert_summaries(ledgers: &[LakeLedger], network: &Network, expected: &[Value]) {
    assert_eq!(ledgers.len(), expected.len());
    for (ledger, expected) in ledgers.iter().zip(expected) {
        assert_eq!(json!(ledger.sequence()), expected["ledger"]);
        for (key, value) in summary(&of_classic_assets(ledger, network)).as_object().unwrap() {
            assert_eq!(*value, expected[key], "{key} of {expected}");
        }
    }
}

#[test]
fn testnet_and_stellar_cores_own_chains_have_the_known_counts_and_sums() {
    let Some(corpus) = corpus() else { return };
    let testnet = Network::testnet();
    let expected = json_lines(&corpus.join("expected/movements-testnet-batched.ledgers.jsonl"));
    assert_summaries(&ledgers(&corpus, "testnet-batched", &testnet), &testnet, &expected);

    let expected = json_lines(&corpus.join("expected/movements-standalone.ledgers.jsonl"));
    let chains: Vec<_> = expected.chunk_by(|a, b| a["chain"] == b["chain"]).collect();
    assert_eq!(chains.len(), 6);
    for expected in chains {
        let ledgers = ledgers(&corpus, expected[0]["chain"].as_str().unwrap(), &standalone());
        assert_summaries(&ledgers, &standalone(), expected);
    }
}

#[test]
fn without_meta_each_mainnet_movement_is_given_or_lies_in_a_named_gap() {
    let Some(corpus) = corpus() else { return };
    let network = Network::pubnet();
    let unnumbered = |movements: Vec<Movement>| {
        movements.into_iter().map(|it| Movement { position: 0, ..it }).collect::<Vec<_>>()
    };
    for ledger in ledgers(&corpus, "pubnet", &network) {
        let all = whole(&ledger, &network).movements;
        let bare = derive(hashed_parts(&ledger), &network);
        let (hashed, others): (Vec<_>, Vec<_>) =
            all.iter().cloned().partition(|it| it.basis == Basis::Hashed);
        assert_eq!(unnumbered(bare.movements), unnumbered(hashed));
        for it in others {
            let place = (it.tx_hash, it.op_index);
            assert!(bare.gaps.iter().any(|gap| (gap.tx_hash, gap.op_index) == place), "{it:?}");
        }

        let events = Some(&ledger.events[..]);
        let called = derive(hashed_parts(&ledger).map(|tx| Transaction { events, ..tx }), &network);
        assert!(called.gaps.iter().all(|gap| gap.lacks != Lacks::Events));
        let of_calls = |it: &&Movement| it.basis == Basis::Call;
        assert!(called.movements.iter().filter(of_calls).eq(all.iter().filter(of_calls)));
    }
}

#[test]
fn damaged_envelopes_and_results_give_movements_or_gaps_and_no_panic() {
    let Some(corpus) = corpus() else { return };
    let network = Network::pubnet();
    let ledger = extract_on(&network, pubnet_ledger(&corpus, 63_092_993)).unwrap();
    let txs: Vec<_> = hashed_parts(&ledger).collect();
    for_all(500, &(0..txs.len(), Damage::any()), |(index, damage)| {
        let tx = txs[index];
        let [envelope, result] = [tx.envelope, tx.result].map(|bytes| damage.done_to(bytes, 0));
        let damaged =
            [Transaction { envelope: &envelope, ..tx }, Transaction { result: &result, ..tx }];
        for tx in damaged {
            let derived = derive([tx], &network);
            assert!(!derived.movements.is_empty() || derived.gaps[0].lacks == Lacks::Xdr);
        }
    });
}
