//! One window's served rows against those that were derived for it.

use std::collections::BTreeSet;

use ledgerproof_core::{
    LedgerRange, RangeSet,
    table::{Json, Record, Row},
};
use ledgerproof_report::{Fault, Finding};

use crate::{
    observations::Observations,
    pass::{DerivedRows, ServedWindow, Survey},
    remedy::{Remedy, ServedPart},
    rows::TableRef,
    skipped::SkipReason,
};

pub(super) fn check(survey: &Survey, window: &ServedWindow, seen: &mut Observations) {
    compare_links(survey, window, seen);
    let incomparable = window.incomparable();
    let nothing = DerivedRows::default();
    let derived_by = |source: &str| window.expected.sources.get(source).unwrap_or(&nothing);
    for (table, rows) in &window.stored.rows {
        for (source, stored) in window.by_source(rows) {
            let derived = derived_by(source);
            let comparison = TableComparison {
                table: (*table).into(),
                compared: derived.ledgers.difference(&incomparable),
                written: survey.written_by(source),
            };
            let findings = comparison.run(derived.rows.get(table), &stored, seen);
            seen.fail(&Remedy::Rederive(ServedPart::Rows(*table)), findings);
        }
    }
    for (table, rows) in &window.stored.annotations {
        for (source, stored) in window.by_source(rows) {
            let derived = derived_by(source);
            let unannotated = survey.unannotated.get(source).cloned().unwrap_or_default();
            let comparison = TableComparison {
                table: (*table).into(),
                compared: derived.ledgers.difference(&incomparable).difference(&unannotated),
                written: survey.written_by(source),
            };
            let findings = comparison.run(derived.annotations.get(table), &stored, seen);
            seen.fail(&Remedy::Rederive(ServedPart::Annotations), findings);
        }
    }
    for source in &survey.sources {
        let derived = derived_by(source.name());
        let fuller = source.fresh.within(window.expected.range).intersection(&window.fuller);
        if !fuller.is_empty() {
            seen.skipped.push((SkipReason::PoorerExport, fuller));
        }
        seen.compared_source(source.name(), derived.ledgers.difference(&incomparable));
        compare_assets(derived, window, &incomparable, seen);
    }
}

fn compare_links(survey: &Survey, window: &ServedWindow, seen: &mut Observations) {
    let ServedWindow { expected, stored, .. } = window;
    let rederive = Remedy::Rederive(ServedPart::Links);
    let due = survey.served_ledgers().within(expected.range);
    for ledger in due.ledgers().chain(stored.links.keys().copied()).collect::<BTreeSet<_>>() {
        let found = stored.links.get(&ledger);
        let Some(mut link) = expected.links.get(&ledger).copied() else {
            if found.is_none() {
                let what = "a covered ledger has no row";
                seen.fail(&rederive, [TableRef::LINKS.at(ledger, Fault::Missing, what)]);
            }
            continue;
        };
        seen.count(1);
        seen.compared_tables([TableRef::LINKS]);
        if window.fuller.contains(ledger) {
            link.has_classic_events |= found.is_some_and(|it| it.get("has_classic_events") == true);
        }
        let link = link.record();
        match found {
            Some(found) if window.conflicting.contains(ledger) => {
                let what = "the lake and the served tier hold different ledgers of this number";
                let finding = TableRef::LINKS.at(ledger, Fault::Disputed, what);
                let finding =
                    finding.column("hash", link.get("hash").clone(), found.get("hash").clone());
                seen.fail(&Remedy::ConsultBucket, [finding]);
            }
            _ => {
                seen.fail(
                    &rederive,
                    TableRef::LINKS.compare([&link], found, "the ledger's header"),
                );
            }
        }
    }
}

/// Of one source's rows in one table.
struct TableComparison {
    table: TableRef,
    compared: RangeSet,
    /// A row outside these ledgers is a phantom. One inside them and outside `compared` is ignored.
    written: RangeSet,
}

impl TableComparison {
    fn run(
        &self,
        derived: Option<&Vec<Record>>,
        stored: &[&Record],
        seen: &mut Observations,
    ) -> Vec<Finding> {
        let is_in = |row: &Record, set: &RangeSet| row.ledger().is_some_and(|it| set.contains(it));
        let expected: Vec<_> =
            derived.into_iter().flatten().filter(|row| is_in(row, &self.compared)).collect();
        let is_judged = |row: &&Record| is_in(row, &self.compared) || !is_in(row, &self.written);
        let found: Vec<_> = stored.iter().copied().filter(is_judged).collect();
        seen.count(expected.len().max(found.len()));
        if !self.compared.is_empty() {
            seen.compared_tables([self.table]);
        }
        if expected == found {
            return Vec::new();
        }
        self.table.compare(expected, found, "a fresh derivation")
    }
}

fn compare_assets(
    derived: &DerivedRows,
    window: &ServedWindow,
    incomparable: &RangeSet,
    seen: &mut Observations,
) {
    for (key, name) in &derived.assets {
        let key = key.to_string();
        let name = name.to_string();
        let found = window.stored.asset_names.get(&key);
        let (fault, what) = match found {
            Some(found) if *found == name => continue,
            Some(_) => (Fault::Different, "the name does not derive the asset's key"),
            None => (Fault::Missing, "an asset that the rows name is not in the dictionary"),
        };
        let names_it = |row: &&Record| row.fields().any(|(_, value)| value.as_str() == Some(&key));
        let uses = derived.rows.values().flatten().filter(names_it).filter_map(Record::ledger);
        let first_use = uses.min().or(derived.ledgers.span().map(LedgerRange::first));
        if let Some(ledger) = first_use.filter(|ledger| !incomparable.contains(*ledger)) {
            let finding = TableRef::ASSETS
                .at(ledger, fault, what)
                .in_row(format!("asset={key}"))
                .column("name", name.clone(), found.cloned().map_or(Json::Null, Json::from));
            seen.fail(&Remedy::SetAssetName { key, name: Some(name) }, [finding]);
        }
    }
}
