//! A run's findings, sorted by their remedies.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{ContractId, RangeSet, served::ServedTable};
use ledgerproof_report::{Fault, Finding, Storage};

use super::rollups::is_rolled_up;
use crate::remedy::{Defect, Remedy, ServedPart};

/// Covers every finding of a run, even those that its report leaves out.
#[derive(Default)]
pub(crate) struct RepairTargets {
    pub(super) lake: RangeSet,
    pub(super) index: RangeSet,
    pub(super) unrequested: RangeSet,
    pub(super) disputed: RangeSet,
    pub(super) served: RangeSet,
    /// By source.
    pub(super) phantom_rows: BTreeMap<String, RangeSet>,
    pub(super) phantom_coverage: BTreeMap<String, RangeSet>,
    pub(super) phantom_links: RangeSet,
    /// By source, where a stored row is to be deleted or changed.
    pub(super) replaced: BTreeMap<String, RangeSet>,
    /// Where rows of `announcements` are wrong or missing.
    pub(super) announcing: RangeSet,
    /// By source, the contracts whose rows in `contracts` are wrong or missing.
    pub(super) contracts: BTreeMap<String, BTreeSet<ContractId>>,
    /// By key, the right name or else none.
    pub(super) assets: BTreeMap<String, Option<String>>,
    pub(super) rollups: RangeSet,
    /// Where the rows that rollups are computed from are wrong.
    pub(crate) rollup_inputs: RangeSet,
}

impl RepairTargets {
    pub(crate) fn add(&mut self, Defect { finding, remedy }: &Defect) {
        let ledgers = finding.ledgers();
        match remedy {
            Remedy::RefillLake => self.lake.extend(ledgers),
            Remedy::Reindex => self.index.extend(ledgers),
            Remedy::RecordRequest => self.unrequested.extend(ledgers),
            Remedy::ConsultBucket => {
                self.disputed.extend(ledgers);
                if finding.store == Storage::Served {
                    self.rollup_inputs.extend(ledgers);
                }
            }
            Remedy::Rederive(part) => self.add_served(*part, finding),
            Remedy::RewriteContract(contract) => {
                let source = finding.source.clone().unwrap_or_default();
                self.contracts.entry(source).or_default().extend(*contract);
            }
            Remedy::SetAssetName { key, name } => {
                self.assets.insert(key.clone(), name.clone());
            }
            Remedy::RecomputeRollups => self.rollups.extend(ledgers),
            Remedy::Manual(_) => {}
        }
    }

    fn add_served(&mut self, part: ServedPart, finding: &Finding) {
        let ledgers = finding.ledgers();
        let source = finding.source.clone().unwrap_or_default();
        match part {
            ServedPart::Rows(table) => {
                if is_rolled_up(table) {
                    self.rollup_inputs.extend(ledgers);
                }
                if finding.fault != Fault::Missing {
                    self.replaced.entry(source.clone()).or_default().extend(ledgers);
                }
                if table == ServedTable::Announcements {
                    self.announcing.extend(ledgers);
                }
            }
            ServedPart::Links | ServedPart::Coverage => self.rollup_inputs.extend(ledgers),
            ServedPart::Annotations => {}
        }
        let target = match (finding.fault, part) {
            (Fault::Phantom, ServedPart::Links) => &mut self.phantom_links,
            (Fault::Phantom, ServedPart::Coverage) => {
                self.phantom_coverage.entry(source).or_default()
            }
            (Fault::Phantom, _) => self.phantom_rows.entry(source).or_default(),
            _ => &mut self.served,
        };
        target.extend(ledgers);
    }
}
