//! One transaction's movements, derived from its ledger so that nothing need be watched.

use std::collections::BTreeMap;

use axum::Json;
use ledgerproof_core::{
    ContractId, Hash,
    lake::LakeLedger,
    movements::{self, Derived},
    served::ServedTable,
    table::Record,
};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use crate::api::{
    openapi::row,
    params::Accepts,
    problem::{Problem, Result},
    route::{Call, Route},
};

#[derive(Serialize)]
struct Movements {
    data: Vec<Record>,
    names: BTreeMap<ContractId, String>,
    gaps: Vec<String>,
}

pub(super) fn route() -> Route {
    let hash = Accepts::Hash.named("hash", "For a fee bump, its outer or its inner hash.");
    let summary = "All that a transaction moved, with nothing watched. It needs the lake";
    let path = "/v1/transactions/{hash}/movements";
    Route::described(path, summary, vec![hash.required()], schema, list)
}

async fn list(call: Call) -> Result<Json<Movements>> {
    let hash: Hash = call.params.require("hash")?;
    let api = &call.api;
    let pipeline = api.stores.pipeline();
    if pipeline.lake().is_none() {
        return Err(Problem::not_found("movements are derived from the lake, and there is none"));
    }
    let _permit = api.lake_reads.acquire().await;
    let found = api.reader().await?.ledger_with_transaction(hash).await?;
    let ledger = found.map_err(|ledger| Problem::unread(&ledger))?.ok_or_else(|| {
        Problem::not_found(format!("transaction {hash} is not indexed: /v1/coverage says what is"))
    })?;
    let network = call.snapshot.network();
    let limits = pipeline.options().limits;
    let derive = move || {
        let derived = movements::of_ledger(&ledger.rows, &network, &limits);
        Movements::of(hash, &ledger.rows, &derived)
    };
    let movements = pipeline.options().workers.run(derive).await;
    movements.map(Json).map_err(|error| Problem::internal(&error))
}

impl Movements {
    fn of(hash: Hash, ledger: &LakeLedger, derived: &Derived) -> Self {
        let outer = ledger.transaction(hash).map_or(hash, |tx| tx.tx_hash);
        let own = derived.movements.iter().filter(|it| it.tx_hash == outer);
        let lacking = derived.gaps.iter().filter(|it| it.tx_hash == outer);
        let unreadable = derived.unreadable.iter().filter(|it| it.tx_hash == outer);
        let unreadable = unreadable.map(|it| {
            format!("an event of {} opens like a movement, and cannot be read", it.token)
        });
        Self {
            data: own.clone().map(|it| it.row(ledger.head.closed_at).record()).collect(),
            names: own
                .filter_map(|it| Some((it.asset, it.classic.as_ref()?.to_string())))
                .collect(),
            gaps: lacking.map(|it| it.lacks.to_string()).chain(unreadable).collect(),
        }
    }
}

fn schema(generator: &mut SchemaGenerator) -> Schema {
    let movement = row(generator, "movements", ServedTable::Movements.columns());
    json_schema!({
        "type": "object",
        "required": ["data", "names", "gaps"],
        "properties": {
            "data": {"type": "array", "items": movement},
            "names": {
                "type": "object",
                "additionalProperties": {"type": "string"},
                "description": "By asset, `native` or `CODE:ISSUER` of those that are classic.",
            },
            "gaps": {
                "type": "array",
                "items": {"type": "string"},
                "description": "Why movements may be missing. Empty if none is.",
            },
        },
    })
}
