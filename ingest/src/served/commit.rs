//! Replacing a window: the one way that rows get into the served tier.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq, Limits, RangeSet,
    lake::Link,
    project::Projection,
    registry::Announced,
    served::{Coverage, ServedTable},
    table::{Record, Row},
};
use ledgerproof_services::{Store, StoreError};

use super::{ActiveSource, Change, Export, Lock, Served, ServedState, ServedTx, SourceState};
use crate::{Error, anchor};

/// Consecutive ledgers.
#[derive(Clone)]
pub(crate) struct Window {
    pub(crate) range: LedgerRange,
    /// Those of the ledgers that were read, ascending. The index has shown that the others give no
    /// rows, so they gain coverage, and keep their stored links.
    pub(crate) links: Vec<Link>,
    pub(crate) stored_links: Links,
}

impl Window {
    /// Each run of ledgers that were read, with its links.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (LedgerRange, &[Link])> {
        let runs = self.links.chunk_by(|one, next| one.ledger.next() == Some(next.ledger));
        runs.filter_map(|run| {
            Some((LedgerRange::new(run.first()?.ledger, run.last()?.ledger)?, run))
        })
    }

    /// Whether every ledger was read.
    pub(crate) fn is_whole(&self) -> bool {
        self.links.len() as u64 == self.range.len()
    }
}

/// What to do about the links that the store already has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Links {
    /// Refuse a window that contradicts them.
    Respect,
    /// Replace those in the window, as a repair does.
    Overwrite,
}

/// One source's rows for a window, and what they were derived with.
pub(crate) struct SourceWrite {
    pub(crate) source: ActiveSource,
    pub(crate) projection: Projection,
}

pub(crate) enum Outcome {
    /// Carries the source with its registry as the commit left it.
    Committed(Box<ActiveSource>),
    /// The source's settings, version or registry have moved on. Nothing of it was written.
    Outdated,
}

impl Served {
    /// Replaces these sources' rows in a window, in one transaction. Gives an outcome for each.
    pub(crate) async fn commit(
        &self,
        window: &Window,
        writes: &[&SourceWrite],
    ) -> Result<Vec<Outcome>, Error> {
        self.store.prepare(window.range).await?;
        let mut tx = self.store.begin().await?;
        let locks: BTreeSet<_> =
            writes.iter().map(|it| Lock::Source(it.source.name().into())).collect();
        tx.lock(&Vec::from_iter(locks)).await?;
        // Read under the locks, so that no other commit falls between this check and the write.
        let state = tx.state().await?;
        let stored = |write: &SourceWrite| {
            let stored = state.sources.get(write.source.name());
            stored.filter(|stored| stored.enabled && write.source.is_current(stored))
        };
        let accepted: Vec<_> = writes.iter().copied().filter(|it| stored(it).is_some()).collect();
        if accepted.is_empty() {
            return Ok(writes.iter().map(|_| Outcome::Outdated).collect());
        }

        replace_rows(tx.as_mut(), &state, window, &accepted).await?;
        let mut outcomes = Vec::new();
        let mut coverage = BTreeMap::new();
        for write in writes {
            let Some(stored) = stored(write) else {
                outcomes.push(Outcome::Outdated);
                continue;
            };
            let (source, affected) =
                update_registry(tx.as_mut(), window.range, write, stored).await?;
            let name = source.name().to_owned();
            coverage.insert(name, covered(&state, &source, window, &affected));
            outcomes.push(Outcome::Committed(source.into()));
        }
        tx.put_coverage(&coverage).await?;

        tx.lock(&[Lock::Log]).await?;
        for (run, links) in window.runs() {
            write_links(tx.as_mut(), run, links, window.stored_links).await?;
        }
        let change = change(&state, window.range, coverage.into_keys().collect());
        tx.log_change(&Change { covered: true, ..change }).await?;
        tx.commit().await?;
        Ok(outcomes)
    }

    /// Deletes every row of a source that is disabled, so many ledgers in each transaction. An
    /// interrupted call is finished by the next.
    pub async fn delete_disabled(
        &self,
        source: &str,
        window_ledgers: u32,
        limits: &Limits,
    ) -> Result<(), StoreError> {
        for range in Vec::from(self.state().await?.covered(source)) {
            for window in range.chunks(window_ledgers) {
                self.purge(source, window, limits).await?;
            }
        }
        self.store.refresh_rollups().await
    }

    /// Deletes a source's rows and coverage, as if it had never run. Its settings stay.
    async fn purge(
        &self,
        source: &str,
        range: LedgerRange,
        limits: &Limits,
    ) -> Result<(), StoreError> {
        let sources = vec![source.to_owned()];
        let mut tx = self.store.begin().await?;
        tx.lock(&[Lock::Source(source.into())]).await?;
        let state = tx.state().await?;
        let Some(stored) = state.sources.get(source).filter(|it| !it.enabled) else {
            return Ok(());
        };
        tx.delete_rows(&sources, range, None).await?;
        let mut coverage = state.coverage.get(source).cloned().unwrap_or_default();
        coverage.remove(range);
        // What was announced in the range is gone too.
        coverage.mark_stale(LedgerRange::starting_at(range.first()));
        tx.put_coverage(&[(source.to_owned(), coverage)].into()).await?;
        tx.put_source(source, &with_new_registry(stored)).await?;
        if let Some(projector) = state.projector(source, limits) {
            super::contracts::write_all(tx.as_mut(), &projector).await?;
        }
        tx.lock(&[Lock::Log]).await?;
        tx.log_change(&change(&state, range, sources)).await?;
        tx.commit().await
    }
}

fn change(before: &ServedState, ledgers: LedgerRange, sources: Vec<String>) -> Change {
    let had_rows = |source: &&String| !before.covered(source).within(ledgers).is_empty();
    let replaced = sources.iter().filter(had_rows).cloned().collect();
    Change { ledgers, sources, replaced, covered: false }
}

fn with_new_registry(stored: &SourceState) -> SourceState {
    SourceState { registry_revision: stored.registry_revision.wrapping_add(1), ..stored.clone() }
}

async fn replace_rows(
    tx: &mut dyn ServedTx,
    state: &ServedState,
    window: &Window,
    writes: &[&SourceWrite],
) -> Result<(), StoreError> {
    let names: Vec<_> = writes.iter().map(|write| write.source.name().to_owned()).collect();
    // Only a prune deletes below the floor, which may be there by damage.
    for (run, _) in window.runs() {
        tx.delete_rows(&names, run, state.facts.floor).await?;
    }
    if !window.is_whole() {
        tx.note_annotated(&names, window.range).await?;
    }
    for &table in ServedTable::ALL {
        let kept = state.facts.kept(table);
        let rows = writes.iter().flat_map(|write| &write.projection.rows);
        let rows: Vec<_> =
            rows.filter(|row| row.table() == table && kept.contains(row.origin.ledger)).collect();
        if !rows.is_empty() {
            tx.insert_rows(table, &rows).await?;
        }
    }
    let annotations: Vec<_> = writes.iter().map(|it| &it.projection.annotations).collect();
    tx.insert_annotations(&annotations).await?;
    let assets: BTreeMap<_, _> =
        writes.iter().flat_map(|it| it.projection.assets.clone()).collect();
    if assets.is_empty() { Ok(()) } else { tx.add_assets(&assets).await }
}

/// Brings the registry in line with the window's announcements. Returns the source as it then is,
/// and the ledgers whose rows the change can affect.
async fn update_registry(
    tx: &mut dyn ServedTx,
    range: LedgerRange,
    SourceWrite { source, projection }: &SourceWrite,
    stored: &SourceState,
) -> Result<(ActiveSource, RangeSet), StoreError> {
    let mut in_window = Announced::default();
    in_window.learn(&projection.rows);
    let affected: BTreeSet<ContractId> =
        source.announced.within(range).chain(in_window.within(range)).collect();
    if affected.is_empty() {
        return Ok((source.clone(), RangeSet::new()));
    }
    let affected = Vec::from_iter(affected);
    let earliest =
        Announced::from_records(&tx.announcements(source.name(), Some(&affected)).await?);
    let mut announced = Announced::clone(&source.announced);
    let changed = announced.update(&affected, &earliest);
    if changed.is_empty() {
        return Ok((source.clone(), RangeSet::new()));
    }

    let projector = &source.projector;
    let rows: Vec<_> =
        changed.iter().filter_map(|it| projector.contract_row(it, &announced)).collect();
    tx.put_contracts(source.name(), Some(&changed), &rows).await?;
    let stored = with_new_registry(stored);
    tx.put_source(source.name(), &stored).await?;
    let stale = changed.iter().map(|it| projector.made_stale(it, &source.announced, &announced));
    let stale = stale.flat_map(Vec::from).collect();
    let announced = Arc::new(announced);
    let registry_revision = stored.registry_revision;
    Ok((ActiveSource { registry_revision, announced, ..source.clone() }, stale))
}

fn covered(
    state: &ServedState,
    source: &ActiveSource,
    window: &Window,
    affected: &RangeSet,
) -> Coverage {
    let mut coverage = state.coverage.get(source.name()).cloned().unwrap_or_default();
    // A contract that goes because the settings were narrowed takes its later rows with it.
    let is_narrowed = !coverage.narrowed().within(window.range).is_empty();
    let mark = if is_narrowed { Coverage::mark_narrowed } else { Coverage::mark_stale };
    affected.ranges().for_each(|range| mark(&mut coverage, range));
    coverage.stamp(window.range, source.stamp);
    coverage
}

async fn write_links(
    tx: &mut dyn ServedTx,
    range: LedgerRange,
    links: &[Link],
    stored_links: Links,
) -> Result<(), Error> {
    let mut stored = tx.links(range.with_neighbours()).await?;
    if stored_links == Links::Respect {
        for record in &stored {
            if let Some((offered, held)) = contradiction(range, links, record) {
                return Err(Error::Contradiction { store: Store::Served, offered, held });
            }
        }
    }
    anchor::check_all(&tx.anchors(range.with_neighbours()).await?, links)?;
    if let Some(fuller) = Export::new(links.iter().copied(), []).fuller_links(&stored).span() {
        return Err(Error::PoorerExport(fuller.first()));
    }
    stored.retain(|record| record.ledger().is_some_and(|ledger| range.contains(ledger)));
    if !stored.into_iter().eq(links.iter().map(Row::record)) {
        tx.put_links(range, links).await?;
    }
    Ok(())
}

/// The offered and the held ledger, if a stored link cannot be on the chain of a range's links.
fn contradiction(
    range: LedgerRange,
    links: &[Link],
    stored: &Record,
) -> Option<(LedgerSeq, LedgerSeq)> {
    let held = stored.ledger()?;
    let nearest = held.clamp(range.first(), range.last());
    let offered = links.get((nearest.0 - range.first().0) as usize)?;
    let (column, expected) = match held.cmp(&nearest) {
        std::cmp::Ordering::Less => ("hash", offered.previous_hash),
        std::cmp::Ordering::Equal => ("hash", offered.hash),
        std::cmp::Ordering::Greater => ("previous_hash", offered.hash),
    };
    if stored.text(column) == Some(&expected.to_string()) { None } else { Some((nearest, held)) }
}
