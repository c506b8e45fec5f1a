//! A deployment of one test's own.

#[path = "../../../ingest/tests/it/support/layer/mod.rs"]
#[allow(dead_code, unused_imports, reason = "shared with ingest's tests, which use the rest")]
pub(crate) mod layer;
#[path = "../../../ingest/tests/it/support/story.rs"]
#[allow(dead_code, reason = "shared with the tests of ingest, which use the rest")]
pub(crate) mod story;

use std::{collections::BTreeSet, env, fs, path::Path, sync::Arc};

use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq, Limits, Network, RangeSet, extract, lake::LakeLedger,
    project::Watch, table::Json,
};
use ledgerproof_fixtures::{
    Batching, Chain, Generator, LedgerParts, Op, Plan, Tx, event, id, val, write_bucket,
};
use ledgerproof_ingest::{
    Digest, Ingest, Pipeline, Stores,
    bucket::{self, Bucket, BucketOptions, Location},
    lake::Lake,
    reader::listed_ledgers,
    served::SettingsChange,
};
use ledgerproof_report::{GateReport, ReportFormat, Storage};
use ledgerproof_verify::{Gate, Repair, VerifyOptions, VerifyReport, repair, verify};
use stellar_xdr::LedgerCloseMeta;
use tempfile::TempDir;

/// Where generated chains begin.
pub(crate) const FIRST: u32 = 1_024;

pub(crate) fn block_on<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.enable_all().thread_stack_size(Limits::default().stack_bytes());
    runtime.build().unwrap().block_on(Box::pin(test))
}

pub(crate) fn range(first: u32, last: u32) -> LedgerRange {
    LedgerRange::new(LedgerSeq(first), LedgerSeq(last)).unwrap()
}

pub(crate) fn generated(ledgers: u32) -> Vec<LedgerCloseMeta> {
    Generator::new(&Plan { first: LedgerSeq(FIRST), ledgers, ..Plan::default() }).unwrap().collect()
}

pub(crate) fn lake_rows(ledger: &LedgerCloseMeta) -> LakeLedger {
    extract(ledger.bytes(), &Network::generated(), &Limits::default()).unwrap()
}

/// The same ledger closed a second later: sound in itself, and not the one that its successor names.
pub(crate) fn forged(ledger: &LedgerCloseMeta) -> LedgerCloseMeta {
    let mut forged = ledger.clone();
    forged.header_mut().header.scp_value.close_time.0 += 1;
    ledgerproof_fixtures::reseal(&mut forged, &Network::generated());
    forged
}

/// A bucket in a folder, which goes when this does.
pub(crate) struct Folder {
    pub(crate) bucket: Arc<dyn Bucket>,
    _dir: Option<TempDir>,
}

impl Folder {
    pub(crate) async fn of(ledgers: &[LedgerCloseMeta]) -> Self {
        let dir = TempDir::new().unwrap();
        write_bucket(dir.path(), &Network::generated(), Batching::default(), ledgers).unwrap();
        Self { bucket: Self::at(dir.path()).await.bucket, _dir: Some(dir) }
    }

    pub(crate) async fn at(path: &Path) -> Self {
        let location = Location::Path(path.to_owned());
        Self {
            bucket: bucket::open(&location, &BucketOptions::default()).await.unwrap(),
            _dir: None,
        }
    }
}

/// A contract that the source `comet` trusts on generated chains.
pub(crate) fn comet_pool() -> ContractId {
    let on_pubnet = "CAS3FL6TLZKDGGSISDBWGGPXT3NRR4DYTZD7YOD3HMYO6LTJUVGRVEAM";
    Network::generated().stand_in(on_pubnet.parse().unwrap())
}

/// A call in which a contract emits an event that `comet` understands.
pub(crate) fn pool_call(pool: ContractId) -> Op {
    let fields = [
        ("caller", val::address(id::account("alice"))),
        ("token_in", val::address(id::contract("token"))),
        ("token_amount_in", val::i128(5)),
    ];
    let joined = event::new(pool, [val::sym("POOL"), val::sym("join_pool")], val::map(fields));
    Op::call(pool, "join_pool", []).event(joined)
}

/// A chain with one ledger for each operation.
pub(crate) fn chain_of(operations: impl IntoIterator<Item = Op>) -> Vec<LedgerCloseMeta> {
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(FIRST));
    operations.into_iter().map(|op| chain.close([Tx::new(id::account("alice"), [op])])).collect()
}

/// Quicker to check than a generated one. Each ledger gives `comet` a row.
pub(crate) fn small_chain(ledgers: usize) -> Vec<LedgerCloseMeta> {
    chain_of(vec![pool_call(comet_pool()); ledgers])
}

pub(crate) struct World {
    pub(crate) stores: Stores,
    pub(crate) folder: Folder,
    network: Network,
    lake_url: Option<String>,
    served_url: String,
}

impl World {
    /// These ledgers in both stores, with every source on and every asset watched.
    pub(crate) async fn of(ledgers: &[LedgerCloseMeta]) -> Self {
        let world = Self::empty(Folder::of(ledgers).await, Network::generated(), true);
        world.ingest(LedgerRange::ALL).await;
        world
    }

    pub(crate) fn empty(folder: Folder, network: Network, has_lake: bool) -> Self {
        let names = TestStores::new();
        Self::at(folder, network, has_lake.then(|| names.lake_url()), names.served_url())
    }

    fn at(folder: Folder, network: Network, lake_url: Option<String>, served_url: String) -> Self {
        let options = ledgerproof_ingest::PipelineOptions::default();
        let stores = Stores::new(lake_url.as_deref(), &served_url, options).unwrap();
        Self { stores, folder, network, lake_url, served_url }
    }

    pub(crate) fn without_lake(self) -> Self {
        Self::at(self.folder, self.network, None, self.served_url)
    }

    /// As after one store's database was dropped.
    pub(crate) fn with_new(self, store: Storage) -> Self {
        let names = TestStores::new();
        match store {
            Storage::Lake => {
                Self::at(self.folder, self.network, Some(names.lake_url()), self.served_url)
            }
            _ => Self::at(self.folder, self.network, self.lake_url, names.served_url()),
        }
    }

    pub(crate) async fn ingest(&self, within: LedgerRange) {
        self.ingest_under(within, SettingsChange::default().watch(Watch::All)).await;
    }

    pub(crate) async fn ingest_under(&self, within: LedgerRange, settings: SettingsChange) {
        let bucket = &self.folder.bucket;
        let workers = &self.pipeline().options().workers;
        let ledgers = listed_ledgers(bucket, within, workers).await.unwrap();
        let mut ingest = Ingest::new(bucket.clone(), self.network.clone(), ledgers);
        ingest.settings = settings;
        let report = self.pipeline().ingest(&ingest).await.unwrap();
        assert!(report.is_clean(), "{report:?}");
    }

    pub(crate) fn pipeline(&self) -> &Pipeline {
        self.stores.pipeline()
    }

    pub(crate) fn lake(&self) -> &Lake {
        self.pipeline().lake().unwrap()
    }

    pub(crate) async fn verify(&self, options: &VerifyOptions) -> VerifyReport {
        verify(self.pipeline(), Some(self.folder.bucket.clone()), options, &|_| ()).await.unwrap()
    }

    pub(crate) async fn verify_alone(&self, options: &VerifyOptions) -> VerifyReport {
        verify(self.pipeline(), None, options, &|_| ()).await.unwrap()
    }

    pub(crate) async fn repair_from(&self, folder: Option<&Folder>, write: bool) -> Repair {
        let bucket = folder.map(|folder| folder.bucket.clone());
        Box::pin(repair(self.pipeline(), bucket, &VerifyOptions::default(), write, &|_| ()))
            .await
            .unwrap()
    }

    pub(crate) async fn digest(&self) -> Digest {
        self.pipeline().digest(LedgerRange::ALL).await.unwrap()
    }

    pub(crate) async fn lake_sql(&self, sql: &str) -> Vec<Vec<Json>> {
        let mut rows = Vec::new();
        let done = self.stores.clickhouse().unwrap().run(sql, &mut rows).await;
        done.unwrap_or_else(|error| panic!("{sql}: {error:?}"));
        rows
    }

    pub(crate) async fn served_sql(&self, sql: &str) -> Vec<Vec<Json>> {
        let mut rows = Vec::new();
        let done = self.stores.postgres().run(sql, &mut rows).await;
        done.unwrap_or_else(|error| panic!("{sql}: {error:?}"));
        rows
    }

    /// Stores rows as a forger would, under a digest that fits them.
    pub(crate) async fn forge(&self, ledgers: impl IntoIterator<Item = LakeLedger>) {
        let sealed = ledgers.into_iter().map(|mut rows| {
            rows.head.digest = rows.digest();
            Arc::new(rows)
        });
        self.lake().replace(&sealed.collect::<Vec<_>>()).await.unwrap();
    }
}

pub(crate) fn gate_named(name: &str) -> Gate {
    name.parse().unwrap()
}

pub(crate) fn gate<'a>(report: &'a VerifyReport, name: &str) -> &'a GateReport {
    report.gates.iter().find(|gate| gate.name == name).unwrap()
}

/// The ledgers that a gate's findings name.
pub(crate) fn blamed(report: &VerifyReport, name: &str) -> RangeSet {
    gate(report, name)
        .findings
        .kept()
        .iter()
        .filter_map(ledgerproof_report::Finding::ledgers)
        .collect()
}

pub(crate) fn failed_gates(report: &VerifyReport) -> BTreeSet<&str> {
    report.findings().map(|(gate, _)| gate).collect()
}

#[track_caller]
pub(crate) fn assert_ok(report: &VerifyReport) {
    assert!(report.ok(), "{report}");
}

/// Leaves a file for people to read, if `LEDGERPROOF_REPORTS` names a folder.
pub(crate) fn publish(name: &str, content: &str) {
    if let Some(folder) = env::var_os("LEDGERPROOF_REPORTS").filter(|it| !it.is_empty()) {
        fs::create_dir_all(&folder).unwrap();
        fs::write(Path::new(&folder).join(name), content).unwrap();
    }
}

pub(crate) fn publish_report(stem: &str, report: &VerifyReport) {
    let formats = [
        ("txt", ReportFormat::Text),
        ("json", ReportFormat::Json),
        ("xml", ReportFormat::Junit),
        ("html", ReportFormat::Html),
    ];
    for (extension, format) in formats {
        publish(&format!("{stem}.{extension}"), &report.render(format));
    }
}
