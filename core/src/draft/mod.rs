//! Writes a declared source from its contracts' own description, and from the events that they
//! have emitted.
//!
//! The result is settings, so that rows never depend on which code happened to be found.

mod extra_keys;
mod factory;
mod infer;
mod kinds;
mod layout;
mod misfit;
mod names;
mod render;
mod seen;
mod spec;
mod spec_types;
mod tokens;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use stellar_xdr::{ContractEvent, ContractEventBody, ScVal, ScVec};

pub use self::{
    extra_keys::WiderBody,
    misfit::{Difference, Misfit},
    spec::{Spec, SpecError},
};
use self::{
    kinds::Kinds,
    layout::Layout,
    seen::{Seen, Sighting},
};
use crate::{
    ContractId, Hash, Limits,
    decoder::shape::{Handling, Shapes, Via},
    lake::{EventRow, Evidence, LakeLedger},
    project::{Declaration, DeclarationError},
    sources, xdr,
};

/// A declaration in the making. Its methods need [`Limits::stack_bytes`] of stack.
pub struct Draft {
    name: String,
    contracts: BTreeSet<ContractId>,
    /// What the settings have already, if only additions to that are wanted.
    declared: Option<(Declaration, Shapes)>,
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

/// A `[sources.NAME]` section, or the events to add to one.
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
            declared: None,
            builds,
            described,
            seen: Seen::new(types),
            events: BTreeMap::new(),
            has_asset: false,
            fee_events: 0,
            limits: *limits,
        })
    }

    /// Leaves out what a declaration has already.
    pub fn extending(mut self, declaration: &Declaration) -> Result<Self, DeclarationError> {
        let mut shapes = declaration.shapes(&self.name)?;
        shapes.0.retain(|shape| shape.handling != Handling::Unnamed);
        for known in shapes.0.iter().map(Layout::from) {
            self.described.retain(|layout| !known.covers(layout));
            if let [first, _, ..] = known.prefix()[..] {
                self.seen.namespaces.insert(first.to_vec());
            }
        }
        Ok(Self { declared: Some((declaration.clone(), shapes)), ..self })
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
            if self.is_declared(emitter, row, &topics, &body) {
                continue;
            }
            let created = factory::created_beside(row, ledger);
            let sighting = Sighting { ledger: row.ledger, topics, body, created };
            let fitting = self.described.iter_mut().filter(|it| it.has_all_of(&sighting));
            match fitting.min_by_key(|it| Reverse(it.strictness())) {
                Some(layout) => layout.sightings.add(sighting),
                None => self.seen.add(sighting),
            }
        }
    }

    /// Whether the declaration has a pattern for an event, or does not read it.
    fn is_declared(
        &self,
        emitter: ContractId,
        row: &EventRow,
        topics: &ScVal,
        body: &ScVal,
    ) -> bool {
        self.declared.as_ref().is_some_and(|(declaration, shapes)| {
            let mut own = shapes.of(declaration.role_of(&emitter), Via::Event);
            (row.evidence == Evidence::Uncommitted && !declaration.classic_events)
                || own.any(|shape| shape.fits(topics, body))
        })
    }

    /// `searched` says which ledgers were observed. No view takes the name of one of `others`.
    pub fn finish(
        mut self,
        searched: &str,
        others: &BTreeMap<String, Declaration>,
    ) -> Result<Section, DeclarationError> {
        let (mut declaration, shapes) = self.declared.clone().unwrap_or_default();
        let described = std::mem::take(&mut self.described);
        let mut layouts = tokens::without_unseen(described, self.has_asset);
        let named: Vec<_> = shapes.0.iter().map(Layout::from).chain(layouts.clone()).collect();
        let inferred = self.seen.layouts().map_err(|why| DeclarationError::new(&self.name, why))?;
        layouts.extend(inferred.into_iter().map(|it| it.named_like(&named)));

        let mut kinds = Kinds::new(&self.name, others).beside(&shapes);
        let mut events: Vec<_> = layouts.into_iter().map(|it| (kinds.assign(&it), it)).collect();
        layout::sort(&mut events);
        declaration.contracts.extend(&self.contracts);
        declaration.events.extend(events.iter().map(|(kind, layout)| layout.declare(kind)));
        sources::check_declared(&[(self.name.clone(), declaration)].into())?;
        Ok(render::section(&self, searched, &events))
    }
}

fn topics_and_body(row: &EventRow, limits: &Limits) -> Option<(ScVal, ScVal)> {
    let ContractEventBody::V0(event) =
        xdr::decode::<ContractEvent>(&row.event_xdr, limits).ok()?.body;
    Some((ScVal::Vec(Some(ScVec(event.topics))), event.data))
}
