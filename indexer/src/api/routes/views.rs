//! A typed list for each view: one kind of one source's events, with its fields as columns.

use axum::Json;
use ledgerproof_core::{
    Amount,
    project::{SqlType, View, ViewField},
    served::ServedTable,
    table::Record,
};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::lists;
use crate::api::{
    list::{Page, page_of, page_rows},
    openapi,
    params::Accepts,
    problem::{Problem, Result},
    route::{Call, Route},
};

pub(in crate::api) const PATH: &str = "/v1/events/{source}/{kind}";
const FILTER: &str = "fields.";

/// A view's columns, in order.
struct Row(Vec<(String, Value)>);

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(column, value)| (column, value)))
    }
}

pub(super) fn route() -> Route {
    let mut params = lists::events().params();
    for param in &mut params {
        param.required = ["source", "kind"].contains(&param.name);
    }
    params.push(Accepts::Family.named("fields.*", "Only the rows with this value in a column."));
    let summary = "One view's rows. `fields.COLUMN=VALUE` filters by any column that is not JSON";
    Route::described(PATH, summary, params, |generator| page_schema(generator, &[]), page)
        .with_id("view")
}

async fn page(call: Call) -> Result<Json<Page<Row>>> {
    let source: String = call.params.require("source")?;
    let kind: String = call.params.require("kind")?;
    let description = call.snapshot.sources.get(&source).and_then(|it| it.description.as_ref());
    let view = description.and_then(|it| it.views.iter().find(|view| view.kind == kind));
    let view = view.ok_or_else(|| {
        Problem::not_found("the source has no such view: /v1/sources lists its kinds")
    })?;

    let filters = call
        .params
        .family(FILTER)
        .map(|(name, text)| filter(view, name, text).map_err(|why| Problem::parameter(name, why)));
    let filters = filters.collect::<Result<_>>()?;
    let page = lists::events().page_with_fields(&call, page_rows(&call)?, filters).await?;
    Ok(Json(page.map(|record| row(view, record))))
}

/// The field's key, and the value as `fields` spells it.
fn filter(view: &View, name: &str, text: &str) -> std::result::Result<(String, String), String> {
    let column = name.strip_prefix(FILTER);
    let Some(field) = filterable(view).find(|it| Some(&*it.column) == column) else {
        let columns: Vec<_> = filterable(view).map(|it| it.column.as_str()).collect();
        return Err(format!("the columns to filter by are [{}]", columns.join(", ")));
    };
    let value = match field.sql_type {
        SqlType::Boolean => text.parse::<bool>().map_err(|_| "expected true or false")?.to_string(),
        SqlType::Bigint | SqlType::Numeric => {
            text.parse::<Amount>().map_err(|_| "expected a whole number")?.to_string()
        }
        SqlType::Text | SqlType::Jsonb => text.to_owned(),
    };
    Ok((field.name.clone(), value))
}

fn filterable(view: &View) -> impl Iterator<Item = &ViewField> {
    view.fields.iter().filter(|field| field.sql_type != SqlType::Jsonb)
}

fn row(view: &View, record: &Record) -> Row {
    let fixed = View::FIXED.iter().map(|name| ((*name).to_owned(), record.get(name).clone()));
    let own = view.fields.iter().map(|it| (it.column.clone(), it.value(record.get("fields"))));
    Row(fixed.chain(own).collect())
}

pub(in crate::api) fn page_schema(generator: &mut SchemaGenerator, fields: &[ViewField]) -> Schema {
    let fixed =
        ServedTable::ProtocolEvents.columns().iter().filter(|it| View::FIXED.contains(&it.name));
    let fixed = fixed.map(|column| (column.name.to_owned(), openapi::cell(column)));
    let own = fields.iter().map(|field| {
        let mut schema = value_schema(field.sql_type);
        if let Some(kind) = schema.get_mut("type") {
            *kind = json!([kind, "null"]);
        }
        (field.column.clone(), schema)
    });
    let properties: Map<_, _> = fixed.chain(own).collect();
    let required: Vec<_> = properties.keys().collect();
    page_of(
        generator,
        &json_schema!({"type": "object", "properties": properties, "required": required}),
    )
}

/// A view's filters, as parameters of the OpenAPI document.
pub(in crate::api) fn filter_params(view: &View) -> impl Iterator<Item = Value> {
    filterable(view).map(|field| {
        let name = format!("{FILTER}{}", field.column);
        json!({"name": name, "in": "query", "required": false, "schema": value_schema(field.sql_type)})
    })
}

fn value_schema(of: SqlType) -> Value {
    match of {
        SqlType::Boolean => json!({"type": "boolean"}),
        SqlType::Bigint => json!({"type": "integer"}),
        SqlType::Numeric => json!({"type": "string", "pattern": "^-?[0-9]+$"}),
        SqlType::Text => json!({"type": "string"}),
        SqlType::Jsonb => json!({}),
    }
}
