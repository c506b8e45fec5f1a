//! Made-up node output, and a warehouse to put it in.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use arrow_array::{cast::AsArray, types::Int64Type};
use futures::TryStreamExt;
use iceberg::{TableIdent, io::FileIO, table::StaticTable};
use ledgerproof_hypercore::{
    IngestOptions, Ingested, NodeFiles, Table, Warehouse, WarehouseOptions,
};
use ledgerproof_report::{Report, ReportFormat};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

pub(crate) const HOUR_9: &str = "node_raw_book_diffs_streaming/hourly/20260101/9";
pub(crate) const HOUR_10: &str = "node_raw_book_diffs_streaming/hourly/20260101/10";
pub(crate) const BY_BLOCK: &str = "node_raw_book_diffs_by_block/hourly/20260101/9";
pub(crate) const ONE_BROKEN_LINE: &str = "lines that broke the contract, and gave no rows: 1";

pub(crate) fn contract_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("contract")
}

pub(crate) fn line(block: i64, events: &str) -> String {
    let times = r#""local_time":"2026-01-01T09:00:01.5","block_time":"2026-01-01T09:00:00""#;
    format!("{{{times},\"block_number\":{block},\"events\":[{events}]}}\n")
}

pub(crate) fn diff(oid: i64, diff: &str) -> String {
    format!(
        r#"{{"user":"0x1","oid":{oid},"coin":"BTC","side":"A","px":"1.0","raw_book_diff":{diff}}}"#
    )
}

/// One line for each block number, with one event.
pub(crate) fn lines(blocks: impl IntoIterator<Item = i64>) -> String {
    blocks.into_iter().map(|block| line(block, &diff(block, r#""remove""#))).collect()
}

/// A line with these events of a block, written so many seconds into the hour. An event's `oid`
/// is ten times its block, plus its number.
pub(crate) fn written(second: u32, block: i64, events: impl IntoIterator<Item = i64>) -> String {
    let events: Vec<_> =
        events.into_iter().map(|it| diff(block * 10 + it, r#""remove""#)).collect();
    let time = format!("09:{:02}:{:02}.5", second / 60, second % 60);
    line(block, &events.join(",")).replace("09:00:01.5", &time)
}

/// A streaming line for each event, given by its `oid`.
pub(crate) fn streamed(second: u32, oids: &[i64]) -> String {
    oids.iter().map(|oid| written(second, oid / 10, [oid % 10])).collect()
}

pub(crate) fn lz4(plain: &[u8]) -> Vec<u8> {
    let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn decode(files: &NodeFiles, table: Table) -> Vec<Value> {
    let mut out = Vec::new();
    files.decode(table, &mut out).unwrap();
    serde_json::Deserializer::from_slice(&out).into_iter().map(Result::unwrap).collect()
}

/// Some columns of each row, as an array of arrays.
pub(crate) fn pick(rows: &[Value], columns: &[&str]) -> Value {
    rows.iter().map(|row| columns.iter().map(|it| row[it].clone()).collect::<Value>()).collect()
}

/// A database of the test's own, for a catalog.
pub(crate) async fn postgres() -> String {
    let url = ledgerproof_containers::testing::TestStores::new().served_url();
    let (server, name) = url.rsplit_once('/').unwrap();
    let mut admin = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
    sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut admin)
        .await
        .unwrap();
    url
}

pub(crate) struct Site {
    pub(crate) folder: TempDir,
    pub(crate) options: WarehouseOptions,
}

impl Site {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("data")).unwrap();
        let mut options = WarehouseOptions::new(folder.path().join("warehouse").to_str().unwrap());
        options.home = folder.path().join("home");
        Self { folder, options }
    }

    pub(crate) fn with(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let site = Self::new();
        site.append(name, bytes);
        site
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("data").join(name)
    }

    pub(crate) fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub(crate) fn files(&self) -> NodeFiles {
        NodeFiles::find(&self.path("")).unwrap()
    }

    pub(crate) async fn ingest(&self) -> Ingested {
        self.ingest_from(self.files()).await
    }

    pub(crate) async fn ingest_from(&self, files: NodeFiles) -> Ingested {
        let mut warehouse = Warehouse::create(&self.options).await.unwrap();
        warehouse.ingest(files, &IngestOptions::default()).await.unwrap()
    }

    pub(crate) async fn verify(&self, files: &NodeFiles) -> Report {
        Warehouse::open(&self.options).await.unwrap().verify(files).await.unwrap()
    }

    pub(crate) async fn assert_verifies(&self) {
        let report = self.verify(&self.files()).await;
        assert!(report.ok(), "{}", report.render(ReportFormat::Text));
    }

    /// The messages of `verify`'s findings.
    pub(crate) async fn findings(&self) -> Vec<String> {
        self.verify(&self.files()).await.findings().map(|(_, it)| it.message.clone()).collect()
    }

    /// Holds the table to these events of [`written`], each at its own `log_index`.
    pub(crate) async fn assert_holds(&self, oids: &[i64]) {
        let expected: Vec<_> = oids.iter().map(|oid| (*oid, oid % 10)).collect();
        assert_eq!(self.stored(Table::RawBookDiffs, ["oid", "log_index"]).await, expected);
    }

    /// A path under the warehouse's folder.
    pub(crate) fn inside(&self, path: &str) -> PathBuf {
        Path::new(&self.options.location).join(path)
    }

    pub(crate) fn catalog(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.inside("catalog.db")).unwrap()
    }

    pub(crate) fn pointer(&self, table: Table) -> String {
        let sql = "SELECT metadata_location FROM iceberg_tables WHERE table_name = ?";
        self.catalog().query_row(sql, [table.name()], |row| row.get(0)).unwrap()
    }

    pub(crate) fn metadata(&self, table: Table) -> Value {
        serde_json::from_slice(&fs::read(&self.pointer(table)["file://".len()..]).unwrap()).unwrap()
    }

    /// Changes a table's metadata as another program might.
    pub(crate) fn edit_metadata(&self, table: Table, edit: impl FnOnce(&mut Value)) {
        let mut metadata = self.metadata(table);
        edit(&mut metadata);
        fs::write(&self.pointer(table)["file://".len()..], metadata.to_string()).unwrap();
    }

    /// Two integer columns of a table, sorted, read with no help from the crate.
    pub(crate) async fn stored(&self, table: Table, columns: [&str; 2]) -> Vec<(i64, i64)> {
        let name = TableIdent::from_strs(["a", "b"]).unwrap();
        let io = FileIO::new_with_fs();
        let table = StaticTable::from_metadata_file(&self.pointer(table), name, io).await.unwrap();
        let scan = table.scan().select(columns).build().unwrap();
        let batches: Vec<_> = scan.to_arrow().await.unwrap().try_collect().await.unwrap();
        let mut rows = Vec::new();
        for batch in batches {
            let [a, b] = [0, 1].map(|at| batch.column(at).as_primitive::<Int64Type>().values());
            rows.extend(a.iter().copied().zip(b.iter().copied()));
        }
        rows.sort_unstable();
        rows
    }

    pub(crate) async fn events(&self) -> Vec<(i64, i64)> {
        self.stored(Table::RawBookDiffs, ["block_number", "log_index"]).await
    }

    pub(crate) async fn blocks(&self) -> Vec<(i64, i64)> {
        self.stored(Table::BlockInfo, ["block_number", "event_count"]).await
    }
}
