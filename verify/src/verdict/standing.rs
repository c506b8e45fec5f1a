//! How far the lake, or one source, is verified.

use std::collections::BTreeMap;

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, Timestamp};
use ledgerproof_report::{CoverageRow, LedgerState};
use serde::{Deserialize, Serialize};

/// Each run adds a range with its own time. Beyond this many, neighbours share the older one.
const MAX_AGES: usize = 128;

/// Ledgers that passed, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verified {
    pub ledgers: LedgerRange,
    pub at: Timestamp,
}

/// What the ledger after the last complete one is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// Beyond everything stored.
    #[default]
    End,
    /// In a gap that was never asked for.
    Gap,
    Missing,
    Failed,
    Stale,
    Unverified,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub name: String,
    /// Every ledger from the first up to this one is verified.
    pub complete_through: Option<LedgerSeq>,
    pub stop: StopReason,
    /// Ascending.
    pub verified: Vec<Verified>,
    /// By gate. Only a later run of the same gate clears a failure.
    pub failed: BTreeMap<String, RangeSet>,
    /// Written by older code or under older settings.
    pub stale: RangeSet,
    /// Written, and not checked since.
    pub unverified: RangeSet,
    /// Due, and not written.
    pub missing: RangeSet,
    /// Where an admitted contract is known to have run code that no audit lists.
    pub unattested: RangeSet,
    /// Where an admitted contract ran code that the stored ledgers do not show.
    pub unknown_code: RangeSet,
    /// Of the ledgers that have no annotations, those in which a run found nothing left undecoded.
    pub decoded: RangeSet,
}

/// What a store says that it has.
#[derive(Clone, Default)]
pub(crate) struct StoreContents {
    pub(crate) due: RangeSet,
    pub(crate) written: RangeSet,
    pub(crate) stale: RangeSet,
    /// Since the last verdict.
    pub(crate) rewritten: RangeSet,
}

impl Standing {
    pub fn verified_ledgers(&self) -> RangeSet {
        self.verified.iter().map(|it| it.ledgers).collect()
    }

    pub fn failures(&self) -> RangeSet {
        self.failed.values().flat_map(RangeSet::ranges).collect()
    }

    /// Every ledger that it says something of.
    pub(crate) fn ledgers(&self) -> RangeSet {
        let others = [&self.stale, &self.unverified, &self.missing];
        others.into_iter().fold(self.verified_ledgers().union(&self.failures()), |a, b| a.union(b))
    }

    /// Recomputes the derived fields, now that `passed` have been checked too.
    pub(crate) fn recompute(&mut self, contents: &StoreContents, passed: &RangeSet, at: Timestamp) {
        let failures = self.failures();
        let eligible = contents.written.difference(&contents.stale).difference(&failures);
        let kept = eligible.difference(&contents.rewritten).difference(passed);
        let mut verified: Vec<_> = (self.verified.iter())
            .flat_map(|old| dated(&kept.within(old.ledgers), old.at))
            .chain(dated(&eligible.intersection(passed), at))
            .collect();
        verified.sort_by_key(|it| it.ledgers);
        self.verified = coarsen(verified);
        self.stale = contents.stale.difference(&failures);
        self.unverified = eligible.difference(&self.verified_ledgers());
        self.missing = contents.due.difference(&contents.written).difference(&failures);
        self.find_stop();
    }

    fn find_stop(&mut self) {
        let all = self.ledgers();
        let first = all.span().map(LedgerRange::first);
        let complete = self.verified_ledgers().ranges().next();
        self.complete_through =
            complete.filter(|it| Some(it.first()) == first).map(LedgerRange::last);
        let next = self.complete_through.map_or(first, LedgerSeq::next);
        let later = next.map(|next| all.within(LedgerRange::starting_at(next))).unwrap_or_default();
        let states = [
            (StopReason::Failed, &self.failures()),
            (StopReason::Stale, &self.stale),
            (StopReason::Missing, &self.missing),
            (StopReason::Unverified, &self.unverified),
        ];
        let state = states.iter().find(|(_, ledgers)| next.is_some_and(|it| ledgers.contains(it)));
        let otherwise = if later.is_empty() { StopReason::End } else { StopReason::Gap };
        self.stop = state.map_or(otherwise, |(stop, _)| *stop);
    }

    pub(super) fn chart_row(&self, now: Timestamp) -> CoverageRow {
        let states = vec![
            (LedgerState::Failed, self.failures()),
            (LedgerState::Stale, self.stale.clone()),
            (LedgerState::Unverified, self.unverified.clone()),
            (LedgerState::Missing, self.missing.clone()),
            (LedgerState::Unattested, self.unattested.clone()),
            (LedgerState::Verified, self.verified_ledgers()),
        ];
        CoverageRow { name: self.name.clone(), summary: self.summary(now), states }
    }

    /// A sentence, without the name.
    pub(crate) fn summary(&self, now: Timestamp) -> String {
        let Some(first) = self.ledgers().span().map(LedgerRange::first) else {
            return "nothing is stored".to_owned();
        };
        let (mut text, next) = match self.complete_through {
            Some(last) => (format!("complete through {last}"), last.next().unwrap_or(last)),
            None => ("not complete".to_owned(), first),
        };
        let gates = self.failed.iter().filter(|(_, failed)| failed.contains(next));
        let gates = gates.map(|(gate, _)| &**gate).collect::<Vec<_>>().join(", ");
        let reason = match self.stop {
            StopReason::End => ", the last stored".to_owned(),
            StopReason::Gap => format!(": {next} was not asked for"),
            StopReason::Missing => format!(": {next} is not written"),
            StopReason::Failed => format!(": {next} failed {gates}"),
            StopReason::Stale => format!(": {next} is stale"),
            StopReason::Unverified => format!(": {next} is not verified"),
        };
        text += &reason;
        let oldest = self.verified.iter().map(|it| it.at).min();
        let verified =
            oldest.map(|at| format!("; verified {:.2}{}", self.verified_ledgers(), age(at, now)));
        let code = [("unattested", &self.unattested), ("unknown", &self.unknown_code)];
        let code = code.into_iter().filter(|(_, ledgers)| !ledgers.is_empty());
        text.extend(verified);
        text.extend(code.map(|(kind, ledgers)| format!("; {kind} code in {ledgers:.1}")));
        text
    }
}

/// Replaces one gate's failures in the ledgers that it checked.
pub(super) fn update_failures(
    failures: &mut BTreeMap<String, RangeSet>,
    gate: &str,
    checked: &RangeSet,
    failed: &RangeSet,
) {
    let left = failures.remove(gate).unwrap_or_default().difference(checked).union(failed);
    if !left.is_empty() {
        failures.insert(gate.to_owned(), left);
    }
}

fn dated(ledgers: &RangeSet, at: Timestamp) -> Vec<Verified> {
    ledgers.ranges().map(|ledgers| Verified { ledgers, at }).collect()
}

/// Joins the touching ranges that are closest in age, until few enough are left.
fn coarsen(mut verified: Vec<Verified>) -> Vec<Verified> {
    while verified.len() > MAX_AGES {
        let touching = verified.windows(2).enumerate().filter_map(|(index, pair)| {
            let [a, b] = pair else { return None };
            let joined = Verified { ledgers: a.ledgers.hull(b.ledgers), at: a.at.min(b.at) };
            (a.ledgers.last().next() == Some(b.ledgers.first())).then_some((
                a.at.millis().abs_diff(b.at.millis()),
                index,
                joined,
            ))
        });
        let Some((_, index, joined)) = touching.min_by_key(|(apart, ..)| *apart) else { break };
        verified.splice(index..=index + 1, [joined]);
    }
    verified
}

fn age(then: Timestamp, now: Timestamp) -> String {
    let minutes = (now.millis() - then.millis()) / 60_000;
    match minutes {
        ..1 => String::new(),
        1..120 => format!(" within the last {} min", minutes + 1),
        120..2_880 => format!(" within the last {} h", minutes / 60 + 1),
        _ => format!(" within the last {} days", minutes / 1_440 + 1),
    }
}
