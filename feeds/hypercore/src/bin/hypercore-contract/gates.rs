//! The contract's gates. None of them writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Context, Result};
use ledgerproof_hypercore::{NodeFiles, Table};
use ledgerproof_report::{Fault, Finding, GateReport, Storage};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use walkdir::WalkDir;

use crate::{
    compile::{Column, Contract, Kind},
    emit,
};

pub(crate) const RELEASED: &str = "released.json";

/// Compares parsed JSON, so white space and the order of keys are no drift.
pub(crate) fn drift(contract: &Contract, folder: &Path) -> GateReport {
    let claim = "the generated schemas say what the .proto files say";
    let mut gate = GateReport::new("hypercore-drift", claim, "schemas");
    let expected = emit::files(contract);
    for (name, json) in &expected {
        gate.checked += 1;
        let bytes = fs::read(folder.join(name)).unwrap_or_default();
        let finding = match serde_json::from_slice(&bytes) {
            Ok(found) => first_difference(json, &found).map(|(place, expected, found)| {
                let finding = Finding::new(Storage::File, name, Fault::Different, "it has drifted");
                finding.column(&place, expected.clone(), found.clone())
            }),
            Err(_) => {
                Some(Finding::new(Storage::File, name, Fault::Missing, "absent, or not JSON"))
            }
        };
        if let Some(finding) = finding {
            gate.findings.push(finding.mended_by("cargo xtask codegen"));
        }
    }
    for entry in WalkDir::new(folder.join("generated")).into_iter().flatten() {
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy();
        if entry.file_type().is_file() && !expected.contains_key(&*name) {
            let finding = Finding::new(Storage::File, &*name, Fault::Phantom, "no table has it");
            gate.findings.push(finding.mended_by(format!("git rm {}", entry.path().display())));
        }
    }
    gate
}

/// The JSON pointer at which two values part, and what each has there.
fn first_difference<'a>(a: &'a Value, b: &'a Value) -> Option<(String, &'a Value, &'a Value)> {
    let under = |step: &dyn ToString, a, b| {
        first_difference(a, b).map(|(place, a, b)| (format!("/{}{place}", step.to_string()), a, b))
    };
    match (a, b) {
        (Value::Object(one), Value::Object(other)) => {
            one.keys().chain(other.keys()).find_map(|key| under(key, &a[key], &b[key]))
        }
        (Value::Array(one), Value::Array(other)) => {
            (0..one.len().max(other.len())).find_map(|at| under(&at, &a[at], &b[at]))
        }
        _ => (a != b).then(|| (String::new(), a, b)),
    }
}

/// What consumers may rely on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Release {
    version: u32,
    /// By path, such as `fills.liquidation.mark_px`.
    columns: BTreeMap<String, ReleasedColumn>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct ReleasedColumn {
    number: String,
    #[serde(rename = "type")]
    kind: String,
}

impl Release {
    pub(crate) fn of(contract: &Contract) -> Self {
        let mut release = Self { version: contract.version, columns: BTreeMap::new() };
        contract.tables.iter().for_each(|table| release.add(&table.name, &table.columns));
        release
    }

    fn add(&mut self, parent: &str, columns: &[Column]) {
        for Column { name, number, kind, .. } in columns {
            let path = format!("{parent}.{name}");
            if let Kind::Struct(fields) | Kind::List(fields) = kind {
                self.add(&path, fields);
            }
            self.columns
                .insert(path, ReleasedColumn { number: number.clone(), kind: kind.name().into() });
        }
    }
}

pub(crate) fn breaking(contract: &Contract, folder: &Path) -> Result<GateReport> {
    let json = fs::read(folder.join(RELEASED)).with_context(|| format!("reading {RELEASED}"))?;
    let released: Release = serde_json::from_slice(&json).context(RELEASED)?;
    let current = Release::of(contract);
    let claim = "no released field is dropped, retyped or renumbered";
    let mut gate = GateReport::new("hypercore-breaking", claim, "fields");
    for (path, was) in &released.columns {
        gate.checked += 1;
        let (fault, message) = match current.columns.get(path) {
            None => (Fault::Missing, "dropped".to_owned()),
            Some(is) if is.kind != was.kind => {
                (Fault::Different, format!("retyped from {} to {}", was.kind, is.kind))
            }
            Some(is) if is.number != was.number => {
                (Fault::Different, format!("renumbered from {} to {}", was.number, is.number))
            }
            Some(_) => continue,
        };
        let finding = Finding::new(Storage::File, path, fault, message);
        gate.findings.push(finding.mended_by("restore the field, and add a new one beside it"));
    }
    let least = released.version + u32::from(current.columns != released.columns);
    if current.version < least && gate.findings.count() == 0 {
        let message = format!("the version must be at least {least}");
        let finding = Finding::new(Storage::File, "envelope.proto", Fault::Different, message);
        gate.findings.push(finding.mended_by("raise (contract_version)"));
    }
    Ok(gate)
}

/// The samples fit with no key left over, and between them fill every column of every event.
pub(crate) fn conformance(samples: &Path) -> Result<GateReport> {
    let files = NodeFiles::find(samples)?;
    let mut gate = files.check();
    "hypercore-conformance".clone_into(&mut gate.name);
    for warning in gate.warnings.kept().to_vec() {
        gate.findings.push(warning);
    }
    for table in [Table::RawBookDiffs, Table::OrderStatuses, Table::Fills] {
        let mut lines = Vec::new();
        files.decode(table, &mut lines)?;
        let mut all = BTreeSet::new();
        let mut filled = BTreeSet::new();
        for row in serde_json::Deserializer::from_slice(&lines).into_iter() {
            note_columns(table.name(), &row?, &mut all, &mut filled);
        }
        for column in all.difference(&filled).filter(|it| *it != "unknown_keys_json") {
            let message = format!("no sample fills {column}");
            let finding = Finding::new(Storage::File, table.name(), Fault::Missing, message);
            gate.findings.push(finding.mended_by("add a line to contract/samples"));
        }
    }
    Ok(gate)
}

/// Notes columns by their own name, so an order's field counts at whichever depth it is filled.
fn note_columns(name: &str, json: &Value, all: &mut BTreeSet<String>, set: &mut BTreeSet<String>) {
    all.insert(name.to_owned());
    match json {
        Value::Null => return,
        Value::Object(fields) => fields.iter().for_each(|(k, v)| note_columns(k, v, all, set)),
        Value::Array(items) => items.iter().for_each(|item| note_columns(name, item, all, set)),
        _ => {}
    }
    set.insert(name.to_owned());
}
