//! The generated files: Arrow schemas in Arrow's JSON form, and JSON Schemas.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::compile::{Column, Contract, Kind, Table};

const DECIMAL: &str = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$";

/// Each file's path in the contract's folder, and its content.
pub(crate) fn files(contract: &Contract) -> BTreeMap<String, Value> {
    let of_table = |table: &Table| {
        let path = |kind| format!("generated/{kind}/{}.json", table.name);
        [
            (path("arrow"), arrow_schema(table, contract.version)),
            (path("json-schema"), json_schema(table, contract.version)),
        ]
    };
    contract.tables.iter().flat_map(of_table).collect()
}

fn arrow_schema(table: &Table, version: u32) -> Value {
    let metadata = metadata(&[
        ("table", Some(&table.name)),
        ("contract_version", Some(&version.to_string())),
        ("partition", table.partition.as_deref()),
    ]);
    json!({"fields": arrow_fields(&table.columns), "metadata": metadata})
}

fn arrow_fields(columns: &[Column]) -> Vec<Value> {
    let field = |name: &str, kind: Value, children: Vec<Value>, metadata: Vec<Value>| {
        json!({
            "name": name, "nullable": true, "type": kind, "children": children, "metadata": metadata
        })
    };
    let of_column = |column: &Column| {
        let (kind, children) = match &column.kind {
            Kind::String => (json!({"name": "utf8"}), vec![]),
            Kind::Int64 => (json!({"name": "int", "bitWidth": 64, "isSigned": true}), vec![]),
            Kind::Bool => (json!({"name": "bool"}), vec![]),
            Kind::Timestamp => {
                (json!({"name": "timestamp", "unit": "MICROSECOND", "timezone": "UTC"}), vec![])
            }
            Kind::Struct(fields) => (json!({"name": "struct"}), arrow_fields(fields)),
            Kind::List(fields) => {
                let item =
                    field("element", json!({"name": "struct"}), arrow_fields(fields), vec![]);
                (json!({"name": "list"}), vec![item])
            }
        };
        let metadata = metadata(&[
            ("proto.number", Some(&column.number)),
            ("wire.key", column.key.as_deref()),
            ("wire.form", column.form),
            ("wire.required", column.required.then_some("true")),
        ]);
        field(&column.name, kind, children, metadata)
    };
    columns.iter().map(of_column).collect()
}

fn metadata(pairs: &[(&str, Option<&str>)]) -> Vec<Value> {
    let set = pairs.iter().filter(|(_, value)| value.is_some());
    set.map(|(key, value)| json!({"key": key, "value": value})).collect()
}

fn json_schema(table: &Table, version: u32) -> Value {
    let mut schema = object(&table.columns);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = format!("hypercore.{}, contract {version}", table.name).into();
    schema["type"] = "object".into();
    schema
}

fn object(columns: &[Column]) -> Value {
    let property = |column: &Column| match &column.kind {
        Kind::String if column.form == Some("decimal") => {
            json!({"type": ["string", "null"], "pattern": DECIMAL})
        }
        Kind::String => json!({"type": ["string", "null"]}),
        Kind::Int64 => json!({"type": ["integer", "null"]}),
        Kind::Bool => json!({"type": ["boolean", "null"]}),
        Kind::Timestamp => json!({"type": ["string", "null"], "format": "date-time"}),
        Kind::Struct(fields) => object(fields),
        Kind::List(fields) => json!({"type": ["array", "null"], "items": object(fields)}),
    };
    let properties: Map<_, _> = columns.iter().map(|it| (it.name.clone(), property(it))).collect();
    json!({"type": ["object", "null"], "additionalProperties": false, "properties": properties})
}

/// JSON with one column to a line, so that a change reads well as a diff.
pub(crate) fn layout(json: &Value, indent: &str) -> String {
    let inner = format!("{indent}  ");
    let (open, lines, close): (_, Vec<_>, _) = match json {
        Value::Array(items) if items.iter().any(|item| item.get("name").is_some()) => {
            ('[', items.iter().map(|item| layout(item, &inner)).collect(), ']')
        }
        Value::Object(members) if !is_plain_column(json) => {
            let member = |(key, value)| format!("{}: {}", json!(key), layout(value, &inner));
            ('{', members.iter().map(member).collect(), '}')
        }
        _ => return json.to_string(),
    };
    format!("{open}\n{inner}{}\n{indent}{close}", lines.join(&format!(",\n{inner}")))
}

fn is_plain_column(json: &Value) -> bool {
    let has = |key| json.get(key).is_some();
    (has("type") || has("name"))
        && !has("properties")
        && !has("items")
        && json["children"][0].is_null()
}
