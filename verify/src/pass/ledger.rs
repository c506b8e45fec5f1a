//! One ledger: `chain` and `census`, and what the served tier can then be held to.

use std::collections::BTreeSet;

use ledgerproof_core::{
    LedgerRange, LedgerSeq,
    lake::{EXTRACTOR_VERSION, Evidence, LakeLedger, LakeTable},
    project::LedgerInput,
};
use ledgerproof_ingest::reader::UncheckedMeta;

use super::Pass;
use crate::{
    Fault, Finding, Gate, Store,
    gates::{
        census::{self, Census},
        chain,
    },
    rows::Table,
    tally::Seen,
    unchecked::SkipReason,
    wasm::Sighting,
};

/// A ledger as it was read.
pub(super) struct Found {
    pub(super) ledger: LedgerSeq,
    pub(super) stored: Option<LakeLedger>,
    /// Some of its rows could not be read, and have findings already.
    pub(super) is_unreadable: bool,
    /// It does not link to a neighbour, and may be the forged one.
    pub(super) is_disputed: bool,
    pub(super) indexed: Option<BTreeSet<u64>>,
    pub(super) meta: Option<UncheckedMeta>,
}

/// A ledger that has passed its hash checks, as sources see it.
pub(super) struct Basis {
    pub(super) input: LedgerInput,
    /// Kept for `parity` if they are the lake's.
    pub(super) lake_rows: Option<LakeLedger>,
    /// The bucket has this very ledger.
    pub(super) is_confirmed: bool,
    pub(super) sightings: Vec<Sighting>,
    /// How many of its events are.
    pub(super) unproven: u64,
}

impl Pass {
    pub(super) fn check_ledger(&self, found: Found) -> (Seen, Option<Basis>) {
        let (mut seen, ledger) = (Seen::default(), found.ledger);
        let is_sound = self.check_chain(&found, &mut seen) && !found.is_disputed;
        let current = found.stored.filter(|it| it.head.extractor_version == EXTRACTOR_VERSION);
        let Some(meta) = found.meta else {
            if current.is_some() && self.bucket.is_some() {
                seen.pass_over(Gate::Census, SkipReason::BucketLacks, ledger);
            }
            return (seen, current.filter(|_| is_sound).map(|rows| self.basis(rows, true, false)));
        };
        let (theirs, is_equal) = match self.read_meta(ledger, meta, current.as_ref()) {
            Ok(read) => read,
            Err(finding) => {
                seen.find(Gate::Census, [*finding]);
                return (seen, current.filter(|_| is_sound).map(|it| self.basis(it, true, false)));
            }
        };
        let Some(ours) = current else {
            if !self.survey.lake_keeps(ledger) {
                seen.check_ledger(Gate::Chain, ledger);
                seen.read_tables(Gate::Chain, [Table::OBJECTS]);
            }
            let broken = self.check_anchor(&theirs, Store::Bucket, &mut seen);
            seen.find(Gate::Chain, broken);
            return (seen, Some(self.basis(theirs, false, true)));
        };
        let census =
            if is_equal { Census::Compared(Vec::new()) } else { census::compare(&theirs, &ours) };
        let is_poorer = matches!(census, Census::PoorerExport(_));
        let agrees = take_census(census, ledger, &mut seen);
        let basis = if agrees && is_sound {
            Some(self.basis(ours, true, true))
        } else {
            (!is_poorer).then(|| self.basis(theirs, false, true))
        };
        (seen, basis)
    }

    /// Whether the lake's rows can be trusted.
    fn check_chain(&self, found: &Found, seen: &mut Seen) -> bool {
        if found.is_unreadable {
            seen.check_ledger(Gate::Chain, found.ledger);
            return false;
        }
        let Some(stored) = &found.stored else { return false };
        let mut findings = chain::check_ledger(stored, &self.reader);
        if findings.is_empty() && stored.head.extractor_version != EXTRACTOR_VERSION {
            seen.pass_over(Gate::Chain, SkipReason::OtherExtractor, found.ledger);
            return false;
        }
        if findings.is_empty() {
            findings.extend(self.check_anchor(stored, Store::Lake, seen));
        }
        let is_sound = findings.is_empty();
        if let Some(indexed) = found.indexed.as_ref().filter(|_| is_sound) {
            findings.extend(chain::check_index(stored, indexed));
        }
        seen.find(Gate::Chain, findings);
        seen.check_ledger(Gate::Chain, found.ledger);
        seen.read_tables(Gate::Chain, LakeTable::ALL.iter().copied());
        seen.read_tables(Gate::Chain, found.indexed.as_ref().map(|_| Table::HASH_INDEX));
        is_sound
    }

    fn check_anchor(&self, rows: &LakeLedger, store: Store, seen: &mut Seen) -> Vec<Finding> {
        let anchors = self.anchors.get(&rows.sequence()).into_iter().flatten();
        if anchors.clone().any(|hash| *hash != rows.head.hash) {
            seen.contradicted.insert(LedgerRange::single(rows.sequence()));
        }
        let from = self.stored_anchors.partition_point(|it| it.ledger < rows.sequence());
        let stored = self.stored_anchors.iter().skip(from);
        let stored = stored.take_while(|it| it.ledger == rows.sequence()).map(|it| &it.hash);
        let hashes: BTreeSet<_> = anchors.chain(stored).collect();
        let broken =
            hashes.into_iter().filter_map(|it| chain::check_anchor(&rows.head.link(), *it));
        broken.map(|finding| Finding { store, ..finding }).collect()
    }

    /// The rows that the bucket's ledger gives, and whether they are the lake's. If so they need no
    /// hash checks of their own.
    fn read_meta(
        &self,
        ledger: LedgerSeq,
        meta: UncheckedMeta,
        stored: Option<&LakeLedger>,
    ) -> Result<(LakeLedger, bool), Box<Finding>> {
        let damaged = |why: String| {
            let finding = Table::OBJECTS.finding(Fault::Unreadable, why);
            Box::new(Finding { ledger: Some(ledger), ..finding })
        };
        let meta = meta.map_err(|error| damaged(error.to_string()))?;
        let read = self.reader.read_meta(&meta).map_err(|why| damaged(why.to_string()))?;
        let mut rows = read.rows().map_err(|why| damaged(why.to_string()))?;
        if rows.sequence() != ledger {
            return Err(damaged(format!("ledger {} stands in its place", rows.sequence())));
        }
        rows.head.digest = stored.map(|it| it.head.digest).unwrap_or_default();
        let is_equal = stored == Some(&rows);
        match (!is_equal).then(|| read.broken_hashes().into_iter().next()).flatten() {
            Some(broken) => Err(damaged(broken.message)),
            None => Ok((rows, is_equal)),
        }
    }

    fn basis(&self, rows: LakeLedger, are_the_lakes: bool, is_confirmed: bool) -> Basis {
        let sightings = if self.options.runs(Gate::Wasm) {
            Sighting::all_in(&rows, &self.reader.limits)
        } else {
            Vec::new()
        };
        Basis {
            input: LedgerInput::of(&rows, self.needs),
            sightings,
            unproven: rows.events.iter().filter(|it| it.evidence == Evidence::Unproven).count()
                as u64,
            lake_rows: are_the_lakes.then_some(rows),
            is_confirmed,
        }
    }
}

/// Whether the bucket has nothing against the lake's rows.
fn take_census(census: Census, ledger: LedgerSeq, seen: &mut Seen) -> bool {
    match census {
        Census::Compared(findings) => {
            let agrees = findings.is_empty();
            seen.find(Gate::Census, findings);
            seen.check_ledger(Gate::Census, ledger);
            seen.read_tables(Gate::Census, LakeTable::ALL.iter().copied());
            agrees
        }
        Census::PoorerExport(warning) => {
            seen.warnings.push((Gate::Census, *warning));
            seen.pass_over(Gate::Census, SkipReason::PoorerExport, ledger);
            true
        }
    }
}
