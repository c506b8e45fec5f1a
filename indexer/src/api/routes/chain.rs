//! One ledger, one transaction, and its proof. The lake adds to what the served tier knows.

use std::collections::BTreeMap;

use axum::Json;
use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq,
    lake::{LakeLedger, LedgerRow, Link, TransactionRow},
    proof::Proof,
    served::ServedTable,
    table::{Record, Row},
};
use ledgerproof_ingest::{ProveError, prove};
use ledgerproof_services::describe;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use crate::api::{
    coverage::{Basis, Caveat, Coverage, Question},
    lake::LakeAnswer,
    list::{Predicate, Relation, Walk},
    locate::{Located, locate_in_served},
    openapi::{or_null, row},
    params::Accepts,
    problem::{Problem, Result},
    route::{Call, Route},
};

/// The tables that an operation's rows are served from.
const TABLES: &[ServedTable] = &[
    ServedTable::Trades,
    ServedTable::OracleUpdates,
    ServedTable::TokenTransfers,
    ServedTable::ProtocolEvents,
    ServedTable::Movements,
];
const BASIS: Basis = Basis::of(TABLES).with(Caveat::CLASSIC_EVENTS);

#[derive(Serialize)]
struct Ledger {
    data: Record,
    header: Option<Record>,
    lake: LakeAnswer,
    coverage: Coverage,
}

#[derive(Serialize)]
struct TransactionReply {
    transaction: Option<Record>,
    lake: LakeAnswer,
    rows: BTreeMap<ServedTable, Vec<Record>>,
    truncated: bool,
    coverage: Coverage,
}

pub(super) fn routes() -> [Route; 3] {
    let number = Accepts::Ledger.named("ledger", "Its number.").required();
    let hash =
        Accepts::Hash.named("hash", "For a fee bump, its outer or its inner hash.").required();
    let to = Accepts::Ledger.named("to", "Lead on to this later ledger's header.");
    let proof_schema = |_: &mut _| json_schema!({"type": "object", "required": ["format", "rows"]});
    let proves = "A file for `ledgerproof check-proof`, which needs the lake";
    let reads = "A transaction, and the rows that were read from it";
    [
        Route::described("/v1/ledgers/{ledger}", "A ledger", vec![number], ledger_schema, ledger),
        Route::described(
            "/v1/transactions/{hash}",
            reads,
            vec![hash.clone()],
            tx_schema,
            transaction,
        ),
        Route::described("/v1/proofs/{hash}", proves, vec![hash, to], proof_schema, proof),
    ]
}

async fn ledger(call: Call) -> Result<Json<Ledger>> {
    let number: LedgerSeq = call.params.require("ledger")?;
    let api = &call.api;
    let range = LedgerRange::single(number);
    let links = Relation::new("ledgers", Link::COLUMNS, &["ledger"]);
    let link = Walk { ledgers: Some(range), ..Walk::new(&links, 1) }.run(&api.database).await?;
    let (head, lake) = api.lake_header(number).await?;
    let data = link.rows.into_iter().next().or_else(|| Some(head.as_ref()?.link().record()));
    let data = data.ok_or_else(|| absent(&format!("ledger {number}"), lake))?;
    let question = Question::new(BASIS, range.into());
    let ((), coverage) = Coverage::around(&call, question, async { Ok(()) }).await?;
    Ok(Json(Ledger { data, header: head.as_ref().map(Row::record), lake, coverage }))
}

async fn transaction(call: Call) -> Result<Json<TransactionReply>> {
    let api = &call.api;
    let hash: Hash = call.params.require("hash")?;
    let (mut transaction, mut lake) = api.lake_transaction(hash).await?;
    let located = match &transaction {
        Some(found) => Located::from(found),
        None => locate_in_served(&call, hash).await?,
    };
    let ledger = located.ledger.ok_or_else(|| absent(&format!("transaction {hash}"), lake))?;
    if lake == LakeAnswer::NotHeld {
        // The lake's index of hashes is under no digest, and may have lost the entry.
        let pick = move |rows: &LakeLedger| rows.transaction(hash).cloned();
        (transaction, lake) = api.in_lake_ledger(ledger, pick).await?;
    }
    let ledger = LedgerRange::single(ledger);
    let read = async {
        let mut rows = BTreeMap::new();
        let mut truncated = false;
        for &table in TABLES {
            let relation = table.into();
            let values = vec![located.outer.to_string()];
            let walk = Walk {
                along: Some(Predicate { columns: &["tx_hash"], values }),
                ledgers: Some(ledger),
                ..Walk::new(&relation, api.settings.max_page_rows)
            };
            let found = walk.run(&api.database).await?;
            truncated |= found.rest.is_some();
            rows.insert(table, found.rows);
        }
        Ok((rows, truncated))
    };
    let question = Question { transaction: Some(&located), ..Question::new(BASIS, ledger.into()) };
    let ((rows, truncated), coverage) = Coverage::around(&call, question, read).await?;
    let transaction = transaction.as_ref().map(Row::record);
    Ok(Json(TransactionReply { transaction, lake, rows, truncated, coverage }))
}

async fn proof(call: Call) -> Result<Json<Proof>> {
    let _permit = call.api.lake_reads.acquire().await;
    let hash = call.params.require("hash")?;
    let to = call.params.get("to")?;
    let proof = prove(call.api.stores.pipeline(), call.api.bucket.as_ref(), hash, to).await;
    proof.map(Json).map_err(|error| match error {
        ProveError::Stores(error) => error.into(),
        ProveError::OutOfReach { .. } => Problem::parameter("to", error),
        ProveError::NoLake | ProveError::NotFound(..) | ProveError::MissingHeader(_) => {
            Problem::not_found(error)
        }
        ProveError::TooLarge(_) => Problem::parameter("hash", describe(&error)),
        ProveError::Damaged(ledger) | ProveError::Unread(ledger) => Problem::unread(&ledger),
        other @ ProveError::Unprovable { .. } => Problem::internal(&other),
    })
}

/// Only a lake that answers can say that something is not stored.
fn absent(what: &str, lake: LakeAnswer) -> Problem {
    let unserved = format!("the served tier has no row of {what}");
    match lake {
        LakeAnswer::Down => Problem::unavailable(format!("{unserved}, and the lake is down")),
        LakeAnswer::IndexOnly => Problem::unavailable(format!(
            "{unserved}, the lake keeps only its index, and `serve` has no BUCKET with its ledger"
        )),
        LakeAnswer::None => Problem::not_found(format!("{unserved}, and there is no lake")),
        _ => Problem::not_found(format!("{what} is not indexed: /v1/coverage says what is")),
    }
}

fn ledger_schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "required": ["data", "header", "lake", "coverage"],
        "properties": {
            "data": row(generator, "ledgers", Link::COLUMNS),
            "header": or_null(&row(generator, "lake_ledgers", LedgerRow::COLUMNS)),
            "lake": generator.subschema_for::<LakeAnswer>(),
            "coverage": generator.subschema_for::<Coverage>(),
        },
    })
}

fn tx_schema(generator: &mut SchemaGenerator) -> Schema {
    let list = |table: &ServedTable| {
        let items = row(generator, table.name(), table.columns());
        (table.name(), json_schema!({"type": "array", "items": items}))
    };
    let rows: BTreeMap<_, _> = TABLES.iter().map(list).collect();
    json_schema!({
        "type": "object",
        "required": ["transaction", "lake", "rows", "truncated", "coverage"],
        "properties": {
            "transaction": or_null(&row(generator, "lake_transactions", TransactionRow::COLUMNS)),
            "lake": generator.subschema_for::<LakeAnswer>(),
            "rows": {"type": "object", "required": TABLES, "properties": rows},
            "truncated": {"type": "boolean", "description": "A table has over a page of rows."},
            "coverage": generator.subschema_for::<Coverage>(),
        },
    })
}
