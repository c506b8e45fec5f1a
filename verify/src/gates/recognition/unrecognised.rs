//! The finding for an event or a call that gave no row.

use ledgerproof_core::{Limits, draft::Misfit, lake::LakeTable, project::Unrecognised};
use ledgerproof_report::{Fault, Finding, as_text, excerpt};

use crate::{
    pass::SourceDerivation,
    remedy::{Remedy, shell_quote},
    rows::TableRef,
};

pub(super) fn defect(
    derived: &SourceDerivation,
    unknown: &Unrecognised,
    limits: &Limits,
) -> (Remedy, Finding) {
    let source = derived.source.name();
    let place = unknown.place;
    let (table, event) = match place.event_index {
        Some(index) => (LakeTable::ContractEvents, format!(" event_index={index}")),
        None => (LakeTable::Operations, String::new()),
    };
    let of = unknown.contract.map(|contract| format!(" of {contract}")).unwrap_or_default();
    let what = format!("{source} does not understand this{of}, so it gave no row");
    let mut finding = TableRef::from(table)
        .at(unknown.ledger, Fault::Unknown, what)
        .of_source(source)
        .in_row(format!("tx_hash={} op_index={}{event}", place.tx_hash, place.op_index));

    let event = derived.event(unknown.ledger, place);
    let misfit =
        event.and_then(|(role, it)| Misfit::of(&derived.source.projector, &role, it, limits));
    if misfit.as_ref().is_none_or(|it| it.nearest.is_none()) {
        finding = finding.column("shape", "one that the source declares", unknown.why.clone());
    }
    if let Some(misfit) = misfit {
        finding = explain(finding, source, misfit);
    }
    let first_step = match finding.settings {
        Some(_) => "add these lines to the end of the settings file",
        None => "upgrade ledgerproof or declare the shape",
    };
    let rebuild = format!("ledgerproof rebuild --source {} --write", shell_quote(source));
    (Remedy::Manual(format!("{first_step}, then: {rebuild}")), finding)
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
