//! Tokens, prices, markets, pools and candles in whole units.

mod candles;
mod incidents;
mod mainnet;
mod page;
mod planted;
mod tokens;

use ledgerproof_core::{ContractId, Hash, LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Fill, Op, Tx, encode, entry, event, id, val};
use serde_json::Value;
use stellar_xdr::{Asset, LedgerEntry};

use super::{Server, plain, without_lake};
use crate::support::Indexer;

/// 2026-06-01T00:00:00Z.
const MIDNIGHT: u64 = 1_780_272_000;
const FIRST: u32 = 2_000;
const UNIT: i64 = 10_000_000;
const XLM: Asset = Asset::Native;

/// Each has an issuer of its own. That of `USDC` is the generated network's dollar.
fn issued(code: &str) -> Asset {
    id::asset(code, &id::account(code))
}

fn key(asset: &Asset) -> ContractId {
    id::asset_contract(&Network::generated(), asset)
}

/// One fill on the order book, in stroops.
fn trade(taker: &str, sold: (&Asset, i64), bought: (&Asset, i64)) -> Tx {
    let fill = Fill { sold: (sold.0.clone(), sold.1), bought: (bought.0.clone(), bought.1) };
    let atom = fill.by_offer(&id::account("maker"), 1);
    Tx::new(id::account(taker), [Op::sell_offer(sold.0, bought.0, [atom])])
}

/// Eight takers who each trade about these whole amounts, half of them each way.
fn crowd(base: (&Asset, i64), quote: (&Asset, i64)) -> Vec<Tx> {
    let by = |taker: i64| {
        let (base, quote) =
            ((base.0, base.1 * UNIT), (quote.0, quote.1 * (UNIT + (taker - 3) * 1_000)));
        let (sold, bought) = if taker % 2 == 0 { (base, quote) } else { (quote, base) };
        trade(&format!("taker {taker}"), sold, bought)
    };
    (0..8).map(by).collect()
}

/// A swap on the Soroswap pair of two tokens, which then holds `reserves`. All three arrays are in
/// the order of `tokens`, and the first token is sold.
fn swap(taker: &str, tokens: [ContractId; 2], amounts: [i128; 2], reserves: [i128; 2]) -> Tx {
    let network = Network::generated();
    let factory = "CA4HEQTL2WPEUYKYKCDOHCDNIV4QHNJ7EL4J4NQ6VADP7SYHVRYZ7AW2".parse().unwrap();
    let order = if tokens[0] < tokens[1] { [0, 1] } else { [1, 0] };
    let sorted = order.map(|at| val::address(tokens[at]));
    let pair =
        id::deployed(&network, network.stand_in(factory), Hash::of(sorted.iter().map(encode)).0);
    let (given, got) = (order.map(|at| [amounts[0], 0][at]), order.map(|at| [0, amounts[1]][at]));
    let emit = |name, fields: &[(&str, i128)], to| {
        let fields = fields.iter().map(|&(name, amount)| (name, val::i128(amount))).chain(to);
        event::new(pair, [val::string("SoroswapPair"), val::sym(name)], val::map(fields))
    };
    let moved = [
        ("amount_0_in", given[0]),
        ("amount_1_in", given[1]),
        ("amount_0_out", got[0]),
        ("amount_1_out", got[1]),
    ];
    let held = [("new_reserve_0", reserves[order[0]]), ("new_reserve_1", reserves[order[1]])];
    let instance = entry::instance(pair, [0; 32].into(), (0..).map(val::u32).zip(sorted));
    let op = Op::call(pair, "swap", [])
        .events([
            emit("sync", &held, None),
            emit("swap", &moved, Some(("to", val::address(id::account(taker))))),
        ])
        .changes(entry::updated(instance.clone(), instance));
    Tx::new(id::account(taker), [op])
}

fn token_instance(token: ContractId, decimals: u32, symbol: &str, name: &str) -> LedgerEntry {
    let fields = [
        ("decimal", val::u32(decimals)),
        ("name", val::string(name)),
        ("symbol", val::string(symbol)),
    ];
    entry::instance(token, [0; 32].into(), [(val::sym("METADATA"), val::map(fields))])
}

fn deploy(token: ContractId, decimals: u32, symbol: &str, name: &str) -> Tx {
    let created = entry::created(token_instance(token, decimals, symbol, name));
    Tx::new(id::account("deployer"), [Op::call(token, "init", []).changes(created)])
}

/// Writes the bucket `chain`: so many ledgers from midnight, so many seconds apart, and then an empty
/// one that closes their last minute.
fn write_chain(indexer: &Indexer, count: u32, seconds: u64, mut txs: impl FnMut(u32) -> Vec<Tx>) {
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(FIRST)).verbatim();
    let mut ledgers = Vec::new();
    for index in 0..count {
        chain = chain.closing_at(MIDNIGHT + u64::from(index) * seconds);
        ledgers.push(chain.close(txs(index)));
    }
    ledgers.push(chain.closing_at(MIDNIGHT + u64::from(count - 1) * seconds + 60).close([]));
    indexer.write_bucket("chain", &ledgers);
}

/// The last of [`eight_hours`]' ledgers that have trades.
const LAST_TURN: u32 = 24;

/// A ledger every twenty minutes, which is just enough for a firm price.
fn eight_hours(txs: impl FnMut(u32) -> Vec<Tx>) -> (Indexer, Server) {
    let indexer = without_lake();
    write_chain(&indexer, LAST_TURN + 1, 1_200, txs);
    indexer.ok(&["ingest", "chain"]);
    let server = Server::start(&indexer, &[]);
    (indexer, server)
}

/// XLM at 25 cents, for $12,000.
fn xlm_market() -> Vec<Tx> {
    crowd((&XLM, 6_000), (&issued("USDC"), 1_500))
}

fn price(server: &Server, asset: &Asset, rest: &str) -> Value {
    server.get(&format!("/v1/price?asset={}{rest}", id::asset_name(asset)))
}

/// Within 0.1%.
#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    let number: f64 = plain(found).parse().unwrap_or_else(|_| panic!("{found} is no number"));
    assert!((number / expected - 1.0).abs() < 0.001, "{found} is not {expected}");
}

#[track_caller]
fn assert_firm(answer: &Value, expected: f64) {
    assert!(answer["reason"].is_null() && answer["indicative"].is_null(), "{answer:#}");
    assert_near(&answer["price"], expected);
}

#[track_caller]
fn assert_doubted(answer: &Value, reason: &str) {
    assert!(answer["price"].is_null() && answer["reason"] == reason, "{answer:#}");
}
