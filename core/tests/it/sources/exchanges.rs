//! The rules of exchanges and bridges that no capture shows.

use ledgerproof_core::{
    ContractId,
    project::Projection,
    served::ServedTable::{ProtocolEvents, Trades},
};
use ledgerproof_fixtures::{Fill, Op, event, id, list, val};
use serde_json::{Value, json};
use stellar_xdr::{
    Asset, ContractEvent, InvokeContractArgs, ScVal, SorobanAuthorizationEntry,
    SorobanAuthorizedFunction, SorobanAuthorizedInvocation, SorobanCredentials,
};

use super::harness::{Bench, pick, tokens};

const POOL: ContractId = ContractId([9; 32]);
const OTHER_POOL: ContractId = ContractId([10; 32]);

fn fills(found: &Projection) -> Value {
    pick(found, Trades, &["event_index", "sold_amount", "bought_amount"])
}

#[test]
fn an_atom_of_nothing_is_no_trade_and_renumbers_none() {
    let usdc = id::asset("USDC", &id::account("issuer"));
    let atoms = [(0, 0), (1, 0), (5, 4)].map(|(sold, bought)| {
        Fill { sold: (Asset::Native, sold), bought: (usdc.clone(), bought) }
            .by_offer(&id::account("bob"), 1)
    });
    let found = Bench::of("sdex").run(Op::sell_offer(&Asset::Native, &usdc, atoms));
    assert_eq!(fills(&found), json!([[null, "1", "0"], [null, "5", "4"]]));
    assert!(found.rows[0].origin.id.ends_with("-00001"));
}

#[test]
fn aquarius_checks_lengths_and_signs() {
    let [a, b] = tokens().map(val::address);
    let cases: [(&str, usize, &[i128], usize, usize); 6] = [
        ("trade", 3, &[5, 4, 0], 1, 0),
        ("trade", 3, &[5, 0, 0], 0, 0),
        ("trade", 3, &[5, -4, 0], 0, 1),
        ("trade", 3, &[5, 4], 0, 1),
        ("trade", 3, &[5, 4, 0, 0], 0, 1),
        ("deposit_liquidity", 2, &[9, 5], 0, 1),
    ];
    for (name, addresses, amounts, trades, findings) in cases {
        let topics =
            [val::sym(name), a.clone(), b.clone(), a.clone()].into_iter().take(1 + addresses);
        let body = val::vec(amounts.iter().copied().map(val::i128));
        let found =
            Bench::of("aquarius").adding(POOL, "pool").emit([event::new(POOL, topics, body)]);
        let counts = (fills(&found).as_array().unwrap().len(), found.unrecognised.len());
        assert_eq!(counts, (trades, findings), "{name} {amounts:?}");
    }
}

#[test]
fn a_maps_unknown_keys_are_kept_and_a_missing_one_is_a_finding() {
    let sync = |fields: &[&str]| {
        let body = val::map(fields.iter().map(|name| (*name, val::i128(1))));
        let topics = [val::string("SoroswapPair"), val::sym("sync")];
        Bench::of("soroswap").adding(POOL, "pair").emit([event::new(POOL, topics, body)])
    };
    let extended = sync(&["age", "new_reserve_0", "new_reserve_1"]);
    assert_eq!(pick(&extended, ProtocolEvents, &["_extra"]), json!([[{"age": "1"}]]));
    assert_eq!(sync(&["new_reserve_0"]).unrecognised.len(), 1);
}

fn pieces(pool: ContractId, action: &str, fields: &[(&str, ScVal)]) -> Vec<ContractEvent> {
    let piece = |(name, value): &(&str, ScVal)| {
        event::new(pool, [action, name].map(val::string), value.clone())
    };
    fields.iter().map(piece).collect()
}

/// The five events that a swap cannot do without.
fn phoenix_swap(pool: ContractId, sold: i128) -> Vec<ContractEvent> {
    let [a, b] = tokens().map(val::address);
    let fields = [
        ("sender", a.clone()),
        ("sell_token", a),
        ("offer_amount", val::i128(sold)),
        ("buy_token", b),
        ("return_amount", val::i128(sold - 1)),
    ];
    pieces(pool, "swap", &fields)
}

fn phoenix(role: &str, events: &[Vec<ContractEvent>]) -> Projection {
    Bench::of("phoenix").adding(POOL, role).adding(OTHER_POOL, role).emit(events.concat())
}

#[test]
fn phoenix_groups_events_by_contract_until_a_field_repeats() {
    let first = phoenix_swap(POOL, 10);
    let nested = phoenix_swap(OTHER_POOL, 20);
    let again = phoenix_swap(POOL, 30);
    let found = phoenix("pool", &[first[..2].into(), nested, first[2..].into(), again]);
    assert_eq!(fills(&found), json!([[0, "10", "9"], [2, "20", "19"], [10, "30", "29"]]));
    assert_eq!(found.unrecognised, []);

    let cut_short = phoenix("pool", &[first[..4].into()]);
    assert_eq!(cut_short.unrecognised[0].why, "the events of a swap lack return_amount");
}

#[test]
fn an_automatic_unbond_belongs_to_the_withdrawal_that_follows_it() {
    let amounts =
        ["shares_amount", "return_amount_a", "return_amount_b"].map(|it| (it, val::i128(1)));
    let fields = [&[("sender", val::address(POOL))], &amounts[..]].concat();
    let plain = pieces(POOL, "withdraw_liquidity", &fields);
    let unbonded = pieces(
        POOL,
        "withdraw_liquidity",
        &[("auto unbonded", val::vec([val::i128(7), val::u64(8)]))],
    );
    let found = phoenix("pool", &[plain.clone(), unbonded, plain]);
    assert_eq!(
        pick(&found, ProtocolEvents, &["event_index", "auto_unstake_amount"]),
        json!([[0, null], [4, "7"]])
    );
}

#[test]
fn each_reward_token_has_a_row_that_names_the_user() {
    let [a, b] = tokens();
    let fields = [("user", POOL), ("reward_token", a), ("reward_token", b)];
    let found = phoenix(
        "stake",
        &[pieces(POOL, "withdraw_rewards", &fields.map(|(name, it)| (name, val::address(it))))],
    );
    assert_eq!(
        pick(&found, ProtocolEvents, &["user", "reward_token"]),
        json!([[POOL, a], [POOL, b]])
    );
}

fn node(
    contract: ContractId,
    args: &[ScVal],
    children: &[SorobanAuthorizedInvocation],
) -> SorobanAuthorizedInvocation {
    let call = InvokeContractArgs {
        contract_address: id::Address::address(&contract),
        function_name: "swap_exact_tokens_for_tokens".try_into().unwrap(),
        args: list(args.iter().cloned()),
    };
    let function = SorobanAuthorizedFunction::ContractFn(call);
    SorobanAuthorizedInvocation { function, sub_invocations: list(children.iter().cloned()) }
}

#[test]
fn the_router_counts_each_declared_call_once_and_never_as_a_trade() {
    let bench = Bench::of("soroswap_router");
    let router = bench.root("router");
    let path = val::vec(tokens().map(val::address));
    let to = val::address(POOL);
    let args = [val::i128(5), val::i128(0), path.clone(), to.clone(), val::u64(u64::MAX)];
    let swap = node(router, &args, &[]);
    let junk = node(router, &[], &[]);
    let twice = node(POOL, &args, &[swap.clone(), swap.clone()]);
    let done = val::map([("path", path), ("amounts", val::vec([])), ("to", to)]);
    let done = event::new(router, [val::string("SoroswapRouter"), val::sym("swap")], done);
    let cases = [
        (router, vec![swap.clone()], None, json!([[0, false]])),
        (router, vec![], Some(done), json!([[0, true], [null, null]])),
        (POOL, vec![swap.clone(), swap], None, json!([[1, false]])),
        (POOL, vec![twice.clone(), twice.clone()], None, json!([[1, false], [1, false]])),
        (OTHER_POOL, vec![twice], None, json!([[2, false], [2, false]])),
        (POOL, vec![junk], None, json!([])),
    ];
    for (callee, trees, event, expected) in cases {
        let call = Op::call(callee, "swap_exact_tokens_for_tokens", args.clone()).events(event);
        let found = bench.run(trees.into_iter().fold(call, |call, root_invocation| {
            call.auth(SorobanAuthorizationEntry {
                credentials: SorobanCredentials::SourceAccount,
                root_invocation,
            })
        }));
        assert_eq!(pick(&found, ProtocolEvents, &["call_depth", "confirmed"]), expected);
        assert_eq!((fills(&found), found.unrecognised), (json!([]), vec![]));
    }
}

#[test]
fn each_bridged_mint_takes_its_domain_from_its_own_message() {
    let cctp = Bench::of("cctp");
    let inbound = |domain| {
        let party = val::address(POOL);
        let word = val::bytes([0; 32]);
        let minted = val::map([("amount", val::i128(1)), ("fee_collected", val::i128(0))]);
        let message = val::map([
            ("message_body", val::bytes([1])),
            ("sender", word.clone()),
            ("source_domain", val::u32(domain)),
        ]);
        [
            event::new(
                cctp.root("token_messenger_minter"),
                [val::sym("mint_and_withdraw"), party.clone(), party.clone()],
                minted,
            ),
            event::new(
                cctp.root("message_transmitter"),
                [val::sym("message_received"), party, word, val::u32(0)],
                message,
            ),
        ]
    };
    let found = cctp.emit([inbound(0), inbound(6)].concat());
    assert_eq!(pick(&found, ProtocolEvents, &["source_domain"]), json!([[0], [0], [6], [6]]));
}
