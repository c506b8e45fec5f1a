//! `reconcile`: the served tier equals a fresh derivation.

mod bookkeeping;
mod coverage;
mod rollups;
mod rows;

use async_trait::async_trait;
use ledgerproof_core::{LedgerRange, RangeSet};

use crate::{
    check::{Blames, Certifies, Check, DueLedgers, GateSpec, Need},
    error::Result,
    observations::Observations,
    pass::{Deriver, PassContext, PassEnd, ServedWindow},
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "reconcile",
    claim: "The served tier equals a fresh derivation.",
    unit: "rows",
    needs: &[Need::DerivedRows, Need::ServedRows],
    blames: Blames::SourceRows,
    certifies: Some(Certifies::Sources),
    guides_repair: true,
    start: |_| Box::new(Reconcile),
};

struct Reconcile;

#[async_trait]
impl Check for Reconcile {
    fn due(&self, _: &PassContext) -> DueLedgers {
        DueLedgers::Sources
    }

    fn check_served(&self, context: &PassContext, window: &ServedWindow, seen: &mut Observations) {
        rows::check(&context.survey, window, seen);
    }

    async fn finish(&self, context: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
        let mut seen = bookkeeping::check(context, end.derivers).await?;
        seen.notes.extend(end.derivers.iter().filter_map(note_on_stored_announcements));
        end.add(seen);
        end.add(bookkeeping::check_asset_names(context).await?);
        rollups::check(context, end).await
    }
}

fn note_on_stored_announcements(source: &Deriver) -> Option<String> {
    let last = source.checked.span().map(LedgerRange::last);
    let earlier: RangeSet =
        source.taken_as_stored.ledgers().filter(|it| Some(*it) < last).collect();
    if earlier.is_empty() {
        return None;
    }
    Some(format!("{}: announcements in {earlier:.3} are taken as stored", source.name()))
}
