//! Which ledgers a pass writes, and where one file ends and the next begins.

use std::{collections::BTreeSet, num::NonZeroU32};

use anyhow::Result;
use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};

use super::folder::Folder;
use crate::exit::ensure_usage;

#[derive(Clone)]
pub(super) struct Plan {
    pub(super) ledgers: RangeSet,
    /// `None` for a summary, which is one file.
    per_file: Option<NonZeroU32>,
    /// The outdated files. Each is written again under its own name, so that no two ever overlap.
    replaced: BTreeSet<LedgerRange>,
}

impl Plan {
    /// What the folder lacks of `wanted`, or has outdated. Nothing that needs a ledger of
    /// `unavailable` is planned. `None` if that leaves no work.
    pub(super) fn new(
        folder: &Folder,
        wanted: &RangeSet,
        unavailable: &RangeSet,
        per_file: NonZeroU32,
    ) -> Result<Option<Self>> {
        let held = folder.held();
        let outdated = folder.outdated();
        if folder.table().is_summary() {
            ensure_usage!(
                held.difference(wanted).is_empty(),
                "{} sums up its ledgers in one file, and the one in {folder} is of {held:.5}: give a \
                 range that includes those, or another folder",
                folder.table().name(),
            );
            let is_due = unavailable.is_empty() && (held != *wanted || !outdated.is_empty());
            let plan = Self { ledgers: wanted.clone(), per_file: None, replaced: BTreeSet::new() };
            return Ok(is_due.then_some(plan));
        }
        let due = outdated.intersection(wanted).difference(unavailable);
        let replaced: BTreeSet<_> =
            folder.files().filter(|file| !due.within(*file).is_empty()).collect();
        let mut ledgers = wanted.difference(&held).difference(unavailable);
        ledgers.extend(replaced.iter().copied());
        Ok((!ledgers.is_empty()).then_some(Self { ledgers, per_file: Some(per_file), replaced }))
    }

    /// Whether a file ends with `last`, given that the next ledger read is `next`.
    pub(super) fn ends_file(&self, last: LedgerSeq, next: LedgerSeq) -> bool {
        self.per_file.is_some() && (last.next() != Some(next) || self.starts_file(next))
    }

    /// Whether a ledger starts a file even where no gap comes before it.
    pub(super) fn starts_file(&self, ledger: LedgerSeq) -> bool {
        let Some(per_file) = self.per_file else { return false };
        match self.replaced_from(ledger) {
            Some(file) if file.contains(ledger) => file.first() == ledger,
            Some(file) if file.last().next() == Some(ledger) => true,
            _ => ledger.0 % per_file == 0,
        }
    }

    /// Whether a file of these ledgers may be kept. One that stands for another must have them all.
    pub(super) fn accepts(&self, ledgers: &RangeSet) -> bool {
        let Some(span) = ledgers.span().filter(|_| self.per_file.is_some()) else {
            return *ledgers == self.ledgers;
        };
        self.replaced_from(span.first()).is_none_or(|it| it == span || it.last() < span.first())
    }

    /// The last of the replaced files that starts at this ledger or before it.
    fn replaced_from(&self, ledger: LedgerSeq) -> Option<LedgerRange> {
        self.replaced.range(..=LedgerRange::starting_at(ledger)).next_back().copied()
    }
}
