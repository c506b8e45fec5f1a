//! Finds the oldest and newest ledger of a store by probing, that is, by asking whether the object
//! of a ledger exists.
//!
//! From a ledger that is there, the search probes 1, 2, 4, 8… ledgers away and then bisects, so it
//! takes a logarithmic number of requests. It crosses every gap that is shorter than the run of
//! ledgers beyond it. A shorter run is found only with a hint.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use futures::future::try_join_all;
use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_services::locked;
use tokio::time::Instant;

use super::objects::Objects;
use crate::bucket::{BucketError, FIRST_EXPORTED, Object};

/// Hides a distant server's latency, and does not swamp a small one.
pub(super) const CONCURRENT_PROBES: usize = 16;
/// The longest step is 2^27 ledgers, which is over twenty years of them.
const LONGEST_STEP_BITS: u32 = 27;
/// How long the newest ledger must stay the same before a poll looks for a gap after it.
const STALL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Older,
    Newer,
}

impl Direction {
    fn end_of(self, range: LedgerRange) -> LedgerSeq {
        if self == Self::Older { range.first() } else { range.last() }
    }

    /// The ledgers that are 1, 2, 4, 8… away, as far as there can be any.
    fn steps_from(self, from: LedgerSeq) -> Vec<LedgerSeq> {
        let step = |bits: u32| match self {
            Self::Older => LedgerSeq(from.0.saturating_sub(1 << bits)).max(FIRST_EXPORTED),
            Self::Newer => LedgerSeq(from.0.saturating_add(1 << bits)),
        };
        let mut steps: Vec<_> =
            (0..=LONGEST_STEP_BITS).map(step).filter(|it| *it != from).collect();
        steps.dedup();
        steps
    }
}

pub(super) struct Search {
    pub(super) objects: Objects,
    name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// From the oldest ledger that a probe has found to the newest.
    found: Option<LedgerRange>,
    /// Not yet probed.
    hints: Vec<LedgerSeq>,
    /// The oldest ledger when the search last looked before it.
    searched_oldest: Option<LedgerSeq>,
    /// Until then, a poll does not look past a missing ledger.
    next_gap_search: Option<Instant>,
}

impl Search {
    pub(super) fn new(name: String, objects: Objects) -> Self {
        Self { objects, name, state: Mutex::default() }
    }

    pub(super) fn add_hint(&self, ledger: LedgerSeq) {
        self.state().hints.push(ledger);
    }

    pub(super) async fn probe(&self, ledger: LedgerSeq) -> Result<Option<Object>, BucketError> {
        let object = self.objects.find(ledger).await?;
        if let Some(Object { ledgers, .. }) = object {
            let found = &mut self.state().found;
            *found = Some(found.map_or(ledgers, |found| found.hull(ledgers)));
        }
        Ok(object)
    }

    pub(super) async fn newest(&self) -> Result<LedgerSeq, BucketError> {
        let before = self.any_ledgers().await?.last();
        let past_gaps = self.state().next_gap_search.is_none_or(|due| due <= Instant::now());
        let newest = self.end(before, Direction::Newer, past_gaps).await?;
        self.check_access().await?;
        if past_gaps || newest > before {
            self.state().next_gap_search = Some(Instant::now() + STALL);
        }
        Ok(newest)
    }

    pub(super) async fn oldest(&self) -> Result<LedgerSeq, BucketError> {
        let found = self.any_ledgers().await?;
        let mut oldest = found.first();
        if self.objects.find(oldest).await?.is_none() {
            // A live store has deleted its oldest objects since they were found.
            self.check_access().await?;
            self.state().found = None;
            self.add_hint(found.last());
            oldest = self.any_ledgers().await?.first();
        }
        if self.state().searched_oldest != Some(oldest) {
            oldest = self.end(oldest, Direction::Older, true).await?;
            self.check_access().await?;
            self.state().searched_oldest = Some(oldest);
        }
        Ok(oldest)
    }

    /// Where 403 can mean "missing", it means that only while a known object can still be read.
    pub(super) async fn check_access(&self) -> Result<(), BucketError> {
        if self.objects.denies_missing {
            let known = self.any_ledgers().await?.last();
            if self.objects.find(known).await?.is_none() {
                let cause = format!("the server now answers 403 Forbidden for ledger {known}");
                return Err(BucketError::Denied { name: self.name.clone(), cause: cause.into() });
            }
        }
        Ok(())
    }

    /// What has been found, after following new hints. It is an error to find nothing, since that
    /// does not show the store to be empty.
    async fn any_ledgers(&self) -> Result<LedgerRange, BucketError> {
        let hints = self.state().hints.clone();
        for hint in hints {
            if !self.found().is_some_and(|found| found.contains(hint)) {
                if self.probe(hint).await?.is_none() {
                    self.probe_all(&Direction::Newer.steps_from(hint)).await?;
                    self.probe_all(&Direction::Older.steps_from(hint)).await?;
                }
                self.state().next_gap_search = None;
            }
            self.state().hints.retain(|other| *other != hint);
        }
        // Powers of two, then the points half and a quarter of the way between them.
        let mut guesses = [4, 6, 5, 7].into_iter().flat_map(|quarters| {
            (1..LONGEST_STEP_BITS).map(move |bits| LedgerSeq((quarters << bits) / 4))
        });
        loop {
            if let Some(found) = self.found() {
                return Ok(found);
            }
            let round: Vec<_> = guesses.by_ref().take(CONCURRENT_PROBES).collect();
            if round.is_empty() {
                return Err(self.nothing_found());
            }
            self.probe_all(&round).await?;
        }
    }

    /// The farthest ledger that can be found in a direction from `from`, which the store has.
    async fn end(
        &self,
        mut from: LedgerSeq,
        direction: Direction,
        past_gaps: bool,
    ) -> Result<LedgerSeq, BucketError> {
        loop {
            let steps = direction.steps_from(from);
            let mut farthest = None;
            if past_gaps {
                farthest = self.probe_all(&steps).await?.iter().rposition(Option::is_some);
            } else {
                for (index, step) in steps.iter().enumerate() {
                    if self.probe(*step).await?.is_none() {
                        break;
                    }
                    farthest = Some(index);
                }
            }
            let Some(farthest) = farthest else { return Ok(from) };
            from = match steps.get(farthest + 1) {
                Some(missing) => self.bisect(steps[farthest], *missing, direction).await?,
                None => steps[farthest],
            };
            if !past_gaps {
                return Ok(from);
            }
        }
    }

    /// A ledger that the store has, next to one that it lacks.
    async fn bisect(
        &self,
        mut present: LedgerSeq,
        mut missing: LedgerSeq,
        direction: Direction,
    ) -> Result<LedgerSeq, BucketError> {
        while present.0.abs_diff(missing.0) > 1 {
            let middle = LedgerSeq(present.0.midpoint(missing.0));
            match self.probe(middle).await? {
                Some(object) => present = direction.end_of(object.ledgers),
                None => missing = middle,
            }
        }
        Ok(present)
    }

    pub(super) async fn probe_all(
        &self,
        ledgers: &[LedgerSeq],
    ) -> Result<Vec<Option<Object>>, BucketError> {
        let mut objects = Vec::new();
        for round in ledgers.chunks(CONCURRENT_PROBES) {
            objects.extend(try_join_all(round.iter().map(|ledger| self.probe(*ledger))).await?);
        }
        Ok(objects)
    }

    fn nothing_found(&self) -> BucketError {
        let advice = if self.objects.knows_layout() {
            "give --from a ledger that it has"
        } else {
            "name the folder that has .config.json, or give --from a ledger that it has"
        };
        let why = format!("HTTP cannot list a folder, and a search found no ledger; {advice}");
        if self.objects.denies_missing {
            let cause = format!("the server answered 403 Forbidden for every ledger. {why}").into();
            return BucketError::Denied { name: self.name.clone(), cause };
        }
        BucketError::usage(&self.name, why)
    }

    fn found(&self) -> Option<LedgerRange> {
        self.state().found
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }
}
