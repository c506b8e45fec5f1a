//! `check`: the mirror's three gates. It writes nothing, and needs no lease.

use std::sync::Arc;

use ledgerproof_report::{GateReport, Report};

use super::{
    Mirror,
    reconcile::{DeletionGuard, OnDifference, Reconciliation},
    source::Upstream,
    store::Layouts,
};
use crate::{
    Blocks, Error,
    model::{entity::Entity, findings, state::EntityState},
};

/// How many rows `check` compares with the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    NoRows,
    /// Those in some blocks, of the entities that have a block cursor.
    Blocks(Blocks),
    AllRows,
}

impl Mirror {
    /// Checks the named entities, or all.
    pub async fn check(&self, entities: &[String], depth: Depth) -> Result<Report, Error> {
        let mut entities = self.config.select(entities)?;
        if matches!(depth, Depth::Blocks(_)) {
            entities.retain(|entity| entity.block_field().is_some());
            if entities.is_empty() {
                return Err(Error::Usage(
                    "--blocks needs an entity with a block cursor".to_owned(),
                ));
            }
        }
        let source = self.source().await?;
        let store = self.store().await?;
        let saved = store.saved_if_any(source.settings.chain_id).await?;
        let layouts = store.layouts().await?;

        let mut chunks =
            GateReport::new("completeness", "every expected chunk is finished", "chunks");
        let mut schema =
            GateReport::new("schema", "the source, the file and the tables agree", "fields");
        let mut rows =
            GateReport::new("upstream", "the views hold the source's rows, and no others", "rows");
        if depth == Depth::NoRows {
            "it was not asked for".clone_into(&mut rows.skip_reason);
        }
        let left_out = source.catalogue.left_out(&self.config);
        for entity in &left_out {
            schema.warnings.push(findings::left_out(entity));
        }
        match self.ensure_owner(&store, &saved, &source).await {
            Ok(()) => source.require_progress(saved.reached())?,
            Err(Error::OtherSource(why)) => {
                schema.findings.push(findings::other_source(&source.settings.database, &why));
                "the database is another source's".clone_into(&mut rows.skip_reason);
                entities.clear();
            }
            Err(error) => return Err(error),
        }
        let mut has_moved = false;
        for entity in entities {
            let state = saved.of(&entity.name);
            let entity = &Arc::new(source.catalogue.rekey(state.widen(entity)));
            let is_complete = check_completeness(&mut chunks, entity, &state);
            let is_fit = check_schema(&mut schema, &source, &layouts, entity, &state);
            if !(is_complete && is_fit) {
                rows.notes
                    .push(format!("{} was not compared, having failed a gate above", entity.name));
                continue;
            }
            // Rows above the watermark are not claimed yet.
            let watermark = state.block.filter(|block| Some(*block) < source.progress());
            let blocks = match depth {
                Depth::NoRows => continue,
                Depth::Blocks(blocks) => blocks,
                Depth::AllRows => Blocks { first: None, last: watermark },
            };
            has_moved |= watermark.is_some();
            let source = &source;
            let store = &store;
            let remedy = OnDifference::Report(&mut rows.findings);
            let by = entity.block_field();
            let guard = DeletionGuard::NONE;
            match (Reconciliation { source, store, entity, blocks, by, guard, remedy }).run().await
            {
                Ok(counts) => rows.checked += counts.read + counts.deleted,
                Err(Error::Findings(found)) => {
                    for finding in found {
                        rows.findings.push(finding);
                    }
                }
                Err(error) => return Err(error),
            }
        }

        let subject = format!("The mirror in the database {}", source.settings.database);
        let mut report = Report::new(subject, vec![chunks, schema, rows]);
        report
            .caveats
            .push("Nothing here shows that the source itself agrees with its chain.".to_owned());
        if !left_out.is_empty() {
            let names: Vec<_> = left_out.iter().map(|it| it.entity.as_str()).collect();
            report.caveats.push(format!("Served, but not mirrored: {}.", names.join(", ")));
        }
        if has_moved {
            let moved =
                "The source has moved since the last sync: a difference may be only that recent.";
            report.caveats.push(moved.to_owned());
        }
        Ok(report)
    }
}

fn check_completeness(gate: &mut GateReport, entity: &Entity, state: &EntityState) -> bool {
    let Some(backfill) = state.backfill_for(entity) else {
        gate.findings.push(findings::not_backfilled(entity));
        return false;
    };
    gate.checked += backfill.expected;
    for chunk in backfill.unfinished() {
        gate.findings.push(findings::chunk_unfinished(entity, backfill.blocks(chunk)));
    }
    state.is_complete(entity)
}

fn check_schema(
    gate: &mut GateReport,
    source: &Upstream<'_>,
    layouts: &Layouts,
    entity: &Entity,
    state: &EntityState,
) -> bool {
    let before = gate.findings.count();
    gate.checked += entity.fields.len() as u64 + 1;
    for finding in source.catalogue.drift(entity) {
        gate.findings.push(finding);
    }
    if state.backfill_for(entity).is_some() && !layouts.fit(entity) {
        gate.findings.push(findings::tables_differ(entity));
    }
    let widened = source.catalogue.widen(entity.clone());
    for new in widened.fields.iter().filter(|field| entity.field(&field.name).is_none()) {
        gate.warnings.push(findings::field_new(entity, &new.name));
    }
    gate.findings.count() == before
}
