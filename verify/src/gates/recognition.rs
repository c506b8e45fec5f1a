//! `recognition`: every event of an admitted contract is understood.

use ledgerproof_core::{lake::LakeTable, project::Unrecognised};

use crate::{
    finding::{Fault, Finding},
    rows::Table,
    tally::quoted,
};

pub(crate) fn finding(source: &str, unknown: &Unrecognised) -> Finding {
    let place = &unknown.place;
    let (table, event) = match place.event_index {
        Some(index) => (LakeTable::ContractEvents, format!(" event_index={index}")),
        None => (LakeTable::Operations, String::new()),
    };
    let of = unknown.contract.map(|contract| format!(" of {contract}")).unwrap_or_default();
    let what = format!("{source} does not understand this{of}, so it gave no row");
    let rebuild = format!("ledgerproof rebuild --source {} --write", quoted(source));
    Table::from(table)
        .at(unknown.ledger, Fault::Unknown, what)
        .of_source(source)
        .in_row(format!("tx_hash={} op_index={}{event}", place.tx_hash, place.op_index))
        .column("shape", "one that the source declares", unknown.why.clone())
        .mended_by(format!("upgrade ledgerproof or declare the shape, then: {rebuild}"))
}
