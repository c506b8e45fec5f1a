//! The stored settings that shape rows, and the other changes that make coverage stale.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, Network, RangeSet,
    project::{Declaration, Projector, SourceError, SourceSettings, Watch},
    served::{Coverage, ServedTable},
    sources,
};

use super::{Lock, Served, ServedFacts, ServedState, ServedTx, SourceState, contracts};
use crate::{Error, Store, StoreError};

/// Which sources to turn on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Enabled {
    /// Those of later releases too.
    All,
    /// Only these, if nothing is written yet. Otherwise those that run already go on running.
    Named(BTreeSet<String>),
}

type Edit = dyn Fn(&mut BTreeMap<String, SourceSettings>) + Send + Sync;

/// A change to the stored settings. The default changes nothing.
#[derive(Clone, Default)]
pub struct SettingsChange {
    enabled: Option<Enabled>,
    disabled: BTreeSet<String>,
    edits: Vec<Arc<Edit>>,
    /// The sources whose new declaration may lose rows.
    redeclared: BTreeSet<String>,
    /// The store has rows, though its coverage says otherwise.
    has_uncovered_rows: bool,
}

impl SettingsChange {
    pub fn enable(self, enabled: Enabled) -> Self {
        Self { enabled: Some(enabled), ..self }
    }

    /// These keep their rows, but write no more, whatever [`Self::enable`] says.
    pub fn disable(mut self, sources: impl IntoIterator<Item = String>) -> Self {
        self.disabled.extend(sources);
        self
    }

    /// `edit` is given every source's stored settings by name. It adds a name to declare a source.
    pub fn edit(
        mut self,
        edit: impl Fn(&mut BTreeMap<String, SourceSettings>) + Send + Sync + 'static,
    ) -> Self {
        self.edits.push(Arc::new(edit));
        self
    }

    /// Replaces a declaration, even if rows go when they are derived again.
    pub fn redeclare(mut self, name: String, declaration: Declaration) -> Self {
        self.redeclared.insert(name.clone());
        self.edit(move |all| {
            all.entry(name.clone()).or_default().declaration = Some(declaration.clone());
        })
    }

    /// Watches these assets too.
    pub fn watch(self, more: Watch) -> Self {
        self.edit_watch(move |watched| watched.union(&more))
    }

    /// Stops watching all other assets, whose rows go when they are derived again.
    pub fn watch_only(self, kept: Watch) -> Self {
        self.edit_watch(move |watched| watched.intersection(&kept))
    }

    fn edit_watch(self, edit: impl Fn(&Watch) -> Watch + Send + Sync + 'static) -> Self {
        self.edit(move |all| {
            for (_, settings) in all.iter_mut().filter(|(name, _)| sources::watches_assets(name)) {
                settings.watch = edit(&settings.watch);
            }
        })
    }

    /// The state that the change leads to from `old`, without touching any store.
    pub fn applied_to(
        &self,
        old: &ServedState,
        network: &Network,
        limits: &Limits,
    ) -> Result<ServedState, SourceError> {
        let mut settings: BTreeMap<_, _> =
            sources::names().into_iter().map(|name| (name, SourceSettings::default())).collect();
        let stored = old.sources.iter();
        settings.extend(stored.filter_map(|(name, it)| Some((name.clone(), it.settings.clone()?))));
        self.edits.iter().for_each(|edit| edit(&mut settings));
        let chosen = match &self.enabled {
            Some(Enabled::Named(names)) => Some(names),
            _ => None,
        };
        let mut mentioned = chosen.into_iter().flatten().chain(&self.disabled);
        if let Some(unknown) = mentioned.find(|name| !settings.contains_key(*name)) {
            return Err(sources::unknown_source(unknown));
        }

        let written = old.covered_by_any().span();
        let mut new = old.clone();
        new.facts.network = Some(network.clone());
        let is_first_choice = chosen.is_some() && written.is_none() && !self.has_uncovered_rows;
        if is_first_choice || self.enabled == Some(Enabled::All) {
            new.facts.all_sources = !is_first_choice;
        }
        for (name, settings) in settings {
            // Nobody knows what its settings were, so they are not guessed.
            let is_lost = old.lost_sources().any(|lost| lost == name);
            if is_lost && settings == SourceSettings::default() && !self.names(&name) {
                continue;
            }
            let stamps = old.coverage.get(&name).into_iter().flat_map(Coverage::ranges);
            let last_revision = stamps.map(|(_, stamp)| stamp.revision).max().unwrap_or(0);
            let old = old.sources.get(&name);
            let is_unchanged = old.is_some_and(|old| old.settings.as_ref() == Some(&settings));
            // Only settings that are new here need the cost of a check.
            let is_checked = is_unchanged || settings == SourceSettings::default();
            let check =
                || sources::projector(&name, &settings, network, limits).map(|it| it.version());
            let built_in = sources::version(&name).filter(|_| settings.declaration.is_none());
            let version = match built_in.filter(|_| is_checked).map_or_else(check, Ok) {
                Ok(version) => version,
                // A newer release's source, which this one leaves as it is.
                Err(_) if is_unchanged => continue,
                Err(error) => return Err(error),
            };
            if old.is_some_and(|old| old.version > version || old.settings.is_none()) {
                continue;
            }
            let is_declared = built_in.is_none();
            let enabled = match &self.enabled {
                _ if self.disabled.contains(&name) => false,
                Some(Enabled::All) => true,
                Some(Enabled::Named(names)) if names.contains(&name) => true,
                _ if is_first_choice => false,
                _ => old.map_or(new.facts.all_sources || is_declared, |old| old.enabled),
            };
            let stored = old.and_then(|old| old.settings.as_ref());
            let reshapes = !stored.is_some_and(|stored| stored.gives_same_rows(&settings));
            let narrows = stored.is_some_and(|stored| stored.is_narrowed_by(&settings))
                || (reshapes && self.redeclared.contains(&name));
            if narrows && let Some(coverage) = new.coverage.get_mut(&name) {
                coverage.mark_narrowed(LedgerRange::ALL);
            }
            let (revision, registry) =
                old.map_or((last_revision, 0), |it| (it.revision, it.registry_revision));
            let state = SourceState {
                enabled,
                version,
                settings: Some(settings),
                revision: revision.saturating_add(reshapes.into()),
                registry_revision: registry.wrapping_add((!is_unchanged).into()),
                rebuilding: old.and_then(|old| old.rebuilding),
                added_over: old
                    .map_or(written.filter(|_| !is_declared && !is_lost), |old| old.added_over),
            };
            new.sources.insert(name, state);
        }
        Ok(new)
    }

    fn names(&self, source: &str) -> bool {
        self.disabled.contains(source)
            || match &self.enabled {
                Some(Enabled::All) => true,
                Some(Enabled::Named(names)) => names.contains(source),
                None => false,
            }
    }
}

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
        let new = apply(&SettingsChange { has_uncovered_rows, ..change.clone() }, &old)?;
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
