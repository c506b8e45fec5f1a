//! `recognition`: every event of an admitted contract is understood.

use std::{collections::BTreeMap, sync::Mutex};

use async_trait::async_trait;
use ledgerproof_core::{
    ContractId,
    lake::LakeTable,
    project::{Lookalike, Unrecognised},
};
use ledgerproof_report::{Fault, Finding, counted};

use crate::{
    check::{Blames, Check, DueLedgers, GateSpec, Need, lock},
    error::Result,
    observations::Observations,
    pass::{PassContext, PassEnd, SourceDerivation},
    remedy::{Remedy, shell_quote},
    rows::TableRef,
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "recognition",
    claim: "Every event of an admitted contract is understood.",
    unit: "events",
    needs: &[Need::DerivedRows],
    blames: Blames::SourceRows,
    certifies: None,
    guides_repair: false,
    start: |_| Box::<Recognition>::default(),
};

/// Anyone can deploy look-alikes, so only so many are remembered for a source.
const MAX_LOOKALIKES: usize = 1_000;

#[derive(Default)]
struct Recognition {
    /// By source, the contracts that emit its events and are not admitted.
    lookalikes: Mutex<BTreeMap<String, BTreeMap<ContractId, Lookalike>>>,
}

#[async_trait]
impl Check for Recognition {
    fn due(&self, _: &PassContext) -> DueLedgers {
        DueLedgers::Sources
    }

    fn check_derivation(
        &self,
        _: &PassContext,
        derived: &SourceDerivation,
        seen: &mut Observations,
    ) {
        let source = derived.source.name();
        for event in &derived.projection.unrecognised {
            let rebuild = format!("ledgerproof rebuild --source {} --write", shell_quote(source));
            let advice = format!("upgrade ledgerproof or declare the shape, then: {rebuild}");
            seen.fail(&Remedy::Manual(advice), [unrecognised(source, event)]);
        }
        seen.count(derived.admitted_events.len());
        seen.compared_source(source, derived.ledgers.into());
        seen.compared_tables([LakeTable::ContractEvents, LakeTable::Operations]);

        let mut lookalikes = lock(&self.lookalikes);
        let known = lookalikes.entry(source.to_owned()).or_default();
        for (contract, lookalike) in &derived.projection.lookalikes {
            if let Some(known) = known.get_mut(contract) {
                known.merge(lookalike.clone());
            } else if known.len() < MAX_LOOKALIKES {
                known.insert(*contract, lookalike.clone());
            }
        }
    }

    async fn finish(&self, _: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
        let mut seen = Observations::default();
        seen.set_skip_reason("no admitted contract emitted an event");
        for (source, lookalikes) in lock(&self.lookalikes).iter() {
            for (contract, lookalike) in lookalikes {
                let kinds: Vec<_> = lookalike.kinds.iter().map(String::as_str).collect();
                seen.notes.push(format!(
                    "{contract} looks like {source} and is not admitted: {} ({}) from ledger {}",
                    counted(lookalike.events, "event"),
                    kinds.join(", "),
                    lookalike.ledger,
                ));
            }
        }
        end.add(seen);
        Ok(())
    }
}

fn unrecognised(source: &str, unknown: &Unrecognised) -> Finding {
    let place = &unknown.place;
    let (table, event) = match place.event_index {
        Some(index) => (LakeTable::ContractEvents, format!(" event_index={index}")),
        None => (LakeTable::Operations, String::new()),
    };
    let of = unknown.contract.map(|contract| format!(" of {contract}")).unwrap_or_default();
    let what = format!("{source} does not understand this{of}, so it gave no row");
    TableRef::from(table)
        .at(unknown.ledger, Fault::Unknown, what)
        .of_source(source)
        .in_row(format!("tx_hash={} op_index={}{event}", place.tx_hash, place.op_index))
        .column("shape", "one that the source declares", unknown.why.clone())
}
