//! Each step's movements against its entry changes, in both directions.

use std::collections::BTreeMap;

use ledgerproof_core::{
    lake::LakeTable,
    movements::{Derived, Kind, Movement},
};
use ledgerproof_report::Fault;

use super::{
    Audit, Step,
    entries::{Change, Holding},
};

#[derive(Default)]
struct Sums {
    moved: i128,
    changed: i128,
}

impl Audit<'_> {
    pub(super) fn reconcile(&mut self, derived: &Derived, changes: &[Change]) {
        for gap in &derived.gaps {
            let step = Step::new(gap.tx_index, gap.op_index);
            let what = format!("its movements cannot be derived: {gap}");
            self.findings.push(self.finding(LakeTable::EntryChanges, step, Fault::Missing, what));
        }
        let mut books = BTreeMap::<(Step, Holding), Sums>::new();
        for change in changes.iter().filter(|change| change.gain != 0) {
            let holding = match change.holding {
                // Nothing says how many shares changed hands, but the pool must count them all.
                Holding::Shares { pool, .. } => Holding::Shares { holder: pool, pool },
                of_asset @ Holding::Asset { .. } => of_asset,
            };
            let sums = books.entry((change.step, holding)).or_default();
            sums.changed = sums.changed.wrapping_add(change.gain);
        }
        for movement in derived.movements.iter().filter(|it| self.is_reconciled(it)) {
            let step = Step::new(movement.tx_index, movement.op_index);
            let Movement { from, to, asset, amount, .. } = *movement;
            // An issuer holds none of its own asset, so a transfer that says otherwise will not add up.
            let issuer =
                if movement.kind == Kind::Transfer { None } else { self.assets.issuer(asset) };
            for (party, gain) in [(from, amount.wrapping_neg()), (to, amount)] {
                if let Some(holder) = party.filter(|holder| Some(*holder) != issuer) {
                    let sums = books.entry((step, Holding::Asset { holder, asset })).or_default();
                    sums.moved = sums.moved.wrapping_add(gain);
                }
            }
        }
        for ((step, holding), Sums { moved, changed }) in books {
            if moved != changed {
                self.report_difference(step, holding, moved, changed);
            }
        }
    }

    /// Other tokens keep balances in layouts of their own. A corrupt restore's entry already has
    /// the wrong amount, so its correction changes no entry.
    pub(super) fn is_reconciled(&self, movement: &Movement) -> bool {
        !movement.corrects_restore
            && (movement.classic.is_some() || self.assets.knows(movement.asset))
    }

    fn report_difference(&mut self, step: Step, holding: Holding, moved: i128, changed: i128) {
        let fault = match (moved, changed) {
            (_, 0) => Fault::Missing,
            (0, _) => Fault::Phantom,
            _ => Fault::Different,
        };
        let cause = match (holding, step) {
            (Holding::Shares { .. }, _) => "as much as its holders' shares",
            (_, Step::Fee { .. }) => "the fee",
            _ => "what was moved",
        };
        let what = format!("{} does not change by {cause}", self.describe(holding));
        let finding = self.finding(LakeTable::EntryChanges, step, fault, what);
        self.findings.push(finding.column("change", moved.to_string(), changed.to_string()));
    }
}
