//! Derivations that cost thousands of hashes, and that any stranger's event can set off.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, PoisonError},
};

use super::Projector;
use crate::{
    ContractId,
    decoder::{Decoder, Operation},
    registry::Member,
};

/// Far more than the unlisted pools that act in one ledger. A pool that is crowded out is a
/// stranger until a ledger has room for it.
const MAX_SEARCHES_PER_LEDGER: usize = 32;
/// Bounds memory, however many strangers there are.
const MAX_CACHED: usize = 4_096;

/// An emitter, and the tokens that it claims to be a pool of.
type Candidate = (ContractId, Vec<ContractId>);

/// Saves searching again for a fork's pools, which act in ledger after ledger.
#[derive(Default)]
pub(super) struct SearchCache(Mutex<BTreeMap<Candidate, Option<Member>>>);

impl SearchCache {
    fn search(
        &self,
        decoder: &dyn Decoder,
        candidate: &Candidate,
        op: Operation,
    ) -> Option<Member> {
        let results = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(result) = results().get(candidate) {
            return result.clone();
        }
        let result = decoder.search(candidate.0, &candidate.1, op);
        let mut results = results();
        if results.len() >= MAX_CACHED {
            results.clear();
        }
        results.insert(candidate.clone(), result.clone());
        result
    }
}

pub(super) struct Searches<'a> {
    projector: &'a Projector,
    /// The ledger's first candidates. Those that are announced or cached count too, so that which
    /// are searched depends on the ledger alone, and not on windows or their order.
    queued: BTreeSet<Candidate>,
}

impl<'a> Searches<'a> {
    pub(super) fn new(projector: &'a Projector) -> Self {
        Self { projector, queued: BTreeSet::new() }
    }

    pub(super) fn begin_ledger(&mut self) {
        self.queued.clear();
    }

    pub(super) fn queue(&mut self, op: Operation) {
        for row in op.events() {
            if self.queued.len() == MAX_SEARCHES_PER_LEDGER {
                return;
            }
            if let Some(emitter) = row.contract.filter(|it| !op.listed().contains_key(it))
                && let Some(tokens) = self.projector.decoder.claimed_tokens(row, op)
            {
                self.queued.insert((emitter, tokens));
            }
        }
    }

    pub(super) fn find(&self, emitter: ContractId, op: Operation) -> Option<Member> {
        let mut candidates = self.queued.iter().filter(|(queued, _)| *queued == emitter);
        candidates.find_map(|candidate| {
            self.projector.search_cache.search(&*self.projector.decoder, candidate, op)
        })
    }
}
