//! `parity`: a source gets the same input, and gives the same rows, at the tip and from the lake.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    lake::{LakeLedger, LakeTable},
    project::{LedgerInput, Needs, Projector},
    served::{ServedRow, ServedTable},
    table::Record,
};
use ledgerproof_report::{Fault, Finding};

use crate::{
    check::{Blames, Check, DueLedgers, GateSpec, Need, lock},
    error::Result,
    observations::Observations,
    pass::{Deriver, PassContext, PassEnd, SoundWindow, SourceDerivation},
    remedy::Remedy,
    rows::TableRef,
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "parity",
    claim: "The live and lake paths give the same input and rows.",
    unit: "ledgers",
    needs: &[Need::DerivedRows],
    blames: Blames::SourceRows,
    certifies: None,
    guides_repair: true,
    start: |_| Box::<Parity>::default(),
};

const LIVE_PATH: &str = "the live path";

#[derive(Default)]
struct Parity {
    /// By window, the lake path's inputs, from when they are read until every source has had them.
    from_lake: Mutex<BTreeMap<LedgerRange, Arc<[LedgerInput]>>>,
}

#[async_trait]
impl Check for Parity {
    fn due(&self, context: &PassContext) -> DueLedgers {
        DueLedgers::Lake(if has_two_paths(context) {
            context.work_in_lake()
        } else {
            RangeSet::new()
        })
    }

    async fn check_window(
        &self,
        context: &PassContext,
        window: &Arc<SoundWindow>,
        seen: &mut Observations,
    ) -> Result<()> {
        if !has_two_paths(context) || lake_ledgers(window).next().is_none() {
            return Ok(());
        }
        let read = context.lake_reader().read(window.range).await?;
        let needs = context.source_needs;
        let live = Arc::clone(window);
        let compare = move || compare_inputs(&live, read.inputs(needs), needs);
        let (equal, findings) = context.workers.run(compare).await?;
        seen.fail(&Remedy::RefillLake, findings);
        lock(&self.from_lake).insert(window.range, equal.into());
        lake_ledgers(window).for_each(|ledger| seen.compared_ledger(ledger.sequence()));
        seen.compared_tables(LakeTable::CHILDREN);
        Ok(())
    }

    fn check_derivation(&self, _: &PassContext, live: &SourceDerivation, seen: &mut Observations) {
        let Deriver { projector, registry, .. } = live.source;
        // No stored row is wrong, so no repair helps.
        let remedy = Remedy::manual("none: report it, since it is a fault in ledgerproof");
        seen.fail(&remedy, check_writer(projector, &live.projection.rows));
        seen.compared_source(projector.name(), live.ledgers.into());

        let of_window = lock(&self.from_lake).get(&live.window).cloned().unwrap_or_default();
        let inputs = live.select(&of_window);
        if inputs.len() as u64 == live.ledgers.len() {
            let from_lake = projector.project(inputs, registry);
            seen.fail(&remedy, compare_rows(&live.projection.rows, &from_lake.rows));
        }
    }

    fn check_in_order(
        &self,
        _: &PassContext,
        window: &SoundWindow,
        _: &[Deriver],
        _: &mut Observations,
    ) {
        lock(&self.from_lake).remove(&window.range);
    }

    async fn finish(&self, context: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
        let survey = &context.survey;
        let mut seen = Observations::default();
        if context.lake.is_none() {
            seen.set_skip_reason("there is no lake, and so no second path");
        }
        let advice = "upgrade ledgerproof, or turn the source off with `ingest --disable-source`";
        for (name, _) in survey.served.enabled() {
            if survey.source(name).is_none() && !survey.served.is_superseded(name) {
                seen.fail(&Remedy::manual(advice), [no_decoder(name)]);
            }
        }
        end.add(seen);
        Ok(())
    }
}

fn has_two_paths(context: &PassContext) -> bool {
    context.lake.is_some() && context.source_needs != Needs::NOTHING
}

fn lake_ledgers(window: &SoundWindow) -> impl Iterator<Item = &LakeLedger> {
    window.ledgers.iter().filter(|ledger| ledger.is_from_lake).map(|ledger| &ledger.rows)
}

/// Returns the lake path's inputs that equal the live path's, and findings for the others. Two
/// unmerged rows of one key that are not copies can cause those, so a refill may mend them.
fn compare_inputs(
    window: &SoundWindow,
    from_lake: Vec<LedgerInput>,
    needs: Needs,
) -> (Vec<LedgerInput>, Vec<Finding>) {
    let mut from_lake: BTreeMap<_, _> =
        from_lake.into_iter().map(|it| (it.link().ledger, it)).collect();
    let mut equal = Vec::new();
    let mut findings = Vec::new();
    for ledger in lake_ledgers(window) {
        let live = LedgerInput::of(ledger, needs);
        match from_lake.remove(&ledger.sequence()) {
            Some(read) if read == live => equal.push(read),
            Some(read) => findings.extend(differences(&live, &read)),
            None => findings.push(unequal(ledger.sequence(), Fault::Missing, "no input for it")),
        }
    }
    (equal, findings)
}

fn differences(live: &LedgerInput, read: &LedgerInput) -> Vec<Finding> {
    let tables = [LakeTable::Operations, LakeTable::ContractEvents, LakeTable::EntryChanges];
    let [operations, events, changes] = tables.map(TableRef::from);
    let findings = [
        operations.compare_rows(live.operations(), read.operations(), LIVE_PATH),
        events.compare_rows(live.events(), read.events(), LIVE_PATH),
        changes.compare_rows(live.changes(), read.changes(), LIVE_PATH),
    ];
    let mut findings = findings.concat();
    if findings.is_empty() {
        findings.push(unequal(live.link().ledger, Fault::Different, "other transactions"));
    }
    findings
}

fn unequal(ledger: LedgerSeq, fault: Fault, what: &str) -> Finding {
    let message = format!("the ledger is sound, but the lake path gives {what}");
    TableRef::from(LakeTable::Transactions).at(ledger, fault, message)
}

fn compare_rows(live: &[ServedRow], from_lake: &[ServedRow]) -> Vec<Finding> {
    if live == from_lake {
        return Vec::new();
    }
    let compare = |&table: &ServedTable| {
        let records = |rows: &[ServedRow]| -> Vec<Record> {
            rows.iter().filter(|row| row.table() == table).map(ServedRow::record).collect()
        };
        TableRef::from(table).compare(&records(live), &records(from_lake), LIVE_PATH)
    };
    ServedTable::ALL.iter().flat_map(compare).collect()
}

/// A source writes under its own name and to its own tables, so no row has a second writer.
fn check_writer(projector: &Projector, rows: &[ServedRow]) -> Option<Finding> {
    let is_foreign = |row: &&ServedRow| {
        row.origin.source != *projector.name() || !projector.tables().contains(&row.table())
    };
    let row = rows.iter().find(is_foreign)?;
    let what = format!("{} writes a row that is not its own to write", projector.name());
    Some(TableRef::from(row.table()).about(&row.record(), Fault::Phantom, what))
}

fn no_decoder(source: &str) -> Finding {
    let what = "the source is enabled, and this release has no decoder for it under its settings";
    TableRef::SOURCES.finding(Fault::Unknown, what).of_source(source)
}
