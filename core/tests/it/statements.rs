//! The bookkeeping of statements.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Address, Amount, ClassicAsset, LedgerRange, LedgerSeq, Limits, Network, Party,
    consensus::{ArchivedLedger, ArchivedTx, Header},
    lake::{Evidence, LakeLedger},
    movements::{self, Basis},
    state::StateEntry,
    statement::{
        Activity, ArchivedActivity, Book, GapReason, HolderState, Line, Selection, Statement, Step,
    },
};
use ledgerproof_fixtures::{Chain, LedgerParts, Op, Rarity, Tx, encode, entry, event, id, val};
use stellar_xdr::{
    AccountId, AccountMergeResult, Asset, ContractExecutable, LedgerCloseMeta, LedgerEntry,
    LedgerEntryData, Memo, OperationBody, OperationResultTr, ScContractInstance, ScMap, ScMapEntry,
    ScVal, SorobanTransactionData, TransactionEnvelope, TransactionExt,
};

use crate::support::{FIRST, decode, extract_on, pubnet_ledger, rows, with_stack};

fn alice() -> AccountId {
    id::account("alice")
}

fn usd() -> Asset {
    id::asset("USD", &id::account("issuer"))
}

fn of(account: &AccountId) -> Selection {
    Selection::all(account.into())
}

/// Alice has 10,000 stroops, and 500 of USD in one of her `subentries`.
fn chain(subentries: u32) -> Chain {
    let mut chain = Chain::new(&Network::generated(), FIRST);
    let mut account = entry::account(&alice(), 10_000);
    if let LedgerEntryData::Account(account) = &mut account.data {
        account.num_sub_entries = subentries;
    }
    chain.open(account);
    chain.open(entry::trustline(&alice(), &usd(), 500));
    chain
}

fn pays(asset: &Asset, amount: i64) -> Tx {
    Tx::new(alice(), [Op::payment(id::account("bob"), asset, amount)])
}

fn is_paid(asset: &Asset, amount: i64) -> Tx {
    Tx::new(id::account("bob"), [Op::payment(alice(), asset, amount)])
}

/// Counted from [`FIRST`].
fn range(first: u32, last: u32) -> LedgerRange {
    LedgerRange::new(LedgerSeq(FIRST.0 + first), LedgerSeq(FIRST.0 + last)).unwrap()
}

fn step(ledger: &LakeLedger, holder: Address, network: &Network) -> Step {
    Step::Ledger(Activity::of_ledger(ledger, holder, network, &Limits::default()))
}

fn book(
    selection: Selection,
    period: LedgerRange,
    network: &Network,
    steps: impl IntoIterator<Item = Step>,
) -> (Statement, Vec<Line>) {
    let mut book = Book::new(selection, period, period, network);
    let lines = steps.into_iter().flat_map(|step| book.add(step)).collect();
    (book.finish(), lines)
}

/// A row for each asset, as `name opening change=balance… closing balanced`, then one for each gap.
fn spelled((statement, lines): &(Statement, Vec<Line>)) -> Vec<String> {
    let known = |amount: Option<Amount>| amount.map_or("?".to_owned(), |it| it.to_string());
    let mut rows = Vec::new();
    for asset in &statement.assets {
        let name = asset.name.as_ref().map_or("token".to_owned(), ClassicAsset::to_string);
        let mut words = vec![name.split(':').next().unwrap().to_owned(), known(asset.opening)];
        let mut running = asset.running_balance();
        for line in lines.iter().filter(|line| line.movement.asset == asset.asset) {
            words.push(format!("{:+}={}", line.change, known(running.after(line.change))));
        }
        words.push(known(asset.closing));
        words.push(asset.balanced.map_or("unchecked", |it| if it { "ok" } else { "off" }).into());
        rows.push(words.join(" "));
    }
    assert_eq!(statement.complete, statement.gaps.is_empty());
    rows.extend(statement.gaps.iter().map(|gap| format!("{} {}", gap.reason, gap.ledgers)));
    rows
}

#[track_caller]
fn check(
    selection: Selection,
    period: LedgerRange,
    ledgers: &[LedgerCloseMeta],
    expected: &[&str],
) {
    let network = Network::generated();
    let holder = selection.party.address;
    let steps = ledgers.iter().map(|ledger| step(&rows(ledger), holder, &network));
    assert_eq!(spelled(&book(selection, period, &network, steps)), expected);
}

#[test]
fn lines_lead_from_the_opening_balance_to_the_closing_one() {
    let mut chain = chain(1);
    let ledgers = [
        chain.close([pays(&usd(), 20), is_paid(&Asset::Native, 7)]),
        chain.close([pays(&usd(), 9_000).failed()]),
    ];
    let expected = ["native 10000 -100=9900 +7=9907 -100=9807 9807 ok", "USD 500 -20=480 480 ok"];
    check(of(&alice()), range(0, 1), &ledgers, &expected);
}

#[test]
fn assets_that_lay_still_get_their_balances_from_ledgers_on_either_side() {
    let mut chain = chain(5);
    let ledgers = [
        chain.close([is_paid(&usd(), 1)]),
        chain.close([]),
        chain.close([is_paid(&Asset::Native, 7)]),
    ];
    check(of(&alice()), range(1, 1), &ledgers, &["native 10000 10000 ok", "USD 501 501 ok"]);
    check(of(&alice()), range(1, 1), &ledgers[1..2], &["native ? ? ok"]);
}

#[test]
fn an_asset_is_known_to_be_absent_only_if_no_subentry_can_hold_it() {
    let euro = id::asset("EUR", &id::account("issuer"));
    let network = Network::generated();
    for (subentries, expected) in [(1, "EUR 0 0 ok"), (2, "EUR ? ? ok")] {
        let name = ClassicAsset::from(euro.clone());
        let selection = Selection { asset: Some(name.contract_id(&network)), ..of(&alice()) };
        let mut book = Book::new(selection, range(0, 0), range(0, 0), &network);
        book.name_asset(&name, &network);
        let ledger = rows(&chain(subentries).close([pays(&usd(), 20)]));
        let lines = book.add(step(&ledger, (&alice()).into(), &network));
        let result = (book.finish(), lines);
        assert_eq!(spelled(&result), [expected]);
        assert_eq!(result.0.all_assets, subentries == 1);
    }
}

#[test]
fn no_balance_is_carried_across_a_gap() {
    let network = Network::generated();
    let mut chain = chain(5);
    let [first, _, third] = [1, 2, 4].map(|amount| rows(&chain.close([is_paid(&usd(), amount)])));
    let read = |ledger| step(ledger, (&alice()).into(), &network);
    let skipped = |at| Step::Skipped {
        ledgers: range(at, at),
        reason: GapReason::NotIndexed,
        detail: String::new(),
    };
    let usd =
        |period, steps: Vec<_>| spelled(&book(of(&alice()), period, &network, steps)).split_off(1);
    assert_eq!(
        usd(range(0, 2), vec![read(&first), skipped(1), read(&third)]),
        ["USD 500 +1=501 +4=507 507 off", "not_indexed 701"]
    );
    assert_eq!(
        usd(range(1, 3), vec![read(&first), skipped(1), read(&third), skipped(3)]),
        ["USD 501 +4=507 ? unchecked", "not_indexed 701, 703"]
    );
    assert_eq!(
        usd(range(2, 2), vec![read(&first), skipped(1), read(&third)]),
        ["USD 503 +4=507 507 ok"]
    );
}

#[test]
fn a_ledger_that_the_index_left_out_shows_in_the_next_entry() {
    let mut chain = chain(5);
    let [first, _, third] = [1, 2, 4].map(|amount| chain.close([is_paid(&usd(), amount)]));
    let expected = ["native ? ? ok", "USD 500 +1=501 +4=507 507 off", "unbalanced 701-702"];
    check(of(&alice()), range(0, 2), &[first, third], &expected);
}

#[test]
fn one_stroop_in_an_entry_or_a_missing_entry_is_a_gap() {
    let line = |balance| entry::trustline(&alice(), &usd(), balance);
    let payment = Op::payment(alice(), &usd(), 5);
    let off = payment.clone().changes(entry::updated(line(500), line(506)));
    for (op, expected) in [(off, "USD 500 +5=505 506 off"), (payment, "USD ? +5=? ? off")] {
        let ledger = chain(5).verbatim().close([Tx::new(id::account("bob"), [op])]);
        check(of(&alice()), range(0, 0), &[ledger], &["native ? ? ok", expected, "unbalanced 700"]);
    }
}

#[test]
fn a_memo_or_a_muxed_id_selects_lines_that_have_no_balance() {
    let customer = |number| id::muxed(&alice(), number);
    let to = |number, amount| Op::payment(customer(number), &usd(), amount);
    let ledgers = [chain(1).close([
        Tx::new(id::account("bob"), [to(1, 10), to(2, 20)]).memo(Memo::Id(77)),
        Tx::new(customer(1), [to(2, 3)]),
    ])];
    let muxed = |number| Selection::all(Party::from(&customer(number)));
    check(muxed(1), range(0, 0), &ledgers, &["native ? -100=? ? ok", "USD ? +10=? -3=? ? ok"]);
    check(muxed(2), range(0, 0), &ledgers, &["USD ? +20=? +3=? ? ok"]);
    let memo = Selection { memo: Some("77".into()), ..of(&alice()) };
    check(memo, range(0, 0), &ledgers, &["USD ? +10=? +20=? ? ok"]);
}

#[test]
fn an_issuer_has_lines_and_no_balance_in_its_own_asset() {
    let issuer = id::account("issuer");
    let ledgers = [chain(1).close([
        Tx::new(id::account("bob"), [Op::payment(alice(), &usd(), 30).source(issuer.clone())]),
        Tx::new(alice(), [Op::payment(issuer.clone(), &usd(), 8)]),
    ])];
    check(of(&issuer), range(0, 0), &ledgers, &["native ? ? ok", "USD ? -30=? +8=? ? unchecked"]);
}

#[test]
fn an_issuer_has_the_mints_and_burns_of_calls_too() {
    let issuer = id::account("issuer");
    let network = Network::generated();
    let call = |name: &str, holder: AccountId, amount: i128| {
        let topics = [val::sym(name), val::address(holder)];
        let event = event::of_asset(&network, &usd(), topics, val::i128(amount));
        Tx::new(id::account("bob"), [Op::call(id::contract("bridge"), "run", []).event(event)])
    };
    let calls =
        [call("mint", alice(), 30), call("burn", alice(), 8), call("mint", issuer.clone(), 5)];
    let expected = ["native ? ? ok", "USD ? -30=? +8=? +0=? ? unchecked"];
    check(of(&issuer), range(0, 0), &[chain(1).close(calls)], &expected);
}

#[test]
fn a_trustline_whose_balance_was_lost_is_not_taken_for_empty() {
    let mut chain = chain(1);
    let seen = chain.close([pays(&usd(), 20)]);
    let unbacked = chain.verbatim().close([is_paid(&usd(), 5)]);
    let expected =
        ["native 10000 -100=9900 9900 ok", "USD 500 -20=480 +5=? ? off", "unbalanced 701"];
    check(of(&alice()), range(0, 1), &[seen, unbacked], &expected);
}

#[test]
fn a_merged_account_closes_at_zero() {
    let merge = Op::new(
        OperationBody::AccountMerge(id::account("bob").into()),
        OperationResultTr::AccountMerge(AccountMergeResult::Success(9_900)),
    );
    let merge = merge.changes(entry::removed(entry::account(&alice(), 9_900)));
    let ledgers = [chain(0).close([Tx::new(alice(), [merge])])];
    check(of(&alice()), range(0, 0), &ledgers, &["native 10000 -100=9900 -9900=0 0 ok"]);
}

#[test]
fn another_token_is_checked_only_against_an_entry_under_the_usual_key() {
    let token = id::contract("token");
    let vault = id::contract("vault");
    let mint = |amount| {
        let minted = event::new(token, [val::sym("mint"), val::address(vault)], val::i128(amount));
        Op::call(token, "mint", []).event(minted)
    };
    let key = val::vec([val::sym("Balance"), val::address(vault)]);
    let stored = entry::created(entry::persistent(token, key, val::i128(6)));
    let most = i128::MAX;
    let overflowing = format!("token ? +{most}=? +{most}=? ? unchecked");
    let cases: [(Vec<Op>, &[&str]); 3] = [
        (vec![mint(6).changes(stored)], &["token 0 +6=6 6 ok"]),
        (vec![mint(6)], &["token ? +6=? ? unchecked", "unchecked_token 700"]),
        (vec![mint(most), mint(most)], &[overflowing.as_str(), "unchecked_token 700"]),
    ];
    for (calls, expected) in cases {
        let ledger = chain(1).close(calls.into_iter().map(|call| Tx::new(alice(), [call])));
        check(Selection::all(Address::from(vault).into()), range(0, 0), &[ledger], expected);
    }
}

#[test]
fn a_transfer_that_cannot_be_read_is_a_gap_for_those_whom_it_names() {
    let [token, payer, vault, other] = ["token", "payer", "vault", "other"].map(id::contract);
    let topics = [val::sym("transfer"), val::address(payer), val::address(vault)];
    let call = Op::call(token, "transfer", []).event(event::new(token, topics, val::u128(6)));
    let ledgers = [chain(1).close([Tx::new(alice(), [call])])];
    let all_of = |holder| Selection::all(Address::Contract(holder).into());
    for holder in [payer, vault] {
        let expected = ["token ? ? unchecked", "unread_token 700"];
        check(all_of(holder), range(0, 0), &ledgers, &expected);
    }
    check(all_of(other), range(0, 0), &ledgers, &[]);
}

#[test]
fn a_corrupt_restore_is_a_line() {
    let network = Network::pubnet();
    let [_, ledger] = Rarity::CorruptRestore.ledgers();
    let ledger = extract_on(&network, ledger.bytes()).unwrap();
    let holder: Party = "CDLMAKG5TSJA6FGP7LLC2FKJRQW6DQYMEPP6FURFVULDEQMP3PRZ4ISI".parse().unwrap();
    let period = LedgerRange::single(ledger.sequence());
    let steps = [step(&ledger, holder.address, &network)];
    let found = spelled(&book(Selection::all(holder), period, &network, steps));
    assert_eq!(found, ["native 30879135 -30879035=100 -40=60 60 ok"]);
}

#[test]
fn holders_of_every_kind_balance_on_mainnet() {
    let Some(corpus) = corpus() else { return };
    with_stack(move || {
        const OF_EACH_KIND: usize = 6;
        let network = Network::pubnet();
        let period = LedgerRange::new(LedgerSeq(63_092_992), LedgerSeq(63_092_995)).unwrap();
        let read = |it: LedgerSeq| extract_on(&network, pubnet_ledger(&corpus, it.0)).unwrap();
        let ledgers: Vec<_> = period.ledgers().map(read).collect();
        let mut by_kind = BTreeMap::<_, BTreeSet<Address>>::new();
        for ledger in &ledgers {
            let all = movements::of_ledger(ledger, &network, &Limits::default()).movements;
            for holder in all.iter().filter(|it| it.classic.is_some()).filter_map(|it| it.to) {
                by_kind.entry(holder.to_string().remove(0)).or_default().insert(holder);
            }
        }
        assert!(by_kind.len() >= 3, "{by_kind:?}");
        for holder in by_kind.into_values().flat_map(|all| all.into_iter().take(OF_EACH_KIND)) {
            let steps = ledgers.iter().map(|ledger| step(ledger, holder, &network));
            let (statement, lines) = book(Selection::all(holder.into()), period, &network, steps);
            let is_of_token = |reason| reason == GapReason::UncheckedToken;
            assert!(statement.gaps.iter().all(|gap| is_of_token(gap.reason)), "{statement:#?}");
            assert!(!lines.is_empty() && statement.assets.iter().any(|it| it.closing.is_some()));
        }
    });
}

/// As a history archive has it.
fn archived(ledger: &LakeLedger) -> ArchivedLedger {
    let header = Header { hash: ledger.head.hash, xdr: decode(&ledger.head.header_xdr) };
    let transactions = ledger.transactions.iter().map(|tx| ArchivedTx {
        hash: tx.tx_hash,
        envelope: decode(&tx.envelope_xdr),
        result: decode(&tx.result_xdr),
    });
    let applied_protocol = movements::applied_protocol(&header.xdr);
    ArchivedLedger { header, applied_protocol, transactions: transactions.collect() }
}

#[test]
fn an_archive_gives_a_holders_lines_or_says_that_they_need_the_meta() {
    let Some(corpus) = corpus() else { return };
    with_stack(move || {
        let network = Network::pubnet();
        let limits = Limits::default();
        let meta = extract_on(&network, pubnet_ledger(&corpus, 63_092_993)).unwrap();
        let ledger = archived(&meta);
        let period = LedgerRange::single(meta.sequence());
        let all = movements::of_ledger(&meta, &network, &limits).movements;
        let holders = |is_hashed: bool| -> BTreeSet<Address> {
            let classic = all.iter().filter(|it| it.classic.is_some());
            let picked = classic.filter(|it| (it.basis == Basis::Hashed) == is_hashed);
            picked.flat_map(|it| [it.from, it.to]).flatten().collect()
        };
        let unhashed = holders(false);
        assert!(!unhashed.is_empty());
        let mut whole_without_meta = 0;
        for holder in unhashed.iter().copied().chain(holders(true).into_iter().take(5)) {
            let of = |step| book(Selection::all(holder.into()), period, &network, [step]);
            let (_, expected) = of(step(&meta, holder, &network));
            let mut reader = ArchivedActivity::new(holder, &[], &network, &limits);
            let (statement, mut lines) = of(Step::Ledger(reader.read(&ledger)));
            assert_eq!(statement.complete, !reader.needs_meta());
            if reader.needs_meta() {
                lines = of(Step::Ledger(reader.complete(&meta))).1;
            } else {
                whole_without_meta += 1;
            }
            assert_eq!(lines, expected, "{holder}");
        }
        assert!(whole_without_meta > 0);
    });
}

#[test]
fn an_issuer_needs_the_meta_of_a_call_that_writes_a_contracts_balance_of_its_asset() {
    let (network, limits) = (Network::generated(), Limits::default());
    let issuer = id::account("issuer");
    let [token, other, vault] = ["token", "other", "vault"].map(id::contract);
    let Address::Account(key) = Address::from(&issuer) else { panic!("not an account") };
    let info = val::vec([val::sym("AlphaNum4"), val::map([("issuer", val::bytes(key))])]);
    let field = |name: &str, val| ScMapEntry { key: val::vec([val::sym(name)]), val };
    let storage = vec![field("Admin", val::address(alice())), field("AssetInfo", info)];
    let instance = ScVal::ContractInstance(ScContractInstance {
        executable: ContractExecutable::StellarAsset,
        storage: Some(ScMap(storage.try_into().unwrap())),
    });
    let instance = entry::persistent(token, ScVal::LedgerKeyContractInstance, instance);
    let meta = rows(&chain(1).close([Tx::new(id::account("bob"), [Op::call(vault, "run", [])])]));

    let needs_meta = |holder: &AccountId, written: &LedgerEntry| {
        let holder = Address::from(holder);
        let mut state = HolderState::default();
        let xdr = encode(&instance);
        state.add(holder, StateEntry { xdr: &xdr, archived: false }, &network, &limits).unwrap();
        let mut data = SorobanTransactionData::default();
        data.resources.footprint.read_write = vec![written.to_key()].try_into().unwrap();
        let mut ledger = archived(&meta);
        let TransactionEnvelope::Tx(signed) = &mut ledger.transactions[0].envelope else {
            panic!("not a plain envelope")
        };
        signed.tx.ext = TransactionExt::V1(data);
        let mut reader =
            ArchivedActivity::new(holder, &[], &network, &limits).issuing(state.issued);
        reader.read(&ledger);
        reader.needs_meta()
    };
    let minted = entry::contract_balance(token, vault, 5);
    assert!(needs_meta(&issuer, &minted));
    assert!(!needs_meta(&alice(), &minted), "an admin is no side of a mint");
    assert!(!needs_meta(&issuer, &entry::contract_balance(other, vault, 5)));
    assert!(!needs_meta(&issuer, &instance));
}

#[test]
fn a_bucket_cannot_add_lines_by_events_that_no_hash_covers() {
    let network = Network::generated();
    let token = id::contract("token");
    let vault = id::contract("vault");
    let event = |name| event::new(token, [val::sym(name), val::address(vault)], val::i128(6));
    let call = Op::call(token, "churn", []).event(event("mint")).event(event("burn"));
    let mut meta = rows(&chain(1).close([Tx::new(alice(), [call])]));
    let holder = Address::from(vault);
    let reader = ArchivedActivity::new(holder, &[], &network, &Limits::default());
    let outcome = |meta: &LakeLedger| {
        let activity = reader.complete(meta);
        let is_unproven = activity.has_unproven_amount();
        let (statement, lines) =
            book(Selection::all(holder.into()), range(0, 0), &network, [Step::Ledger(activity)]);
        (lines.len(), is_unproven, statement.complete)
    };
    assert_eq!(outcome(&meta), (2, false, true));
    for event in meta.events.iter_mut().filter(|event| event.evidence == Evidence::Proven) {
        event.evidence = Evidence::Unproven;
    }
    assert_eq!(outcome(&meta), (2, true, false));
}
