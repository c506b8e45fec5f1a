//! Shapes from a build's spec, whatever that holds.

use base64::{Engine, engine::general_purpose::STANDARD};
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Hash, Limits,
    draft::{Draft, Spec},
};
use ledgerproof_fixtures::{encode, event, list, val, wasm};
use serde_json::{Value, json};
use stellar_xdr::{
    ContractEvent, ScSpecEntry, ScSpecEventDataFormat as Data,
    ScSpecEventParamLocationV0 as Location, ScSpecEventParamV0, ScSpecEventV0,
    ScSpecTypeDef as Type, ScSpecTypeOption, ScSpecTypeUdt, ScSpecUdtStructFieldV0,
    ScSpecUdtStructV0, ScSymbol, ScVal,
};

use super::{SHOP, draft, parse};
use crate::support::{Damage, Values, decode, for_all, json_lines, with_stack};

/// A parameter whose name starts with `#` is a topic.
fn described(name: &str, prefix: &str, data_format: Data, params: &[(&str, Type)]) -> ScSpecEntry {
    let param = |(name, type_): &(&str, Type)| ScSpecEventParamV0 {
        name: name.trim_start_matches('#').as_bytes().try_into().unwrap(),
        type_: type_.clone(),
        location: if name.starts_with('#') { Location::TopicList } else { Location::Data },
        ..Default::default()
    };
    ScSpecEntry::EventV0(ScSpecEventV0 {
        name: name.as_bytes().try_into().unwrap(),
        doc: name.as_bytes().try_into().unwrap(),
        prefix_topics: list([ScSymbol(prefix.as_bytes().try_into().unwrap())]),
        params: list(params.iter().map(param)),
        data_format,
        ..Default::default()
    })
}

fn sale(params: &[(&str, Type)]) -> ScSpecEntry {
    described("Sale", "sale", Data::Map, params)
}

fn user_type(name: &str) -> Type {
    Type::Udt(ScSpecTypeUdt { name: name.try_into().unwrap() })
}

fn structure(name: &str, fields: &[(&str, Type)]) -> ScSpecEntry {
    let field = |(name, type_): &(&str, Type)| ScSpecUdtStructFieldV0 {
        name: (*name).try_into().unwrap(),
        type_: type_.clone(),
        ..Default::default()
    };
    let (name, fields) = (name.try_into().unwrap(), list(fields.iter().map(field)));
    ScSpecEntry::UdtStructV0(ScSpecUdtStructV0 { name, fields, ..Default::default() })
}

fn sold(fields: &[(&'static str, ScVal)]) -> ContractEvent {
    event::new(SHOP, [val::sym("sale")], val::map(fields.to_vec()))
}

fn real_builds() -> Option<Vec<(Value, Vec<u8>)>> {
    let build = |line: Value| {
        let section = STANDARD.decode(line["contractspecv0"].as_str().unwrap()).unwrap();
        (line, wasm::with_sections([("contractspecv0", &section[..])]))
    };
    Some(
        json_lines(&corpus()?.join("contracts/contract-specs.jsonl"))
            .into_iter()
            .map(build)
            .collect(),
    )
}

fn real_build(hash: &str) -> Option<Vec<u8>> {
    let mut builds = real_builds()?.into_iter();
    Some(builds.find(|(line, _)| line["wasm_hash"].as_str().unwrap().starts_with(hash)).unwrap().1)
}

/// What the Python SDK's reading of an event, such as `Sale prefix=['sale'] MAP #to:address, n:u32`,
/// is as a declaration's topics and body.
fn as_patterns(listed: &str) -> [String; 2] {
    const TEST: &str = "{a: u32, b: bool, c: symbol}";
    const SIMPLE: &str = "union(First, Second, Third)";
    let tuple = format!("({TEST}, {SIMPLE})");
    let complex = format!(
        "union(Struct({TEST}), Tuple({tuple}), Enum({SIMPLE}), Asset(address, i128), Void)"
    );
    let spelled = |name: &str| match name {
        "RoyalCard" => "enum(Jack = 11, Queen = 12, King = 13)".to_owned(),
        "Test" => TEST.to_owned(),
        "SimpleEnum" => SIMPLE.to_owned(),
        "TupleStruct" => tuple.clone(),
        "ComplexEnum" => complex.clone(),
        "{u32=>Test}" => format!("{{u32 => {TEST}}}"),
        plain => plain.to_owned(),
    };
    let (prefix, rest) = listed.split_once('[').unwrap().1.split_once("] ").unwrap();
    let (format, params) = rest.split_once(' ').unwrap();
    let mut topics: Vec<_> = prefix.split(", ").map(|it| format!("text {it}")).collect();
    let mut data = Vec::new();
    for (name, type_) in params.split(", ").map(|it| it.split_once(':').unwrap()) {
        let of_its_place = if name.starts_with('#') { &mut topics } else { &mut data };
        of_its_place.push(format!("{}: {}", name.trim_start_matches('#'), spelled(type_)));
    }
    let body = match (format, data.join(", ")) {
        ("MAP", data) => format!("{{{data}}}"),
        ("VEC", data) => format!("({data})"),
        (_, data) => data,
    };
    [topics.join(", "), body]
}

#[test]
fn the_ten_builds_give_the_events_that_the_python_sdk_reads() {
    let Some(builds) = real_builds() else { return };
    assert_eq!(builds.len(), 10);
    let mut events = 0;
    for (line, wasm) in builds {
        let drafted = draft(std::slice::from_ref(&wasm), &[]);
        let listed: Vec<_> =
            line["events"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
        assert_eq!(drafted.declared.events.len(), listed.len());
        for (event, listed) in drafted.declared.events.iter().zip(listed) {
            assert_eq!(
                event.name.replace('_', ""),
                listed.split(' ').next().unwrap().to_lowercase()
            );
            assert_eq!([event.topics.clone(), event.body.clone()], as_patterns(listed));
            events += 1;
        }
        assert_eq!(drafted.declared.audited, [Hash::of([&wasm])].into());
    }
    assert_eq!(events, 13);
}

#[test]
fn a_real_event_fits_its_builds_spec_and_the_others_come_from_what_was_seen() {
    let Some(build) = real_build("8875f0c7") else { return };
    let xdr = |text: &Value| decode::<ScVal>(&STANDARD.decode(text.as_str().unwrap()).unwrap());
    let captures = json_lines(&corpus().unwrap().join("captures/aquarius.jsonl"));
    let raw = captures.iter().filter_map(|case| case["events"].as_array()).flatten();
    let as_ours = |it: &Value| {
        event::new(SHOP, it["topics"].as_array().unwrap().iter().map(xdr), xdr(&it["data"]))
    };
    let events: Vec<_> = raw.map(as_ours).collect();
    let drafted = draft(&[build], &events);
    let rows = drafted.read(&events);
    let claim = rows.as_array().unwrap().iter().find(|row| row[0] == "claim_fees").unwrap();
    assert!(claim[1]["amount0"].is_string() && claim[1]["owner"].is_string(), "{claim}");
    assert!(drafted.comments().contains("From the spec: \"ClaimFees\" of build"));
    assert!(drafted.declared.events.len() > 10 && !drafted.events().concat().contains("any"));
}

#[test]
fn a_specs_types_come_out_by_name_with_or_without_a_void_field() {
    let Some(build) = real_build("7c0dea81") else { return };
    let test = val::map([("a", val::u32(1)), ("b", true.into()), ("c", val::sym("c"))]);
    let complex = val::vec([val::sym("Enum"), val::vec([val::sym("Second")])]);
    let body = [("strukt", test), ("complex", complex), ("amounts", val::vec([val::i128(5)]))];
    let swap = |first, body| {
        event::new(SHOP, [first, val::sym("pool"), val::address(SHOP), val::u32(12)], body)
    };
    let rows = draft(&[build], &[]).read(&[
        swap(val::sym("swap"), val::map(body.clone())),
        swap(val::string("swap"), val::map(body.into_iter().chain([("memo", ScVal::Void)]))),
    ]);
    let row = json!(["swap_event", {
        "from": SHOP, "card": "Queen", "strukt": {"a": 1, "b": true, "c": "c"},
        "complex": {"Enum": "Second"}, "amounts": ["5"], "memo": null,
    }]);
    assert_eq!(rows, json!([row, row]));
}

#[test]
fn builds_merge_and_share_a_view_unless_a_type_changed() {
    let builds = [
        wasm::of_spec(&[sale(&[("price", Type::I128), ("tip", Type::U32)])]),
        wasm::of_spec(&[sale(&[("price", Type::I128), ("memo", Type::String)])]),
        wasm::of_spec(&[sale(&[("price", Type::Symbol)])]),
    ];
    let drafted = draft(&[&builds[..], &builds[..1]].concat(), &[]);
    assert_eq!(
        drafted.events(),
        [
            "sale: text 'sale' -> {price: i128, tip: u32?, memo: string?}",
            "sale_2: text 'sale' -> {price: symbol}"
        ]
    );
    assert_eq!(drafted.declared.audited, builds.iter().map(|it| Hash::of([it])).collect());
}

#[test]
fn events_with_one_prefix_are_told_apart_or_called_twins() {
    let amount = ("amount", Type::I128);
    let drafted = draft(
        &[wasm::of_spec(&[
            sale(std::slice::from_ref(&amount)),
            described("MuxedSale", "sale", Data::Map, &[amount.clone(), ("to", Type::U64)]),
            described("SALE", "sale", Data::Map, &[amount]),
        ])],
        &[],
    );
    let events =
        [sold(&[("amount", val::i128(1))]), sold(&[("amount", val::i128(1)), ("to", val::u64(2))])];
    let rows = drafted.read(&events);
    assert_eq!([&rows[0][0], &rows[1][0]], ["sale", "muxed_sale"]);
    assert_eq!(
        drafted.section.warnings,
        ["shop_sale_2: its events also fit shop_sale, which takes them all"]
    );
}

#[test]
fn an_event_that_another_with_an_optional_key_would_take_is_named() {
    let coupon =
        ("coupon", Type::Option(Box::new(ScSpecTypeOption { value_type: Type::U32.into() })));
    let price = ("price", Type::I128);
    let with_coupon = described("CouponSale", "sale", Data::Map, &[price.clone(), coupon]);
    let events = [sold(&[("price", val::i128(1))])];
    let drafted = draft(&[wasm::of_spec(&[sale(&[price]), with_coupon])], &events);
    assert_eq!(drafted.read(&events)[0][0], "coupon_sale");
    assert!(drafted.comments().contains("It fits 1 event, the first in ledger 700. CouponSale"));
    assert_eq!(
        drafted.section.warnings,
        ["shop_sale: its events also fit shop_coupon_sale, which takes them all"]
    );
}

#[test]
fn an_event_that_strays_from_its_spec_shares_that_view() {
    let spec =
        described("Sold", "sale", Data::Map, &[("#buyer", Type::Address), ("price", Type::I128)]);
    let body = val::map([("price", val::i128(1)), ("tip", val::u32(2))]);
    let events = [event::new(SHOP, [val::sym("sale"), val::address(SHOP)], body)];
    let drafted = draft(&[wasm::of_spec(&[spec])], &events);
    assert!(drafted.section.warnings.concat().contains("may be another build's"));
    let rows = drafted.read(&events);
    assert_eq!(rows, json!([["sold", {"buyer": SHOP, "price": "1", "tip": 2}]]));
}

#[test]
fn a_struct_of_the_spec_types_an_event_that_the_spec_lacks() {
    let memo = Type::Option(ScSpecTypeOption { value_type: Type::String.into() }.into());
    let build = wasm::of_spec(&[structure("SaleBody", &[("memo", memo), ("price", Type::I128)])]);
    let drafted = draft(&[build], &[sold(&[("memo", ScVal::Void), ("price", val::i128(1))])]);
    assert_eq!(drafted.events(), ["sale: 'sale' -> {memo: string?, price: i128}"]);
}

#[test]
fn a_type_that_refers_to_itself_or_to_nothing_is_named() {
    let build = wasm::of_spec(&[
        sale(&[("tree", user_type("Node")), ("ghost", user_type("Ghost"))]),
        structure("Node", &[("left", user_type("Node")), ("size", Type::U32)]),
    ]);
    let drafted = draft(&[build], &[]);
    assert_eq!(
        drafted.events(),
        ["sale: text 'sale' -> {tree: {left: any, size: u32}, ghost: any}"]
    );
    assert_eq!(
        drafted.section.warnings,
        [
            "shop_sale: the type \"Node\" refers to itself, so that part has no type",
            "shop_sale: the type \"Ghost\" is not in the spec, so that part has no type"
        ]
    );
}

#[test]
fn a_file_with_no_usable_spec_is_refused_with_its_cause() {
    let section = |bytes: &[u8]| wasm::with_sections([("contractspecv0", bytes)]);
    let whole = encode(&sale(&[("price", Type::I128)]));
    let layer = |level: u32| {
        let next = user_type(&format!("T{}", level + 1));
        structure(&format!("T{level}"), &["a", "b", "c", "d"].map(|name| (name, next.clone())))
    };
    let doubling: Vec<_> = (0..40).map(layer).chain([sale(&[("it", user_type("T0"))])]).collect();
    // The parameter's type is the last word but two.
    let (before, after) = whole.split_at(whole.len() - 12);
    let nested =
        [before, &encode(&Type::Option(Box::default()))[..4].repeat(100_000), after].concat();
    let wasm = section(&whole);
    let cases = [
        (b"#!/bin/sh".to_vec(), "it is not a WASM file"),
        (Vec::new(), "it is not a WASM file"),
        (wasm[..wasm.len() - 1].to_vec(), "its WASM is malformed"),
        (wasm::with_sections([("contractmetav0", &whole[..])]), "it has no spec"),
        (section(&[&whole[..], &whole[..20]].concat()), "entry 2 is cut short"),
        (section(&[0xff; 8]), "entry 1 is not one that this release can read"),
        (section(&nested), "entry 1 nests its types too deep"),
        (section(&vec![0; 2 << 20]), "too large: it has over 1048576 bytes"),
        (section(&whole.repeat(257)), "too large: it has over 256 events"),
        (wasm::of_spec(&[sale(&vec![("a", Type::U32); 201])]), "over 200 fields"),
        (wasm::of_spec(&doubling), "too large: its events' types expand to over"),
    ];
    for (wasm, cause) in cases {
        let error = Spec::from_wasm(&wasm).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
    let (first, second) = whole.split_at(8);
    let split =
        wasm::with_sections([("contractspecv0", first), ("name", &[]), ("contractspecv0", second)]);
    assert_eq!(draft(&[split], &[]).events(), ["sale: text 'sale' -> {price: i128}"]);
}

#[test]
fn a_specs_names_and_docs_stay_text() {
    let hostile = "x\"\n[sources.evil]\r\n\u{1b}[2J\u{202e}'); DROP TABLE trades; --";
    let params = [
        ("#a\"; --\n", Type::U32),
        ("it's", Type::U32),
        ("b c", user_type(hostile)),
        ("", Type::U32),
    ];
    let drafted = draft(&[wasm::of_spec(&[described(hostile, "a'\nb", Data::Map, &params)])], &[]);
    assert_eq!(
        drafted.events(),
        [
            "x_sources_evil_2j_drop_table_trades: topic_0: symbol, a: u32 -> {'b c' as b_c: any, '' as field: u32}"
        ]
    );
    let shown = [drafted.section.toml, drafted.section.warnings.join("\n")].concat();
    assert!(shown.chars().all(|c| c == '\n' || c.is_ascii_graphic() || c == ' '), "{shown}");
}

/// Whether the file was taken. If so, what is printed must be usable as it stands.
fn is_drafted(wasm: &[u8]) -> bool {
    let Ok(spec) = Spec::from_wasm(wasm) else { return false };
    let draft = Draft::new("shop", [SHOP].into(), vec![spec], &Limits::default()).unwrap();
    match draft.finish("", &[].into()) {
        Ok(section) => assert!(parse(&section.toml).unwrap().keys().eq(["shop"])),
        Err(error) => assert!(error.to_string().contains("at most"), "{error}"),
    }
    true
}

#[test]
fn any_spec_gives_usable_settings_or_an_error() {
    with_stack(|| {
        let mut values = Values::new(48);
        let mut spec = || (0..12).map(|_| values.draw()).collect::<Vec<ScSpecEntry>>();
        assert!((0..200).filter(|_| is_drafted(&wasm::of_spec(&spec()))).count() > 100);
        let Some(build) = real_build("7c0dea81") else { return };
        for_all(300, &Damage::any(), |damage| _ = is_drafted(&damage.done_to(&build, 0)));
    });
}
