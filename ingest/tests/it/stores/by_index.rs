//! A source that is added to filled stores reads only the ledgers in which its contracts emit.

use std::sync::{Arc, LazyLock};

use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network, RangeSet,
    project::{Declaration, DeclaredEvent},
};
use ledgerproof_fixtures::{Chain, Format, MetaVersion, Op, event, id, val};
use ledgerproof_ingest::{
    Ingest, PipelineOptions, Rebuild, lake::LakeKeep, served::SettingsChange,
};
use serde_json::{Value, json};
use stellar_xdr::{Asset, LedgerCloseMeta};

use crate::support::{
    deployment::{Deployment, clean, ingest_from, rebuild},
    layer::{Cut, Pause},
    memory::{MemoryBucket, objects},
    story::{self, range},
};

/// The factory opens a shop in 110, which opens a branch in 130. A stranger sells in every ledger.
const SHOP_SALES: [u32; 3] = [105, 110, 120];
/// More than one window reads.
const BRANCH_SALES: std::ops::Range<u32> = 150..190;
const STALL_SALES: [u32; 2] = [101, 195];

static CHAIN: LazyLock<Vec<LedgerCloseMeta>> = LazyLock::new(|| {
    let emit = |by: &str, topic, body| event::new(id::contract(by), [val::sym(topic)], body);
    let opens = |by, child| emit(by, "opened", val::address(id::contract(child)));
    let mut chain = Chain::new(&Network::generated(), whole().first());
    let close = |LedgerSeq(ledger)| {
        let sale = |by| emit(by, "sale", val::u32(ledger));
        let events = [
            Some(sale("stranger")),
            (ledger == 110).then(|| opens("factory", "shop")),
            (ledger == 130).then(|| opens("shop", "branch")),
            SHOP_SALES.contains(&ledger).then(|| sale("shop")),
            BRANCH_SALES.contains(&ledger).then(|| sale("branch")),
            STALL_SALES.contains(&ledger).then(|| sale("stall")),
        ];
        let call = Op::call(id::contract("mall"), "run", []).events(events.into_iter().flatten());
        chain.close([story::call(call)])
    };
    whole().ledgers().map(close).collect()
});

fn whole() -> LedgerRange {
    range(100, 199)
}

fn market(contracts: &[&str]) -> Declaration {
    let event = |name: &str, body: &str, announces: Option<String>| DeclaredEvent {
        name: name.into(),
        topics: format!("'{name}'"),
        body: body.into(),
        recursive: announces.is_some(),
        announces,
    };
    Declaration {
        contracts: contracts.iter().map(|name| id::contract(name)).collect(),
        factories: [id::contract("factory")].into(),
        events: vec![
            event("opened", "child: contract", Some("child".into())),
            event("sale", "n: u32", None),
        ],
        ..Declaration::default()
    }
}

fn declaring(contracts: &[&str]) -> Ingest {
    let declaration = market(contracts);
    let mut ingest = ingest_from(&CHAIN, whole());
    ingest.settings = story::only(&[&story::SOURCES[..], &["market"]].concat()).edit(move |all| {
        all.entry("market".into()).or_default().declaration = Some(declaration.clone());
    });
    ingest
}

async fn filled(keep: LakeKeep) -> Deployment {
    let stores = Deployment::new();
    let ingest = Ingest { lake_keep: Some(keep), ..ingest_from(&CHAIN, whole()) };
    clean(stores.connect().pipeline(PipelineOptions::default()).ingest(&ingest).await.unwrap());
    stores
}

async fn sales(stores: &Deployment) -> Value {
    let sql = "SELECT ledger FROM market_sale ORDER BY id";
    stores.served_sql(sql).await.as_array().unwrap().iter().map(|row| row[0].clone()).collect()
}

/// The shop's sale in 105 came before it was announced.
fn expected(more: &[u32]) -> Value {
    let mut all: Vec<_> =
        [110, 120].into_iter().chain(BRANCH_SALES).chain(more.iter().copied()).collect();
    all.sort_unstable();
    json!(all)
}

/// A bucket of the ledgers in which the market's contracts emit once they are known, and the ends.
fn sparse_bucket(without: &[u32]) -> Arc<MemoryBucket> {
    let is_kept = |ledger: &u32| {
        ([100, 105, 110, 120, 130, 199].contains(ledger) || BRANCH_SALES.contains(ledger))
            && !without.contains(ledger)
    };
    let objects = objects(&CHAIN, 1).into_iter().zip(100..).filter(|(_, ledger)| is_kept(ledger));
    Arc::new(MemoryBucket::holding(objects.map(|(object, _)| object)))
}

#[tokio::test]
async fn it_gives_what_a_first_ingest_gives_and_reads_no_other_ledger() {
    let stores = filled(LakeKeep::All).await;
    // Reading either would find it damaged.
    let hidden =
        "ALTER TABLE transactions UPDATE fee_charged = fee_charged + {} WHERE ledger IN (101, 140)";
    stores.lake_sql(&hidden.replace("{}", "1")).await;
    let report = clean(stores.pipeline().ingest(&declaring(&[])).await.unwrap());
    assert_eq!((report.rederived, report.ingested), (whole().into(), RangeSet::new()));
    assert_eq!(sales(&stores).await, expected(&[]));
    stores.lake_sql(&hidden.replace("{}", "-1")).await;
    stores.assert_holds(&declaring(&[])).await;
}

#[tokio::test]
async fn beside_an_index_it_fetches_only_those_and_names_one_that_is_missing() {
    let stores = filled(LakeKeep::Index).await;
    let from = |bucket| Ingest { bucket, ..declaring(&[]) };
    let report = stores.pipeline().ingest(&from(sparse_bucket(&[120]))).await.unwrap();
    assert_eq!(report.missing, range(120, 120).into());
    let fresh = stores.pipeline().served().state().await.unwrap().fresh("market");
    assert_eq!(RangeSet::from(whole()).difference(&fresh), report.missing);

    clean(stores.pipeline().ingest(&from(sparse_bucket(&[]))).await.unwrap());
    assert_eq!(sales(&stores).await, expected(&[]));

    let mut again = Rebuild::new(vec!["market".into()], LedgerRange::ALL);
    again.bucket = Some(sparse_bucket(&[]));
    let mut plan = stores.pipeline().plan_rebuild(&again).await.unwrap();
    stores.pipeline().preview(&again, &mut plan).await.unwrap();
    assert!(plan.sources[0].is_whole(), "{plan:?}");
    assert_eq!([plan.sources[0].added, plan.sources[0].removed, plan.sources[0].changed], [0; 3]);
    clean(rebuild(&stores.pipeline(), &again).await.unwrap());
}

#[tokio::test]
async fn a_damaged_ledger_that_it_needs_stays_uncovered() {
    let stores = filled(LakeKeep::All).await;
    stores.lake_sql("ALTER TABLE transactions UPDATE fee_charged = 1 WHERE ledger = 120").await;
    let report = stores
        .pipeline()
        .ingest(&Ingest { bucket: sparse_bucket(&[120]), ..declaring(&[]) })
        .await
        .unwrap();
    assert_eq!(report.damaged, range(120, 120).into());
    let fresh = stores.pipeline().served().state().await.unwrap().fresh("market");
    assert_eq!(RangeSet::from(whole()).difference(&fresh), report.damaged);
}

#[tokio::test]
async fn no_row_goes_on_the_word_of_the_index_and_none_stays_by_it() {
    let stores = filled(LakeKeep::All).await;
    clean(stores.pipeline().ingest(&declaring(&["stall"])).await.unwrap());
    stores.lake_sql("TRUNCATE TABLE index_mentions").await;
    let mut again = Rebuild::new(vec!["market".into()], LedgerRange::ALL);
    clean(rebuild(&stores.pipeline(), &again).await.unwrap());
    assert_eq!(sales(&stores).await, expected(&STALL_SALES));

    again.settings = SettingsChange::default().redeclare("market".into(), market(&[]));
    let mut plan = stores.pipeline().plan_rebuild(&again).await.unwrap();
    stores.pipeline().preview(&again, &mut plan).await.unwrap();
    assert_eq!(plan.sources[0].removed, 2);
    clean(rebuild(&stores.pipeline(), &again).await.unwrap());
    assert_eq!(sales(&stores).await, expected(&[]));
}

#[tokio::test]
async fn a_contract_that_is_declared_meanwhile_is_not_passed_over() {
    let stores = filled(LakeKeep::All).await;
    let pause = Pause::before("ledgers_with_emitters");
    let slow = stores.through(pause.clone());
    let first = declaring(&[]);
    let declare_more = async {
        let pipeline = stores.pipeline();
        let Ingest { network, settings, .. } = declaring(&["stall"]);
        pipeline.served().configure(&network, &settings, &pipeline.options().limits).await.unwrap();
    };
    let (report, ()) = tokio::join!(slow.ingest(&first), pause.during(declare_more));
    clean(report.unwrap());
    assert_eq!(sales(&stores).await, expected(&STALL_SALES));
}

#[tokio::test]
async fn an_interrupted_one_is_finished_by_the_next() {
    let stores = filled(LakeKeep::All).await;
    stores.through(Cut::after(1, "note_annotated")).ingest(&declaring(&[])).await.unwrap_err();
    let fresh = stores.pipeline().served().state().await.unwrap().fresh("market");
    assert!(!fresh.is_empty() && fresh != whole().into(), "{fresh}");
    clean(stores.pipeline().ingest(&declaring(&[])).await.unwrap());
    stores.assert_holds(&declaring(&[])).await;
}

#[tokio::test]
async fn what_the_bucket_has_trimmed_is_read_from_the_archive() {
    let stores = filled(LakeKeep::Index).await;
    let trimmed: Vec<_> = (100..160).collect();
    let ingest = Ingest {
        bucket: sparse_bucket(&trimmed),
        archive: Some(sparse_bucket(&[])),
        ..declaring(&[])
    };
    // The factory's ledger, since its children are not known yet.
    assert_eq!(stores.pipeline().estimate(&ingest).await.unwrap().ledgers, 1);
    let report = clean(stores.pipeline().ingest(&ingest).await.unwrap());
    assert_eq!((report.rederived, sales(&stores).await), (whole().into(), expected(&[])));
}

#[tokio::test]
async fn a_dropped_factorys_announcements_go_though_retention_left_no_other_row() {
    let stores = filled(LakeKeep::All).await;
    clean(stores.pipeline().ingest(&declaring(&["stall"])).await.unwrap());
    stores.served_sql("DELETE FROM protocol_events WHERE ledger = 130").await;
    stores.lake_sql("TRUNCATE TABLE index_mentions").await;
    let stall = Declaration { contracts: [id::contract("stall")].into(), ..Declaration::default() };
    let mut again = Rebuild::new(vec!["market".into()], LedgerRange::ALL);
    again.settings = SettingsChange::default().redeclare("market".into(), stall);
    clean(rebuild(&stores.pipeline(), &again).await.unwrap());
    assert_eq!(stores.count("announcements").await, 0);
    assert_eq!(stores.count("contracts WHERE source = 'market'").await, 1);
}

#[tokio::test]
async fn an_index_of_a_poorer_export_passes_over_no_classic_event() {
    let stores = Deployment::new();
    let poor = story::exported_as(Format { meta: MetaVersion::V3, ..Format::default() });
    clean(stores.pipeline().ingest(&ingest_from(&poor, story::whole())).await.unwrap());
    // As after an ingest of the fuller export with no lake.
    stores.served_sql("UPDATE ledgers SET has_classic_events = true").await;
    let lumens = id::asset_contract(&Network::generated(), &Asset::Native);
    let declared =
        Declaration { contracts: [lumens].into(), classic_events: true, ..Declaration::default() };
    let mut ingest = ingest_from(&poor, story::whole());
    ingest.settings = SettingsChange::default().redeclare("xlm".into(), declared);
    stores.pipeline().ingest(&ingest).await.unwrap();
    // It has a payment.
    assert!(
        !stores.pipeline().served().state().await.unwrap().fresh("xlm").contains(LedgerSeq(124))
    );
}

#[tokio::test]
async fn a_contract_that_emits_in_most_ledgers_is_left_to_a_scan() {
    let stores = Deployment::new();
    let stall = id::contract("stall");
    let sale =
        || Op::call(stall, "sell", []).event(event::new(stall, [val::sym("sale")], val::u32(1)));
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(100));
    let chain: Vec<_> = (0..400).map(|_| chain.close([story::call(sale())])).collect();
    let pipeline = stores.connect().pipeline(PipelineOptions::default());
    clean(pipeline.ingest(&ingest_from(&chain, range(100, 499))).await.unwrap());
    let commits = stores.count("changes").await;
    let ingest =
        Ingest { settings: declaring(&["stall"]).settings, ..ingest_from(&chain, range(100, 499)) };
    clean(pipeline.ingest(&ingest).await.unwrap());
    assert_eq!(
        (stores.count("market_sale").await, stores.count("changes").await - commits),
        (400, 2)
    );
}
