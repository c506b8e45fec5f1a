//! What has been held to the bucket list.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};
use ledgerproof_ingest::served::{Logged, Served};
use ledgerproof_services::StoreError;
use serde::{Deserialize, Serialize};

use super::{Standing, Verdict};
use crate::{check::Certifies, observations::Subject, pass::PassOutcome};

/// A span is compared as a whole, and has at most this many ledgers besides any one of them.
const SPAN_REACH: u32 = 31;

/// How the last check of a starting state ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StartingState {
    /// Its row in `state_loads`.
    pub load: i64,
    pub ledger: LedgerSeq,
    /// Once false, only a new load clears it.
    pub ok: bool,
    /// If not, it was compared only with the digests that were stored with it.
    pub held_to_archive: bool,
}

impl Verdict {
    /// The part of `state_checked` in which a source's rows are verified, and not written since.
    pub async fn state_checked_for(
        &self,
        source: &str,
        served: &Served,
    ) -> Result<RangeSet, StoreError> {
        let standing = self.sources.iter().find(|it| it.name == source);
        let verified = standing.map(Standing::verified_ledgers).unwrap_or_default();
        let checked = self.state_checked.intersection(&verified);
        if checked.is_empty() {
            return Ok(checked);
        }
        let written = served.audit()?.logged(self.log_position).await?;
        Ok(checked.difference(&self.rewritten_spans(&written)))
    }

    pub(super) fn add_state(&mut self, outcome: &PassOutcome, written: &Logged) {
        if let Some(tally) = outcome.tally.certifier(Certifies::NetChanges) {
            self.state_checked.extend(tally.compared(&Subject::Lake).ranges());
        }
        self.starting_state = outcome.tally.starting_state.or(self.starting_state);
        self.forget_rewritten_state(written);
    }

    /// A ledger that was written again may have come from another export.
    pub(super) fn forget_rewritten_state(&mut self, written: &Logged) {
        let failed = self.lake.iter().map(Standing::failures).chain([self.other_failures()]);
        for ledgers in failed.chain([self.rewritten_spans(written)]).collect::<Vec<_>>() {
            self.state_checked = self.state_checked.difference(&ledgers);
        }
    }

    fn rewritten_spans(&self, written: &Logged) -> RangeSet {
        let touched: RangeSet = written.touched.values().flat_map(RangeSet::ranges).collect();
        let widen = |it: LedgerRange| {
            let first = LedgerSeq(it.first().0.saturating_sub(SPAN_REACH));
            LedgerRange::new(first, LedgerSeq(it.last().0.saturating_add(SPAN_REACH)))
        };
        touched.intersection(&self.state_checked).ranges().filter_map(widen).collect()
    }

    /// A line for each thing that there is to say.
    pub(super) fn describe_state(&self) -> Vec<String> {
        let ledgers = &self.state_checked;
        let changes = format!("Net entry changes are held to the bucket list in {ledgers:.5}.");
        let starting = self.starting_state.map(|it| {
            let how = match it {
                StartingState { ok: false, .. } => "failed its last check",
                StartingState { held_to_archive: true, .. } => "equals its checkpoint's buckets",
                StartingState { .. } => "equals its own digests",
            };
            format!("The starting state at {} {how}.", it.ledger)
        });
        (!ledgers.is_empty()).then_some(changes).into_iter().chain(starting).collect()
    }
}
