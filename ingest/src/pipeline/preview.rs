//! Showing beforehand what a rebuild would change.

use std::{collections::BTreeMap, pin::pin};

use futures::TryStreamExt;
use ledgerproof_core::{
    RangeSet,
    lake::Link,
    registry::Announced,
    served::{ServedRow, ServedTable},
    table::Record,
};

use super::{Pipeline, Rebuild, RebuildPlan, SourcePlan};
use crate::{
    Error,
    served::{Export, ServedFacts},
};

impl Pipeline {
    /// Derives a plan's rows and counts how they differ from the stored ones. Writes nothing.
    pub async fn preview(&self, rebuild: &Rebuild, plan: &mut RebuildPlan) -> Result<(), Error> {
        let Some((network, state)) = self.planned_state(rebuild).await? else { return Ok(()) };
        self.progress
            .update(|it| it.planned += plan.sources.iter().map(|it| it.ledgers.len()).sum::<u64>());
        for source in &mut plan.sources {
            let Some(projector) = state.projector(&source.source, &self.options.limits) else {
                continue;
            };
            let stored =
                self.served.store().snapshot().await?.announcements(&source.source, None).await?;
            let mut announced = Announced::from_records(&stored);
            let (needs, bucket) = (projector.needs(), rebuild.bucket.as_ref());
            let mut windows = pin!(self.inputs(&source.ledgers, needs, bucket, &network).await?);
            while let Some(inputs) = windows.try_next().await? {
                let links: Vec<_> = inputs.iter().map(|input| *input.link()).collect();
                let deriving = projector.clone();
                let derive = move || (deriving.project(&inputs, &announced).rows, announced);
                let rows;
                (rows, announced) = self.options.workers.run(derive).await?;
                announced.learn(&rows);
                self.count_differences(&state.facts, &links, &rows, source).await?;
                self.progress.update(|progress| progress.done += links.len() as u64);
            }
        }
        Ok(())
    }

    async fn count_differences(
        &self,
        facts: &ServedFacts,
        links: &[Link],
        rows: &[ServedRow],
        plan: &mut SourcePlan,
    ) -> Result<(), Error> {
        let ledgers = Vec::from(links.iter().map(|link| link.ledger).collect::<RangeSet>());
        let derived: Vec<_> = rows.iter().map(|row| (row.table(), row.record())).collect();
        let export = Export::new(links.iter().copied(), derived.iter().map(|(_, row)| row));
        let (source, mut stored) = ([plan.source.clone()], Vec::new());
        let mut snapshot = self.served.store().snapshot().await?;
        for range in ledgers {
            plan.poorer.extend(export.fuller_links(&snapshot.links(range).await?).ranges());
            for &table in ServedTable::ALL {
                let rows = snapshot.rows_of(&source, table, range).await?;
                plan.poorer.extend(export.fuller_rows(table, &rows).ranges());
                stored.extend(rows.into_iter().map(|row| (table, row)));
            }
        }

        let poorer = plan.poorer.clone();
        let is_due = |(table, row): &&(ServedTable, Record)| {
            row.ledger().is_some_and(|it| facts.kept(*table).contains(it) && !poorer.contains(it))
        };
        let derived = derived.iter().filter(is_due);
        let mut derived: BTreeMap<_, _> =
            derived.map(|(table, row)| ((*table, row.text("id")), row)).collect();
        for (table, stored) in stored.iter().filter(is_due) {
            match derived.remove(&(*table, stored.text("id"))) {
                Some(derived) => plan.changed += u64::from(derived != stored),
                None => plan.removed += 1,
            }
        }
        plan.added += derived.len() as u64;
        Ok(())
    }
}
