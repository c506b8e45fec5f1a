//! Works out a projection's annotations: what gave no row, and fee bumps' inner hashes.

use std::collections::{BTreeMap, BTreeSet};

use super::{LedgerInput, Projection, Projector};
use crate::{
    ContractId, LedgerSeq,
    decoder::{Operation, shape::Shape, topics_and_body},
    registry::Announced,
    served::{Fact, FeeBump, Undecoded, UndecodedReason},
};

/// A ledger, a transaction and an operation.
type Position = (LedgerSeq, u32, u32);

impl Projector {
    pub(super) fn annotate(
        &self,
        ledgers: &[LedgerInput],
        known: &Announced,
        mut projection: Projection,
    ) -> Projection {
        let unrecognised = projection.unrecognised.iter().map(|it| Undecoded {
            source: self.context.name.clone(),
            ledger: it.ledger,
            tx_hash: Some(it.place.tx_hash),
            contract: it.contract,
            kind: None,
            reason: UndecodedReason::Unrecognised,
        });
        let unadmitted = self.unadmitted(ledgers, known, &projection);
        projection.annotations.undecoded.extend(unrecognised.chain(unadmitted));
        projection.annotations.fee_bumps = self.fee_bumps(ledgers, &projection);
        projection
    }

    /// Events whose emitters are not admitted, and that would give rows had a factory announced them.
    fn unadmitted(
        &self,
        ledgers: &[LedgerInput],
        known: &Announced,
        projection: &Projection,
    ) -> Vec<Undecoded> {
        if !self.records_strangers() {
            return Vec::new();
        }
        let Some((history, first)) = self.factory_history().zip(ledgers.first()) else {
            return Vec::new();
        };
        let shapes = self.context.shapes.of_announced();
        let learned = learned(projection);
        let is_admitted = |contract: &ContractId, at: Position| {
            self.context.listed.contains_key(contract)
                || known.get(contract).is_some_and(|(ledger, _)| ledger < first.link().ledger)
                || learned.get(contract).is_some_and(|since| *since <= at)
        };
        let mut found = Vec::new();
        for ledger in ledgers.iter().filter(|it| it.link().ledger >= history) {
            for group in ledger.groups(self.needs()) {
                let op = Operation { context: &self.context, ledger, group, understood: &[] };
                for row in op.events() {
                    let at = (row.ledger, group.tx_index, group.op_index);
                    if !shapes.iter().any(|shape| shape.may_start_with(&row.topic))
                        || row.contract.is_none_or(|contract| is_admitted(&contract, at))
                    {
                        continue;
                    }
                    let Ok((topics, body)) = topics_and_body(row, op) else { continue };
                    let fits = |shape: &&&Shape| shape.fits(&topics, &body);
                    found.extend(shapes.iter().filter(fits).map(|shape| Undecoded {
                        source: self.context.name.clone(),
                        ledger: row.ledger,
                        tx_hash: Some(group.tx_hash),
                        contract: row.contract,
                        kind: Some(shape.kind.clone()),
                        reason: UndecodedReason::Unadmitted,
                    }));
                }
            }
        }
        found
    }

    /// Whether [`Self::unadmitted`] lists anything. A declared source keeps events of any shape, so
    /// it would list every event on the chain.
    pub(super) fn records_strangers(&self) -> bool {
        !self.is_declared
    }

    fn fee_bumps(&self, ledgers: &[LedgerInput], projection: &Projection) -> BTreeSet<FeeBump> {
        let rows = projection.rows.iter();
        let rows = rows.filter_map(|row| Some((row.origin.ledger, row.tx_hash()?)));
        let undecoded = projection.annotations.undecoded.iter();
        let undecoded = undecoded.filter_map(|it| Some((it.ledger, it.tx_hash?)));
        let fee_bump = |(ledger, tx_hash)| {
            let index = ledgers.binary_search_by_key(&ledger, |it| it.link().ledger).ok()?;
            let inner_tx_hash = *ledgers.get(index)?.inner_hashes.get(&tx_hash)?;
            Some(FeeBump { source: self.context.name.clone(), ledger, tx_hash, inner_tx_hash })
        };
        rows.chain(undecoded).filter_map(fee_bump).collect()
    }
}

/// Where each contract that the projection announces is first admitted.
fn learned(projection: &Projection) -> BTreeMap<ContractId, Position> {
    let mut learned = BTreeMap::new();
    for row in &projection.rows {
        if let (Fact::Announcement(announcement), Some(place)) = (&row.fact, row.place) {
            let at = (row.origin.ledger, place.tx_index, place.op_index);
            learned.entry(announcement.contract).or_insert(at);
        }
    }
    learned
}
