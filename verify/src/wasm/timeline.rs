//! Which code a contract ran when.

use std::collections::BTreeMap;

use ledgerproof_core::{ContractId, LedgerRange, LedgerSeq, RangeSet, lake::Evidence};

use super::{Code, Sighting};

type Sightings = BTreeMap<ContractId, BTreeMap<(LedgerSeq, u32), Sighting>>;

/// Some ledgers, and the code that a contract had in them, with its evidence, if that is known.
pub(crate) type Span = (LedgerRange, Option<(Code, Evidence)>);

/// Sightings by contract. One tells the code of every ledger between the upgrades around it, as
/// long as no ledger in between is unseen.
#[derive(Default)]
pub(crate) struct Timelines {
    /// Every upgrade in these ledgers has been added.
    pub(crate) seen: RangeSet,
    events: Sightings,
    changes: Sightings,
}

impl Timelines {
    pub(crate) fn over(seen: RangeSet) -> Self {
        Self { seen, ..Self::default() }
    }

    /// A pool changes its instance at every swap, so a sighting that tells nothing new is dropped.
    pub(crate) fn add(&mut self, sighting: Sighting) {
        let is_change = sighting.evidence == Evidence::Uncommitted;
        let of_its_kind = if is_change { &mut self.changes } else { &mut self.events };
        let known = of_its_kind.entry(sighting.contract).or_default();
        let earlier = known.range(..sighting.at).next_back().map(|((ledger, _), _)| *ledger);
        let since = earlier.and_then(|ledger| LedgerRange::new(ledger, sighting.at.0));
        let is_implied = since.is_some_and(|since| self.seen.within(since).len() == since.len());
        if sighting.before != Some(sighting.after) || !is_implied {
            known.insert(sighting.at, sighting);
        }
    }

    /// Ascending. The ledger of an upgrade is in both its spans, and ledgers before the contract's
    /// creation are in none.
    pub(crate) fn spans(&self, contract: &ContractId) -> Vec<Span> {
        self.seen.ranges().flat_map(|run| self.spans_in(run, contract)).collect()
    }

    fn spans_in(&self, run: LedgerRange, contract: &ContractId) -> Vec<Span> {
        let [events, changes] = [&self.events, &self.changes].map(|all| {
            let all = all.get(contract).into_iter();
            let within = all.flat_map(|all| all.range((run.first(), 0)..=(run.last(), u32::MAX)));
            within.map(|(_, sighting)| sighting).collect::<Vec<_>>()
        });
        // Every upgrade has an event that names the code on both sides, and headers commit to
        // those. So beside them the changes only tell where the contract began.
        let sightings = if events.is_empty() { &changes } else { &events };
        let Some(first) = sightings.first() else { return vec![(run, None)] };
        let evidence = sightings.iter().map(|it| it.evidence).fold(first.evidence, Ord::max);
        let creation = changes.first().filter(|it| it.before.is_none());
        let mut from = creation.map_or(run.first(), |it| it.ledger().min(first.ledger()));
        let mut code = first.before.unwrap_or(first.after);
        let mut spans = Vec::new();
        let mut close = |from, to, code| {
            spans.extend(LedgerRange::new(from, to).map(|it| (it, Some((code, evidence)))));
        };
        for sighting in sightings {
            if code != sighting.after {
                close(from, sighting.ledger(), code);
                from = sighting.ledger();
                code = sighting.after;
            }
        }
        close(from, run.last(), code);
        spans
    }
}
