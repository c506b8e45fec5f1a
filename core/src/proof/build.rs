//! Cuts a proof out of a ledger's lake rows.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use stellar_xdr::{ContractEvent, LedgerEntryChangeType as Wire, VecM};

use super::{
    Checkpoint, Proof, ProofError,
    envelope::unsigned,
    file::{Call, Claim, Claims, Committed, Effects, FORMAT, Rows, Xdr},
    rows,
};
use crate::{
    Hash, Limits, Network,
    lake::{ChangeKind, EntryChangeRow, Evidence, LakeLedger, LedgerRow, TransactionRow},
    project::{LedgerInput, Projector, SourceSettings},
    registry::Announced,
    served::ServedTable,
    table::Verbatim,
    xdr,
};

/// What a deployment knows of one source, beyond what ships with ledgerproof.
#[derive(Clone, Copy)]
pub struct Registered<'a> {
    pub projector: &'a Projector,
    /// Those that the projector was made with.
    pub settings: &'a SourceSettings,
    pub announced: &'a Announced,
}

impl Proof {
    /// Proves the transaction with this outer or inner hash, up to the last of the `later`
    /// ledgers, which follow its own. Rows that are not the chain's give an error, not a proof.
    /// Needs [`Limits::stack_bytes`] of stack.
    pub fn build(
        ledger: &LakeLedger,
        tx_hash: Hash,
        later: &[LedgerRow],
        registry: &[Registered],
        network: &Network,
        limits: &Limits,
    ) -> Result<Self, ProofError> {
        let tx = ledger
            .transaction(tx_hash)
            .ok_or(ProofError::NoSuchTransaction { ledger: ledger.sequence(), tx_hash })?;
        let checkpoint = |head: &LedgerRow| Checkpoint { sequence: head.ledger, hash: head.hash };
        let call = call(ledger, tx, limits)?;
        let mut proof = Self {
            format: FORMAT.to_owned(),
            network: network.clone(),
            tx_hash: tx.tx_hash,
            tx_index: tx.tx_index,
            ledger: checkpoint(&ledger.head),
            to: checkpoint(later.last().unwrap_or(&ledger.head)),
            rows: Rows::new(),
            versions: BTreeMap::new(),
            claims: registry.iter().filter_map(|source| source.claims(ledger, tx)).collect(),
            uncommitted: effects(ledger, tx, call.as_ref()),
            committed: Committed {
                header_xdr: Xdr(ledger.head.header_xdr.clone()),
                later_headers_xdr: later.iter().map(|head| Xdr(head.header_xdr.clone())).collect(),
                call,
                results_xdr: results(ledger),
                envelope_xdr: Some(Xdr::of(&unsigned(xdr::decode(&tx.envelope_xdr, limits)?))?),
                tx_set_xdr: None,
            },
            votes: None,
        };
        let (excerpt, _) = proof.check_hashes(limits)?;
        let derived = rows::derive(&excerpt, &proof.claims, network, limits)?;
        for row in derived.rows {
            proof.rows.entry(row.table).or_default().push(Verbatim(row.json()));
        }
        proof.versions = derived.versions;
        Ok(proof)
    }
}

impl Registered<'_> {
    /// What the source's rows of this transaction need. `None` if that is nothing.
    fn claims(&self, ledger: &LakeLedger, tx: &TransactionRow) -> Option<(String, Claims)> {
        let settings = rows::to_claim(self.settings);
        if settings.is_none() && !self.projector.tables().contains(&ServedTable::Announcements) {
            return None;
        }
        let input = LedgerInput::of(ledger, self.projector.needs());
        let rows = self.projector.project(&[input], self.announced).rows;
        let rows_where = |wanted: fn(&u32, &u32) -> bool| {
            rows.iter()
                .filter(move |row| row.place.is_some_and(|it| wanted(&it.tx_index, &tx.tx_index)))
        };
        rows_where(u32::eq).next()?;
        let mut in_this_ledger = Announced::default();
        in_this_ledger.learn(rows_where(u32::lt));

        let events = ledger.events.iter().filter(|event| event.tx_index == tx.tx_index);
        let emitters: BTreeSet<_> = events.filter_map(|event| event.contract).collect();
        let announced = emitters.iter().filter_map(|emitter| {
            let earlier = self.announced.get(emitter).filter(|(at, _)| *at < tx.ledger);
            let (ledger, member) = earlier.or_else(|| in_this_ledger.get(emitter))?;
            Some(Claim { ledger, member: member.clone() })
        });
        let name = self.projector.name();
        let claims = Claims { settings, announced: announced.collect() };
        (claims != Claims::default()).then(|| (name.to_string(), claims))
    }
}

fn call(
    ledger: &LakeLedger,
    tx: &TransactionRow,
    limits: &Limits,
) -> Result<Option<Call>, ProofError> {
    let events = || ledger.events.iter().filter(|event| event.tx_index == tx.tx_index);
    if events().any(|event| event.evidence == Evidence::Unproven) {
        return Ok(None);
    }
    let Some(return_value) = tx.return_value_xdr.clone() else {
        return Ok(None);
    };
    let events_xdr = if let Some(originals) = &tx.original_events_xdr {
        let originals: VecM<ContractEvent> = xdr::decode(originals, limits)?;
        originals.iter().map(Xdr::of).collect::<Result<_, _>>()?
    } else {
        let emitted = events().filter(|event| event.evidence == Evidence::Proven);
        emitted.map(|event| Xdr(event.event_xdr.clone())).collect()
    };
    Ok(Some(Call { return_value_xdr: Xdr(return_value), events_xdr }))
}

fn effects(ledger: &LakeLedger, tx: &TransactionRow, call: Option<&Call>) -> Vec<Effects> {
    let operations = ledger.operations.iter();
    let ran = operations.filter(|operation| operation.tx_index == tx.tx_index && tx.successful);
    let of_operation = |op_index| {
        let place = (Some(tx.tx_index), Some(op_index));
        let events = ledger.events.iter().filter(|it| (Some(it.tx_index), it.op_index) == place);
        let changes = ledger.changes.iter().filter(|it| (it.tx_index, it.op_index) == place);
        let mut events_xdr: Vec<_> = events.map(|event| Xdr(event.event_xdr.clone())).collect();
        if call.is_some_and(|call| call.events_xdr == events_xdr) {
            events_xdr.clear();
        }
        Effects { events_xdr, changes_xdr: changes.flat_map(wire_changes).collect() }
    };
    ran.map(|operation| of_operation(operation.op_index)).collect()
}

/// The `LedgerEntryChange` values that the row was paired from.
fn wire_changes(row: &EntryChangeRow) -> impl Iterator<Item = Xdr> {
    let change = match row.change {
        ChangeKind::Created => (Wire::Created, row.after_xdr.as_ref()),
        ChangeKind::Updated => (Wire::Updated, row.after_xdr.as_ref()),
        ChangeKind::Restored => (Wire::Restored, row.after_xdr.as_ref()),
        ChangeKind::Removed | ChangeKind::Evicted => (Wire::Removed, Some(&row.key_xdr)),
    };
    let tagged = |(tag, value): (Wire, Option<&Bytes>)| {
        Some(Xdr([&(tag as i32).to_be_bytes(), &value?[..]].concat().into()))
    };
    [(Wire::State, row.before_xdr.as_ref()), change].into_iter().filter_map(tagged)
}

fn results(ledger: &LakeLedger) -> Xdr {
    let mut set = ledger.head.tx_count.to_be_bytes().to_vec();
    for tx in &ledger.transactions {
        set.extend_from_slice(&tx.tx_hash.0);
        set.extend_from_slice(&tx.result_xdr);
    }
    Xdr(set.into())
}
