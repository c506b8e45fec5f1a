//! Shapes from the events that were seen.

use ledgerproof_core::{
    Limits, Network,
    draft::{Draft, Section},
};
use ledgerproof_fixtures::{entry, event, id, val};
use serde_json::json;
use stellar_xdr::{Asset, ContractEvent, ScVal};

use super::{SHOP, draft, draft_as, emitting, value};
use crate::support::{Values, with_stack};

fn emit<const N: usize>(topics: [&str; N], body: ScVal) -> ContractEvent {
    event::new(SHOP, topics.map(val::sym), body)
}

#[track_caller]
fn check(events: &[ContractEvent], expected: &[&str]) {
    let drafted = draft(&[], events);
    assert_eq!(drafted.events(), expected);
    drafted.read(events);
    let reversed: Vec<_> = events.iter().rev().cloned().collect();
    draft(&[], &reversed).read(events);
}

#[test]
fn a_field_has_the_types_that_it_showed() {
    let sale = |fields: &[(&'static str, ScVal)]| emit(["sale"], val::map(fields.to_vec()));
    let tags = |count| ("tags", val::vec((0..count).map(|_| val::sym("new"))));
    check(
        &[
            sale(&[("price", val::i128(1)), ("memo", val::u64(1)), tags(0), ("tip", ScVal::Void)]),
            sale(&[
                ("price", val::i128(2)),
                ("memo", val::string("a")),
                tags(2),
                ("tip", val::u32(1)),
            ]),
            sale(&[("price", val::i128(3)), tags(1), ("tip", val::u32(1))]),
        ],
        &["sale: 'sale' -> {memo: u64 | string?, price: i128, tags: [symbol], tip: u32?}"],
    );
}

#[test]
fn a_body_of_fixed_length_has_a_column_for_each_item() {
    let numbers = |count| val::vec((0..count).map(val::i128));
    check(&[emit(["a"], numbers(2))], &["a: 'a' -> (data_0: i128, data_1: i128)"]);
    check(&[emit(["a"], numbers(2)), emit(["a"], numbers(3))], &["a: 'a' -> data: [i128]"]);
    check(&[emit(["a"], numbers(0)), emit(["b"], ScVal::Void)], &["a: 'a' -> []", "b: 'b' -> ()"]);
}

#[test]
fn a_list_that_was_always_empty_may_fill() {
    let body = |items: Vec<ScVal>| val::map([("plan", val::map([("steps", val::vec(items))]))]);
    let drafted = draft(&[], &[emit(["a"], body(vec![]))]);
    assert!(drafted.comments().contains("In `plan`, `()` and `[_]` were always empty"));
    drafted.read(&[emit(["a"], body(vec![val::u32(1)]))]);
}

#[test]
fn a_declaration_is_extended_by_just_what_it_lacks() {
    let field = |name, body| event::new(SHOP, [val::string("swap"), val::string(name)], body);
    let first = [field("sender", val::address(SHOP)), field("amount", val::i128(1))];
    let later = [
        field("token", val::address(SHOP)),
        field("amount", val::u32(1)),
        emit(["closed"], ScVal::Void),
    ];
    let all = [&first[..], &later].concat();
    let extend = |toml: String| {
        let declared = super::parse(&toml).unwrap().remove("shop").unwrap();
        let draft = Draft::new("shop", [SHOP].into(), vec![], &Limits::default()).unwrap();
        let section = super::finish(draft.extending(&declared).unwrap(), [emitting(all.clone())]);
        let toml = toml + &section.toml;
        super::Drafted {
            declared: super::parse(&toml).unwrap().remove("shop").unwrap(),
            section: Section { toml, ..section },
        }
    };
    let extended = extend(draft(&[], &first).section.toml);
    assert_eq!(
        extended.events()[2..],
        [
            "swap_amount: text 'swap', text 'amount' -> data: u32",
            "swap_token: text 'swap', text 'token' -> data: address",
            "closed: 'closed' -> ()"
        ]
    );
    extended.read(&all);
    assert_eq!(extend(extended.section.toml.clone()).declared, extended.declared);
}

#[test]
fn forms_of_one_event_share_a_view_unless_a_column_would_lose_its_type() {
    check(
        &[emit(["a"], val::u32(1)), emit(["a"], val::i128(1)), emit(["a"], val::string("one"))],
        &["a: 'a' -> data: u32", "a: 'a' -> data: i128", "a_2: 'a' -> data: string"],
    );
}

#[test]
fn a_second_topic_names_the_event_only_where_it_tells_events_apart() {
    let price = |asset| emit(["price", asset], val::i128(1));
    check(&[price("BTC"), price("ETH")], &["price: 'price', topic_1: symbol -> data: i128"]);
    draft(&[], &[price("BTC")]).read(&[price("XLM")]);
    check(&[emit(["POOL", "swap"], val::u32(1))], &["pool_swap: 'POOL', 'swap' -> data: u32"]);
    check(
        &[emit(["fee", "set"], val::u32(1)), emit(["fee", "to"], val::address(SHOP))],
        &["fee_set: 'fee', 'set' -> data: u32", "fee_to: 'fee', 'to' -> data: address"],
    );
    check(
        &[emit(["limit", "alice"], val::u32(1)), emit(["limit", "bob"], ScVal::Void)],
        &["limit: 'limit', topic_1: symbol -> data: u32", "limit: 'limit', topic_1: symbol -> ()"],
    );
    let published =
        event::new(SHOP, [val::sym("Published"), val::string("81d9f79c-dee7")], ScVal::Void);
    check(&[published], &["published: 'Published', topic_1: string -> ()"]);
    let order =
        |id: u32| event::new(SHOP, [val::sym("Shop"), val::string(format!("o{id}"))], ScVal::Void);
    check(&(0..100).map(order).collect::<Vec<_>>(), &["shop: 'Shop', topic_1: string -> ()"]);
}

#[test]
fn an_event_with_no_name_comes_last_and_takes_no_other() {
    let odd = event::new(SHOP, [val::string("it's \"odd\"")], val::u32(1));
    let named = event::new(SHOP, [val::string("sale")], val::u32(1));
    let events = [odd, named, event::new(SHOP, [], ScVal::Void)];
    check(
        &events,
        &["sale: text 'sale' -> data: u32", "event:  -> ()", "event: topic_0: string -> data: u32"],
    );
}

#[test]
fn names_are_mended_predictably() {
    let body = val::map(["ledger", "tokenA", "token_a", "7up", "_"].map(|key| (key, val::u32(1))));
    let events = [
        emit(["SetAdmin"], body),
        emit(["set_admin"], ScVal::Void),
        emit(["unnamed"], ScVal::Void),
    ];
    let fields = "{'7up' as field_7up: u32, '_' as field: u32, ledger: u32, 'tokenA' as token_a: u32, \
                  'token_a' as token_a_2: u32}";
    let first = format!("set_admin: 'SetAdmin' -> {fields}");
    check(&events, &[&first, "set_admin_2: 'set_admin' -> ()", "on_unnamed: 'unnamed' -> ()"]);
    assert!(draft(&[], &events).comments().contains("so this one's is `ledger_`"));

    let kinds = |source: &str, topics: &[&str]| -> Vec<_> {
        let events = topics.iter().map(|topic| emit([topic], ScVal::Void));
        let declared = draft_as(source, &[], [emitting(events)]).declared;
        declared.events.into_iter().map(|it| it.name).collect()
    };
    assert_eq!(kinds("latest", &["prices"]), ["on_prices"]);
    assert_eq!(kinds("blend_flash", &["loan"]), ["on_loan"]);
    let long = ["a_very_long_name_1", "a_very_long_name_2"];
    assert_eq!(kinds(&"s".repeat(50), &long), ["a_very_long_", "a_very_lon_2"]);
}

#[test]
fn a_name_that_no_source_can_have_is_refused_at_once() {
    let long = "s".repeat(51);
    for (name, cause) in [
        ("blend", "a built-in source has this name"),
        ("trades", "would clash"),
        ("My Shop", "a name is a lower-case letter"),
        (&long, "leaves its views no room"),
    ] {
        let error = Draft::new(name, [SHOP].into(), vec![], &Limits::default()).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_tokens_events_have_the_standards_names_and_its_muxed_form() {
    let parties = || [val::sym("transfer"), val::address(id::account("a")), val::address(SHOP)];
    let drafted = draft(&[], &[event::new(SHOP, parties(), val::i128(5))]);
    assert!(!drafted.declared.classic_events);
    let muxed = val::map([("amount", val::i128(6)), ("to_muxed_id", val::u64(9))]);
    let rows = drafted.read(&[event::new(SHOP, parties(), muxed)]);
    let fields = json!({"from": id::account("a").to_string(), "to": SHOP, "amount": "6", "to_muxed_id": "9"});
    assert_eq!(rows, json!([["transfer", fields]]));

    let lumens = event::transfer(&Network::generated(), &Asset::Native, SHOP, SHOP, 1);
    let drafted =
        draft(&[], &[ContractEvent { contract_id: emit([], ScVal::Void).contract_id, ..lumens }]);
    assert!(drafted.declared.classic_events);
    assert!(drafted.declared.events.iter().any(|it| it.name == "clawback"));
}

#[test]
fn an_event_that_names_a_contract_just_created_is_pointed_out() {
    let [child, token] = ["child", "token"].map(id::contract);
    let made = |name| emit([name], val::vec([val::address(token), val::address(child)]));
    let created = entry::created(entry::instance(child, [7; 32].into(), []));
    let creating = emitting([made("spawn"), made("pay")]).changes(created);
    let drafted = draft_as("shop", &[], [creating, emitting([made("pay")])]);
    assert_eq!(
        drafted.section.warnings,
        [
            "shop_spawn looks like a factory's announcement: `data_1` was always a contract that the \
          same operation had created"
        ]
    );

    // As its comments say to.
    let toml = drafted
        .section
        .toml
        .replace("# factories", "factories")
        .replace("# announces", "announces");
    let drafted = super::Drafted {
        declared: super::parse(&toml).unwrap().remove("shop").unwrap(),
        ..drafted
    };
    let paid =
        event::new(child, [val::sym("pay")], val::vec([val::address(token), val::address(token)]));
    drafted.read(&[made("spawn"), paid]);
}

#[test]
fn an_event_named_like_a_creation_is_pointed_out() {
    let body = |pair| val::map([("token_0", val::address(SHOP)), ("pair", pair)]);
    let warnings = |name, pair| draft(&[], &[emit([name], body(pair))]).section.warnings.concat();
    assert!(warnings("new_pair", val::address(SHOP)).contains("`pair` may be the new contract"));
    assert_eq!(warnings("new_pair", val::address(id::account("no contract"))), "");
    assert_eq!(warnings("add_liquidity", val::address(SHOP)), "");
}

#[test]
fn whatever_was_seen_is_in_a_view() {
    with_stack(|| {
        for seed in 0..150 {
            let mut values = Values::new(seed);
            let event = |index: usize| {
                let name = [val::sym(["a", "B"][index % 2])];
                let count = values.draw::<u8>() % 3;
                let topics: Vec<_> = (0..count).map(|_| value(&mut values, 1)).collect();
                let topics = name.into_iter().skip(usize::from(index == 0)).chain(topics);
                event::new(SHOP, topics, value(&mut values, 3))
            };
            let events: Vec<_> = (0..14).map(event).collect();
            draft(&[], &events).read(&events);
        }
    });
}
