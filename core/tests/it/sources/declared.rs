//! Users' own sources, and typed views.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use ledgerproof_core::{
    ContractId, Network,
    project::Declaration,
    served::ServedTable::{Announcements, ProtocolEvents},
    sources::{self, check_declared},
};
use ledgerproof_fixtures::{Op, event, id, val};
use serde_json::json;
use stellar_xdr::{Asset, ContractEvent, ScVal};

use super::harness::{Bench, pick};

const FACTORY: ContractId = ContractId([1; 32]);
const SHOP: ContractId = ContractId([2; 32]);
const MANUAL: &str = include_str!("../../../../docs/declared-sources.md");

fn example() -> &'static str {
    let mut blocks = MANUAL.split("```toml").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.find(|block| block.contains("[sources.market]")).unwrap()
}

pub(super) fn parse(text: &str) -> Result<BTreeMap<String, Declaration>, String> {
    let mut file: BTreeMap<String, _> = toml::from_str(text).map_err(|error| error.to_string())?;
    let declared = file.remove("sources").unwrap();
    check_declared(&declared).map_err(|error| error.to_string())?;
    Ok(declared)
}

fn market(text: &str) -> Bench {
    let mut bench = Bench::of("market");
    bench.settings.declaration = parse(text).unwrap().remove("market");
    let stored = serde_json::to_value(&bench.settings).unwrap();
    bench.settings = serde_json::from_value(stored).unwrap();
    bench
}

fn opened(by: ContractId, shop: ContractId) -> ContractEvent {
    event::new(by, [val::sym("shop_opened"), val::address(by)], val::address(shop))
}

fn sale(shop: ContractId, price: ScVal) -> ContractEvent {
    let topics = [val::sym("sale"), val::address(FACTORY)];
    event::new(shop, topics, val::map([("item", val::string("tea")), ("price", price)]))
}

#[test]
fn the_manuals_example_works_as_it_says() {
    let bench = market(example());
    let stranger = id::contract("a stranger");
    let found = bench.emit([
        opened(FACTORY, SHOP),
        opened(SHOP, stranger),
        sale(SHOP, val::i128(1 << 70)),
        sale(stranger, val::i128(1)),
        event::new(SHOP, [val::sym("closed")], val::u32(9)),
        sale(SHOP, val::u32(1)),
        event::new(SHOP, [val::sym("opened")], ScVal::Void),
    ]);
    let expected = json!([
        ["opened", {"owner": FACTORY, "shop": SHOP}],
        ["shop_opened", {"topics": ["shop_opened", SHOP], "data": stranger}],
        ["sale", {"buyer": FACTORY, "item": "tea", "price": "1180591620717411303424", "coupon": null}],
        ["closed", {"topics": ["closed"], "data": 9}],
        ["unnamed", {"topics": ["opened"], "data": null}],
    ]);
    assert_eq!(pick(&found, ProtocolEvents, &["kind", "fields"]), expected);
    assert_eq!(
        found.unrecognised.iter().map(|it| it.place.event_index).collect::<Vec<_>>(),
        [Some(5)]
    );
    assert!(bench.projector().audited().is_empty());

    let view = bench.projector().views().remove(1);
    let columns: Vec<_> = view.fields.iter().map(|field| field.column.as_str()).collect();
    assert!(MANUAL.contains(&format!(
        "SELECT contract, {} FROM {};",
        columns.join(", "),
        view.name
    )));
}

#[test]
fn descendants_are_transitive_in_any_order_within_an_operation() {
    let bench = market(&example().replace("announces =", "recursive = true\nannounces ="));
    let branch = id::contract("a branch");
    let found =
        bench.emit([sale(branch, val::i128(1)), opened(SHOP, branch), opened(FACTORY, SHOP)]);
    assert_eq!(
        pick(&found, Announcements, &["contract", "parent"]),
        json!([[branch, SHOP], [SHOP, FACTORY]])
    );
    assert_eq!(pick(&found, ProtocolEvents, &["kind"]), json!([["sale"], ["opened"], ["opened"]]));
}

#[test]
fn a_bad_declaration_is_refused_with_its_cause() {
    let deep = format!("{}u32{}", "[".repeat(9_000), "]".repeat(9_000));
    let long = format!("name = \"{}\"", "s".repeat(60));
    let cases = [
        ("factories", "factorys", "unknown field `factorys`"),
        ("announces", "announce", "unknown field `announce`"),
        ("C526", "C527", "is not a contract address"),
        (".market", ".blend", "[sources.blend]: a built-in source has this name"),
        (".market", ".Market", "a name is a lower-case letter"),
        (".market", ".trades", "its view trades_opened would clash"),
        ("name = \"sale\"", "name = \"sa\\\"le\"", "a name is a lower-case letter"),
        ("name = \"sale\"", &long, "is longer than 63 characters"),
        ("factories", "contracts", "it has no `factories`"),
        ("factories", "# factories", "it names no `contracts` and no `factories`"),
        ("announces", "# announces", "no event `announces` a contract"),
        ("shop: contract", "shop: u32", "there is no field `shop: contract`"),
        ("i128", "int", r#"event "sale": expected a 'symbol', a "string" or a type (any, address"#),
        ("'sale'", "'sale", "expected a closing quote"),
        ("u32?}", "u32?", "expected `}` at the end"),
        ("item", "buyer", "the field buyer is named twice"),
        ("i128", &deep, "patterns nest at most 24 deep"),
    ];
    for (old, new, cause) in cases {
        let error = parse(&example().replace(old, new)).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn no_two_views_have_one_name() {
    let renamed = |source: &str, kind: &str| {
        example()
            .replace(".market", &format!(".{source}"))
            .replace("= \"sale\"", &format!("= \"{kind}\""))
    };
    let error = parse(&renamed("blend_flash", "loan")).unwrap_err();
    assert_eq!(error, "[sources.blend_flash]: blend already has a view named blend_flash_loan");
    let error = parse(&(renamed("a", "b_c") + &renamed("a_b", "c"))).unwrap_err();
    assert_eq!(error, "[sources.a_b]: [sources.a] also has a view named a_b_c");

    let mut names = BTreeSet::new();
    for view in sources::names().iter().flat_map(|source| Bench::of(source).projector().views()) {
        let is_plain = view
            .name
            .bytes()
            .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'_');
        assert!(
            is_plain && view.name.len() <= 63 && names.insert(view.name.clone()),
            "{}",
            view.name
        );
    }
    assert!(names.contains("blend_supply"));
}

#[test]
fn a_view_quotes_its_names_and_guards_its_casts() {
    let body = "{id: u32, order: i128, paid: bool, tags: [symbol]}";
    let bench = market(&example().replace("{item: string, price: i128, coupon: u32?}", body));
    let expected = [
        r#"CREATE VIEW "market_sale" AS SELECT "id", "ledger", "closed_at", "evidence", "tx_hash","#,
        r#""tx_index", "op_index", "event_index", "contract", "role", fields ->> 'buyer' AS "buyer","#,
        r#"CASE WHEN jsonb_typeof(fields -> 'id') = 'number' THEN (fields ->> 'id')::bigint END AS "id_","#,
        r#"CASE WHEN fields ->> 'order' ~ '^-?[0-9]{1,78}$' THEN (fields ->> 'order')::numeric END AS "order","#,
        r#"CASE WHEN jsonb_typeof(fields -> 'paid') = 'boolean' THEN (fields ->> 'paid')::boolean END AS "paid","#,
        r#"nullif(fields -> 'tags', 'null') AS "tags""#,
        "FROM protocol_events WHERE source = 'market' AND kind = 'sale'",
    ];
    assert_eq!(bench.projector().views()[1].create_sql(), expected.join(" "));
}

#[test]
fn no_view_can_take_a_name_that_the_served_tier_uses() {
    let migrations = Path::new(env!("CARGO_MANIFEST_DIR")).join("../migrations/served");
    let files = fs::read_dir(migrations).unwrap().map(|file| file.unwrap().path());
    let sql: String = files.map(|file| fs::read_to_string(file).unwrap()).collect();
    let tables: Vec<_> =
        sql.split("CREATE TABLE ").skip(1).filter_map(|it| it.split(' ').next()).collect();
    assert!(tables.contains(&"trades"));
    for table in tables {
        let declared = parse(&example().replace(".market", &format!(".{table}")));
        assert!(declared.is_err(), "add {table} to RESERVED in core/src/sources/declared.rs");
    }
}

#[test]
fn the_hosts_upgrade_event_is_kept_if_it_fits_and_is_never_a_finding() {
    let upgrade = || [event::upgrade(FACTORY, &[1; 32].into(), &[2; 32].into())];
    let found = market(example()).emit(upgrade());
    assert_eq!(pick(&found, ProtocolEvents, &["kind"]), json!([["executable_update"]]));
    let found = market(&example().replace("'sale'", "'executable_update'")).emit(upgrade());
    assert_eq!((found.rows, found.unrecognised), (vec![], vec![]));
}

#[test]
fn a_declaration_takes_the_place_of_a_source_that_was_built_in_later() {
    let text = example().replace(".market", ".chainlink").replace("= \"sale\"", "= \"upgraded\"");
    let mut bench = Bench::of("chainlink");
    bench.settings.declaration = parse(&text).unwrap().remove("chainlink");
    let found = bench.emit([opened(FACTORY, SHOP), sale(SHOP, val::i128(1))]);
    assert_eq!(pick(&found, ProtocolEvents, &["kind"]), json!([["opened"], ["upgraded"]]));
}

#[test]
fn an_assets_classic_events_are_read_on_request() {
    let lumens = id::asset_contract(&Network::pubnet(), &Asset::Native);
    let paid = event::transfer(&Network::pubnet(), &Asset::Native, FACTORY, SHOP, 1);
    let payment = Op::payment(id::account("bob"), &Asset::Native, 1).event(paid);
    let section = |key| format!("[sources.market]\ncontracts = ['{lumens}']\n{key}");
    let [without, with] = ["", "classic_events = true"].map(|key| market(&section(key)));
    assert_eq!(without.run(payment.clone()).rows, []);
    let rows = pick(&with.run(payment), ProtocolEvents, &["kind", "evidence"]);
    assert_eq!(rows, json!([["transfer", "uncommitted"]]));
    let [without, with] = [without, with].map(|it| it.settings.declaration.unwrap());
    assert_eq!(
        (without.dropped_by(&with), with.dropped_by(&without)),
        (None, Some("the classic events".into()))
    );
}
