//! The served tier's protocol: rows and coverage change together, and old never overwrites new.

mod audit;
mod commit;
mod contracts;
mod export;
mod rollups;
mod settings;
mod settings_change;
mod store;

use std::{collections::BTreeSet, sync::Arc};

use ledgerproof_core::{
    Address, LedgerRange, LedgerSeq, Limits, Network, RangeSet, Timestamp,
    project::{Projector, Watch},
    registry::Announced,
    served::{AnnotationTable, Coverage, ServedTable, Stamp},
    sources,
};
use ledgerproof_services::{Store, StoreError};

pub use self::{
    audit::{Logged, ServedAudit, Stray},
    contracts::is_lost_addition,
    export::{Export, stored_contract, stored_hash},
    rollups::{Hour, Rollups},
    settings_change::{Enabled, SettingsChange},
    store::{Change, Lease, Lock, ServedFacts, ServedState, ServedStore, ServedTx, SourceState},
};
pub(crate) use self::{
    commit::{Links, Outcome, SourceWrite, Window},
    export::key,
};

/// The tables in which a source's window is replaced whole. Each has `source` and `ledger`.
pub(crate) fn window_tables() -> impl Iterator<Item = &'static str> {
    let annotations = AnnotationTable::ALL.iter().map(|table| table.name());
    ServedTable::ALL.iter().map(|table| table.name()).chain(annotations)
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Served {
    store: Arc<dyn ServedStore>,
}

/// A source as the served tier had it at one moment, ready to derive rows.
#[derive(Clone)]
pub struct ActiveSource {
    pub projector: Projector,
    pub stamp: Stamp,
    pub registry_revision: u32,
    pub announced: Arc<Announced>,
}

impl ActiveSource {
    pub fn name(&self) -> &str {
        self.projector.name()
    }

    pub(crate) fn is_current(&self, state: &SourceState) -> bool {
        (self.stamp, self.registry_revision) == (state.stamp(), state.registry_revision)
    }
}

impl Served {
    pub fn new(store: Arc<dyn ServedStore>) -> Self {
        Self { store }
    }

    /// Direct access, which bypasses the write protocol.
    pub fn store(&self) -> &dyn ServedStore {
        self.store.as_ref()
    }

    pub async fn state(&self) -> Result<ServedState, StoreError> {
        let mut snapshot = self.store.snapshot().await?;
        let state = snapshot.state().await?;
        snapshot.commit().await?;
        Ok(state)
    }

    /// The starting state, if one has been loaded.
    pub async fn loaded_state(&self) -> Result<Option<crate::state::LoadedState>, StoreError> {
        match self.store.starting_state() {
            Some(store) => store.loaded().await,
            None => Ok(None),
        }
    }

    /// When a ledger closed, if the served `ledgers` has it.
    pub async fn closed_at(&self, ledger: LedgerSeq) -> Result<Option<Timestamp>, StoreError> {
        closed_at(self.store.snapshot().await?.as_mut(), ledger).await
    }

    /// The first ledger in the served `ledgers` that closed at `time` or later. It is an error if
    /// the times around it are out of order, since one of them is then damaged.
    pub async fn first_closed_since(
        &self,
        time: Timestamp,
    ) -> Result<Option<LedgerSeq>, StoreError> {
        let mut snapshot = self.store.snapshot().await?;
        let Some(first) = snapshot.first_closed_since(time).await? else { return Ok(None) };
        let around = LedgerRange::single(first).with_neighbours().with_neighbours();
        let links = snapshot.links(around).await?;
        let times = links.iter().map(|it| it.text("closed_at")?.parse::<Timestamp>().ok());
        if times.is_sorted() {
            return Ok(Some(first));
        }
        let why = format!(
            "the close times of ledgers {around} are out of order; run `ledgerproof repair`"
        );
        Err(StoreError::Damaged { store: Store::Served, why })
    }

    /// The stored state, and the enabled sources that this release can run. Those in `known` that
    /// are still current are not read again.
    pub(crate) async fn active_sources(
        &self,
        known: &[ActiveSource],
        limits: &Limits,
    ) -> Result<(ServedState, Vec<ActiveSource>), StoreError> {
        let mut snapshot = self.store.snapshot().await?;
        let state = snapshot.state().await?;
        let mut active = Vec::new();
        for (name, source) in state.enabled() {
            if let Some(known) = known.iter().find(|it| it.name() == name && it.is_current(source))
            {
                active.push(known.clone());
            } else if let Some(projector) = state.projector(name, limits) {
                let announced = Announced::from_records(&snapshot.announcements(name, None).await?);
                active.push(ActiveSource {
                    projector,
                    stamp: source.stamp(),
                    registry_revision: source.registry_revision,
                    announced: announced.into(),
                });
            }
        }
        snapshot.commit().await?;
        Ok((state, active))
    }
}

pub(crate) async fn closed_at(
    tx: &mut dyn ServedTx,
    ledger: LedgerSeq,
) -> Result<Option<Timestamp>, StoreError> {
    let links = tx.links(LedgerRange::single(ledger)).await?;
    Ok(links.first().and_then(|link| link.text("closed_at")?.parse().ok()))
}

impl ServedState {
    pub fn enabled(&self) -> impl Iterator<Item = (&str, &SourceState)> {
        self.sources.iter().filter(|(_, it)| it.enabled).map(|(name, it)| (name.as_str(), it))
    }

    /// A source under its stored settings. `None` if this release lacks it or has another version.
    pub fn projector(&self, name: &str, limits: &Limits) -> Option<Projector> {
        let source = self.sources.get(name)?;
        let network = self.network()?;
        let projector = sources::projector(name, source.settings.as_ref()?, network, limits).ok();
        projector.filter(|projector| projector.version() == source.version)
    }

    /// The assets that any source watches.
    pub fn watched_assets(&self) -> Watch {
        let settings = self.sources.values().filter_map(|source| source.settings.as_ref());
        settings.fold(Watch::None, |all, settings| all.union(&settings.watch))
    }

    /// The holders that any source watches.
    pub fn watched_accounts(&self) -> BTreeSet<Address> {
        let settings = self.sources.values().filter_map(|source| source.settings.as_ref());
        settings.flat_map(|settings| settings.accounts.iter().copied()).collect()
    }

    pub fn network(&self) -> Option<&Network> {
        self.facts.network.as_ref()
    }

    /// Every ledger for which a source has written its rows, stale or not.
    pub fn covered(&self, source: &str) -> RangeSet {
        self.coverage.get(source).map(Coverage::all).unwrap_or_default()
    }

    /// The ledgers for which a source's rows are written and not stale.
    pub fn fresh(&self, source: &str) -> RangeSet {
        let known = self.coverage.get(source).zip(self.sources.get(source));
        known.map(|(coverage, state)| coverage.stamped(state.stamp())).unwrap_or_default()
    }

    pub fn stale(&self, source: &str) -> RangeSet {
        self.covered(source).difference(&self.fresh(source))
    }

    /// The sources that have coverage, and whose settings are gone.
    pub(crate) fn lost_sources(&self) -> impl Iterator<Item = &str> {
        self.coverage.keys().filter(|name| !self.sources.contains_key(*name)).map(String::as_str)
    }

    /// What is stale, and what will be once this release has written to the store.
    pub fn outdated(&self, source: &str) -> RangeSet {
        if self.is_superseded(source) { self.covered(source) } else { self.stale(source) }
    }

    /// Whether this release has a newer version of a source than the store has seen.
    pub fn is_superseded(&self, source: &str) -> bool {
        let stored = self.sources.get(source).filter(|it| {
            it.settings.as_ref().is_some_and(|settings| settings.declaration.is_none())
        });
        stored.is_some_and(|it| sources::version(source) > Some(it.version))
    }

    /// The ledgers in which a source may have met contracts without knowing them for its own: all
    /// from the first of `history` on that it has not read.
    pub fn after_unread(&self, source: &str, history: LedgerSeq) -> Option<LedgerRange> {
        let unread = RangeSet::from(LedgerRange::starting_at(history));
        let unread = unread.difference(&self.fresh(source)).span()?;
        Some(LedgerRange::starting_at(unread.first()))
    }

    /// The written ledgers for which some enabled source has no fresh rows.
    pub(crate) fn underived_ledgers(&self) -> RangeSet {
        let written = self.covered_by_any();
        let lacking = self.enabled().map(|(name, _)| written.difference(&self.fresh(name)));
        lacking.flat_map(Vec::from).collect()
    }

    /// The written ledgers for which enabled sources lack fresh rows only because a release has
    /// changed or added those sources.
    pub fn awaiting_upgrade(&self) -> RangeSet {
        let written = self.covered_by_any();
        let mut awaiting = self.underived_ledgers();
        for (name, source) in self.enabled() {
            let stamped = self.coverage.get(name).into_iter().flat_map(Coverage::ranges);
            let is_older =
                |it: &Stamp| it.version < source.version && it.revision == source.revision;
            let older: RangeSet = stamped.filter(|it| is_older(&it.1)).map(|it| it.0).collect();
            let added = RangeSet::from_iter(source.added_over).difference(&self.covered(name));
            let lacking = written.difference(&self.fresh(name));
            awaiting = awaiting.difference(&lacking.difference(&older).difference(&added));
        }
        awaiting
    }

    /// The ledgers that followers were asked for, and all that they then wrote without a gap.
    pub(crate) fn followed(&self) -> RangeSet {
        let followed = &self.facts.followed;
        let reach = followed.union(&self.covered_by_any());
        reach.ranges().filter(|range| !followed.within(*range).is_empty()).collect()
    }

    /// The ledgers that any source covers.
    pub fn covered_by_any(&self) -> RangeSet {
        self.coverage.values().flat_map(Coverage::ranges).map(|(range, _)| range).collect()
    }
}

impl ServedFacts {
    /// The ledgers whose rows retention lets a table hold.
    pub fn kept(&self, table: ServedTable) -> LedgerRange {
        match self.floor {
            Some(floor) if Self::prunes(table) => LedgerRange::starting_at(floor),
            _ => LedgerRange::ALL,
        }
    }

    /// What is known of contracts and balances is built up over all of history, so it stays.
    pub fn prunes(table: ServedTable) -> bool {
        !matches!(table, ServedTable::Announcements | ServedTable::Holdings | ServedTable::Tokens)
    }
}
