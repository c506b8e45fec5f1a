//! `recognition`: every event of an admitted contract is understood.

mod unrecognised;
mod untyped;

use std::{collections::BTreeMap, sync::Mutex};

use async_trait::async_trait;
use ledgerproof_core::{ContractId, lake::LakeTable, project::Lookalike, text::counted};

use self::untyped::Untyped;
use crate::{
    check::{Blames, Check, DueLedgers, GateSpec, Need, lock},
    error::Result,
    observations::Observations,
    pass::{PassContext, PassEnd, SourceDerivation},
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
    /// By declared source.
    untyped: Mutex<BTreeMap<String, Untyped>>,
}

#[async_trait]
impl Check for Recognition {
    fn due(&self, _: &PassContext) -> DueLedgers {
        DueLedgers::Sources
    }

    fn check_derivation(
        &self,
        context: &PassContext,
        derived: &SourceDerivation,
        seen: &mut Observations,
    ) {
        let source = derived.source.name();
        let limits = &context.decoder.limits;
        for event in &derived.projection.unrecognised {
            let (remedy, finding) = unrecognised::defect(derived, event, limits);
            seen.fail(&remedy, [finding]);
        }
        if derived.source.projector.is_declared() {
            lock(&self.untyped).entry(source.to_owned()).or_default().add(derived, limits);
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
        for (source, untyped) in lock(&self.untyped).iter() {
            seen.notes.extend(untyped.notes(source));
        }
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
