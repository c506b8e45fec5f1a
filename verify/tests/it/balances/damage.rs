//! A ledger that changes every kind of balance, and what a false export can do to it.

use ledgerproof_core::Network;
use ledgerproof_fixtures::{Chain, Fill, Op, Stake, Tx, entry, event, id, list, val};
use stellar_xdr::{
    Asset, ContractEvent, ContractEventBody, LedgerCloseMeta, LedgerEntryChange,
    LedgerEntryChanges, LedgerEntryData, LiquidityPoolEntryBody, OperationMetaV2, ScVal,
    TransactionMeta, TransactionMetaV4, TransactionResultMetaV1,
};

// The transactions of a busy ledger.
const PAYMENT: usize = 0;
const SWAP: usize = 1;
const WITHDRAWAL: usize = 2;
const CLAIM: usize = 3;
const CALL: usize = 4;

fn usd() -> Asset {
    id::asset("USD", &id::account("issuer"))
}

/// A transfer by the asset's contract, as alice might wish that it had been made.
fn windfall(amount: i128) -> ContractEvent {
    event::transfer(&Network::generated(), &usd(), id::account("bob"), id::account("alice"), amount)
}

pub(super) fn busy_ledger(chain: &mut Chain) -> LedgerCloseMeta {
    let [alice, bob] = ["alice", "bob"].map(id::account);
    let [vault, imitator] = ["vault", "imitator"].map(id::contract);
    let fill = Fill { sold: (Asset::Native, 400), bought: (usd(), 90) };
    let fill = fill.by_pool(&id::pool(&[Asset::Native, usd()]));
    let assets = [id::asset("EUR", &bob), usd()];
    let stake =
        Stake { holder: alice.clone(), shares: 5, assets, reserves: [90, 100], total_shares: 50 };
    let gift = id::claimable_balance("gift");
    let deposit = event::transfer(&Network::generated(), &usd(), &alice, vault, 7);
    // It copies the asset's event and entry, with amounts that agree with nothing.
    let imitation =
        ContractEvent { contract_id: Some(stellar_xdr::Hash(imitator.0).into()), ..windfall(8) };
    let call = Op::call(vault, "deposit", [])
        .events([deposit, imitation])
        .changes(entry::created(entry::contract_balance(imitator, vault, 9)));
    let by_alice = |op| Tx::new(alice.clone(), [op]);
    chain.close([
        by_alice(Op::payment(bob.clone(), &usd(), 5)),
        by_alice(Op::sell_offer(&Asset::Native, &usd(), [fill])),
        by_alice(Op::withdraw(&stake)),
        by_alice(Op::claim(&gift, &usd(), 50)),
        by_alice(call).fee(900, Vec::new()).refund(200, Vec::new()).fee_bump(bob.clone()),
    ])
}

fn applied(ledger: &mut LedgerCloseMeta, tx: usize) -> &mut TransactionResultMetaV1 {
    let LedgerCloseMeta::V2(ledger) = ledger else { panic!("an old ledger") };
    ledger.tx_processing.iter_mut().nth(tx).unwrap()
}

fn meta(ledger: &mut LedgerCloseMeta, tx: usize) -> &mut TransactionMetaV4 {
    let TransactionMeta::V4(meta) = &mut applied(ledger, tx).tx_apply_processing else { panic!() };
    meta
}

fn op(ledger: &mut LedgerCloseMeta, tx: usize) -> &mut OperationMetaV2 {
    meta(ledger, tx).operations.iter_mut().next().unwrap()
}

/// Adds a stroop to an entry. The bank lists its own changes after those that an operation states.
pub(super) fn add_stroop(changes: &mut LedgerEntryChanges, index: usize) {
    let (LedgerEntryChange::State(entry)
    | LedgerEntryChange::Created(entry)
    | LedgerEntryChange::Updated(entry)) = changes.0.iter_mut().nth(index).unwrap()
    else {
        panic!("no entry")
    };
    match &mut entry.data {
        LedgerEntryData::Account(account) => account.balance += 1,
        LedgerEntryData::Trustline(line) => line.balance += 1,
        LedgerEntryData::ClaimableBalance(balance) => balance.amount += 1,
        LedgerEntryData::LiquidityPool(pool) => {
            let LiquidityPoolEntryBody::LiquidityPoolConstantProduct(pool) = &mut pool.body;
            pool.reserve_b += 1;
        }
        LedgerEntryData::ContractData(data) => {
            let ScVal::Map(Some(fields)) = &mut data.val else { panic!("no balance") };
            let amount = &mut fields.0.iter_mut().next().unwrap().val;
            *amount = val::i128(i128::try_from(amount.clone()).unwrap() + 1);
        }
        other => panic!("{other:?}"),
    }
}

fn add_stroop_to_last(changes: &mut LedgerEntryChanges) {
    add_stroop(changes, changes.len() - 1);
}

fn append(changes: &mut LedgerEntryChanges, more: Vec<LedgerEntryChange>) {
    changes.0 = list(changes.iter().cloned().chain(more));
}

fn set_amount(event: &mut ContractEvent, amount: i128) {
    let ContractEventBody::V0(body) = &mut event.body;
    body.data = val::i128(amount);
}

/// What is done to a ledger, and words of a finding that it must cause.
type Damage = (fn(&mut LedgerCloseMeta), &'static str);

pub(super) const DAMAGE: &[Damage] = &[
    // One stroop, in each kind of entry and at each stage.
    (|it| add_stroop_to_last(&mut op(it, PAYMENT).changes), "in USD:"),
    (|it| add_stroop(&mut op(it, SWAP).changes, 1), "in native does not change by what was moved"),
    (|it| add_stroop_to_last(&mut op(it, SWAP).changes), "the balance of L"),
    (|it| add_stroop(&mut op(it, WITHDRAWAL).changes, 1), "the balance of G"),
    (|it| add_stroop(&mut op(it, WITHDRAWAL).changes, 3), "the count of shares"),
    (|it| add_stroop(&mut op(it, CLAIM).changes, 2), "does not change by what was moved"),
    (|it| add_stroop_to_last(&mut op(it, CALL).changes), "the balance of C"),
    (|it| add_stroop_to_last(&mut applied(it, PAYMENT).fee_processing), "by the fee"),
    (|it| add_stroop_to_last(&mut meta(it, SWAP).tx_changes_before), "by the fee"),
    (|it| add_stroop_to_last(&mut applied(it, CALL).post_tx_apply_fee_processing), "not conserved"),
    (
        |it| (0..2).for_each(|side| add_stroop(&mut meta(it, SWAP).tx_changes_before, side)),
        "is not as its last change left it",
    ),
    // Changes, dropped and invented.
    (|it| op(it, PAYMENT).changes.0 = list(op(it, PAYMENT).changes[2..].to_vec()), "in USD:"),
    (|it| op(it, PAYMENT).changes.0 = list([]), "does not change by what was moved"),
    (|it| op(it, CLAIM).changes.0 = list([]), "its movements cannot be derived"),
    (|it| op(it, CALL).changes.0 = list([]), "the balance of C"),
    (|it| applied(it, CLAIM).fee_processing.0 = list([]), "not conserved"),
    (
        |it| {
            append(
                &mut op(it, PAYMENT).changes,
                entry::created(entry::account(&id::account("eve"), 1)),
            );
        },
        "the entries' gains and losses differ",
    ),
    // Events, invented, changed and dropped.
    (
        |it| op(it, PAYMENT).events = list([op(it, PAYMENT).events[0].clone(), windfall(3)]),
        "a movement that was not made",
    ),
    (
        |it| {
            let forged = ContractEvent {
                contract_id: Some(stellar_xdr::Hash([7; 32]).into()),
                ..windfall(3)
            };
            op(it, PAYMENT).events = list([op(it, PAYMENT).events[0].clone(), forged]);
        },
        "not that of a classic asset",
    ),
    (|it| op(it, SWAP).events.iter_mut().for_each(|it| set_amount(it, 90)), "an event differs"),
    (|it| op(it, PAYMENT).events = list([]), "a movement has no event"),
    (
        |it| meta(it, CLAIM).events.iter_mut().for_each(|it| set_amount(&mut it.event, 99)),
        "an event differs",
    ),
    (|it| meta(it, CALL).events = list(meta(it, CALL).events[..1].to_vec()), "an event differs"),
];
