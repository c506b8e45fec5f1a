//! `wasm`: each admitted contract ran audited code while it was active.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
    sync::Mutex,
};

use async_trait::async_trait;
use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq, RangeSet,
    lake::{Evidence, LakeTable},
};
use ledgerproof_report::{Fault, Finding};

use crate::{
    check::{Blames, Check, DueLedgers, GateSpec, Need, lock},
    error::Result,
    observations::Observations,
    pass::{Deriver, PassContext, PassEnd, SoundWindow, SourceDerivation},
    rows::TableRef,
    wasm::{Attestation, CodeHistory, CodeSpan, Exposure, Sighting, Timelines, add_loaded, audit},
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "wasm",
    claim: "Each admitted contract ran audited code, or has a warning.",
    unit: "contracts",
    needs: &[Need::DerivedRows],
    blames: Blames::SourceCode,
    certifies: None,
    guides_repair: false,
    start: |context| {
        let timelines = Timelines::over(context.survey.lake.held.clone());
        Box::new(Wasm { timelines: Mutex::new(timelines), activity: Mutex::default() })
    },
};

/// From a contract's first act to its last, for each run of checked ledgers by its first ledger.
type Activity = BTreeMap<(ContractId, LedgerSeq), LedgerRange>;

struct Wasm {
    timelines: Mutex<Timelines>,
    /// By source.
    activity: Mutex<BTreeMap<String, Activity>>,
}

#[async_trait]
impl Check for Wasm {
    fn due(&self, _: &PassContext) -> DueLedgers {
        DueLedgers::Sources
    }

    fn check_derivation(
        &self,
        _: &PassContext,
        derived: &SourceDerivation,
        seen: &mut Observations,
    ) {
        if has_audit(derived.source) {
            for &(contract, ledger) in &derived.admitted_events {
                self.note_activity(derived.source, contract, ledger);
            }
        }
        seen.compared_source(derived.source.name(), derived.ledgers.into());
        seen.compared_tables([LakeTable::ContractEvents, LakeTable::EntryChanges]);
    }

    fn check_in_order(
        &self,
        context: &PassContext,
        window: &SoundWindow,
        sources: &[Deriver],
        _: &mut Observations,
    ) {
        let mut timelines = lock(&self.timelines);
        timelines.seen.extend(window.sequences().ranges());
        for rows in window.ledgers.iter().map(|ledger| &ledger.rows) {
            let ledger = rows.sequence();
            for sighting in Sighting::all_in(rows, &context.decoder.limits) {
                let is_owner = |source: &&Deriver| {
                    source.checked.contains(ledger)
                        && source
                            .admission(&sighting.contract)
                            .is_some_and(|it| it.contains(ledger))
                };
                for owner in sources.iter().filter(|source| has_audit(source)).filter(is_owner) {
                    self.note_activity(owner, sighting.contract, ledger);
                    timelines.add(sighting);
                }
            }
        }
    }

    /// The pass has seen which contracts acted, and the lake knows of upgrades outside it.
    async fn finish(&self, context: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
        let mut activity = take(&mut *lock(&self.activity));
        let mut timelines = take(&mut *lock(&self.timelines));
        let active: Vec<_> = activity.values().flat_map(contracts).collect();
        add_loaded(&mut timelines, &context.served, &active, &context.decoder.limits).await?;
        if let Some(lake) = context.lake.clone() {
            let workers = context.workers.clone();
            let mut history = CodeHistory::new(lake, workers, context.decoder.limits, timelines);
            history.read(&active, &RangeSet::new()).await?;
            timelines = history.timelines;
        }
        let mut seen = Observations::default();
        seen.set_skip_reason("no contract that needs an audit acted");
        for source in end.derivers.iter().filter(|source| has_audit(source)) {
            let activity = activity.remove(source.name()).unwrap_or_default();
            let active: Vec<_> = activity.iter().map(|(key, ledgers)| (key.0, *ledgers)).collect();
            let spans = audit(&source.projector, &active, &timelines);
            seen.count(contracts(&activity).len());
            seen.warnings.extend(spans.iter().filter_map(warning));
            seen.exposures.push((source.name().to_owned(), Exposure::of(&spans)));
        }
        seen.warnings.sort_by_key(|warning| warning.fault != Fault::Unattested);
        end.add(seen);
        Ok(())
    }
}

impl Wasm {
    fn note_activity(&self, source: &Deriver, contract: ContractId, ledger: LedgerSeq) {
        let Some(run) = source.checked.ranges().rev().find(|run| run.contains(ledger)) else {
            return;
        };
        let now = LedgerRange::single(ledger);
        let mut by_source = lock(&self.activity);
        let activity = by_source.entry(source.name().to_owned()).or_default();
        let active = activity.entry((contract, run.first())).or_insert(now);
        *active = active.hull(now);
    }
}

fn has_audit(source: &Deriver) -> bool {
    !source.projector.audited().is_empty()
}

fn contracts(activity: &Activity) -> BTreeSet<ContractId> {
    activity.keys().map(|(contract, _)| *contract).collect()
}

fn warning(span: &CodeSpan) -> Option<Finding> {
    let (fault, what, mend) = match span.attestation {
        Attestation::Unattested => (
            Fault::Unattested,
            "the contract ran code that no audit lists",
            "review the code, and add its hash to the source's audited hashes",
        ),
        Attestation::Unknown => (
            Fault::Unknown,
            "the stored ledgers do not show which code the contract ran",
            "load a starting state, or ingest back to the contract's creation or last upgrade",
        ),
        Attestation::Attested | Attestation::NotRequired => return None,
    };
    let table = match span.evidence {
        Some(Evidence::Proven | Evidence::Unproven) => LakeTable::ContractEvents,
        Some(Evidence::Uncommitted) | None => LakeTable::EntryChanges,
    };
    let finding = TableRef::from(table)
        .finding(fault, what)
        .in_ledgers(span.ledgers)
        .in_row(format!("contract={}", span.contract))
        .column("code", "audited", span.code_name())
        .mended_by(mend);
    Some(Finding { source: span.source.clone(), ..finding })
}
