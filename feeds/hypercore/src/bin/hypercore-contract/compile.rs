//! Compiles the `.proto` files to tables of columns, and refuses what the rules forbid.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use protox::prost_reflect::{self, DynamicMessage, FieldDescriptor, MessageDescriptor, Value};
use walkdir::WalkDir;

/// An order, its children and its grandchildren.
const MAX_DEPTH: usize = 3;

const IDENTITY: [(&str, &str); 6] = [
    ("block_number", "int64"),
    ("block_time", "timestamp"),
    ("local_time", "timestamp"),
    ("log_index", "int64"),
    ("source_file", "string"),
    ("ingest_ts", "timestamp"),
];

pub(crate) struct Contract {
    pub(crate) version: u32,
    pub(crate) tables: Vec<Table>,
}

pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) partition: Option<String>,
    pub(crate) columns: Vec<Column>,
}

pub(crate) struct Column {
    pub(crate) name: String,
    /// The field's number, after that of the field which inlines it: `7`, or `1.2`.
    pub(crate) number: String,
    pub(crate) kind: Kind,
    /// `None` for a derived column.
    pub(crate) key: Option<String>,
    pub(crate) form: Option<&'static str>,
    pub(crate) required: bool,
}

pub(crate) enum Kind {
    String,
    Int64,
    Bool,
    Timestamp,
    Struct(Vec<Column>),
    /// Of structs.
    List(Vec<Column>),
}

impl Kind {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Int64 => "int64",
            Self::Bool => "bool",
            Self::Timestamp => "timestamp",
            Self::Struct(_) => "struct",
            Self::List(_) => "list",
        }
    }
}

impl Contract {
    pub(crate) fn compile(folder: &Path) -> Result<Self> {
        let mut compiler = protox::Compiler::new([folder])?;
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|extension| extension == "proto") {
                compiler.open_file(&path).map_err(|error| anyhow!("{error:?}"))?;
            }
        }
        let pool = compiler.descriptor_pool();
        let version =
            pool.files().find_map(|it| option(&it.options(), "contract_version")?.as_u32());
        let tables = pool.all_messages().filter_map(|message| {
            let options = option(&message.options(), "table")?.as_message()?.clone();
            Some(table(&message, &options).with_context(|| message.name().to_owned()))
        });
        Ok(Self {
            version: version.context("no file sets (contract_version)")?,
            tables: tables.collect::<Result<_>>()?,
        })
    }
}

fn option(options: &DynamicMessage, name: &str) -> Option<Value> {
    options.extensions().find(|(it, _)| it.name() == name).map(|(_, value)| value.clone())
}

fn flag(field: &FieldDescriptor, name: &str) -> bool {
    option(&field.options(), name) == Some(Value::Bool(true))
}

fn table(message: &MessageDescriptor, options: &DynamicMessage) -> Result<Table> {
    let text = |name| {
        let value = options.get_field_by_name(name)?;
        value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    };
    let mut columns = columns(message, 1)?;
    if options.has_field_by_name("derived") {
        for column in &mut columns {
            column.key = None;
        }
    } else {
        for (at, (name, kind)) in IDENTITY.into_iter().enumerate() {
            let column = columns.get(at).map(|column| (column.name.as_str(), column.kind.name()));
            let place = at + 1;
            ensure!(
                column == Some((name, kind)),
                "an event row must have the identity field `{kind} {name}`, as column {place}"
            );
        }
    }
    let partition = text("partition");
    ensure!(
        matches!(partition.as_deref(), None | Some("hour" | "day")),
        "a partition is an \"hour\" or a \"day\""
    );
    Ok(Table { name: text("name").context("the table has no name")?, partition, columns })
}

/// A message's columns. `depth` counts the levels of a message that holds itself.
fn columns(message: &MessageDescriptor, depth: usize) -> Result<Vec<Column>> {
    let mut all = Vec::new();
    let mut overflows = Vec::new();
    for field in message.fields() {
        let inner = field.kind().as_message().cloned();
        if inner.as_ref() == Some(message) && depth == MAX_DEPTH {
            overflows.push(field);
        } else if flag(&field, "inline")
            && let Some(inner) = inner
        {
            all.extend(columns(&inner, 1)?.into_iter().map(|column| {
                let number = format!("{}.{}", field.number(), column.number);
                Column { number, ..column }
            }));
        } else {
            all.push(column(&field, depth).with_context(|| format!("field {}", field.name()))?);
        }
    }
    for field in overflows {
        let name = format!("{}_overflow_json", field.name());
        let column = all.iter_mut().find(|it| it.name == name && matches!(it.kind, Kind::String));
        let column = column.with_context(|| {
            format!("{} beyond depth {MAX_DEPTH} would be lost: add `string {name}`", field.name())
        })?;
        column.key = Some(field.json_name().to_owned());
        column.form = Some("overflow");
        column.required = flag(&field, "required");
    }
    for (at, Column { name, .. }) in all.iter().enumerate() {
        ensure!(all[..at].iter().all(|other| other.name != *name), "two columns are named {name}");
    }
    Ok(all)
}

fn column(field: &FieldDescriptor, depth: usize) -> Result<Column> {
    use prost_reflect::Kind as Proto;
    let name = field.name();
    ensure!(!name.contains(char::is_uppercase), "a column's name is in snake_case");
    let kind = match (field.kind(), field.is_list()) {
        (Proto::String, false) => Kind::String,
        (Proto::Int64, false) => Kind::Int64,
        (Proto::Bool, false) => Kind::Bool,
        (Proto::Message(it), false) if it.full_name() == "google.protobuf.Timestamp" => {
            Kind::Timestamp
        }
        (Proto::Message(inner), is_list) if inner.package_name() != "google.protobuf" => {
            let holder = field.parent_message();
            ensure!(
                inner == *holder || !reaches(&inner, holder),
                "only direct recursion is unrolled"
            );
            let columns = columns(&inner, if inner == *holder { depth + 1 } else { 1 })?;
            if is_list { Kind::List(columns) } else { Kind::Struct(columns) }
        }
        _ => bail!(
            "a column is a string, int64, bool, Timestamp, message or list of messages; \
             decimals and categories are strings"
        ),
    };
    let form = match (option(&field.options(), "form").and_then(|it| it.as_enum_number()), &kind) {
        (None | Some(0), _) => None,
        (Some(1), Kind::String) => Some("decimal"),
        (Some(2), Kind::Timestamp) => Some("millis"),
        _ => bail!("its (form) does not suit a {}", kind.name()),
    };
    Ok(Column {
        name: name.to_owned(),
        number: field.number().to_string(),
        kind,
        key: (!flag(field, "derived")).then(|| field.json_name().to_owned()),
        form,
        required: flag(field, "required"),
    })
}

fn reaches(from: &MessageDescriptor, target: &MessageDescriptor) -> bool {
    let mut seen = vec![from.clone()];
    let mut next = 0;
    while let Some(message) = seen.get(next).cloned() {
        for inner in message.fields().filter_map(|field| field.kind().as_message().cloned()) {
            if !seen.contains(&inner) {
                seen.push(inner);
            }
        }
        next += 1;
    }
    seen.contains(target)
}
