//! What no real ledger at hand has.

use std::collections::BTreeMap;

use ledgerproof_core::{
    Address, ClassicAsset, Hash, Network, Party,
    lake::{Evidence, LakeLedger},
    movements::{Basis, Derived, Kind, Lacks, Transaction},
};
use ledgerproof_fixtures::{Fill, Format, LedgerParts, Op, Tx, encode, entry, id, list, reseal};
use stellar_xdr::{
    AccountId, AllowTrustOp, AllowTrustResult, Asset, ClaimableBalanceEntry, ClaimableBalanceId,
    ClawbackClaimableBalanceOp, ClawbackClaimableBalanceResult, CreatePassiveSellOfferOp,
    InflationPayout, InflationResult, LedgerEntry, LedgerEntryData, LedgerUpgrade,
    LiquidityPoolConstantProductParameters, LiquidityPoolDepositOp, LiquidityPoolDepositResult,
    LiquidityPoolEntry, LiquidityPoolEntryBody, LiquidityPoolEntryConstantProduct,
    LiquidityPoolWithdrawOp, LiquidityPoolWithdrawResult, ManageOfferSuccessResult,
    ManageSellOfferResult, Memo, OperationBody as Body, OperationResultTr as Outcome,
    PathPaymentStrictSendOp, PathPaymentStrictSendResult, PathPaymentStrictSendResultSuccess,
    PoolId, RevokeSponsorshipOp, RevokeSponsorshipResult, SetTrustLineFlagsOp,
    SetTrustLineFlagsResult, SimplePaymentResult, UpgradeType,
};

use super::{derive, hashed_parts, whole};
use crate::support::{by_alice, chain, payment, rows};

const POOL: PoolId = PoolId(stellar_xdr::Hash([7; 32]));
const BALANCE: [u8; 32] = [9; 32];

/// A movement's kind, sender, receiver, asset, amount and basis.
type Line = (Kind, Option<Address>, Option<Address>, ClassicAsset, i128, Basis);

fn who(name: &str) -> Address {
    (&id::account(name)).into()
}

fn usd() -> Asset {
    id::asset("USD", &id::account("issuer"))
}

fn ledger(protocol: u32, tx: Tx) -> LakeLedger {
    rows(&chain(Format::protocol(protocol)).close([tx]))
}

/// Everything but the fee.
fn lines(derived: &Derived) -> Vec<Line> {
    assert_eq!(derived.gaps, []);
    let moved = derived.movements.iter().filter(|it| it.kind != Kind::Fee);
    moved
        .map(|it| (it.kind, it.from, it.to, it.classic.clone().unwrap(), it.amount, it.basis))
        .collect()
}

fn moved(ledger: &LakeLedger) -> Vec<Line> {
    lines(&whole(ledger, &Network::generated()))
}

fn lacks_without_meta(ledger: &LakeLedger) -> Vec<Lacks> {
    derive(hashed_parts(ledger), &Network::generated()).gaps.iter().map(|gap| gap.lacks).collect()
}

fn pool(reserve_a: i64, reserve_b: i64) -> LedgerEntry {
    let params =
        LiquidityPoolConstantProductParameters { asset_a: Asset::Native, asset_b: usd(), fee: 30 };
    let body =
        LiquidityPoolEntryConstantProduct { params, reserve_a, reserve_b, ..Default::default() };
    entry::new(LedgerEntryData::LiquidityPool(LiquidityPoolEntry {
        liquidity_pool_id: POOL,
        body: LiquidityPoolEntryBody::LiquidityPoolConstantProduct(body),
    }))
}

const IN_POOL: Option<Address> = Some(Address::LiquidityPool([7; 32]));

#[test]
fn inflation_mints_each_payout_and_is_no_stale_account() {
    let payouts = [("bob", 70), ("carol", 30)]
        .map(|(name, amount)| InflationPayout { destination: id::account(name), amount });
    let bob = id::account("bob");
    let op = Op::new(Body::Inflation, Outcome::Inflation(InflationResult::Success(list(payouts))))
        .changes(entry::updated(entry::account(&bob, 5), entry::account(&bob, 75)));
    let ledger = ledger(4, by_alice(op).v0_envelope());
    let mint =
        |to, amount| (Kind::Mint, None, Some(who(to)), Asset::Native.into(), amount, Basis::Hashed);
    assert_eq!(moved(&ledger), [mint("bob", 70), mint("carol", 30)]);
    assert_eq!(lacks_without_meta(&ledger), []);
}

#[test]
fn a_ledger_that_upgrades_to_protocol_8_still_ran_with_the_stale_account_bug() {
    let bob = id::account("bob");
    let op = payment(5).changes(entry::updated(entry::account(&bob, 0), entry::account(&bob, 5)));
    let mut closed = chain(Format::protocol(8)).close([by_alice(op)]);
    let after = rows(&closed);
    let upgrade = encode(&LedgerUpgrade::Version(8)).try_into().unwrap();
    closed.header_mut().header.scp_value.upgrades = list([UpgradeType(upgrade)]);
    reseal(&mut closed, &Network::generated());
    let before = rows(&closed);
    let (alice, native) = (Some(who("alice")), || Asset::Native.into());
    let paid = (Kind::Transfer, alice, Some(who("bob")), native(), 5, Basis::Hashed);
    assert_eq!(
        moved(&before),
        [(Kind::Mint, None, alice, native(), 5, Basis::Changes), paid.clone()]
    );
    assert_eq!(lacks_without_meta(&before), [Lacks::StaleAccount]);
    assert_eq!(moved(&after), [paid]);
}

#[test]
fn a_deposit_and_a_withdrawal_are_the_changes_of_the_reserves() {
    let deposit = Op::new(
        Body::LiquidityPoolDeposit(LiquidityPoolDepositOp {
            liquidity_pool_id: POOL,
            ..Default::default()
        }),
        Outcome::LiquidityPoolDeposit(LiquidityPoolDepositResult::Success),
    );
    let withdrawal = Op::new(
        Body::LiquidityPoolWithdraw(LiquidityPoolWithdrawOp {
            liquidity_pool_id: POOL,
            ..Default::default()
        }),
        Outcome::LiquidityPoolWithdraw(LiquidityPoolWithdrawResult::Success),
    );
    let ops = [
        deposit.source(id::account("issuer")).changes(entry::updated(pool(0, 0), pool(100, 40))),
        withdrawal.clone().changes(entry::updated(pool(100, 40), pool(99, 40))),
    ];
    let both = ledger(18, Tx::new(id::account("alice"), ops));
    let (alice, issuer) = (Some(who("alice")), Some(who("issuer")));
    assert_eq!(
        moved(&both),
        [
            (Kind::Transfer, issuer, IN_POOL, Asset::Native.into(), 100, Basis::Changes),
            (Kind::Mint, None, IN_POOL, usd().into(), 40, Basis::Changes),
            (Kind::Transfer, IN_POOL, alice, Asset::Native.into(), 1, Basis::Changes),
            (Kind::Transfer, IN_POOL, alice, usd().into(), 0, Basis::Changes),
        ]
    );
    let gap = Lacks::Pool(IN_POOL.unwrap());
    assert_eq!(lacks_without_meta(&both), [gap, gap]);
    let dropped_change = whole(&ledger(18, by_alice(withdrawal)), &Network::generated());
    assert_eq!(dropped_change.gaps.iter().map(|it| it.lacks).collect::<Vec<_>>(), [gap]);
}

#[test]
fn a_clawed_back_balance_comes_from_its_entry_or_from_the_callers_proof() {
    let balance_id = ClaimableBalanceId::ClaimableBalanceIdTypeV0(BALANCE.into());
    let held = entry::new(LedgerEntryData::ClaimableBalance(ClaimableBalanceEntry {
        balance_id: balance_id.clone(),
        asset: usd(),
        amount: 12,
        ..Default::default()
    }));
    let op = Op::new(
        Body::ClawbackClaimableBalance(ClawbackClaimableBalanceOp { balance_id }),
        Outcome::ClawbackClaimableBalance(ClawbackClaimableBalanceResult::Success),
    );
    let ledger = ledger(17, Tx::new(id::account("issuer"), [op.changes(entry::removed(held))]));
    let balance = Address::ClaimableBalance(BALANCE);
    let expected = [(Kind::Clawback, Some(balance), None, usd().into(), 12, Basis::Earlier)];
    let exported = whole(&ledger, &Network::generated());
    assert_eq!(lines(&exported), expected);
    assert_eq!(exported.movements[1].evidence, Evidence::Uncommitted);
    assert_eq!(lacks_without_meta(&ledger), [Lacks::Balance(balance)]);

    let known = BTreeMap::from([(balance, (usd().into(), 12))]);
    let txs = hashed_parts(&ledger).map(|tx| Transaction { balances: Some(&known), ..tx });
    let proven = derive(txs, &Network::generated());
    assert_eq!(lines(&proven), expected);
    assert_eq!(proven.movements[1].evidence, Evidence::Proven);
}

fn allow_trust(trustor: &AccountId, authorize: u32) -> Op {
    let op = AllowTrustOp { trustor: trustor.clone(), asset: "USD".parse().unwrap(), authorize };
    Op::new(Body::AllowTrust(op), Outcome::AllowTrust(AllowTrustResult::Success))
}

/// The id as the protocol spells it out: the transaction's source, not the operation's.
fn redeemed(op_index: u32, asset: &Asset) -> Address {
    let head = [encode(&7_u32), encode(&id::account("alice")), encode(&55_i64), encode(&op_index)];
    let id = Hash::of(head.into_iter().chain([encode(&POOL), encode(asset)]));
    Address::ClaimableBalance(id.0)
}

#[test]
fn a_revocation_redeems_pool_shares_into_balances_and_burns_the_trustors_own_asset() {
    let revoke = |trustor, changes| {
        allow_trust(&id::account(trustor), 0).source(id::account("another")).changes(changes)
    };
    let ops = [
        revoke("bob", entry::updated(pool(100, 40), pool(100, 30))),
        revoke("issuer", entry::removed(pool(100, 30))),
    ];
    let source = id::muxed(&id::account("alice"), 1);
    let ledger = ledger(19, Tx::new(source, ops).sequence(55).fee_bump(id::account("payer")));
    let native = Asset::Native;
    assert_eq!(
        moved(&ledger),
        [
            (Kind::Transfer, IN_POOL, Some(redeemed(0, &usd())), usd().into(), 10, Basis::Changes),
            (
                Kind::Transfer,
                IN_POOL,
                Some(redeemed(1, &native)),
                native.into(),
                100,
                Basis::Changes
            ),
            (Kind::Burn, IN_POOL, None, usd().into(), 30, Basis::Changes),
        ]
    );
    let gaps = ["bob", "issuer"].map(|trustor| Lacks::Revocation(who(trustor)));
    assert_eq!(lacks_without_meta(&ledger), gaps);
}

#[test]
fn what_can_move_nothing_needs_no_meta() {
    let bob = id::account("bob");
    let lower =
        SetTrustLineFlagsOp { trustor: bob.clone(), asset: usd(), clear_flags: 1, set_flags: 2 };
    let sponsored = RevokeSponsorshipOp::LedgerEntry(entry::account(&bob, 0).to_key());
    let cases = [
        (17, allow_trust(&bob, 0)),
        (18, allow_trust(&bob, 2)),
        (
            18,
            Op::new(
                Body::SetTrustLineFlags(lower),
                Outcome::SetTrustLineFlags(SetTrustLineFlagsResult::Success),
            ),
        ),
        (
            18,
            Op::new(
                Body::RevokeSponsorship(sponsored),
                Outcome::RevokeSponsorship(RevokeSponsorshipResult::Success),
            ),
        ),
    ];
    for (protocol, op) in cases {
        let ledger = ledger(protocol, by_alice(op));
        assert_eq!(moved(&ledger), []);
        assert_eq!(lacks_without_meta(&ledger), []);
    }
}

#[test]
fn a_passive_offer_that_reports_as_an_ordinary_one_has_its_fills() {
    let fill =
        Fill { sold: (Asset::Native, 8), bought: (usd(), 2) }.by_offer(&id::account("bob"), 1);
    let filled = ManageOfferSuccessResult { offers_claimed: list([fill]), ..Default::default() };
    let op = Op::new(
        Body::CreatePassiveSellOffer(CreatePassiveSellOfferOp::default()),
        Outcome::ManageSellOffer(ManageSellOfferResult::Success(filled)),
    );
    let (alice, bob) = (Some(who("alice")), Some(who("bob")));
    assert_eq!(
        moved(&ledger(26, by_alice(op))),
        [
            (Kind::Transfer, alice, bob, Asset::Native.into(), 8, Basis::Hashed),
            (Kind::Transfer, bob, alice, usd().into(), 2, Basis::Hashed),
        ]
    );
}

#[test]
fn a_result_of_another_operation_is_a_gap() {
    let op = Op::new(Body::Inflation, Outcome::AllowTrust(AllowTrustResult::Success));
    assert_eq!(lacks_without_meta(&ledger(11, by_alice(op))), [Lacks::Xdr]);
}

#[test]
fn only_protocol_20_needs_changes_for_a_fee_bumps_refund() {
    let payer = id::account("payer");
    let refund = entry::updated(entry::account(&payer, 0), entry::account(&payer, 300));
    let call = by_alice(Op::call(id::contract("any"), "run", [])).fee_bump(payer).failed();
    let tx = call.fee(1_000, Vec::new()).refund(300, refund);
    let fee = |derived: Derived| {
        let [fee] = &derived.movements[..] else { panic!("a failed transaction has only a fee") };
        assert_eq!((fee.kind, fee.from, fee.to), (Kind::Fee, Some(who("payer")), None));
        (fee.amount, fee.basis, derived.gaps.iter().map(|gap| gap.lacks).collect::<Vec<_>>())
    };
    let network = Network::generated();
    let [old, new] = [20, 21].map(|protocol| ledger(protocol, tx.clone()));
    assert_eq!(fee(whole(&old, &network)), (700, Basis::Changes, vec![]));
    assert_eq!(
        fee(derive(hashed_parts(&old), &network)),
        (1_000, Basis::Hashed, vec![Lacks::Refund])
    );
    assert_eq!(fee(derive(hashed_parts(&new), &network)), (700, Basis::Hashed, vec![]));
}

#[test]
fn a_payment_to_an_issuer_keeps_its_memo_and_both_muxed_addresses() {
    let [from, to] =
        [("alice", 1), ("issuer", u64::MAX)].map(|(it, id)| id::muxed(&id::account(it), id));
    let memos = [
        (Memo::Text(b"a\0\xff\\".to_vec().try_into().unwrap()), "text", r"a\x00\xff\\".to_owned()),
        (Memo::Id(u64::MAX), "id", u64::MAX.to_string()),
        (Memo::Hash([1; 32].into()), "hash", "01".repeat(32)),
        (Memo::Return([2; 32].into()), "return", "02".repeat(32)),
    ];
    for (memo, kind, text) in memos {
        let tx = Tx::new(from.clone(), [Op::payment(to.clone(), &usd(), 5)]).memo(memo);
        let burn = whole(&ledger(26, tx), &Network::generated()).movements.remove(1);
        assert_eq!((burn.kind, burn.from, burn.to), (Kind::Burn, Some(who("alice")), None));
        assert_eq!(burn.memo.map(|it| (it.kind(), it.to_string())), Some((kind, text)));
        for (found, given) in [(burn.from_muxed, &from), (burn.to_muxed, &to)] {
            assert_eq!(found.unwrap().to_string(), given.to_string());
            assert_eq!(given.to_string().parse::<Party>().unwrap().muxed, found);
        }
        assert_eq!([who("alice"), who("issuer")].map(|it| burn.change_for(it)), [-5, 0]);
    }
}

#[test]
fn a_path_payments_fills_are_told_from_its_payment() {
    let [maker, payee] = ["bob", "carol"].map(id::account);
    let fill = Fill { sold: (Asset::Native, 8), bought: (usd(), 2) }.by_offer(&maker, 1);
    let body = PathPaymentStrictSendOp { destination: id::muxed(&payee, 3), ..Default::default() };
    let last = SimplePaymentResult { destination: payee, asset: usd(), amount: 2 };
    let path = PathPaymentStrictSendResultSuccess { offers: list([fill]), last };
    let op = Op::new(
        Body::PathPaymentStrictSend(body),
        Outcome::PathPaymentStrictSend(PathPaymentStrictSendResult::Success(path)),
    );
    let derived = whole(&ledger(26, by_alice(op)), &Network::generated());
    let received = derived.movements[1..].iter();
    assert_eq!(
        received.map(|it| (it.to, it.to_muxed.map(|it| it.id), it.is_fill)).collect::<Vec<_>>(),
        [
            (Some(who("bob")), None, true),
            (Some(who("alice")), None, true),
            (Some(who("carol")), Some(3), false),
        ]
    );
}
