//! The OpenAPI document, made from the routes and the tables' column declarations.

use std::sync::Arc;

use axum::{Json, Router, routing::get};
use ledgerproof_core::{
    project::View,
    table::{Column, Kind},
};
use schemars::{Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::{
    Api, Settings,
    params::{ADDRESS_PATTERN, HASH_PATTERN, Param},
    problem::{self, Problem},
    route::Route,
    routes::{self, views},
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

pub(super) fn router(api: Arc<Api>) -> Router {
    let reply = async move || {
        // The fixed routes are described even while the served tier is down.
        let snapshot =
            timeout(api.settings.timeout, api.snapshot()).await.ok().and_then(Result::ok);
        let sources = snapshot.iter().flat_map(|it| it.sources.values());
        let declared = sources.filter(|it| it.settings.declaration.is_some());
        let views = declared.filter_map(|it| it.description.as_ref()).flat_map(|it| &it.views);
        Json(document(&routes::all(), views, &api.settings))
    };
    Router::new().route("/v1/openapi.json", get(reply))
}

/// Each of `declared` gets a path of its own, with its columns' types.
fn document<'a>(
    routes: &[Route],
    declared: impl Iterator<Item = &'a View>,
    settings: &Settings,
) -> Value {
    let options = SchemaSettings::draft2020_12().with(|it| it.definitions_path = SCHEMAS.into());
    let mut generator = options.for_serialize().into_generator();
    let problem = json!({problem::MEDIA_TYPE: {"schema": generator.subschema_for::<Problem>()}});
    let problems = PROBLEMS
        .map(|(status, about)| (status.into(), json!({"description": about, "content": problem})));
    let path = |route: &Route| (route.path.into(), operation(route, settings, &mut generator));
    let mut paths: Map<_, _> = routes.iter().map(path).collect();
    let of_any_view = paths[views::PATH].clone();
    for view in declared {
        let path = views::PATH.replace("{source}", &view.source).replace("{kind}", &view.kind);
        paths.insert(path, of_view(of_any_view.clone(), view, &mut generator));
    }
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

fn of_view(mut operation: Value, view: &View, generator: &mut SchemaGenerator) -> Value {
    let get = &mut operation["get"];
    get["operationId"] = format!("view_{}", view.name).into();
    get["summary"] = format!("The rows of the view {}", view.name).into();
    let parameters = get["parameters"].as_array().into_iter().flatten();
    let in_query = parameters.filter(|it| it["in"] == "query").cloned();
    get["parameters"] = in_query.chain(views::filter_params(view)).collect();
    get["responses"]["200"]["content"]["application/json"]["schema"] =
        views::page_schema(generator, &view.fields).into();
    operation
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
    // OpenAPI has no way to name a family.
    let params = route.params.iter().filter(|param| param.prefix().is_none());
    json!({"get": {
        "operationId": route.id,
        "summary": route.summary,
        "parameters": params.map(parameter).collect::<Vec<_>>(),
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

pub(super) fn cell(column: &Column) -> Value {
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
