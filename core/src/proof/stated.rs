//! Holds the rows that a file states to those that its bytes give.

use std::collections::BTreeMap;

use super::{CheckedRow, Proof, ProofError, UnsupportedRow, rows::Derived};
use crate::{
    Timestamp,
    served::ServedTable,
    table::{Json, Kind, Verbatim},
};

impl Proof {
    /// The derived rows, each marked if the file states it, and the stated rows that do not follow.
    /// Another release may derive more rows or columns, so the file need not state them all.
    pub(super) fn compare(
        &self,
        derived: Derived,
    ) -> Result<(Vec<CheckedRow>, Vec<UnsupportedRow>), ProofError> {
        let Derived { mut rows, without_export, versions, .. } = derived;
        let always_shown = rows.len();
        rows.extend(without_export);
        let index: BTreeMap<_, _> =
            rows.iter().enumerate().map(|(at, row)| (row.key(), at)).collect();
        let mut unsupported = Vec::new();
        for (&table, stated) in &self.rows {
            for Verbatim(stated) in stated {
                let text = |column: &str| stated[column].as_str().map(str::to_owned);
                let (source, id) = text("source").zip(text("id")).ok_or_else(|| {
                    ProofError::Malformed(format!("a row of {table} has no source and id"))
                })?;
                let found = index.get(&(table, source.clone(), id.clone()));
                let other_version = self.other_version(&source, &versions);
                let is_read_now = |&table| index.contains_key(&(table, source.clone(), id.clone()));
                let outdated = self.is_unfit_event(table, &source, stated)
                    && ServedTable::ALL.iter().any(is_read_now);
                let difference = match found.and_then(|at| rows.get_mut(*at)) {
                    None => Some("the transaction gives no such row".to_owned()),
                    Some(row) if row.stated => Some("it is stated twice".to_owned()),
                    Some(row) => {
                        let difference = first_difference(row, stated);
                        row.stated = difference.is_none();
                        difference
                    }
                };
                if let Some(difference) = difference {
                    let why = difference + &other_version.map(version_note).unwrap_or_default();
                    unsupported.push(UnsupportedRow { table, source, id, why, outdated });
                }
            }
        }
        let stated_only = rows.split_off(always_shown);
        rows.extend(stated_only.into_iter().filter(|row| row.stated));
        rows.sort_by(CheckedRow::order);
        Ok((rows, unsupported))
    }

    /// Version 1 of `sep41` kept a token event with further topics as unfit. No other row that a
    /// release gave has been withdrawn, and a file can state any version, so no other is tolerated.
    fn is_unfit_event(&self, table: ServedTable, source: &str, stated: &Json) -> bool {
        (table, source, self.versions.get(source))
            == (ServedTable::ProtocolEvents, "sep41", Some(&1))
            && stated["kind"].as_str().is_some_and(|kind| kind.starts_with("unfit_"))
    }

    /// The source's version in the file and in this release, if they differ.
    fn other_version(&self, source: &str, ours: &BTreeMap<String, u32>) -> Option<(u32, u32)> {
        let theirs = *self.versions.get(source)?;
        let ours = *ours.get(source)?;
        (theirs != ours).then_some((theirs, ours))
    }
}

fn version_note((theirs, ours): (u32, u32)) -> String {
    format!(
        ". The file says that version {theirs} of the source made it, and this release has version \
         {ours}: prove the transaction again"
    )
}

fn first_difference(derived: &CheckedRow, stated: &Json) -> Option<String> {
    stated.as_object()?.iter().find_map(|(name, stated)| {
        let Some((_, found)) = derived.row.fields().find(|(column, _)| column == name) else {
            return Some(format!("there is no column {name}"));
        };
        let is_same = found == stated || is_same_time(derived.table, name, found, stated);
        (!is_same).then(|| format!("{name} is {found}, not {stated}"))
    })
}

/// Some tools spell a time another way when they save JSON.
fn is_same_time(table: ServedTable, name: &str, found: &Json, stated: &Json) -> bool {
    let time = |value: &Json| value.as_str()?.parse::<Timestamp>().ok();
    table.columns().iter().any(|column| column.name == name && column.kind == Kind::Time)
        && time(stated).is_some_and(|stated| Some(stated) == time(found))
}
