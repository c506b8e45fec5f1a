//! The pairs of one exchange that are in trouble, which must not hold up its other pairs.

use std::{collections::BTreeMap, time::Duration};

use ledgerproof_services::describe;
use tokio::time::Instant;

use super::{client::Waits, store::Health};
use crate::{Error, Pair};

#[derive(Default)]
pub(super) struct PairProblems {
    /// Left out of the subscription: why, and until when.
    excluded: BTreeMap<Pair, (String, Instant)>,
    failing: BTreeMap<Pair, Failing>,
}

/// A pair whose last turn over REST failed.
struct Failing {
    why: String,
    is_refused: bool,
    waits: Waits,
    retry_at: Instant,
}

impl PairProblems {
    pub(super) fn exclude(&mut self, pair: Pair, why: String, wait: Duration) {
        self.excluded.insert(pair, (why, Instant::now() + wait));
    }

    /// Those of `pairs` that the socket should carry now.
    pub(super) fn subscribable(&self, pairs: &[Pair]) -> Vec<Pair> {
        let is_due = |pair| self.excluded.get(pair).is_none_or(|it| it.1 <= Instant::now());
        pairs.iter().filter(|pair| is_due(*pair)).cloned().collect()
    }

    pub(super) fn subscribed(&mut self, pairs: &[Pair]) {
        self.excluded.retain(|pair, _| !pairs.contains(pair));
    }

    /// Those of `pairs` that REST should be asked for now.
    pub(super) fn refillable(&self, pairs: &[Pair]) -> Vec<Pair> {
        let is_due = |pair| self.failing.get(pair).is_none_or(|it| it.retry_at <= Instant::now());
        pairs.iter().filter(|pair| is_due(*pair)).cloned().collect()
    }

    pub(super) fn is_failing(&self, pair: &Pair) -> bool {
        self.failing.contains_key(pair)
    }

    pub(super) fn is_refused(&self, pair: &Pair) -> bool {
        self.failing.get(pair).is_some_and(|it| it.is_refused)
    }

    /// `first` is the back-off of a pair that was not failing yet.
    pub(super) fn failed(&mut self, pair: &Pair, error: &Error, first: Waits) {
        let mut waits = self.failing.remove(pair).map_or(first, |it| it.waits);
        let retry_at = Instant::now() + waits.next().unwrap_or_default();
        let is_refused = matches!(error, Error::Refused { .. });
        let failing = Failing { why: describe(error), is_refused, waits, retry_at };
        self.failing.insert(pair.clone(), failing);
    }

    /// A pair that REST had refused is listed again, so the socket may take it too.
    pub(super) fn succeeded(&mut self, pair: &Pair) {
        if self.failing.remove(pair).is_some_and(|it| it.is_refused)
            && let Some((_, until)) = self.excluded.get_mut(pair)
        {
            *until = Instant::now();
        }
    }

    /// A troubled pair's health, given its venue's. A sign of life says nothing of a refused pair.
    pub(super) fn health_of(&self, pair: &Pair, venue: &Health) -> Option<Health> {
        if let Some((why, _)) = self.excluded.get(pair) {
            return Some(Health { problem: Some(why.clone()), ..Health::default() });
        }
        let failing = self.failing.get(pair)?;
        Some(Health {
            heard_at: if failing.is_refused { None } else { venue.heard_at },
            problem: venue.problem.clone().or_else(|| Some(failing.why.clone())),
            broken_frames: venue.broken_frames,
        })
    }
}
