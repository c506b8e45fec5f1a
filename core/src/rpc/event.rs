//! Events, numbered and taken apart as `getEvents` gives them.

use std::{fmt, str::FromStr};

use bytes::Bytes;
use stellar_xdr::{ContractEventType, Error, ReadXdr, ScVal};

use super::EventFilters;
use crate::{
    ContractId, Hash, LedgerSeq, Limits, ParseError,
    lake::{EventRow, EventStage, LakeLedger},
    xdr,
};

const OPERATION_BITS: u32 = 12;
/// The greatest of each kind stand for "after all the others".
const LAST_OPERATION: u32 = 0xFFF;
const LAST_TRANSACTION: u32 = 0xF_FFFF;

/// An event's place in the chain, which is also a cursor. Ids sort in chain order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventId {
    pub ledger: LedgerSeq,
    /// From 1. The fees that precede all transactions have 0.
    pub transaction: u32,
    pub operation: u32,
    index: u32,
}

/// An event whose topics and value are each an `SCVal` in XDR.
#[derive(Clone, Debug)]
pub struct Event {
    pub id: EventId,
    pub kind: ContractEventType,
    /// A fee bump's outer hash.
    pub tx_hash: Hash,
    pub contract: Option<ContractId>,
    pub topics: Vec<Bytes>,
    pub value: Bytes,
}

/// A ledger's events that pass the filters, in order. Needs [`Limits::stack_bytes`] of stack.
pub fn events<'a>(
    ledger: &'a LakeLedger,
    filters: &'a EventFilters,
    limits: &'a Limits,
) -> impl Iterator<Item = Result<Event, Error>> + 'a {
    let numbered = ledger.events.iter().scan(None, |previous, row| {
        let id = EventId::of(row, *previous);
        *previous = Some(id);
        Some((id, row))
    });
    numbered
        .filter(|(_, row)| filters.admit_contract(row.contract))
        .map(|(id, row)| Event::new(id, row, ledger, limits))
        .filter(|event| event.as_ref().map_or(true, |event| filters.admit(event)))
}

impl EventId {
    /// Greater than the id of any event in the ledger.
    pub fn end_of(ledger: LedgerSeq) -> Self {
        Self { ledger, transaction: LAST_TRANSACTION, operation: LAST_OPERATION, index: u32::MAX }
    }

    /// The first ledger that can have an event after this id.
    pub fn resumes_in(self) -> Option<LedgerSeq> {
        if self == Self::end_of(self.ledger) { self.ledger.next() } else { Some(self.ledger) }
    }

    /// Rows come in the order of their ids, so events that share a first half are neighbours.
    fn of(row: &EventRow, previous: Option<Self>) -> Self {
        let own = row.tx_index.saturating_add(1);
        let (transaction, operation) = match row.stage {
            EventStage::BeforeAllTxs => (0, 0),
            EventStage::Operation => (own, row.op_index.unwrap_or_default()),
            EventStage::AfterTx => (own, LAST_OPERATION),
            EventStage::AfterAllTxs => (LAST_TRANSACTION, 0),
        };
        let sibling =
            previous.filter(|it| (it.transaction, it.operation) == (transaction, operation));
        let index = sibling.map_or(0, |it| it.index.saturating_add(1));
        Self { ledger: row.ledger, transaction, operation, index }
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within = (self.transaction << OPERATION_BITS) | self.operation;
        let toid = (u64::from(self.ledger.0) << 32) | u64::from(within);
        write!(f, "{toid:019}-{:010}", self.index)
    }
}

impl FromStr for EventId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (toid, index) = text.split_once('-')?;
            let toid: u64 = toid.parse().ok()?;
            let within = u32::try_from(toid & u64::from(u32::MAX)).ok()?;
            Some(Self {
                ledger: LedgerSeq(u32::try_from(toid >> 32).ok()?),
                transaction: within >> OPERATION_BITS,
                operation: within & LAST_OPERATION,
                index: index.parse().ok()?,
            })
        };
        parse().ok_or_else(|| ParseError::new(text, "an event's id"))
    }
}

impl Event {
    fn new(
        id: EventId,
        row: &EventRow,
        ledger: &LakeLedger,
        limits: &Limits,
    ) -> Result<Self, Error> {
        let bytes = &row.event_xdr;
        let mut reader = xdr::reader(bytes, limits);
        let _extension = u32::read_xdr(&mut reader)?;
        let contract = Option::<stellar_xdr::ContractId>::read_xdr(&mut reader)?;
        let kind = ContractEventType::read_xdr(&mut reader)?;
        let _body_version = u32::read_xdr(&mut reader)?;
        let mut topics = Vec::new();
        for _ in 0..u32::read_xdr(&mut reader)? {
            let start = bytes.len() - reader.inner.len();
            ScVal::read_xdr(&mut reader)?;
            topics.push(bytes.slice(start..bytes.len() - reader.inner.len()));
        }
        let tx = ledger.transactions.get(row.tx_index as usize).ok_or(Error::Invalid)?;
        Ok(Self {
            id,
            kind,
            tx_hash: tx.tx_hash,
            contract: contract.as_ref().map(ContractId::from),
            topics,
            value: bytes.slice_ref(reader.inner),
        })
    }

    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            ContractEventType::System => "system",
            ContractEventType::Contract => "contract",
            ContractEventType::Diagnostic => "diagnostic",
        }
    }
}
