//! Reads a table's rows from the served tier, where they are up to date.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    project::Projector,
    served::{ServedTable, Stamp},
    table::Record,
};
use ledgerproof_ingest::served::{Served, ServedState, ServedTx};

use super::plan::Plan;
use crate::tables::{Batch, Derivation, Table};

/// A window grows or shrinks towards this many rows, which bounds memory.
const WINDOW_ROWS: usize = 10_000;
const FIRST_WINDOW_LEDGERS: usize = 8;
const MAX_WINDOW_LEDGERS: usize = 256;

pub(super) struct ServedRows {
    served: Served,
    table: Table,
    /// Each source as it was when the export began.
    stamps: BTreeMap<String, Stamp>,
}

impl ServedRows {
    /// Any other table is made from the lake's ledgers.
    pub(super) fn has(table: Table) -> bool {
        table.made_from().is_some() || matches!(table, Table::Contracts | Table::Assets)
    }

    pub(super) fn new(
        served: Served,
        table: Table,
        state: &ServedState,
        sources: &[Projector],
    ) -> Self {
        let stored = sources.iter().filter_map(|it| state.sources.get_key_value(&**it.name()));
        let stamps = stored.map(|(name, source)| (name.clone(), source.stamp())).collect();
        Self { served, table, stamps }
    }

    /// The ledgers that were written after a position in the log or are stale, and the log's end.
    pub(super) async fn changed_since(&self, position: u64) -> Result<(RangeSet, u64)> {
        let audit = self.served.audit()?;
        let mut log = audit.logged(0).await?;
        // A shorter log is that of other stores, or of restored ones.
        if (1..=log.position).contains(&position) {
            log = audit.logged(position).await?;
        }
        let state = self.served.state().await?;
        let mut changed = RangeSet::new();
        for source in self.stamps.keys() {
            changed.extend(log.touched.get(source).into_iter().flat_map(RangeSet::ranges));
            changed.extend(state.outdated(source).ranges());
        }
        Ok((changed, log.position))
    }

    pub(super) async fn read(
        &self,
        plan: &Plan,
        mut derivation: Derivation,
        mut take: impl AsyncFnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let mut snapshot = self.served.store().snapshot().await?;
        let ledgers = self.available(snapshot.as_mut(), &plan.ledgers).await?;
        let Some(table) = self.table.made_from() else {
            return self.read_whole(snapshot, ledgers, take).await;
        };
        snapshot.commit().await?;
        let mut size = FIRST_WINDOW_LEDGERS;
        for run in ledgers.ranges() {
            let mut rest = Some(run);
            while let Some(range) = rest {
                let later = range.ledgers().take(size).skip(1);
                let last = later.take_while(|ledger| !plan.starts_file(*ledger)).last();
                let window = LedgerRange::single(range.first());
                let window = last.map_or(window, |last| window.hull(LedgerRange::single(last)));
                rest = range.after(window.last());
                for (ledgers, rows) in self.read_window(table, window).await? {
                    size = if rows.len() > WINDOW_ROWS {
                        size.div_ceil(2)
                    } else {
                        size + size.div_ceil(4)
                    };
                    size = size.min(MAX_WINDOW_LEDGERS);
                    let rows = derivation.absorb(rows);
                    take(Batch { ledgers: ledgers.into(), rows, learned: None }).await?;
                }
            }
        }
        take(derivation.finish()).await
    }

    /// Rows and coverage are read at one moment. A snapshot for each window holds up no vacuum.
    async fn read_window(
        &self,
        table: ServedTable,
        window: LedgerRange,
    ) -> Result<Vec<(LedgerRange, Vec<Record>)>> {
        let sources: Vec<_> = self.stamps.keys().cloned().collect();
        let mut snapshot = self.served.store().snapshot().await?;
        let mut runs = Vec::new();
        for run in Vec::from(self.available(snapshot.as_mut(), &window.into()).await?) {
            runs.push((run, snapshot.rows_of(&sources, table, run).await?));
        }
        snapshot.commit().await?;
        Ok(runs)
    }

    /// The tables that are not stored by ledger.
    async fn read_whole(
        &self,
        mut snapshot: Box<dyn ServedTx>,
        ledgers: RangeSet,
        mut take: impl AsyncFnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let mut rows = Vec::new();
        if matches!(self.table, Table::Contracts) {
            for source in self.stamps.keys() {
                rows.extend(snapshot.contracts(source).await?);
            }
            let last: Option<LedgerSeq> = ledgers.span().map(LedgerRange::last);
            rows.retain(|row| row.ledger() <= last);
        }
        snapshot.commit().await?;
        take(Batch { ledgers, rows, learned: None }).await?;
        if matches!(self.table, Table::Assets) {
            let audit = self.served.audit()?;
            let mut page = audit.assets_after(None).await?;
            while let Some((last, _)) = page.last().cloned() {
                let values = page.into_iter().map(|(key, name)| vec![key.into(), name.into()]);
                let rows = values.map(|it| Record::new(self.table.columns(), it)).collect();
                take(Batch { rows, ..Batch::default() }).await?;
                page = audit.assets_after(Some(&last)).await?;
            }
        }
        Ok(())
    }

    /// Those of some ledgers for which every source's rows are whole. Logs why the others' are not.
    async fn available(&self, snapshot: &mut dyn ServedTx, wanted: &RangeSet) -> Result<RangeSet> {
        let state = snapshot.state().await?;
        let kept = self.table.made_from().map_or(LedgerRange::ALL, |it| state.facts.kept(it));
        let mut rest = wanted.clone();
        let mut require = |has: &RangeSet, why: &str| {
            let lacking = rest.difference(has);
            if !lacking.is_empty() {
                let plural = if lacking.len() > 1 { "s" } else { "" };
                tracing::error!("ledger{plural} {lacking:.10}: {why}");
            }
            rest = rest.intersection(has);
        };
        require(&kept.into(), "pruned from the served tier; a BUCKET gives them");
        require(&state.covered_by_any(), "missing from the served tier");
        for (name, stamp) in &self.stamps {
            let is_unchanged = state.sources.get(name).is_some_and(|it| it.stamp() == *stamp);
            ensure!(
                is_unchanged,
                "the settings or the version of {name} changed during the export"
            );
            let fresh = state.covered(name).difference(&state.outdated(name));
            let mend = "run `ledgerproof rebuild --stale --write`";
            require(&fresh, &format!("the rows of {name} are stale or not derived; {mend}"));
        }
        Ok(rest)
    }
}
