//! Patterns that give names, and what `verify` is told of an event that fits none.

use ledgerproof_core::{
    ContractId, Limits,
    draft::Misfit,
    project::{Declaration, DeclaredEvent, SqlType},
    served::ServedTable::{Announcements, ProtocolEvents},
    sources::check_declared,
};
use ledgerproof_fixtures::{event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{ScError, ScErrorCode, ScVal};

use super::harness::{Bench, CLOSE, emitting, ledger, pick};
use crate::support::{Values, by_alice, with_stack};

const SHOP: ContractId = ContractId([2; 32]);

fn sale(topics: &str, body: &str) -> DeclaredEvent {
    let [name, topics, body] = ["sale", topics, body].map(str::to_owned);
    DeclaredEvent { name, topics, body, announces: None, recursive: false }
}

fn shop(events: impl Into<Vec<DeclaredEvent>>) -> Bench {
    let mut bench = Bench::of("shop");
    let declared =
        Declaration { contracts: [SHOP].into(), events: events.into(), ..Declaration::default() };
    bench.settings.declaration = Some(declared);
    bench
}

/// The fields of a sale with this body. Null if it does not fit.
fn read(pattern: &str, body: ScVal) -> Value {
    let found = shop([sale("'sale'", pattern)]).emit([event::new(SHOP, [val::sym("sale")], body)]);
    assert_eq!(found.rows.len() + found.unrecognised.len(), 1);
    pick(&found, ProtocolEvents, &["fields"])[0][0].clone()
}

fn case(name: &str, values: impl IntoIterator<Item = ScVal>) -> ScVal {
    val::vec([val::sym(name)].into_iter().chain(values))
}

#[test]
fn enums_errors_and_unions_come_out_by_name_at_any_depth() {
    const CARD: &str = "enum(Jack = 11, Queen = 12)";
    let state = format!("union(Idle, Held({CARD}), Pair(u32, string))");
    let number = val::u32;
    let cases = [
        (CARD, number(12), json!("Queen")),
        (&format!("{CARD}?"), ScVal::Void, json!(null)),
        (&format!("[{CARD}]"), val::vec([number(11), number(12)]), json!(["Jack", "Queen"])),
        (&format!("(u32, {CARD})"), val::vec([number(11), number(11)]), json!([11, "Jack"])),
        (
            &format!("{{{CARD} => u32}}"),
            val::map_of([(number(11), number(12))]),
            json!({"Jack": 12}),
        ),
        (
            &format!("{{card: {CARD}}}"),
            val::map([("card", number(11)), ("other", number(11))]),
            json!({"card": "Jack", "other": 11}),
        ),
        (&state, case("Idle", []), json!("Idle")),
        (&state, case("Held", [number(11)]), json!({"Held": "Jack"})),
        (&state, case("Pair", [number(1), val::string("a")]), json!({"Pair": [1, "a"]})),
        ("error(Closed = 4)", ScVal::Error(ScError::Contract(4)), json!("Closed")),
        ("error(Closed = 4)", ScVal::Error(ScError::Contract(5)), json!("Error(Contract, #5)")),
        (
            "error",
            ScVal::Error(ScError::Auth(ScErrorCode::InvalidAction)),
            json!("Error(Auth, InvalidAction)"),
        ),
        (&format!("string | {CARD}"), number(11), json!("Jack")),
        ("u64 | string?", ScVal::Void, json!(null)),
        ("[]", val::vec([]), json!([])),
    ];
    for (pattern, body, expected) in cases {
        assert_eq!(read(&format!("it: {pattern}"), body), json!({"it": expected}), "{pattern}");
    }
    let misfits = [
        (CARD, number(13)),
        (CARD, val::u64(11)),
        (&state, case("Busy", [])),
        (&state, case("Idle", [number(1)])),
        (&state, case("Held", [number(13)])),
        (&state, val::vec([val::string("Idle")])),
        ("u64 | string", ScVal::Void),
        ("[]", val::vec([number(1)])),
    ];
    for (pattern, body) in misfits {
        assert_eq!(read(&format!("it: {pattern}"), body), Value::Null, "{pattern}");
    }
}

#[test]
fn a_key_can_have_another_name_and_a_void_one_can_be_left_out() {
    let pattern = "{'tokenA' as token_a: u32, '_x': bool, memo: symbol?}";
    let body = [("tokenA", val::u32(1)), ("_x", true.into())];
    let expected = json!({"token_a": 1, "memo": null});
    assert_eq!(read(pattern, val::map(body.clone())), expected);
    assert_eq!(read(pattern, val::map(body.into_iter().chain([("memo", ScVal::Void)]))), expected);
    assert_eq!(read("it: {'a' => u32}", val::map([("a", val::u32(1))])), json!({"it": {"a": 1}}));
}

#[test]
fn a_text_topic_is_a_symbol_or_a_string() {
    let emit = |topic, body| event::new(SHOP, [topic], body);
    let found = shop([sale("text 'sale'", "n: u32")]).emit([
        emit(val::sym("sale"), val::u32(1)),
        emit(val::string("sale"), val::u32(2)),
        emit(val::string("sale"), ScVal::Void),
    ]);
    assert_eq!(pick(&found, ProtocolEvents, &["kind", "n"]), json!([["sale", 1], ["sale", 2]]));
    assert_eq!(found.unrecognised.len(), 1);
}

#[test]
fn each_pattern_has_its_type_of_column() {
    use SqlType::{Jsonb, Numeric, Text};
    let body = "(a: enum(A = 1), b: union(A, B), c: union(A, B(u32)), d: error, e: u32 | i128, \
                f: u64 | string?, g: u32 | [u32])";
    let view = shop([sale("'sale'", body)]).projector().views().remove(0);
    let types: Vec<_> = view.fields.iter().map(|it| it.sql_type).collect();
    assert_eq!(types, [Text, Text, Jsonb, Text, Numeric, Text, Jsonb]);
    let once_void = shop([sale("'sale'", "{memo: ()}"), sale("'sale'", "{memo: string}")]);
    assert_eq!(once_void.projector().views()[0].fields[0].sql_type, Text);
    assert_eq!(view.fields[4].value(&json!({"e": 7})), json!("7"));
    assert_eq!(view.fields[4].value(&json!({"e": "seven"})), json!(null));
}

#[test]
fn a_bad_pattern_is_refused_with_its_cause() {
    let deep = format!("{}u32{}", "union(A(".repeat(2_000), "))".repeat(2_000));
    for (pattern, cause) in [
        ("enum(A)", "expected `=`"),
        ("enum(A = 4294967296)", "a number of 32 bits"),
        ("enum A", "expected `(`"),
        ("union(A, (u32))", "the name of a case"),
        ("text sale", "expected a 'symbol'"),
        ("{'a' as : u32}", "a name that starts with a letter"),
        ("u32 |", "expected a 'symbol', a"),
        (&deep, "nest at most"),
    ] {
        let declared = shop([sale("'sale'", pattern)]).settings.declaration.unwrap();
        let error =
            check_declared(&[("shop".to_owned(), declared)].into()).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

fn misfit(bench: &Bench, role: &str, topics: Vec<ScVal>, body: ScVal) -> Option<Misfit> {
    let input = ledger(CLOSE, [by_alice(emitting([event::new(SHOP, topics, body)]))]);
    let event = input.events().iter().find(|it| it.contract == Some(SHOP)).unwrap();
    Misfit::of(&bench.projector(), role, event, &Limits::default())
}

#[test]
fn a_misfit_has_the_nearest_pattern_and_one_to_add() {
    let bench = shop([
        sale("'sale', buyer: address, seller: address", "price: i128"),
        sale("'sale', buyer: address", "{price: i128, card: enum(Jack = 11)?}"),
    ]);
    let topics = || vec![val::sym("sale"), val::address(SHOP)];
    let price = |value| ("price", value);
    assert_eq!(misfit(&bench, "contract", topics(), val::map([price(val::i128(1))])), None);

    let cases = [
        (
            val::map([price(val::u32(1)), ("tipAmount", val::u64(2))]),
            "for price it has i128, and the event u32",
            ["sale", "{price: u32, card: enum(Jack = 11)?, 'tipAmount' as tip_amount: u64}"],
        ),
        (
            val::map([price(val::string("free"))]),
            "for price it has i128, and the event string",
            ["sale_2", "{price: string, card: enum(Jack = 11)?}"],
        ),
        (
            val::map([price(val::i128(1)), ("card", val::u32(12))]),
            "for card it has other cases, and the event 12",
            ["sale", "{price: i128, card: enum(Jack = 11, Case12 = 12)?}"],
        ),
        (
            val::map([]),
            "for price it has i128, and the event no such key",
            ["sale", "{card: enum(Jack = 11)?}"],
        ),
    ];
    for (body, difference, [name, pattern]) in cases {
        let Misfit { nearest, addition, .. } = misfit(&bench, "contract", topics(), body).unwrap();
        let (nearest, differences) = nearest.unwrap();
        assert_eq!(nearest.topics, "'sale', buyer: address");
        assert_eq!(differences.iter().map(ToString::to_string).collect::<Vec<_>>(), [difference]);
        let addition = addition.unwrap();
        assert_eq!(
            [&*addition.name, &addition.topics, &addition.body],
            [name, &nearest.topics, pattern]
        );
    }
}

#[test]
fn the_addition_for_an_announcement_announces_too() {
    let opened =
        DeclaredEvent { announces: Some("child".into()), ..sale("'sale'", "(child: address)") };
    let mut bench = shop([opened]);
    bench.settings.declaration.as_mut().unwrap().factories.insert(SHOP);
    let child = id::contract("child");
    let body = val::vec([val::address(child), val::u32(1)]);
    let addition =
        misfit(&bench, "factory", vec![val::sym("sale")], body.clone()).unwrap().addition;
    bench.settings.declaration.as_mut().unwrap().events.extend(addition);
    let found = bench.emit([event::new(SHOP, [val::sym("sale")], body)]);
    assert_eq!(pick(&found, Announcements, &["contract"]), json!([[child]]));
}

#[test]
fn whatever_an_event_holds_its_addition_gives_it_a_view() {
    with_stack(|| {
        let patterns = [
            "{a: u32, b: [i128]?, c: union(A, B(u32))}",
            "(a: address, _, ...rest: u32)",
            "each (a: u32, b: xdr u32)",
            "a: {symbol => enum(A = 1)}",
            "(a: u32, (b: u32, c: u32))?",
        ];
        let mut values = Values::new(24);
        for round in 0..300 {
            let declared = sale("'sale', ...more: u32", patterns[round % patterns.len()]);
            let first = if round % 4 == 0 { values.draw() } else { val::sym("sale") };
            let topics: Vec<_> =
                [first].into_iter().chain((0..round % 3).map(|_| values.draw())).collect();
            let body = super::drafts::value(&mut values, 3);
            let Some(found) =
                misfit(&shop([declared.clone()]), "contract", topics.clone(), body.clone())
            else {
                continue;
            };
            let addition = found.addition.unwrap();
            let found = shop([declared, addition.clone()]).emit([event::new(SHOP, topics, body)]);
            assert_eq!(found.unrecognised, [], "{addition:?}");
            let kinds = pick(&found, ProtocolEvents, &["kind"]);
            assert!(
                kinds.as_array().unwrap().iter().all(|it| it[0] == *addition.name),
                "{addition:?}"
            );
        }
    });
}
