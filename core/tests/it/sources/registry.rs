//! Who is admitted, from where, and why.

use ledgerproof_core::{
    ContractId, Hash, Limits, Network,
    project::{Projection, SourceSettings},
    registry::{Announced, Reason},
    served::ServedTable::{Announcements, ProtocolEvents, Trades},
    sources,
};
use ledgerproof_fixtures::{encode, entry, event, id, val};
use serde_json::json;
use stellar_xdr::{ContractEvent, ScVal};

use super::harness::{Bench, emitting, pick, projector, table, tokens};
use crate::support::by_alice;

const POOL: ContractId = ContractId([9; 32]);

fn deploy(factory: ContractId) -> ContractEvent {
    event::new(factory, [val::sym("deploy")], val::address(POOL))
}

fn status() -> ContractEvent {
    event::new(POOL, [val::sym("set_status")], val::u32(1))
}

#[test]
fn every_trust_root_admits_and_fixes_its_childs_role() {
    let blend = Bench::of("blend");
    for (factory, pool) in [("factory_v1", "pool_v1"), ("factory_v2", "pool_v2")] {
        let found = blend.emit([deploy(blend.root(factory)), status()]);
        assert_eq!(
            pick(&found, Announcements, &["contract", "role", "reason", "parent"]),
            json!([[POOL, pool, "announced", blend.root(factory)]]),
        );
        assert_eq!(pick(&found, ProtocolEvents, &["role"]), json!([[factory], [pool]]));
    }
}

#[test]
fn admission_holds_for_the_whole_operation_that_announces_it_and_no_earlier() {
    let blend = Bench::of("blend");
    let operations =
        [vec![status()], vec![status(), deploy(blend.root("factory_v2"))], vec![status()]];
    let found = blend.run_all(operations.map(|events| by_alice(emitting(events))));
    assert_eq!(
        pick(&found, ProtocolEvents, &["tx_index", "kind"]),
        json!([[1, "set_status"], [1, "deploy"], [2, "set_status"]]),
    );
}

#[test]
fn a_strangers_creation_event_admits_nothing_and_is_listed() {
    let fork = id::contract("a fork");
    let found = Bench::of("blend").emit([deploy(fork), status(), status()]);
    assert_eq!(found.rows, []);
    let roles = |contract| found.lookalikes[&contract].roles.iter().cloned().collect::<Vec<_>>();
    assert_eq!([roles(fork), roles(POOL)], [["factory_v1", "factory_v2"], ["pool_v1", "pool_v2"]]);
    assert_eq!(found.lookalikes[&POOL].events, 2);
}

#[test]
fn a_pool_cannot_announce_and_its_attempt_is_a_finding() {
    let pool = id::contract("a pool");
    let found = Bench::of("blend").adding(pool, "pool_v2").emit([deploy(pool), status()]);
    assert_eq!(found.rows, []);
    assert_eq!(
        found.unrecognised[0].why,
        r#"no shape of the role pool_v2 fits the event ["deploy"]"#
    );
}

#[test]
fn any_tokens_transfer_is_no_lookalike() {
    let [from, to] = tokens().map(val::address);
    for source in sources::names() {
        let transfer =
            event::new(POOL, [val::sym("transfer"), from.clone(), to.clone()], val::i128(1));
        assert!(Bench::of(&source).emit([transfer]).lookalikes.is_empty(), "{source}");
    }
}

fn soroswap_swap(pair: ContractId, claimed: [ContractId; 2]) -> Projection {
    let amounts =
        [("amount_0_in", 5), ("amount_1_in", 0), ("amount_0_out", 0), ("amount_1_out", 4)];
    let fields = amounts.map(|(name, amount)| (name, val::i128(amount)));
    let body = val::map(fields.into_iter().chain([("to", val::address(POOL))]));
    let swap = event::new(pair, [val::string("SoroswapPair"), val::sym("swap")], body);
    let storage = (0..).map(val::u32).zip(claimed.map(val::address));
    let instance = entry::created(entry::instance(pair, [0; 32].into(), storage));
    Bench::of("soroswap").run(emitting([swap]).changes(instance))
}

#[test]
fn an_address_that_derives_from_any_factory_is_admitted_with_its_tokens() {
    let salt = Hash::of(tokens().map(|token| encode(&val::address(token)))).0;
    let roots = Bench::of("soroswap").projector().describe().roots;
    assert_eq!(roots.len(), 4);
    for (_, factory) in roots {
        let pair = id::deployed(&Network::pubnet(), factory, salt);
        let found = soroswap_swap(pair, tokens());
        assert_eq!(
            pick(&found, Announcements, &["reason", "parent"]),
            json!([["derived", factory]])
        );
        assert_eq!(pick(&found, Trades, &["sold_asset", "bought_asset"]), json!([tokens()]));
        assert_eq!(soroswap_swap(pair, [tokens()[0], POOL]).rows, []);
    }
    let forked = id::deployed(&Network::pubnet(), id::contract("a fork"), salt);
    assert_eq!(soroswap_swap(forked, tokens()).rows, []);
}

#[test]
fn a_swap_of_a_pool_whose_tokens_are_unknown_is_a_finding() {
    let pair = "CA2GDZI6CSRMKA65WDVN37WESKK4DBU72SGXGQ27S5XWFPAPJLQHLUVM".parse().unwrap();
    let found = soroswap_swap(pair, tokens());
    assert_eq!((found.rows.len(), found.unrecognised[0].contract), (0, Some(pair)));
}

#[test]
fn the_shipped_pools_are_those_that_their_factories_addresses_give() {
    let mut checked = 0;
    for (source, suffixes) in
        [("soroswap", vec![None]), ("sushiswap_v3", [500_u32, 3_000, 10_000].map(Some).into())]
    {
        let projector = Bench::of(source).projector();
        let rows = projector.contract_rows(&Announced::default());
        for row in
            rows.iter().filter(|row| row.reason == Reason::Shipped && row.tokens != json!([]))
        {
            let tokens: Vec<ContractId> = serde_json::from_value(row.tokens.clone()).unwrap();
            let salted: Vec<_> =
                tokens.iter().flat_map(|token| encode(&val::address(token))).collect();
            let salts = suffixes.iter().map(|fee| {
                Hash::of([salted.clone()].into_iter().chain(fee.map(|it| it.to_be_bytes().into())))
            });
            let roots = projector.describe().roots;
            let mut addresses = salts.flat_map(|salt| {
                roots.iter().map(move |root| id::deployed(&Network::pubnet(), root.1, salt.0))
            });
            assert!(
                tokens.is_sorted() && addresses.any(|it| it == row.contract),
                "{}",
                row.contract
            );
            checked += 1;
        }
    }
    assert_eq!(checked, 127 + 58);
}

#[test]
fn a_vault_is_admitted_on_its_number_and_a_named_strategy_is_not() {
    let defindex = Bench::of("defindex");
    let mut salt = [0; 32];
    salt[..4].copy_from_slice(&9_999_u32.to_be_bytes());
    let vault = id::deployed(&Network::pubnet(), defindex.root("factory"), salt);
    let strategy = val::map([
        ("address", val::address(POOL)),
        ("name", val::string("")),
        ("paused", false.into()),
    ]);
    let asset = val::map([("address", val::address(POOL)), ("strategies", val::vec([strategy]))]);
    let create = val::map([
        ("assets", val::vec([asset])),
        ("roles", val::map([])),
        ("vault_fee", val::u32(0)),
    ]);
    let of = |contract, layer, name, body: ScVal| {
        event::new(contract, [val::string(layer), val::sym(name)], body)
    };
    let found = defindex.emit([
        of(vault, "DeFindexVault", "nmanager", val::map([("new_manager", val::address(POOL))])),
        of(defindex.root("factory"), "DeFindexFactory", "create", create),
        of(
            POOL,
            "BlendStrategy",
            "deposit",
            val::map([("amount", val::i128(1)), ("from", val::address(vault))]),
        ),
    ]);
    assert_eq!(
        pick(&found, ProtocolEvents, &["kind"]),
        json!([["vault_nmanager"], ["factory_create"]])
    );
    assert_eq!(table(&found, Announcements).len(), 1);
}

#[test]
fn trust_belongs_to_a_network() {
    for source in sources::names() {
        let listed = |network| {
            projector(&source, &SourceSettings::default(), &network)
                .contract_rows(&Announced::default())
        };
        let on_pubnet = listed(Network::pubnet());
        assert_eq!(listed(Network::testnet()), []);
        assert!(
            listed(Network::generated())
                .iter()
                .all(|it| on_pubnet.iter().all(|real| real.contract != it.contract))
        );
        let roles = Bench::of(&source).projector().describe().roles;
        assert!(on_pubnet.iter().all(|row| roles.contains(&*row.role)), "{source}");
    }
}

#[test]
fn an_added_contract_must_have_one_of_the_sources_roles() {
    let settings = Bench::of("soroswap").adding(POOL, "pool").settings;
    let error =
        sources::projector("soroswap", &settings, &Network::pubnet(), &Limits::default()).err();
    let expected =
        format!("soroswap has no role \"pool\" for {POOL}; its roles are [factory, pair]");
    assert_eq!(error.unwrap().to_string(), expected);
}

#[test]
fn auditing_more_code_makes_no_row_stale() {
    let plain = Bench::of("comet");
    let mut auditing = Bench::of("comet");
    auditing.settings.audited.insert(Hash([1; 32]));
    assert_eq!([&plain, &auditing].map(|bench| bench.projector().audited().len()), [2, 3]);
    assert!(plain.settings.gives_same_rows(&auditing.settings));
    assert!(!plain.settings.gives_same_rows(&auditing.adding(POOL, "pool").settings));
}
