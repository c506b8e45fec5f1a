//! A chain of twelve ledgers in which the order of arrival matters.

use std::{collections::BTreeSet, sync::LazyLock};

use ledgerproof_core::{
    ContractId, Hash, LedgerRange, LedgerSeq, Network,
    project::{AddedContract, Watch},
    sources,
};
use ledgerproof_fixtures::{Chain, Fill, Format, Op, Tx, encode, entry, event, id, val};
use ledgerproof_ingest::served::{Enabled, SettingsChange};
use stellar_xdr::{Asset, LedgerCloseMeta, ScVal};

/// The sources that have rows in it.
pub(crate) const SOURCES: [&str; 4] = ["reflector", "sdex", "sep41", "soroswap"];

/// When ledger 124 closes: 2026-06-01T00:00:00Z.
pub(crate) const MIDNIGHT: u64 = 1_780_272_000;

const FACTORY: &str = "CA4HEQTL2WPEUYKYKCDOHCDNIV4QHNJ7EL4J4NQ6VADP7SYHVRYZ7AW2";
const ORACLE: &str = "CAFJZQWSED6YAWZU3GWRTOCNPPCGBN32L7QV43XX5LZLFTK6JLN34DLN";

pub(crate) static LEDGERS: LazyLock<Vec<LedgerCloseMeta>> =
    LazyLock::new(|| exported_as(Format::default()));

pub(crate) fn range(first: u32, last: u32) -> LedgerRange {
    LedgerRange::new(LedgerSeq(first), LedgerSeq(last)).unwrap()
}

pub(crate) fn whole() -> LedgerRange {
    range(120, 131)
}

pub(crate) fn exported_as(format: Format) -> Vec<LedgerCloseMeta> {
    let [early, late, foreign, stranger] = ["early", "late", "foreign", "fake"].map(id::contract);
    let ledgers = [
        vec![new_pair(root(FACTORY), early), offer(10)],
        vec![call(swap(early, 11_000_000))],
        vec![unannounced_swap(12_000_000), new_pair(second_factory(), foreign)],
        vec![],
        vec![call(swap(foreign, 14_000_000)), payment(14)],
        vec![price(15), unannounced_swap(15_000_000)],
        vec![new_pair(root(FACTORY), late), call(swap(early, 16_000_000))],
        vec![offer(17)],
        vec![call(swap(late, 18_000_000)), call(swap(stranger, 18_000_000))],
        vec![payment(19), unannounced_swap(19_000_000)],
        vec![call(swap(foreign, 20_000_000)), call(swap(early, 20_000_000)).failed()],
        vec![offer(21), call(swap(early, 21_000_000)), price(21)],
    ];
    let chain = Chain::new(&Network::generated(), whole().first());
    let mut chain = chain.format(format).closing_at(MIDNIGHT - 20);
    ledgers.map(|txs| chain.close(txs)).into()
}

pub(crate) fn only(sources: &[&str]) -> SettingsChange {
    let names: BTreeSet<_> = sources.iter().map(ToString::to_string).collect();
    let others =
        sources::names().into_iter().filter(|name| !names.contains(name)).collect::<Vec<_>>();
    SettingsChange::default().enable(Enabled::Named(names)).disable(others)
}

/// Whether to believe the factory that announces a pair in ledger 122, which trades twice.
pub(crate) fn trust_second_factory(change: SettingsChange, trusted: bool) -> SettingsChange {
    change.edit(move |settings| {
        let factory = AddedContract { role: "factory".into(), tokens: Vec::new() };
        let added = trusted.then(|| (second_factory(), factory));
        settings.get_mut("soroswap").unwrap().contracts = added.into_iter().collect();
    })
}

/// Whether to keep the five transfers of lumens: two payments and three fills.
pub(crate) fn watch_lumens(change: SettingsChange, watched: bool) -> SettingsChange {
    let lumens = BTreeSet::from([id::asset_contract(&Network::generated(), &Asset::Native)]);
    let watch = if watched { Watch::Assets(lumens) } else { Watch::None };
    change.edit(move |settings| settings.get_mut("sep41").unwrap().watch = watch.clone())
}

/// A new pair, and a swap of each amount in it.
pub(crate) fn pair_with_swaps(amounts: &[i128]) -> Vec<Tx> {
    let pair = id::contract("pair");
    let swaps = amounts.iter().map(|amount| call(swap(pair, *amount)));
    [new_pair(root(FACTORY), pair)].into_iter().chain(swaps).collect()
}

pub(crate) fn call(op: Op) -> Tx {
    Tx::new(id::account("alice"), [op])
}

fn root(on_pubnet: &str) -> ContractId {
    Network::generated().stand_in(on_pubnet.parse().unwrap())
}

fn second_factory() -> ContractId {
    id::contract("second factory")
}

fn tokens() -> [ScVal; 2] {
    let mut tokens = ["gold", "silver"].map(id::contract);
    tokens.sort();
    tokens.map(val::address)
}

fn new_pair(factory: ContractId, pair: ContractId) -> Tx {
    let [token_0, token_1] = tokens();
    let fields = val::map([
        ("token_0", token_0),
        ("token_1", token_1),
        ("pair", val::address(pair)),
        ("new_pairs_length", val::u32(1)),
    ]);
    let topics = [val::string("SoroswapFactory"), val::sym("new_pair")];
    call(Op::call(factory, "create_pair", []).event(event::new(factory, topics, fields)))
}

fn swap(pair: ContractId, amount: i128) -> Op {
    let fields = val::map([
        ("to", val::address(id::account("alice"))),
        ("amount_0_in", val::i128(amount)),
        ("amount_1_in", val::i128(0)),
        ("amount_0_out", val::i128(0)),
        ("amount_1_out", val::i128(50_000_000)),
    ]);
    let topics = [val::string("SoroswapPair"), val::sym("swap")];
    Op::call(pair, "swap", []).event(event::new(pair, topics, fields))
}

/// A pair that proves itself by its address, so it is announced wherever it is first seen.
fn unannounced_swap(amount: i128) -> Tx {
    let salt = Hash::of(tokens().map(|token| encode(&token)));
    let pair = id::deployed(&Network::generated(), root(FACTORY), salt.0);
    let instance = |reserve| {
        let values = tokens().into_iter().chain([val::i128(reserve)]);
        entry::instance(pair, [7; 32].into(), (0..).map(val::u32).zip(values))
    };
    call(swap(pair, amount).changes(entry::updated(instance(0), instance(amount))))
}

fn offer(amount: i64) -> Tx {
    let dollars = id::asset("USD", &id::account("bank"));
    let fill =
        Fill { sold: (Asset::Native, amount * 1_000_000), bought: (dollars.clone(), 50_000_000) };
    call(Op::sell_offer(&Asset::Native, &dollars, [fill.by_offer(&id::account("bob"), 1)]))
}

fn payment(amount: i64) -> Tx {
    let [from, to] = ["alice", "bob"].map(id::account);
    let moved = event::transfer(&Network::generated(), &Asset::Native, from, &to, amount.into());
    call(Op::payment(to, &Asset::Native, amount).event(moved))
}

fn price(price: u32) -> Tx {
    let published = val::u64((MIDNIGHT + u64::from(price) - 15) * 1_000);
    let prices = val::vec([val::vec([val::sym("BTC"), val::i128(price.into())])]);
    let topics = [val::sym("REFLECTOR"), val::sym("update"), published];
    let update = event::new(root(ORACLE), topics, val::map([("update_data", prices)]));
    call(Op::call(root(ORACLE), "publish", []).event(update))
}
