//! Deriving sources from just the ledgers in which the index has their contracts emit.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::TryStreamExt;
use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq, RangeSet,
    project::{LedgerInput, Projector, Scope},
    registry::Announced,
    served::ServedTable,
};

use super::{
    Pipeline,
    derive::{Derived, PendingSources},
};
use crate::{
    Error,
    lake::Lake,
    reader::{LedgerReader, Ledgers},
};

/// The most ledgers that are read for one window, however many it spans.
const READ_PER_WINDOW: usize = 32;
/// Fewer take only a moment, whichever way they are read.
const MIN_DUE_FOR_A_SCAN: u64 = 256;

/// Goes through indexed ledgers that the served tier has the links of, a window at a time. Every
/// source that it is given must [follow emitters](Projector::follows_emitters).
pub(super) struct IndexWalk<'a> {
    pipeline: &'a Pipeline,
    lake: &'a Lake,
    reader: &'a LedgerReader,
    rest: Option<LedgerRange>,
    /// Whose ledgers are in `due`.
    contracts: BTreeSet<ContractId>,
    /// Each with the revision of its settings.
    sources: BTreeSet<(String, u32)>,
    due: RangeSet,
    read: BTreeMap<LedgerSeq, LedgerInput>,
    /// Due, and in no window, since they could not be read.
    pub(super) unavailable: RangeSet,
}

impl<'a> IndexWalk<'a> {
    pub(super) fn new(
        pipeline: &'a Pipeline,
        lake: &'a Lake,
        reader: &'a LedgerReader,
        range: LedgerRange,
    ) -> Self {
        Self {
            pipeline,
            lake,
            reader,
            rest: Some(range),
            contracts: BTreeSet::new(),
            sources: BTreeSet::new(),
            due: RangeSet::new(),
            read: BTreeMap::new(),
            unavailable: RangeSet::new(),
        }
    }

    /// The ledgers that it has yet to pass.
    pub(super) fn rest(&self) -> Option<LedgerRange> {
        self.rest
    }

    /// Whether reading all the rest would be quicker. A scan reads side by side and in long
    /// windows, and does not break them at each ledger that is not to be had.
    pub(super) fn is_slower_than_a_scan(&self) -> bool {
        let due = self.due.len();
        let is_dense =
            due > MIN_DUE_FOR_A_SCAN && self.rest.is_some_and(|rest| 2 * due > rest.len());
        is_dense || self.unavailable.len() >= READ_PER_WINDOW as u64
    }

    /// The next window, or `None` at the end. `on_read` is shown the outcome of every read.
    pub(super) async fn next(
        &mut self,
        pending: &PendingSources,
        mut on_read: impl FnMut(&Ledgers),
    ) -> Result<Option<Derived>, Error> {
        let sources = pending.sources.iter();
        let mut contracts: BTreeSet<_> =
            sources.flat_map(|it| it.projector.contracts(&it.announced)).collect();
        // These sources may need more of a ledger than the last window's did.
        self.read.clear();
        while let Some(rest) = self.rest {
            self.find_due(pending, &contracts, rest).await?;
            let window = self.read_ahead(pending, rest, &mut on_read).await?;
            let Some(window) = self.before_unavailable(window) else {
                self.pass(LedgerRange::single(rest.first()));
                continue;
            };
            let inputs = self.read.range(..=window.last()).map(|(_, input)| input.clone());
            let inputs = Arc::new(inputs.collect());
            let derived = self
                .pipeline
                .deriver()
                .derive_inputs(window, inputs, pending.needs(), pending.clone())
                .await?;

            // A contract that the window announces may have emitted in ledgers that were not read.
            let mut announced = Announced::default();
            derived.writes.iter().for_each(|write| announced.learn(&write.projection.rows));
            contracts = announced.within(window).collect();
            if contracts.is_subset(&self.contracts) {
                self.pass(window);
                return Ok(Some(derived));
            }
        }
        Ok(None)
    }

    async fn find_due(
        &mut self,
        pending: &PendingSources,
        contracts: &BTreeSet<ContractId>,
        rest: LedgerRange,
    ) -> Result<(), Error> {
        let new = contracts - &self.contracts;
        self.due.extend(self.lake.ledgers_with_emitters(&new, &rest.into()).await?.ranges());
        self.contracts.extend(new);
        for source in &pending.sources {
            if self.sources.insert((source.name().to_owned(), source.stamp.revision)) {
                self.due.extend(self.beyond_the_index(&source.projector, rest).await?.ranges());
            }
        }
        Ok(())
    }

    /// The ledgers that a source must read whatever the index says: those with stored rows, so that
    /// none goes on its word, and those that it has indexed from too poor an export.
    async fn beyond_the_index(
        &self,
        source: &Projector,
        range: LedgerRange,
    ) -> Result<RangeSet, Error> {
        let mut poor = RangeSet::new();
        if source.needs().events == Scope::All {
            poor = self.lake.store().without_classic_events(range).await?;
        }
        // Earlier settings may have had a factory.
        let tables = [source.tables(), &[ServedTable::Announcements]].concat();
        let mut snapshot = self.pipeline.served.store().snapshot().await?;
        let mut due = snapshot.ledgers_with_rows(source.name(), &tables, range).await?;
        for run in Vec::from(poor) {
            let links = snapshot.links(run).await?.into_iter();
            let fuller = links.filter(|link| link.get("has_classic_events") == true);
            due.extend(fuller.filter_map(|link| link.ledger()).map(LedgerRange::single));
        }
        snapshot.commit().await?;
        Ok(due)
    }

    /// Reads the next ledgers that are due, and gives the window that has no others.
    async fn read_ahead(
        &mut self,
        pending: &PendingSources,
        rest: LedgerRange,
        on_read: &mut impl FnMut(&Ledgers),
    ) -> Result<LedgerRange, Error> {
        let due = self.due.ranges().flat_map(LedgerRange::ledgers);
        let mut next: Vec<_> = due.take(READ_PER_WINDOW + 1).collect();
        let beyond = if next.len() > READ_PER_WINDOW { next.pop() } else { None };
        self.read.retain(|ledger, _| next.contains(ledger));
        next.retain(|ledger| {
            !self.read.contains_key(ledger) && !self.unavailable.contains(*ledger)
        });

        if !next.is_empty() {
            let mut reads = self.reader.stream(&next.into_iter().collect()).await?;
            while let Some(ledgers) = reads.try_next().await? {
                on_read(&ledgers);
                self.unavailable.extend(ledgers.unavailable.iter().map(|it| it.ledgers));
                let needs = pending.needs();
                let inputs =
                    self.pipeline.options.workers.run(move || ledgers.inputs(needs)).await?;
                self.read.extend(inputs.into_iter().map(|input| (input.link().ledger, input)));
            }
        }
        Ok(beyond.and_then(|ledger| before(rest, ledger)).unwrap_or(rest))
    }

    fn before_unavailable(&self, window: LedgerRange) -> Option<LedgerRange> {
        match self.unavailable.within(window).span() {
            Some(unavailable) => before(window, unavailable.first()),
            None => Some(window),
        }
    }

    fn pass(&mut self, ledgers: LedgerRange) {
        self.due.remove(ledgers);
        self.rest = self.rest.and_then(|rest| rest.after(ledgers.last()));
    }
}

fn before(range: LedgerRange, ledger: LedgerSeq) -> Option<LedgerRange> {
    LedgerRange::new(range.first(), ledger.previous()?)
}
