use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Address, ClassicAsset, ContractId, Hash, LedgerSeq, Limits, Network,
    project::{LoadedChildren, SourceSettings, Watch},
    sources,
    state::{LoadScope, LoadedRow, LoadedTable, Loader, StateEntry},
    table::Json,
};
use ledgerproof_fixtures::{encode, entry, id, val};
use serde_json::json;
use stellar_xdr::{
    Asset, LedgerEntry, LedgerEntryData, LiquidityPoolConstantProductParameters,
    LiquidityPoolEntry, LiquidityPoolEntryBody, LiquidityPoolEntryConstantProduct, PoolId, ScVal,
    TrustLineAsset,
};

use crate::support::{bucket, decode, extract_on, with_stack};

const CHECKPOINT: LedgerSeq = LedgerSeq(70_000_063);

struct Loaded {
    rows: Vec<LoadedRow>,
    children: BTreeMap<String, LoadedChildren>,
}

impl Loaded {
    fn of(entries: &[LedgerEntry], scope: &LoadScope) -> Self {
        let sorted: BTreeMap<_, _> = entries.iter().map(|it| (it.to_key(), encode(it))).collect();
        let mut loader = Loader::new(scope, &Network::pubnet(), &Limits::default()).unwrap();
        let entries = sorted.values().map(|xdr| StateEntry { xdr, archived: false });
        let selected: Vec<_> = entries.filter(|it| loader.selects(*it).unwrap()).collect();
        let mut rows = Vec::new();
        for entry in selected {
            loader.add(entry, &mut rows).unwrap();
        }
        rows.extend(std::iter::from_fn(|| loader.next_sum()));
        Self { rows, children: loader.children(CHECKPOINT) }
    }

    /// Some columns of a table's rows, sorted.
    fn columns(&self, table: LoadedTable, columns: &[&str]) -> Json {
        let rows = self.rows.iter().filter(|it| it.table() == table).map(LoadedRow::record);
        let mut rows: Vec<Json> =
            rows.map(|row| columns.iter().map(|it| row.get(it).clone()).collect()).collect();
        rows.sort_by_key(Json::to_string);
        rows.into()
    }

    fn factory_history(&self, source: &str) -> Option<LedgerSeq> {
        let loaded = self.children[source].clone();
        let settings = SourceSettings { loaded, ..SourceSettings::default() };
        let projector =
            sources::projector(source, &settings, &Network::pubnet(), &Limits::default());
        projector.unwrap().factory_history()
    }
}

fn unwatched() -> LoadScope {
    LoadScope::of([])
}

fn contract(address: &str) -> ContractId {
    address.parse().unwrap()
}

#[test]
fn watched_assets_are_loaded_whole_with_their_pools_shares_and_accounts_in_part() {
    let [alice, bob, issuer] = ["alice", "bob", "issuer"].map(id::account);
    let [usd, eur] = ["USD", "EUR"].map(|code| id::asset(code, &issuer));
    let usd_key = ClassicAsset::from(usd.clone()).contract_id(&Network::pubnet());
    let pool_of = |number, asset_b: &Asset| {
        let liquidity_pool_id = PoolId([number; 32].into());
        let mut shares = entry::trustline(&alice, &usd, 100 + i64::from(number));
        let LedgerEntryData::Trustline(line) = &mut shares.data else { panic!() };
        line.asset = TrustLineAsset::PoolShare(liquidity_pool_id.clone());
        let asset_b = asset_b.clone();
        let params =
            LiquidityPoolConstantProductParameters { asset_a: Asset::Native, asset_b, fee: 30 };
        let pool = LiquidityPoolEntryConstantProduct {
            params,
            reserve_a: 3,
            reserve_b: 4,
            ..Default::default()
        };
        let body = LiquidityPoolEntryBody::LiquidityPoolConstantProduct(pool);
        let pool = LedgerEntryData::LiquidityPool(LiquidityPoolEntry { liquidity_pool_id, body });
        [shares, entry::new(pool)]
    };
    let vault = val::vec([val::sym("Balance"), val::address(id::contract("vault"))]);
    let mut entries = vec![
        entry::account(&alice, 50),
        entry::trustline(&alice, &usd, 1),
        entry::trustline(&alice, &eur, 60),
        entry::trustline(&bob, &usd, 0),
        entry::trustline(&bob, &eur, 7),
        entry::persistent(usd_key, vault, val::map([("amount", val::i128(2))])),
    ];
    entries.extend([pool_of(1, &usd), pool_of(2, &eur)].concat());
    let accounts = [Address::from(&bob)].into();
    let scope = LoadScope { assets: Watch::Assets([usd_key].into()), accounts, ..unwatched() };
    let loaded = Loaded::of(&entries, &scope);
    let balances = loaded.columns(LoadedTable::Balances, &["balance"]);
    assert_eq!(balances, json!([["0"], ["1"], ["101"], ["2"], ["4"], ["7"]]));
    let sums = loaded.columns(LoadedTable::Assets, &["total", "holders"]);
    assert_eq!(sums, json!([["101", 1], ["7", 3]]));
    assert_eq!(
        loaded.columns(LoadedTable::Pools, &["reserves"]),
        json!([[["3", "4"]], [["3", "4"]]])
    );
}

#[test]
fn mainnets_pools_are_found_from_their_instances_with_their_reserves() {
    let Some(corpus) = corpus() else { return };
    with_stack(move || {
        let ledgers = bucket(&corpus.join("ledgers/pubnet"));
        let ledgers = ledgers.map(|it| extract_on(&Network::pubnet(), it).unwrap());
        let changes = ledgers.flat_map(|it| it.changes).filter(|row| row.contract.is_some());
        let instances = changes.filter(|row| row.key_xdr[40..44] == [0, 0, 0, 20]);
        let entries: Vec<_> = instances.filter_map(|row| Some(decode(&row.after_xdr?))).collect();
        let loaded = Loaded::of(&entries, &unwatched());
        let pools = loaded.columns(LoadedTable::Pools, &["source", "tokens", "reserves"]);
        let pools = pools.as_array().unwrap();
        let of = |source: &str| pools.iter().filter(|it| it[0] == source).count();
        assert_eq!((of("aquarius"), of("soroswap"), pools.len()), (11, 2, 13));
        assert!(pools.iter().all(|it| it[1][1].is_string() && it[2][1].is_string()));
        assert!(pools.iter().any(|it| it[2] == json!(["2880160358153", "669050713458"])));
        assert_eq!(loaded.factory_history("soroswap"), CHECKPOINT.next());
        assert!(loaded.factory_history("aquarius") < Some(CHECKPOINT));
    });
}

#[test]
fn a_factorys_storage_admits_its_children_and_a_strangers_admits_none() {
    let blend = contract("CDSYOAVXFY7SM5S64IZPPPYB4GVGGLMQVFREPSQQEZVIWXX5R23G4QSU");
    let phoenix = contract("CB4SVAWJA6TSRNOJZ7W2AWFW46D5VR4ZMFZKDIKXEINZCZEGZCJZCKMI");
    let deployed = |factory, pool: &str| {
        let key = val::vec([val::sym("Contracts"), val::address(id::contract(pool))]);
        entry::persistent(factory, key, ScVal::Bool(true))
    };
    let tokens = Vec::from_iter(BTreeSet::from(["a", "b"].map(id::contract)));
    let salt = Hash::of(tokens.iter().map(|it| encode(&val::address(*it))));
    let pair = id::deployed(&Network::pubnet(), phoenix, salt.0);
    let key =
        val::map([("token_a", val::address(tokens[0])), ("token_b", val::address(tokens[1]))]);
    let mut entries = vec![
        deployed(blend, "pool"),
        deployed(id::contract("stranger"), "impostor"),
        entry::persistent(phoenix, key, val::address(pair)),
        entry::persistent(phoenix, val::u32(0), val::address(id::contract("no pool"))),
    ];
    let loaded = Loaded::of(&entries, &unwatched());
    assert_eq!(
        loaded.columns(LoadedTable::Pools, &["source", "role", "pool", "tokens"]),
        json!([["blend", "pool_v2", id::contract("pool"), []], ["phoenix", "pool", pair, tokens]])
    );
    assert_eq!(loaded.factory_history("blend"), CHECKPOINT.next());

    // A shipped pool exists, and the factory's storage was not seen to name it.
    let shipped = contract("CAJJZSGMMM3PD7N33TAPHGBUGTB43OC73HVIK2L2G6BNGGGYOSSYBXBD");
    entries.push(entry::instance(shipped, [0; 32].into(), []));
    assert!(Loaded::of(&entries, &unwatched()).factory_history("blend") < Some(CHECKPOINT));
}
