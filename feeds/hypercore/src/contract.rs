//! The tables, as `cargo xtask codegen` derived them from the `.proto` files.

use std::{
    fmt,
    str::FromStr,
    sync::{Arc, LazyLock},
};

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use serde::Deserialize;

/// How Iceberg's Arrow schemas spell UTC.
pub(crate) const UTC: &str = "+00:00";

const GENERATED: [&str; 5] = [
    include_str!("../contract/generated/arrow/raw_book_diffs.json"),
    include_str!("../contract/generated/arrow/order_statuses.json"),
    include_str!("../contract/generated/arrow/fills.json"),
    include_str!("../contract/generated/arrow/block_info.json"),
    include_str!("../contract/generated/arrow/dead_letters.json"),
];

#[expect(clippy::expect_used, reason = "the files are compiled in, and every test reads them")]
static SPECS: LazyLock<[TableSpec; 5]> = LazyLock::new(|| {
    GENERATED.map(|json| TableSpec::parse(json).expect("run `cargo xtask codegen`"))
});

/// One of a node's three outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    RawBookDiffs,
    OrderStatuses,
    Fills,
}

impl Stream {
    pub(crate) const ALL: [Self; 3] = [Self::RawBookDiffs, Self::OrderStatuses, Self::Fills];

    /// The table of its events.
    pub fn table(self) -> Table {
        match self {
            Self::RawBookDiffs => Table::RawBookDiffs,
            Self::OrderStatuses => Table::OrderStatuses,
            Self::Fills => Table::Fills,
        }
    }
}

/// A table of the contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    RawBookDiffs,
    OrderStatuses,
    Fills,
    BlockInfo,
    DeadLetters,
}

impl Table {
    pub const ALL: [Self; 5] =
        [Self::RawBookDiffs, Self::OrderStatuses, Self::Fills, Self::BlockInfo, Self::DeadLetters];

    pub fn name(self) -> &'static str {
        &self.spec().name
    }

    pub(crate) fn stream(self) -> Option<Stream> {
        Stream::ALL.into_iter().find(|stream| stream.table() == self)
    }

    pub(crate) fn spec(self) -> &'static TableSpec {
        &SPECS[self as usize]
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Table {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|table| table.name() == name);
        known.ok_or_else(|| format!("the tables are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// The version of the contract that this build writes.
pub(crate) fn version() -> u32 {
    Table::BlockInfo.spec().version
}

/// The span of `block_time` that one partition holds.
#[derive(Clone, Copy)]
pub(crate) enum Period {
    Hour,
    Day,
}

pub(crate) struct TableSpec {
    name: String,
    version: u32,
    pub(crate) partition: Option<Period>,
    pub(crate) columns: Vec<ColumnSpec>,
    pub(crate) schema: SchemaRef,
}

/// How a node writes a column's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Text,
    Decimal,
    /// An array that is kept as JSON text.
    Overflow,
    Integer,
    Time,
    Millis,
    Bool,
    Object,
    List,
}

pub(crate) struct ColumnSpec {
    pub(crate) field: FieldRef,
    pub(crate) form: Form,
    /// `None` if the normaliser derives the column.
    pub(crate) key: Option<String>,
    pub(crate) required: bool,
    pub(crate) children: Vec<ColumnSpec>,
}

/// A schema, or one of its fields, in Arrow's JSON form.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    name: String,
    #[serde(rename = "type")]
    kind: serde_json::Value,
    #[serde(alias = "fields")]
    children: Vec<Node>,
    metadata: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    key: String,
    value: String,
}

impl Node {
    fn get(&self, key: &str) -> Option<&str> {
        self.metadata.iter().find(|pair| pair.key == key).map(|pair| &*pair.value)
    }

    fn columns(&self) -> Option<Vec<ColumnSpec>> {
        self.children.iter().map(ColumnSpec::new).collect()
    }
}

impl TableSpec {
    fn parse(json: &str) -> Option<Self> {
        let node: Node = serde_json::from_str(json).ok()?;
        let columns = node.columns()?;
        let partition = match node.get("partition") {
            None => None,
            Some("hour") => Some(Period::Hour),
            Some("day") => Some(Period::Day),
            Some(_) => return None,
        };
        Some(Self {
            name: node.get("table")?.to_owned(),
            version: node.get("contract_version")?.parse().ok()?,
            partition,
            schema: Arc::new(Schema::new(fields(&columns))),
            columns,
        })
    }
}

impl ColumnSpec {
    fn new(node: &Node) -> Option<Self> {
        let children = node.columns()?;
        let time = DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()));
        let (form, data_type) = match (node.kind["name"].as_str()?, node.get("wire.form")) {
            ("utf8", None) => (Form::Text, DataType::Utf8),
            ("utf8", Some("decimal")) => (Form::Decimal, DataType::Utf8),
            ("utf8", Some("overflow")) => (Form::Overflow, DataType::Utf8),
            ("int", None) => (Form::Integer, DataType::Int64),
            ("timestamp", None) => (Form::Time, time),
            ("timestamp", Some("millis")) => (Form::Millis, time),
            ("bool", None) => (Form::Bool, DataType::Boolean),
            ("struct", None) => (Form::Object, DataType::Struct(fields(&children).into())),
            ("list", None) => (Form::List, DataType::List(children.first()?.field.clone())),
            _ => return None,
        };
        Some(Self {
            field: Arc::new(Field::new(&node.name, data_type, true)),
            form,
            key: node.get("wire.key").map(str::to_owned),
            required: node.get("wire.required").is_some(),
            children,
        })
    }

    pub(crate) fn name(&self) -> &str {
        self.field.name()
    }
}

fn fields(columns: &[ColumnSpec]) -> Vec<FieldRef> {
    columns.iter().map(|column| column.field.clone()).collect()
}
