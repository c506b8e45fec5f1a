//! What the deployment indexes, and how it stands.

use axum::Json;
use ledgerproof_core::{ContractId, project::Watch, sources};
use ledgerproof_services::StoreError;
use ledgerproof_verify::VerifyError;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use crate::{
    api::{
        coverage::Range,
        problem::{Problem, Result},
        route::{Call, Route},
        snapshot,
    },
    status::Status,
};

#[derive(Serialize, JsonSchema)]
struct Sources {
    data: Vec<SourceEntry>,
}

#[derive(Serialize, JsonSchema)]
struct SourceEntry {
    source: String,
    enabled: bool,
    /// For a source of watched assets: their keys, or `all`.
    watch: Option<Vec<String>>,
    /// For a source of watched accounts: their addresses.
    watch_account: Option<Vec<String>>,
    /// Null if this release does not know the source.
    decoder: Option<Decoder>,
}

#[derive(Serialize, JsonSchema)]
struct Decoder {
    summary: &'static str,
    version: u32,
    /// What admits its data.
    gate: &'static str,
    tables: Vec<&'static str>,
    /// What a contract can be to it.
    roles: Vec<String>,
    /// The kinds of its rows in `/v1/events`.
    kinds: Vec<String>,
}

pub(super) fn routes() -> [Route; 2] {
    let coverage = "Coverage, lag and the verdict, for each store and source";
    [
        Route::new("/v1/sources", "Every source, and what it writes", Vec::new(), list_sources),
        Route::described("/v1/coverage", coverage, Vec::new(), status_schema, status),
    ]
}

async fn list_sources(call: Call) -> Result<Sources> {
    let source = |(name, source): (&String, &snapshot::Source)| SourceEntry {
        source: name.clone(),
        enabled: source.enabled,
        watch: sources::watches_assets(name).then(|| match &source.settings.watch {
            Watch::None => Vec::new(),
            Watch::Assets(assets) => assets.iter().map(ToString::to_string).collect(),
            Watch::All => vec!["all".to_owned()],
        }),
        watch_account: sources::watches_accounts(name)
            .then(|| source.settings.accounts.iter().map(ToString::to_string).collect()),
        decoder: source.description.as_deref().map(|it| Decoder {
            summary: it.summary,
            version: it.version,
            gate: it.admission.name(),
            tables: it.tables.iter().map(|table| table.name()).collect(),
            roles: it.roles.iter().cloned().collect(),
            kinds: it.views.iter().map(|view| view.kind.clone()).collect(),
        }),
    };
    Ok(Sources { data: call.snapshot.sources.iter().map(source).collect() })
}

pub(super) async fn asset_name(call: &Call, asset: ContractId) -> Result<Option<String>> {
    let query = sqlx::query_as("SELECT (SELECT name FROM assets WHERE asset = $1)");
    call.api.database.one(query.bind(asset.to_string())).await.map(|(name,)| name)
}

async fn status(call: Call) -> Result<Json<Status>> {
    // A task of its own, so that a slow first reading is finished for the next request.
    let reading = tokio::spawn(async move { call.api.monitor.status().await });
    let reading = reading.await.map_err(|error| Problem::internal(&error))?;
    if let Some(error) = reading.as_ref().ok().and_then(|it| it.lake_error.as_ref()) {
        tracing::warn!("{error}");
    }
    reading.map(|status| Json(status.public())).map_err(|error| {
        match error.downcast::<StoreError>() {
            Ok(error) => error.into(),
            Err(error) => match error.downcast::<VerifyError>() {
                Ok(VerifyError::Ingest(error)) => error.into(),
                Ok(error) => Problem::internal(&error),
                Err(error) => Problem::internal(error.as_ref()),
            },
        }
    })
}

fn status_schema(generator: &mut SchemaGenerator) -> Schema {
    let ranges = generator.subschema_for::<Vec<Range>>();
    let or_null = |kind, about| json_schema!({"type": [kind, "null"], "description": about});
    json_schema!({
        "type": "object",
        "required": ["at", "network", "condition", "summary", "lake", "served", "bucket", "verdict"],
        "properties": {
            "at": {"type": "string", "format": "date-time"},
            "network": or_null("string", "Null until a ledger is stored."),
            "condition": {"type": "string", "description": "Such as `live` or `behind`."},
            "summary": {"type": "string", "description": "The condition in a sentence."},
            "lake": or_null("object", "Null without a lake, or if it does not answer."),
            "lake_error": or_null("string", "Set if the lake does not answer. The log says why."),
            "served": {"type": "object", "required": ["sources"], "properties": {
                "newest": or_null("integer", "The newest ledger."),
                "lag_seconds": or_null("integer", "From that ledger's close until now."),
                "pruned_below": or_null("integer", "The oldest ledger that retention keeps."),
                "sources": {"type": "array", "items": {
                    "type": "object",
                    "required": ["name", "enabled", "covered", "stale", "missing"],
                    "properties": {
                        "name": {"type": "string"},
                        "enabled": {"type": "boolean"},
                        "covered": ranges,
                        "stale": ranges,
                        "missing": ranges,
                    },
                }},
            }},
            "bucket": or_null("object", "As a follower last saw it."),
            "exchanges": {"type": "object", "description": "As `/v1/exchanges` gives it."},
            "verdict": or_null("object", "What is verified, and what failed. Null before `verify`."),
        },
    })
}
