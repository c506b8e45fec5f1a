//! Aquarius's pools are admitted on their addresses.

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    ContractId, Network,
    project::Projection,
    registry::Announced,
    served::ServedTable::{Announcements, Trades},
};
use ledgerproof_fixtures::{AquariusPool, Op, entry, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::ContractEvent;

use super::harness::{Bench, CLOSE, emitting, input, numbered, pick, project, table, tokens};
use crate::support::{bucket, by_alice, extract_on};

fn aquarius() -> Bench {
    Bench::of("aquarius")
}

fn pool(kind: AquariusPool, tokens: &[ContractId], number: u128) -> ContractId {
    kind.address(&Network::pubnet(), aquarius().root("router"), tokens, number)
}

fn trade(pool: ContractId, [sold, bought]: [ContractId; 2]) -> ContractEvent {
    let parties = [sold, bought, id::contract("a trader")].map(val::address);
    let topics = [val::sym("trade")].into_iter().chain(parties);
    event::new(pool, topics, val::vec([5, 4, 0].map(val::i128)))
}

fn admitted(found: &Projection) -> Value {
    pick(found, Announcements, &["contract", "tokens", "reason"])
}

#[test]
fn a_real_pool_gives_its_trade_without_its_announcement() {
    let real: ContractId =
        "CCKMZ2K3ZKDETW54TFENFB34IJ67UFBI4R4RXUEY5PXKCDLBOXNIJH2B".parse().unwrap();
    let tokens = [
        "CAUIKL3IYGMERDRUN6YSCLWVAKIFG5Q4YJHUKM4S4NJZQIA3BAS6OJPK",
        "CDTKPWPLOURQA2SGTKTUQOWRCBZEORB4BWBOMJ3D3ZTQQSGE5F6JBQLV",
    ]
    .map(|token| token.parse().unwrap());
    assert_eq!(pool(AquariusPool::Concentrated { fee: 10, tick_spacing: 20 }, &tokens, 445), real);
    let found = aquarius().emit([trade(real, [tokens[1], tokens[0]])]);
    assert_eq!(admitted(&found), json!([[real, tokens, "derived"]]));
    assert_eq!(pick(&found, Trades, &["contract", "sold_asset"]), json!([[real, tokens[1]]]));

    let Some(corpus) = corpus() else { return };
    let ledgers = bucket(&corpus.join("regressions/late-aquarius-pool"));
    let ledgers: Vec<_> =
        ledgers.map(|it| input(&extract_on(&Network::pubnet(), it).unwrap())).collect();
    let trades = |ledgers| table(&project(&aquarius().projector(), ledgers), Trades);
    assert_eq!(trades(&ledgers[1..])[0]["contract"], json!(real));
    assert_eq!(trades(&ledgers[1..]), trades(&ledgers));
}

#[test]
fn every_kind_of_pool_is_derived_up_to_the_last_number() {
    let constant = [10, 30, 100].map(|fee| AquariusPool::Constant { fee });
    let concentrated = [(10, 20), (30, 60), (100, 200)]
        .map(|(fee, tick_spacing)| AquariusPool::Concentrated { fee, tick_spacing });
    for kind in constant.into_iter().chain(concentrated).chain([AquariusPool::Stable]) {
        for (number, trades) in [(0, 1), (1_999, 1), (2_000, 0)] {
            let found = aquarius().emit([trade(pool(kind, &tokens(), number), tokens())]);
            assert_eq!(table(&found, Trades).len(), trades, "{kind:?} {number}");
        }
    }
}

#[test]
fn another_routers_pool_or_other_tokens_admit_nothing() {
    let kind = AquariusPool::Constant { fee: 30 };
    let forked = kind.address(&Network::pubnet(), id::contract("a fork"), &tokens(), 1);
    let misnamed = trade(pool(kind, &tokens(), 1), [tokens()[0], id::contract("a token")]);
    let found = aquarius().emit([trade(forked, tokens()), misnamed]);
    assert_eq!((found.rows.len(), found.lookalikes.len()), (0, 2));
}

#[test]
fn a_pool_of_three_tokens_needs_an_operation_that_shows_them_all() {
    let three = [3, 4, 5].map(|byte| ContractId([byte; 32]));
    let stable = pool(AquariusPool::Stable, &three, 9);
    let swap = emitting([trade(stable, tokens())]);
    assert_eq!(aquarius().run(swap.clone()).rows, []);

    let stored = [(val::vec([val::sym("Tokens")]), val::vec(three.map(val::address)))];
    let instance = entry::created(entry::instance(stable, [0; 32].into(), stored));
    let topics = [val::sym("deposit_liquidity")].into_iter().chain(three.map(val::address));
    let deposit = event::new(stable, topics, val::vec([1; 4].map(val::i128)));
    for op in [swap.clone().changes(instance), swap.event(deposit)] {
        let found = aquarius().run(op);
        assert_eq!(admitted(&found), json!([[stable, three, "derived"]]));
        assert_eq!(table(&found, Trades).len(), 1);
    }
}

#[test]
fn a_ledger_has_room_for_32_searches_whatever_is_known_already() {
    let kind = AquariusPool::Stable;
    let projector = aquarius().projector();
    let router = aquarius().root("router");
    let swap = |number| -> Op {
        emitting([trade(kind.address(&Network::pubnet(), router, &tokens(), number), tokens())])
    };
    let ledger = |number, pools: std::ops::Range<u128>| {
        numbered(number, CLOSE, pools.map(|pool| by_alice(swap(pool))))
    };
    let ledgers =
        [ledger(64_000_000, 0..33), ledger(64_000_001, 0..33), ledger(64_000_002, 32..33)];
    let whole = project(&projector, &ledgers);
    let trades = table(&whole, Trades);
    let by_ledger = trades.chunk_by(|a, b| a["ledger"] == b["ledger"]);
    assert_eq!(by_ledger.map(<[_]>::len).collect::<Vec<_>>(), [32, 32, 1]);

    let mut announced = Announced::default();
    let mut apart = Vec::new();
    for ledger in ledgers.chunks(1) {
        apart.extend(projector.project(ledger, &announced).rows);
        announced.learn(&apart);
    }
    assert!(apart == whole.rows);
}
