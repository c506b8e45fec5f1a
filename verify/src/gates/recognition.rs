//! `recognition`: every event of an admitted contract is understood.

use std::{collections::BTreeMap, sync::Mutex};

use async_trait::async_trait;
use ledgerproof_core::{
    ContractId, LedgerSeq, Limits,
    draft::Misfit,
    lake::LakeTable,
    project::{DeclaredEvent, Lookalike, Unrecognised},
    served::Fact,
    text::counted,
};
use ledgerproof_report::{Fault, Finding, as_text, excerpt};

use crate::{
    check::{Blames, Check, DueLedgers, GateSpec, Need, lock},
    error::Result,
    observations::Observations,
    pass::{PassContext, PassEnd, SourceDerivation},
    remedy::{Remedy, shell_quote},
    rows::TableRef,
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "recognition",
    claim: "Every event of an admitted contract is understood.",
    unit: "events",
    needs: &[Need::DerivedRows],
    blames: Blames::SourceRows,
    certifies: None,
    guides_repair: false,
    start: |_| Box::<Recognition>::default(),
};

/// Anyone can deploy look-alikes, so only so many are remembered for a source.
const MAX_LOOKALIKES: usize = 1_000;
/// A contract can emit any number of different topics.
const MAX_UNDECLARED_KINDS: usize = 100;

#[derive(Default)]
struct Recognition {
    /// By source, the contracts that emit its events and are not admitted.
    lookalikes: Mutex<BTreeMap<String, BTreeMap<ContractId, Lookalike>>>,
    /// By declared source and kind.
    undeclared: Mutex<BTreeMap<String, BTreeMap<String, Undeclared>>>,
}

/// Events that have rows, and no view.
struct Undeclared {
    events: u64,
    first: LedgerSeq,
    addition: Option<DeclaredEvent>,
}

#[async_trait]
impl Check for Recognition {
    fn due(&self, _: &PassContext) -> DueLedgers {
        DueLedgers::Sources
    }

    fn check_derivation(
        &self,
        context: &PassContext,
        derived: &SourceDerivation,
        seen: &mut Observations,
    ) {
        let source = derived.source.name();
        let limits = &context.decoder.limits;
        for event in &derived.projection.unrecognised {
            let misfit = derived.misfit(event.ledger, event.place, limits);
            let finding = unrecognised(source, event, misfit);
            let rebuild = format!("ledgerproof rebuild --source {} --write", shell_quote(source));
            let advice = if finding.settings.is_some() {
                format!("add these lines to the end of the settings file, then: {rebuild}")
            } else {
                format!("upgrade ledgerproof or declare the shape, then: {rebuild}")
            };
            seen.fail(&Remedy::Manual(advice), [finding]);
        }
        if derived.source.projector.is_declared() {
            self.note_undeclared(derived, limits);
        }
        seen.count(derived.admitted_events.len());
        seen.compared_source(source, derived.ledgers.into());
        seen.compared_tables([LakeTable::ContractEvents, LakeTable::Operations]);

        let mut lookalikes = lock(&self.lookalikes);
        let known = lookalikes.entry(source.to_owned()).or_default();
        for (contract, lookalike) in &derived.projection.lookalikes {
            if let Some(known) = known.get_mut(contract) {
                known.merge(lookalike.clone());
            } else if known.len() < MAX_LOOKALIKES {
                known.insert(*contract, lookalike.clone());
            }
        }
    }

    async fn finish(&self, _: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
        let mut seen = Observations::default();
        seen.set_skip_reason("no admitted contract emitted an event");
        for (source, kinds) in lock(&self.undeclared).iter() {
            seen.notes.extend(kinds.iter().map(|(kind, it)| it.note(source, kind)));
        }
        for (source, lookalikes) in lock(&self.lookalikes).iter() {
            for (contract, lookalike) in lookalikes {
                let kinds: Vec<_> = lookalike.kinds.iter().map(String::as_str).collect();
                seen.notes.push(format!(
                    "{contract} looks like {source} and is not admitted: {} ({}) from ledger {}",
                    counted(lookalike.events, "event"),
                    kinds.join(", "),
                    lookalike.ledger,
                ));
            }
        }
        end.add(seen);
        Ok(())
    }
}

impl Recognition {
    fn note_undeclared(&self, derived: &SourceDerivation, limits: &Limits) {
        let views = derived.source.projector.views();
        let mut undeclared = lock(&self.undeclared);
        let kinds = undeclared.entry(derived.source.name().to_owned()).or_default();
        for row in &derived.projection.rows {
            let (Fact::ProtocolEvent(event), Some(place)) = (&row.fact, row.place) else {
                continue;
            };
            if let Some(known) = kinds.get_mut(&*event.kind) {
                known.events += 1;
            } else if kinds.len() < MAX_UNDECLARED_KINDS
                && views.iter().all(|view| view.kind != *event.kind)
            {
                let first = row.origin.ledger;
                let addition = derived.misfit(first, place, limits).and_then(|it| it.addition);
                kinds.insert(event.kind.to_string(), Undeclared { events: 1, first, addition });
            }
        }
    }
}

impl Undeclared {
    fn note(&self, source: &str, kind: &str) -> String {
        let addition = self.addition.as_ref().map(|event| {
            let keys: Vec<_> = event.keys().collect();
            format!("; add [[sources.{source}.events]] with {}", keys.join(", "))
        });
        format!(
            "{source} has no view for {} of the kind {kind:?}, from ledger {}{}",
            counted(self.events, "event"),
            self.first,
            addition.unwrap_or_default(),
        )
    }
}

fn unrecognised(source: &str, unknown: &Unrecognised, misfit: Option<Misfit>) -> Finding {
    let place = &unknown.place;
    let (table, event) = match place.event_index {
        Some(index) => (LakeTable::ContractEvents, format!(" event_index={index}")),
        None => (LakeTable::Operations, String::new()),
    };
    let of = unknown.contract.map(|contract| format!(" of {contract}")).unwrap_or_default();
    let what = format!("{source} does not understand this{of}, so it gave no row");
    let finding = TableRef::from(table)
        .at(unknown.ledger, Fault::Unknown, what)
        .of_source(source)
        .in_row(format!("tx_hash={} op_index={}{event}", place.tx_hash, place.op_index))
        .column("shape", "one that the source declares", unknown.why.clone());
    misfit.into_iter().fold(finding, |finding, misfit| explain(finding, source, misfit))
}

/// Sets the nearest pattern beside the event, and says where they part.
fn explain(mut finding: Finding, source: &str, misfit: Misfit) -> Finding {
    let Misfit { topics, body, nearest, addition } = misfit;
    finding.settings = addition.map(|event| event.to_toml(source));
    for (column, value) in [("topics", topics), ("body", body)] {
        finding.found.insert(column.to_owned(), excerpt(value, 0));
    }
    let Some((shape, differences)) = nearest else { return finding };
    for (column, pattern) in [("topics", shape.topics), ("body", shape.body)] {
        finding.expected.insert(column.to_owned(), pattern.into());
    }
    let differences: Vec<_> = differences.iter().map(ToString::to_string).collect();
    let differences = as_text(&excerpt(differences.join("; ").into(), 0));
    finding.message.extend([". The nearest pattern is ", &shape.kind, ": ", &differences]);
    finding
}
