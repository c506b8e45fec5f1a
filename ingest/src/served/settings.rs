//! The stored settings that shape rows, and the other changes that make coverage stale.

use std::collections::BTreeMap;

use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, Network, RangeSet,
    project::{Projector, SourceSettings},
    served::{Coverage, ServedTable},
    sources,
};
use ledgerproof_services::{Store, StoreError};

use super::{
    Lock, Served, ServedFacts, ServedState, ServedTx, SettingsChange, SourceState, contracts,
};
use crate::Error;

impl Served {
    /// Makes the store this network's, unless it is another's, and stores changed settings and
    /// newer versions. That alone makes the affected coverage stale. If nothing differs, nothing
    /// is written.
    pub async fn configure(
        &self,
        network: &Network,
        change: &SettingsChange,
        limits: &Limits,
    ) -> Result<ServedState, Error> {
        let apply = |change: &SettingsChange, old: &ServedState| {
            if let Some(actual) = old.network().filter(|held| *held != network) {
                return Err(Error::wrong_network(Store::Served, actual.clone(), network));
            }
            Ok(change.applied_to(old, network, limits)?)
        };
        let seen = self.state().await?;
        if apply(change, &seen)? == seen {
            return Ok(seen);
        }

        let (mut tx, old) = self.lock_everything().await?;
        let names: Vec<_> = old.sources.keys().cloned().collect();
        let has_uncovered_rows =
            old.coverage.is_empty() && tx.has_rows(&names, LedgerRange::ALL).await?;
        let new = apply(&change.with_uncovered_rows(has_uncovered_rows), &old)?;
        tx.put_facts(&new.facts).await?;
        for (name, source) in
            new.sources.iter().filter(|(name, it)| old.sources.get(*name) != Some(it))
        {
            tx.put_source(name, source).await?;
            let Some(projector) = new.projector(name, limits) else { continue };
            let stored = old.sources.get(name);
            if stored.map(SourceState::stamp) != Some(source.stamp()) {
                let was = stored.and_then(|it| it.settings.clone()).unwrap_or_default();
                let is_changed = source.settings.as_ref() != Some(&was);
                let before =
                    is_changed.then(|| sources::projector(name, &was, network, limits).ok());
                // A source that is newly declared has no projector under the default settings.
                let before = before.flatten().unwrap_or_else(|| projector.clone());
                if !change.redeclared.contains(name) {
                    check_change(tx.as_mut(), (&was, &before), (source, &projector)).await?;
                }
                contracts::write_listed(tx.as_mut(), &before, &projector).await?;
            }
            tx.put_views(name, &projector.views()).await?;
        }
        let mut narrowed = new.coverage.clone();
        narrowed.retain(|name, coverage| old.coverage.get(name) != Some(coverage));
        if !narrowed.is_empty() {
            tx.put_coverage(&narrowed).await?;
        }
        tx.commit().await?;
        Ok(new)
    }

    /// Writes a source's rows in `contracts` anew, from its settings and announcements.
    pub async fn rewrite_contracts(&self, source: &str, limits: &Limits) -> Result<(), StoreError> {
        let mut tx = self.store.begin().await?;
        tx.lock(&[Lock::Source(source.into())]).await?;
        match tx.state().await?.projector(source, limits) {
            Some(projector) => contracts::write_all(tx.as_mut(), &projector).await?,
            None => return Ok(()),
        }
        tx.commit().await
    }

    /// Marks ledgers stale so that they are derived again, unless a rebuild of the same range was
    /// interrupted: then what it finished stays finished.
    pub(crate) async fn begin_rebuild(
        &self,
        source: &str,
        asked: LedgerRange,
        ledgers: &RangeSet,
    ) -> Result<(), StoreError> {
        let mut tx = self.store.begin().await?;
        tx.lock(&[Lock::Source(source.into())]).await?;
        let state = tx.state().await?;
        let Some(stored) = state.sources.get(source) else { return Ok(()) };
        if stored.rebuilding == Some(asked) && !state.stale(source).intersection(ledgers).is_empty()
        {
            return Ok(());
        }
        let mut coverage = state.coverage.get(source).cloned().unwrap_or_default();
        ledgers.ranges().for_each(|range| coverage.mark_stale(range));
        tx.put_coverage(&[(source.to_owned(), coverage)].into()).await?;
        tx.put_source(source, &SourceState { rebuilding: Some(asked), ..stored.clone() }).await?;
        tx.commit().await
    }

    /// `untouched` were marked stale and then left alone. Those that were fresh `before` are so
    /// again, unless the source has moved on.
    pub(crate) async fn end_rebuild(
        &self,
        source: &str,
        before: &ServedState,
        untouched: &RangeSet,
    ) -> Result<(), StoreError> {
        let mut tx = self.store.begin().await?;
        tx.lock(&[Lock::Source(source.into())]).await?;
        let mut state = tx.state().await?;
        let fresh =
            untouched.intersection(&before.fresh(source)).intersection(&state.stale(source));
        let Some(stored) = state.sources.remove(source) else { return Ok(()) };
        let basis = |it: &SourceState| (it.stamp(), it.registry_revision);
        let is_unmoved = before.sources.get(source).map(basis) == Some(basis(&stored))
            && before.facts.floor == state.facts.floor;
        if is_unmoved && !fresh.is_empty() {
            let mut coverage = state.coverage.remove(source).unwrap_or_default();
            fresh.ranges().for_each(|range| coverage.stamp(range, stored.stamp()));
            tx.put_coverage(&[(source.to_owned(), coverage)].into()).await?;
        }
        tx.put_source(source, &SourceState { rebuilding: None, ..stored }).await?;
        tx.commit().await
    }

    /// Makes every source's rows in these ledgers due again.
    pub(crate) async fn mark_stale(&self, ledgers: &RangeSet) -> Result<(), StoreError> {
        let (mut tx, state) = self.lock_everything().await?;
        mark_stale(tx.as_mut(), state.coverage, ledgers).await?;
        tx.commit().await
    }

    /// Makes the pruned ledgers from `floor` on stale, so that they are derived again.
    pub(crate) async fn lower_floor(&self, floor: Option<LedgerSeq>) -> Result<(), StoreError> {
        let (mut tx, ServedState { facts, coverage, .. }) = self.lock_everything().await?;
        let last = facts.floor.and_then(LedgerSeq::previous);
        let pruned = last.and_then(|last| LedgerRange::new(floor.unwrap_or(LedgerSeq(0)), last));
        let Some(pruned) = pruned else { return Ok(()) };
        mark_stale(tx.as_mut(), coverage, &pruned.into()).await?;
        tx.put_facts(&ServedFacts { floor, ..facts }).await?;
        tx.commit().await
    }

    /// Records that these ledgers are due, before a later one makes them look like a chosen gap.
    pub(crate) async fn note_followed(&self, ledgers: &RangeSet) -> Result<(), StoreError> {
        self.change_followed(|followed| followed.union(ledgers)).await
    }

    pub(crate) async fn change_followed(
        &self,
        change: impl FnOnce(&RangeSet) -> RangeSet,
    ) -> Result<(), StoreError> {
        let mut tx = self.store.begin().await?;
        tx.lock(&[Lock::Settings]).await?;
        let facts = tx.state().await?.facts;
        tx.put_facts(&ServedFacts { followed: change(&facts.followed), ..facts }).await?;
        tx.commit().await
    }

    /// Raises the floor, and then deletes what lies below it. A commit reads the floor under its
    /// sources' locks, so none writes there afterwards. A higher stored floor stays, but deletes
    /// nothing, because it may be there by damage.
    pub(crate) async fn prune(&self, floor: LedgerSeq) -> Result<(), StoreError> {
        let (mut tx, state) = self.lock_everything().await?;
        let kept = state.covered_by_any().within(state.facts.kept(ServedTable::Trades));
        let pruned = kept.difference(&LedgerRange::starting_at(floor).into());
        let facts = state.facts;
        tx.put_facts(&ServedFacts { floor: facts.floor.max(Some(floor)), ..facts }).await?;
        if let Some(pruned) = pruned.span() {
            tx.lock(&[Lock::Log]).await?;
            tx.log_prune(pruned).await?;
        }
        tx.commit().await?;
        self.store.delete_pruned(floor).await
    }

    async fn lock_everything(&self) -> Result<(Box<dyn ServedTx>, ServedState), StoreError> {
        let mut tx = self.store.begin().await?;
        tx.lock(&[Lock::Settings]).await?;
        let sources: Vec<_> = tx.state().await?.sources.into_keys().map(Lock::Source).collect();
        tx.lock(&sources).await?;
        let state = tx.state().await?;
        Ok((tx, state))
    }
}

/// Refuses new settings under which rows could be lost that nobody asked to delete.
async fn check_change(
    tx: &mut dyn ServedTx,
    (was, old): (&SourceSettings, &Projector),
    (source, new): (&SourceState, &Projector),
) -> Result<(), Error> {
    let is = source.settings.as_ref().and_then(|it| it.declaration.as_ref());
    if let Some(is) = is {
        let name = new.name().to_string();
        if !tx.has_rows(std::slice::from_ref(&name), LedgerRange::ALL).await? {
            return Ok(());
        }
        if let Some(dropped) = was.declaration.as_ref().and_then(|was| was.dropped_by(is)) {
            return Err(Error::Narrowed { name, dropped });
        }
    }
    contracts::check_additions(tx, old, new).await
}

async fn mark_stale(
    tx: &mut dyn ServedTx,
    mut by_source: BTreeMap<String, Coverage>,
    ledgers: &RangeSet,
) -> Result<(), StoreError> {
    for coverage in by_source.values_mut() {
        ledgers.ranges().for_each(|range| coverage.mark_stale(range));
    }
    tx.put_coverage(&by_source).await
}
