//! `balances`: the product's movements, held to the entries, the events and the headers.
//!
//! Only the movements come from `core`. Entries and events are read here, so that a fault in either
//! reading shows as a difference.

mod assets;
mod entries;
mod events;
mod reconcile;
mod supply;
#[cfg(test)]
mod tests;

use std::{fmt, mem::take, sync::Mutex};

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange, RangeSet,
    lake::{LakeLedger, LakeTable, LedgerRow},
    movements::{self, Derived},
};
use ledgerproof_report::{Fault, Finding, Storage};

use self::assets::Assets;
use crate::{
    check::{Blames, Check, DueLedgers, GateSpec, lock},
    error::Result,
    observations::Observations,
    pass::{PassContext, PassEnd, Predecessor, SoundLedger},
    reference::ReferenceDecoder,
    remedy::Remedy,
    rows::TableRef,
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "balances",
    claim: "Balances change by exactly what was moved, and XLM is conserved.",
    unit: "ledgers",
    needs: &[],
    blames: Blames::LakeOrBucket,
    certifies: None,
    guides_repair: true,
    start: |_| Box::<Balances>::default(),
};

const EXPORT_AGAIN: &str = "export the ledger again, and repair from that export; if it is no \
                            different, report a fault in ledgerproof";

#[derive(Default)]
struct Balances {
    without_previous_header: Mutex<RangeSet>,
}

#[async_trait]
impl Check for Balances {
    fn due(&self, context: &PassContext) -> DueLedgers {
        DueLedgers::Lake(context.work.clone())
    }

    fn check_ledger(
        &self,
        context: &PassContext,
        ledger: &SoundLedger,
        previous: Option<Predecessor>,
        seen: &mut Observations,
    ) {
        let rows = &ledger.rows;
        let decoder = &context.decoder;
        // A broken link is the finding of `chain`.
        let previous = previous.map(|it| it.head).filter(|it| it.hash == rows.head.previous_hash);
        if previous.is_none() {
            lock(&self.without_previous_header).insert(LedgerRange::single(rows.sequence()));
        }
        let derived = movements::of_ledger(rows, &decoder.network, &decoder.limits);
        let Audit { findings, notes, .. } = Audit::of(rows, &derived, previous, decoder);

        let store = if ledger.is_from_lake { Storage::Lake } else { Storage::Bucket };
        let remedy =
            if ledger.is_confirmed { Remedy::manual(EXPORT_AGAIN) } else { Remedy::RefillLake };
        seen.fail(&remedy, findings.into_iter().map(|finding| Finding { store, ..finding }));
        seen.notes.extend(notes);
        seen.compared_ledger(rows.sequence());
        if ledger.is_from_lake {
            seen.compared_tables(LakeTable::CHILDREN.into_iter().chain([LakeTable::Ledgers]));
        } else {
            seen.compared_tables([TableRef::OBJECTS]);
        }
    }

    async fn finish(&self, context: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
        let mut seen = Observations::default();
        if context.lake.is_none() && context.bucket.is_none() {
            seen.set_skip_reason("there is no lake, and no bucket was given");
        }
        let first = take(&mut *lock(&self.without_previous_header));
        if !first.is_empty() {
            seen.notes.push(format!(
                "with no previous header, the fee pool and the total of XLM are unchecked in {first:.20}"
            ));
        }
        end.add(seen);
        Ok(())
    }
}

/// One ledger's check.
struct Audit<'a> {
    ledger: &'a LakeLedger,
    decoder: &'a ReferenceDecoder,
    assets: Assets<'a>,
    findings: Vec<Finding>,
    notes: Vec<String>,
}

impl<'a> Audit<'a> {
    fn of(
        ledger: &'a LakeLedger,
        derived: &Derived,
        previous: Option<&LedgerRow>,
        decoder: &'a ReferenceDecoder,
    ) -> Self {
        let assets = Assets::new(&decoder.network);
        let mut audit = Self { ledger, decoder, assets, findings: Vec::new(), notes: Vec::new() };
        // Events come first, since they name the assets whose contracts hold balances.
        let events = audit.read_events();
        let changes = audit.read_changes();
        audit.reconcile(derived, &changes);
        audit.compare_events(derived, events, &changes);
        audit.count_lumens(&changes, previous);
        audit
    }

    fn finding(
        &self,
        table: LakeTable,
        step: Step,
        fault: Fault,
        what: impl Into<String>,
    ) -> Finding {
        TableRef::from(table).at(self.ledger.sequence(), fault, what).in_row(step.to_string())
    }
}

/// A part of a ledger whose books must balance by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// All that a transaction does outside its operations.
    Fee {
        tx_index: u32,
    },
    Operation {
        tx_index: u32,
        op_index: u32,
    },
    Upgrades,
}

impl Step {
    fn new(tx_index: u32, op_index: Option<u32>) -> Self {
        op_index.map_or(Self::Fee { tx_index }, |op_index| Self::Operation { tx_index, op_index })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fee { tx_index } => write!(f, "tx_index={tx_index}"),
            Self::Operation { tx_index, op_index } => {
                write!(f, "tx_index={tx_index} op_index={op_index}")
            }
            Self::Upgrades => f.write_str("stage=upgrade"),
        }
    }
}
