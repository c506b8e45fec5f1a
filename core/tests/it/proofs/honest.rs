use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    LedgerSeq, Network,
    project::AddedContract,
    proof::{Basis, MAX_LATER_HEADERS, PROVABLE_TABLES, ProofError},
    served::ServedTable::{Announcements, OracleUpdates, Trades},
    sources,
};
use ledgerproof_fixtures::{Format, LedgerParts, Op, event, id, val};

use super::{Deployment, assert_committed_bytes_matter, check, check_against, generated, standing};
use crate::support::{bucket, by_alice, chain, payment, pubnet_ledger};

#[test]
fn a_proof_has_the_served_rows_of_every_source_and_table() {
    let chain = generated();
    let mut proofs = 0;
    for source in sources::names() {
        for table in PROVABLE_TABLES {
            let transactions = chain.transactions(&source, *table);
            proofs += transactions.last().map(|tx| chain.verdict(*tx)).iter().count();
        }
    }
    assert!(proofs >= sources::names().len());
}

#[test]
fn a_verdict_says_what_each_row_rests_on() {
    let cases: [(_, _, _, (_, &[_])); 5] = [
        ("sdex", Trades, 0, (true, &[Basis::Ledger])),
        ("soroswap", Announcements, 0, (true, &[Basis::ShippedList])),
        ("soroswap", Trades, 0, (true, &[Basis::Derivation])),
        ("aquarius", Trades, 0, (false, &[Basis::Claim])),
        ("aquarius", Announcements, 0, (true, &[Basis::ShippedList])),
    ];
    for (source, table, nth, expected) in cases {
        let verdict = generated().verdict(generated().transactions(source, table)[nth]);
        assert_eq!(standing(&verdict, table), expected, "{source} {table}");
    }
}

#[test]
fn a_price_is_proven_from_an_event_but_not_from_storage() {
    let updates = generated().transactions("reflector", OracleUpdates).into_iter();
    let verdicts: Vec<_> = updates.map(|tx| generated().verdict(tx)).collect();
    for (has_events, expected) in [(true, Basis::ShippedList), (false, Basis::Uncommitted)] {
        let of_kind = verdicts.iter().rfind(|it| (it.proven_events > Some(0)) == has_events);
        assert_eq!(standing(of_kind.unwrap(), OracleUpdates), (has_events, &[expected][..]));
    }
}

#[test]
fn a_contract_that_the_settings_add_is_a_claim() {
    let source = generated();
    let swap = source.transactions("aquarius", Trades)[0];
    let pool = source
        .rows
        .iter()
        .find(|row| row.place.is_some_and(|it| it.tx_hash == swap) && row.table() == Trades);
    let pool = pool.unwrap().record().text("contract").unwrap().parse().unwrap();
    let (_, _, announced) = source.sources.iter().find(|it| &**it.0.name() == "aquarius").unwrap();
    let role = announced.get(&pool).unwrap().1.role.clone();

    let ledgers = vec![source.ledgers[source.position(swap)].clone()];
    let mut alone =
        Deployment { network: Network::generated(), ledgers, sources: vec![], rows: vec![] };
    let mut settings = super::settings();
    settings.contracts.insert(pool, AddedContract { role, tokens: vec![] });
    alone.run("aquarius", settings);
    let verdict = check(&alone.prove(swap, 0)).unwrap();
    assert_eq!(standing(&verdict, Trades), (false, &[Basis::Claim][..]));
}

#[test]
fn any_transaction_of_any_ledger_format_can_be_proven() {
    let contract = id::contract("any");
    let call =
        || Op::call(contract, "f", []).event(event::new(contract, [val::sym("e")], val::u32(1)));
    for protocol in [13, 19, 20, 22, 23, 26] {
        let mut txs = vec![
            by_alice(payment(1)).v0_envelope(),
            by_alice(payment(2)).failed(),
            by_alice(payment(3)).fee_bump(id::account("payer")),
        ];
        txs.extend((protocol >= 20).then(|| by_alice(call())));
        let ledger = chain(Format::protocol(protocol)).close(txs);
        let deployment = Deployment::new(Network::generated(), [ledger.bytes()]);
        let ledger = &deployment.ledgers[0];
        for tx in &ledger.transactions {
            let verdict = deployment.verdict(tx.tx_hash);
            assert_eq!(
                (verdict.subject.successful, verdict.subject.inner_tx_hash),
                (tx.successful, tx.inner_tx_hash)
            );
            assert_eq!(verdict.proven_events, tx.return_value_xdr.as_ref().map(|_| 1));
            let by_inner = deployment.build(ledger, tx.inner_tx_hash.unwrap_or(tx.tx_hash), &[]);
            assert_eq!(by_inner, deployment.build(ledger, tx.tx_hash, &[]));
        }
    }
}

#[test]
fn any_header_of_a_proof_can_be_the_trusted_one_and_no_other() {
    let chain = generated();
    let proof = super::trade_proof("sdex");
    let own = chain.position(chain.transactions("sdex", Trades)[0]);
    for (position, ledger) in chain.ledgers.iter().enumerate().take(own + 4) {
        let trusted = check_against(&proof, ledger.head.hash).map(|it| it.trusted.sequence);
        let last = LedgerSeq(chain.ledgers[own].sequence().0 + 2);
        let expected = if (own..=own + 2).contains(&position) {
            Ok(ledger.sequence())
        } else {
            Err(ProofError::Untrusted { trusted: ledger.head.hash, last })
        };
        assert_eq!(trusted, expected);
    }
}

#[test]
fn damaged_lake_rows_give_no_proof() {
    let chain = generated();
    let tx = chain.transactions("soroswap", Trades)[0];
    let (ledger, later) = chain.ledgers[chain.position(tx)..].split_first().unwrap();
    let gap = chain.build(ledger, tx, &[later[1].head.clone()]);
    assert_eq!(gap, Err(ProofError::BrokenLink(ledger.sequence())));
    let too_far = chain.build(ledger, tx, &vec![later[0].head.clone(); MAX_LATER_HEADERS + 1]);
    assert!(matches!(too_far, Err(ProofError::Limit { limit: MAX_LATER_HEADERS, .. })));
    assert!(matches!(chain.build(&later[0], tx, &[]), Err(ProofError::NoSuchTransaction { .. })));

    let mut damaged = ledger.clone();
    damaged.events.clear();
    assert!(chain.build(&damaged, tx, &[]).is_err());
}

/// Classic trades are so many that one transaction in four ledgers stands for them.
#[test]
fn each_mainnet_swap_is_proven_offline() {
    let Some(corpus) = corpus() else { return };
    let pubnet = Deployment::new(Network::pubnet(), bucket(&corpus.join("ledgers/pubnet")));
    let mut proven = 0;
    for source in sources::names() {
        let mut swaps = pubnet.transactions(&source, Trades);
        if source == "sdex" {
            swaps.dedup_by_key(|tx| pubnet.position(*tx) / 4);
        }
        for swap in &swaps {
            let verdict = pubnet.verdict(*swap);
            assert!(verdict.rows.iter().all(|it| it.proven || it.table != Trades), "{verdict}");
            proven += verdict.rows.iter().filter(|it| it.table == Trades).count();
        }
        if let Some(swap) = swaps.first() {
            assert_committed_bytes_matter(&pubnet.prove(*swap, 0), |len| len);
        }
    }
    assert!(proven > 20, "{proven}");
}

#[test]
fn a_mainnet_call_whose_events_were_rewritten_is_proven_by_its_originals() {
    const KALE_MINTS: &str = "32766f4fc712a5cbaa2ca551df66041d7c5c9586b4622f1f46eb83f34ae93af0";
    let Some(corpus) = corpus() else { return };
    let pubnet = Deployment::new(Network::pubnet(), [pubnet_ledger(&corpus, 57_500_008)]);
    let verdict = pubnet.verdict(KALE_MINTS.parse().unwrap());
    assert_eq!((verdict.proven_events, verdict.exported_events), (Some(7), 7));
}
