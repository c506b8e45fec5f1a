//! Writes a declared source from its contracts' own description, and from the events that they
//! have emitted.
//!
//! The result is settings, so that rows never depend on which code happened to be found.

mod factory;
mod infer;
mod kinds;
mod layout;
mod misfit;
mod names;
mod print;
mod seen;
mod spec;
mod spec_types;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};

use stellar_xdr::{ContractEvent, ContractEventBody, ScVal, ScVec};

use self::{
    kinds::Kinds,
    layout::Layout,
    seen::{Seen, Sighting},
};
pub use self::{
    misfit::{Difference, Misfit},
    spec::{Spec, SpecError},
};
use crate::{
    ContractId, Hash, Limits,
    lake::{EventRow, Evidence, LakeLedger},
    project::{Declaration, DeclarationError},
    sources, xdr,
};

/// A declaration in the making. Its methods need [`Limits::stack_bytes`] of stack.
pub struct Draft {
    name: String,
    contracts: BTreeSet<ContractId>,
    builds: Vec<Hash>,
    /// Those of the specs, and then those of the token standard.
    described: Vec<Layout>,
    seen: Seen,
    /// By contract.
    events: BTreeMap<ContractId, u64>,
    /// Whether one of the contracts is a classic asset's.
    has_asset: bool,
    /// They belong to no operation, so no declared source reads them.
    fee_events: u64,
    limits: Limits,
}

/// A `[sources.NAME]` section.
#[derive(Debug)]
pub struct Section {
    pub toml: String,
    /// What its user should know even without reading its comments.
    pub warnings: Vec<String>,
}

impl Draft {
    pub fn new(
        name: &str,
        contracts: BTreeSet<ContractId>,
        specs: Vec<Spec>,
        limits: &Limits,
    ) -> Result<Self, DeclarationError> {
        Kinds::check_source(name)?;
        let mut builds = Vec::new();
        let mut described = Vec::<Layout>::new();
        let mut types = Vec::new();
        for spec in specs {
            if builds.contains(&spec.hash) {
                continue;
            }
            builds.push(spec.hash);
            types.extend(spec.types);
            for layout in spec.events {
                if !described.iter_mut().any(|known| known.absorb(&layout)) {
                    described.push(layout);
                }
            }
        }
        described.extend(tokens::layouts());
        Ok(Self {
            name: name.to_owned(),
            contracts,
            builds,
            described,
            seen: Seen::new(types),
            events: BTreeMap::new(),
            has_asset: false,
            fee_events: 0,
            limits: *limits,
        })
    }

    /// Learns from the contracts' events in a ledger.
    pub fn observe(&mut self, ledger: &LakeLedger) {
        for row in &ledger.events {
            let Some(emitter) = row.contract.filter(|it| self.contracts.contains(it)) else {
                continue;
            };
            if row.op_index.is_none() {
                self.has_asset = true;
                self.fee_events += 1;
                continue;
            }
            let Some((topics, body)) = topics_and_body(row, &self.limits) else { continue };
            self.has_asset |= row.evidence == Evidence::Uncommitted || tokens::names_asset(&topics);
            *self.events.entry(emitter).or_default() += 1;
            let created = factory::created_beside(row, ledger);
            let sighting = Sighting { ledger: row.ledger, topics, body, created };
            match self.described.iter_mut().find(|it| it.has_all_of(&sighting)) {
                Some(layout) => layout.sightings.add(sighting),
                None => self.seen.add(sighting),
            }
        }
    }

    /// `searched` says which ledgers were observed. No view takes the name of one of `others`.
    pub fn finish(
        mut self,
        searched: &str,
        others: &BTreeMap<String, Declaration>,
    ) -> Result<Section, DeclarationError> {
        let mut layouts =
            tokens::without_unseen(std::mem::take(&mut self.described), self.has_asset);
        let inferred = self.seen.layouts().map_err(|why| DeclarationError::new(&self.name, why))?;
        let inferred: Vec<_> = inferred.into_iter().map(|it| it.named_like(&layouts)).collect();
        layouts.extend(inferred);

        let mut kinds = Kinds::new(&self.name, others);
        let mut events: Vec<_> = layouts.into_iter().map(|it| (kinds.assign(&it), it)).collect();
        layout::sort(&mut events);
        let declaration = Declaration {
            contracts: self.contracts.clone(),
            events: events.iter().map(|(kind, layout)| layout.declare(kind)).collect(),
            ..Declaration::default()
        };
        sources::check_declared(&[(self.name.clone(), declaration)].into())?;
        Ok(print::section(&self, searched, &events))
    }
}

fn topics_and_body(row: &EventRow, limits: &Limits) -> Option<(ScVal, ScVal)> {
    let ContractEventBody::V0(event) =
        xdr::decode::<ContractEvent>(&row.event_xdr, limits).ok()?.body;
    Some((ScVal::Vec(Some(ScVec(event.topics))), event.data))
}
