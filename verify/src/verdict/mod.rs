//! What has been verified so far, kept in the served tier from run to run.

mod run;
mod standing;
mod state;
mod store;

use std::{collections::BTreeMap, fmt};

use ledgerproof_core::{LedgerRange, RangeSet, Timestamp, text::printable};
use ledgerproof_report::{CoverageChart, VerdictSection};
use serde::{Deserialize, Serialize};

pub(crate) use self::store::{StoredVerdict, now, record, refresh};
pub use self::{
    standing::{Standing, StopReason, Verified},
    state::StartingState,
};
use crate::{Gate, check::Blames};

/// An incremental run also goes over this share of the verified ledgers again.
const REVISITED_SHARE: u64 = 16;
/// Keeps that to a few minutes' work.
const MAX_REVISITED: u64 = 5_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    /// When the latest run ended.
    pub at: Timestamp,
    /// That run was ok, and no failure stands, from it or from any before it.
    pub ok: bool,
    /// By gate, the failures that belong to no standing, such as a row of an unknown source. One
    /// that has no ledger is put down to ledger 0.
    pub failed: BTreeMap<String, RangeSet>,
    /// Stored ledgers for which the last run that tried found nothing to compare with.
    pub unvouched: RangeSet,
    /// Ledgers that lack a hash that some run was told to trust. Only an anchor clears them.
    pub contradicted: RangeSet,
    /// The ledgers that link up to a trusted hash.
    pub anchored: RangeSet,
    /// The ledgers whose net entry changes equal the buckets that a header commits to. A value that
    /// was overwritten within one bucket's span, of up to 32 ledgers, is not proven by that.
    pub state_checked: RangeSet,
    pub starting_state: Option<StartingState>,
    pub lake: Option<Standing>,
    pub sources: Vec<Standing>,
    /// How far it accounts for the log of written windows.
    log_position: u64,
    /// The lake had no bodies for these, so no run has checked any that it has now.
    #[serde(skip_serializing_if = "RangeSet::is_empty")]
    index_only: RangeSet,
    /// Likewise, it had no entries in the index for these.
    #[serde(skip_serializing_if = "RangeSet::is_empty")]
    unindexed: RangeSet,
}

impl Verdict {
    /// The lake, and then each source.
    pub fn standings(&self) -> impl Iterator<Item = &Standing> {
        self.lake.iter().chain(&self.sources)
    }

    /// The ledgers in which a source's rows, or what they rest on, failed their last check. Neither
    /// unaudited code nor a damaged bucket is a fault in those.
    pub fn failures_of(&self, source: &str) -> RangeSet {
        let own = self.sources.iter().filter(|it| it.name == source);
        let own = self.lake.iter().chain(own).flat_map(|it| &it.failed);
        let own = own.filter(|(gate, _)| !blames(gate, Blames::SourceCode));
        let shared = self.failed.iter().filter(|(gate, _)| !blames(gate, Blames::LakeOrBucket));
        let failed = own.chain(shared).map(|(_, ledgers)| ledgers);
        failed.chain([&self.unvouched, &self.contradicted]).flat_map(RangeSet::ranges).collect()
    }

    fn other_failures(&self) -> RangeSet {
        let failed = self.failed.values().chain([&self.unvouched, &self.contradicted]);
        failed.flat_map(RangeSet::ranges).collect()
    }

    fn has_failure(&self) -> bool {
        !self.other_failures().is_empty() || self.standings().any(|it| !it.failed.is_empty())
    }

    /// What an incremental run checks within a range.
    pub(crate) fn due(&self, range: LedgerRange) -> RangeSet {
        let open = |it: &Standing| it.unverified.union(&it.failures()).within(range);
        let mut due: RangeSet = self.standings().map(open).flat_map(Vec::from).collect();
        due.extend(self.other_failures().within(range).ranges());
        let verified = self.standings().flat_map(|standing| &standing.verified);
        let mut by_age: Vec<_> =
            verified.filter_map(|it| Some((it.at, it.ledgers.intersection(range)?))).collect();
        by_age.sort();
        let all: RangeSet = by_age.iter().map(|(_, ledgers)| *ledgers).collect();
        let mut budget = all.len().div_ceil(REVISITED_SHARE).min(MAX_REVISITED);
        for (_, ledgers) in by_age {
            let left = RangeSet::from(ledgers).difference(&due);
            let taken: RangeSet =
                left.ledgers().take(usize::try_from(budget).unwrap_or(0)).collect();
            budget -= taken.len();
            due.extend(taken.ranges());
        }
        due
    }

    fn anchoring(&self) -> String {
        if self.anchored.is_empty() {
            "No ledger is anchored to a trusted hash.".to_owned()
        } else {
            format!(
                "Anchored to a trusted hash, by this run or an earlier one: {:.5}.",
                self.anchored
            )
        }
    }
}

/// A gate that only another release knows blames nothing in particular.
fn blames(gate: &str, what: Blames) -> bool {
    gate.parse::<Gate>().is_ok_and(|gate| gate.spec().blames == what)
}

impl VerdictSection for Verdict {
    fn chart(&self) -> CoverageChart {
        let rows = self.standings().map(|standing| standing.chart_row(self.at));
        CoverageChart { rows: rows.collect(), caption: self.anchoring() }
    }
}

/// A line for the lake and for each source, with ages as of now. Equal lines are joined.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<(Vec<&str>, String)> = Vec::new();
        for standing in self.standings() {
            let summary = standing.summary(now());
            match lines.iter_mut().find(|(_, known)| *known == summary) {
                Some((names, _)) => names.push(&standing.name),
                None => lines.push((vec![&standing.name], summary)),
            }
        }
        for (names, summary) in lines {
            writeln!(f, "{}\n  {}", printable(&names.join(", ")), printable(&summary))?;
        }
        for (gate, ledgers) in &self.failed {
            writeln!(f, "Besides, {ledgers:.5} failed {}.", printable(gate))?;
        }
        if !self.unvouched.is_empty() {
            writeln!(f, "Nothing vouches for {:.5}.", self.unvouched)?;
        }
        if !self.contradicted.is_empty() {
            let ledgers = &self.contradicted;
            writeln!(
                f,
                "A trusted hash contradicts {ledgers:.5}, until one that is trusted holds."
            )?;
        }
        for line in self.describe_state() {
            writeln!(f, "{line}")?;
        }
        f.write_str(&self.anchoring())
    }
}
