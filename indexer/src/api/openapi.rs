//! The OpenAPI document, made from the routes and the tables' column declarations.

use axum::{Router, body::Bytes, http::header, routing::get};
use ledgerproof_core::table::{Column, Kind};
use schemars::{Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Map, Value, json};

use super::{
    Settings,
    params::{ADDRESS_PATTERN, HASH_PATTERN, Param},
    problem::{self, Problem},
    route::Route,
};

const SCHEMAS: &str = "/components/schemas";

const PROBLEMS: [(&str, &str); 6] = [
    ("400", "A parameter is unknown, malformed or beyond its limit."),
    ("401", "The server has a token, and the request lacks it."),
    ("404", "The stores do not have it."),
    ("500", "A store refused, or is damaged."),
    ("503", "A store is unreachable, or too many streams are open."),
    ("504", "It took longer than `request-timeout`."),
];

pub(super) fn router(routes: &[Route], settings: &Settings) -> Router {
    let body = Bytes::from(document(routes, settings).to_string());
    let reply = ([(header::CONTENT_TYPE, "application/json")], body);
    Router::new().route("/v1/openapi.json", get(reply))
}

fn document(routes: &[Route], settings: &Settings) -> Value {
    let options = SchemaSettings::draft2020_12().with(|it| it.definitions_path = SCHEMAS.into());
    let mut generator = options.for_serialize().into_generator();
    let problem = json!({problem::MEDIA_TYPE: {"schema": generator.subschema_for::<Problem>()}});
    let problems = PROBLEMS
        .map(|(status, about)| (status.into(), json!({"description": about, "content": problem})));
    let path = |route: &Route| (route.path.into(), operation(route, settings, &mut generator));
    let paths: Map<_, _> = routes.iter().map(path).collect();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "ledgerproof",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Stellar data, with how far it is indexed. Amounts are strings that \
                count an asset's smallest units unless they are said to be whole, hashes are hex, and times are RFC 3339 in UTC.",
        },
        "paths": paths,
        "security": if settings.token.is_some() { json!([{"token": []}]) } else { json!([]) },
        "components": {
            "schemas": generator.take_definitions(true),
            "responses": Map::from_iter(problems),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(route: &Route, settings: &Settings, generator: &mut SchemaGenerator) -> Value {
    let parameter = |param: &Param| {
        let is_in_path = route.path.contains(&format!("{{{}}}", param.name));
        json!({
            "name": param.name,
            "in": if is_in_path { "path" } else { "query" },
            "description": param.about,
            "required": param.required,
            "schema": param.accepts.schema(settings),
        })
    };
    let content = json!({route.media_type: {"schema": (route.reply)(generator)}});
    let success = ("200".to_owned(), json!({"description": route.summary, "content": content}));
    let problems = PROBLEMS.map(|(status, _)| {
        (status.to_owned(), json!({"$ref": format!("#/components/responses/{status}")}))
    });
    let words = route.path.split('/').skip(2).filter(|word| !word.starts_with('{'));
    json!({"get": {
        "operationId": words.collect::<Vec<_>>().join("_"),
        "summary": route.summary,
        "parameters": route.params.iter().map(parameter).collect::<Vec<_>>(),
        "responses": problems.into_iter().chain([success]).collect::<Map<_, _>>(),
    }})
}

/// Defines the schema of a row with these columns, and refers to it.
pub(super) fn row(generator: &mut SchemaGenerator, name: &str, columns: &[Column]) -> Schema {
    let properties: Map<_, _> = columns.iter().map(|it| (it.name.to_owned(), cell(it))).collect();
    let required: Vec<_> = columns.iter().map(|column| column.name).collect();
    let schema = json!({"type": "object", "properties": properties, "required": required});
    generator.definitions_mut().insert(name.to_owned(), schema);
    json_schema!({"$ref": format!("#{SCHEMAS}/{name}")})
}

pub(super) fn or_null(schema: &Schema) -> Schema {
    json_schema!({"anyOf": [schema, {"type": "null"}]})
}

fn cell(column: &Column) -> Value {
    let of = |name: &str| if column.nullable { json!([name, "null"]) } else { json!(name) };
    let text = of("string");
    match column.kind {
        Kind::Bool => json!({"type": of("boolean")}),
        Kind::Number => json!({"type": of("integer"), "minimum": 0}),
        Kind::Fee | Kind::Amount => json!({"type": text, "pattern": "^-?[0-9]+$"}),
        Kind::Time => json!({"type": text, "format": "date-time"}),
        Kind::Hash => json!({"type": text, "pattern": HASH_PATTERN}),
        Kind::Xdr => json!({"type": text, "contentEncoding": "base64"}),
        Kind::Address => json!({"type": text, "pattern": ADDRESS_PATTERN}),
        Kind::Text | Kind::Label => json!({"type": text}),
        Kind::Json => json!({}),
    }
}
