//! The last stage of a window: `reconcile` and `timestamps`, over the stored served rows.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet, Timestamp,
    lake::Link,
    served::{AnnotationTable, ServedTable},
    table::{Json, Record, Row},
};
use ledgerproof_ingest::served::Export;

use super::{Pass, derive::Derived, survey::unpruned};
use crate::{
    Fault, Finding, Gate,
    error::Result,
    gates::timestamps,
    rows::Table,
    tally::{Seen, Subject},
    unchecked::SkipReason,
};

const ORIGIN: &str = "a fresh derivation";

/// What a window of the served tier should hold.
pub(super) struct Expected {
    pub(super) range: LedgerRange,
    /// Of the sound ledgers, each with whether the bucket confirmed it.
    pub(super) links: BTreeMap<LedgerSeq, (Link, bool)>,
    pub(super) sources: BTreeMap<String, Derived>,
}

/// What it holds, at one moment.
#[derive(Default)]
pub(super) struct Stored {
    pub(super) links: BTreeMap<LedgerSeq, Record>,
    pub(super) rows: Vec<(ServedTable, Vec<Record>)>,
    annotations: Vec<(AnnotationTable, Vec<Record>)>,
    asset_names: BTreeMap<String, String>,
}

impl Pass {
    /// Ingest and rebuilds may be writing, so findings must show up twice, in ledgers that have
    /// not been written since the survey.
    pub(super) async fn check_served(
        self: &Arc<Self>,
        expected: Expected,
    ) -> Result<(Seen, Stored)> {
        let expected = Arc::new(expected);
        let (first, stored) = self.check_served_once(&expected).await?;
        if first.findings.is_empty() {
            return Ok((first, stored));
        }
        let (mut second, stored) = self.check_served_once(&expected).await?;
        second.keep_persistent(&first);
        self.drop_moved(&mut second).await?;
        Ok((second, stored))
    }

    async fn check_served_once(
        self: &Arc<Self>,
        expected: &Arc<Expected>,
    ) -> Result<(Seen, Stored)> {
        let stored = self.read_served(expected).await?;
        let (pass, expected) = (Arc::clone(self), Arc::clone(expected));
        Ok(self.workers.run(move || (pass.compare(&expected, &stored), stored)).await?)
    }

    async fn read_served(&self, expected: &Expected) -> Result<Stored> {
        let mut stored = Stored::default();
        let mut snapshot = self.served.store().snapshot().await?;
        if let Some(range) = expected.range.intersection(unpruned(&self.survey.served)) {
            let links = snapshot.links(range).await?.into_iter();
            stored.links = links.filter_map(|link| Some((link.ledger()?, link))).collect();
        }
        for &table in ServedTable::ALL {
            let rows = match expected.range.intersection(self.survey.served.facts.kept(table)) {
                Some(range) => snapshot.rows(table, range).await?,
                None => Vec::new(),
            };
            stored.rows.push((table, rows));
        }
        snapshot.commit().await?;
        for &table in AnnotationTable::ALL {
            let annotations = self.served.audit()?.annotations(table, expected.range).await?;
            stored.annotations.push((table, annotations));
        }
        let keys = expected.sources.values().flat_map(|derived| derived.assets.keys());
        let keys: Vec<_> = keys.map(ToString::to_string).collect();
        if !keys.is_empty() {
            stored.asset_names = self.served.audit()?.asset_names(&keys).await?;
        }
        Ok(stored)
    }

    fn compare(&self, expected: &Expected, stored: &Stored) -> Seen {
        let mut seen = Seen::default();
        let fuller = from_fuller_export(expected, stored);
        let disputed = self.compare_links(expected, stored, &fuller, &mut seen).union(&fuller);
        let closed = close_times(expected, stored, &disputed);
        let nothing = Derived::default();
        for (table, rows) in &stored.rows {
            for (source, rows) in by_source(expected, rows) {
                let derived = expected.sources.get(source).unwrap_or(&nothing);
                let compared = derived.ledgers.difference(&disputed);
                let sides = (derived.rows.get(table), &*rows);
                self.compare_rows((*table).into(), source, sides, &compared, &mut seen);
                self.check_times(*table, source, &rows, &closed, &mut seen);
            }
            seen.read_tables(Gate::Timestamps, [*table]);
        }
        for (table, rows) in &stored.annotations {
            for (source, rows) in by_source(expected, rows) {
                let derived = expected.sources.get(source).unwrap_or(&nothing);
                let unannotated = self.survey.unannotated.get(source).cloned().unwrap_or_default();
                let compared = derived.ledgers.difference(&disputed).difference(&unannotated);
                let sides = (derived.annotations.get(table), &*rows);
                self.compare_rows((*table).into(), source, sides, &compared, &mut seen);
            }
        }
        let sound: RangeSet = expected.links.keys().copied().collect();
        for source in &self.survey.sources {
            let fresh = source.fresh.within(expected.range);
            let derived = expected.sources.get(source.name()).unwrap_or(&nothing);
            let compared = derived.ledgers.difference(&disputed);
            let unseen = fresh.intersection(&fuller);
            seen.passed_over.extend((!unseen.is_empty()).then_some((
                Gate::Reconcile,
                SkipReason::PoorerExport,
                unseen,
            )));
            let subject = Subject::Source(source.name().into());
            seen.checked.push((Gate::Reconcile, subject.clone(), compared));
            seen.checked.push((Gate::Timestamps, subject, fresh.intersection(&sound)));
            seen.find(Gate::Reconcile, compare_assets(derived, &stored.asset_names, &disputed));
        }
        seen
    }

    /// Returns the ledgers of which the two stores hold different ones, with no bucket to decide.
    fn compare_links(
        &self,
        expected: &Expected,
        stored: &Stored,
        fuller: &RangeSet,
        seen: &mut Seen,
    ) -> RangeSet {
        let mut disputed = RangeSet::new();
        let due = self.survey.served_ledgers().within(expected.range);
        for ledger in due.ledgers().chain(stored.links.keys().copied()).collect::<BTreeSet<_>>() {
            let found = stored.links.get(&ledger);
            let Some((link, is_confirmed)) = expected.links.get(&ledger) else {
                let missing =
                    || Table::LINKS.at(ledger, Fault::Missing, "a covered ledger has no row");
                seen.find(Gate::Reconcile, found.is_none().then(missing));
                continue;
            };
            seen.count(Gate::Reconcile, 1);
            seen.read_tables(Gate::Reconcile, [Table::LINKS]);
            let mut link = *link;
            if let Some(found) = found.filter(|_| fuller.contains(ledger)) {
                link.has_classic_events |= found.get("has_classic_events") == true;
            }
            let link = link.record();
            let other = found.map(|it| it.get("hash")).filter(|hash| *hash != link.get("hash"));
            if let Some(other) = other.filter(|_| !is_confirmed) {
                let what = "the lake and the served tier hold different ledgers of this number";
                let finding = Table::LINKS.at(ledger, Fault::Disputed, what);
                seen.find(
                    Gate::Reconcile,
                    [finding.column("hash", link.get("hash").clone(), other.clone())],
                );
                disputed.insert(LedgerRange::single(ledger));
            } else {
                seen.find(
                    Gate::Reconcile,
                    Table::LINKS.compare([&link], found, "the ledger's header"),
                );
            }
        }
        disputed
    }

    /// Rows in ledgers that were written and cannot be derived now are left alone.
    fn compare_rows(
        &self,
        table: Table,
        source: &str,
        (derived, rows): (Option<&Vec<Record>>, &[&Record]),
        compared: &RangeSet,
        seen: &mut Seen,
    ) {
        let written = self.survey.written_by(source);
        let is_in = |row: &Record, set: &RangeSet| row.ledger().is_some_and(|it| set.contains(it));
        let expected: Vec<_> =
            derived.into_iter().flatten().filter(|row| is_in(row, compared)).collect();
        let found =
            rows.iter().copied().filter(|row| is_in(row, compared) || !is_in(row, &written));
        let found: Vec<_> = found.collect();
        seen.count(Gate::Reconcile, expected.len().max(found.len()));
        seen.read_tables(Gate::Reconcile, (!compared.is_empty()).then_some(table));
        if expected != found {
            seen.find(Gate::Reconcile, table.compare(expected, found, ORIGIN));
        }
    }

    fn check_times(
        &self,
        table: ServedTable,
        source: &str,
        rows: &[&Record],
        closed: &BTreeMap<LedgerSeq, Timestamp>,
        seen: &mut Seen,
    ) {
        let Some(source) = self.survey.sources.iter().find(|it| it.name() == source) else {
            return;
        };
        let is_fresh = |row: &&Record| row.ledger().is_some_and(|it| source.fresh.contains(it));
        let rows: Vec<_> = rows.iter().copied().filter(is_fresh).collect();
        seen.count(Gate::Timestamps, rows.len());
        seen.find(
            Gate::Timestamps,
            timestamps::check(table, &rows, closed, source.projector.time_rule()),
        );
    }
}

/// With an entry for each source that was derived, so that one with no rows is compared too.
fn by_source<'a>(expected: &'a Expected, rows: &'a [Record]) -> BTreeMap<&'a str, Vec<&'a Record>> {
    let mut by_source: BTreeMap<_, Vec<_>> =
        expected.sources.keys().map(|name| (name.as_str(), Vec::new())).collect();
    for row in rows {
        by_source.entry(row.text("source").unwrap_or_default()).or_default().push(row);
    }
    by_source
}

/// The ledgers whose stored rows have something that the export at hand leaves out, so that it
/// cannot speak for them.
fn from_fuller_export(expected: &Expected, stored: &Stored) -> RangeSet {
    let derived = expected.sources.values().flat_map(|derived| derived.rows.values().flatten());
    let export = Export::new(expected.links.values().map(|(link, _)| *link), derived);
    let by_rows = stored.rows.iter().map(|(table, rows)| export.fuller_rows(*table, rows));
    by_rows.fold(export.fuller_links(stored.links.values()), |all, more| all.union(&more))
}

/// By the header where there is one, and else by the served tier's own `ledgers`.
fn close_times(
    expected: &Expected,
    stored: &Stored,
    disputed: &RangeSet,
) -> BTreeMap<LedgerSeq, Timestamp> {
    let own = stored.links.iter();
    let own =
        own.filter_map(|(ledger, link)| Some((*ledger, timestamps::time(link, "closed_at")?)));
    let proven = expected.links.iter().filter(|(ledger, _)| !disputed.contains(**ledger));
    own.chain(proven.map(|(ledger, (link, _))| (*ledger, link.closed_at))).collect()
}

fn compare_assets(
    derived: &Derived,
    stored: &BTreeMap<String, String>,
    disputed: &RangeSet,
) -> Vec<Finding> {
    let compare = |(key, name): (String, String)| {
        let (fault, what) = match stored.get(&key) {
            Some(found) if *found == name => return None,
            Some(_) => (Fault::Different, "the name does not derive the asset's key"),
            None => (Fault::Missing, "an asset that the rows name is not in the dictionary"),
        };
        let names_it = |row: &&Record| row.fields().any(|(_, value)| value.as_str() == Some(&key));
        let uses = derived.rows.values().flatten().filter(names_it).filter_map(Record::ledger);
        let ledger = uses.min().or(derived.ledgers.span().map(LedgerRange::first))?;
        let found = stored.get(&key).cloned().map_or(Json::Null, Json::from);
        let finding = Table::ASSETS.at(ledger, fault, what).in_row(format!("asset={key}"));
        (!disputed.contains(ledger)).then(|| finding.column("name", name, found))
    };
    let named = derived.assets.iter().map(|(key, name)| (key.to_string(), name.to_string()));
    named.filter_map(compare).collect()
}
