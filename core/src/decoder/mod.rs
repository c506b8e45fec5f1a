//! The API that a source is written against. The projector drives it from above, and neither knows
//! the other.

mod context;
mod event;
mod input;
mod operation;
mod output;
pub(crate) mod shape;
mod source;
mod time_rule;
pub(crate) mod value;
mod watch;
mod whole_ledger;

use stellar_xdr::ContractDataEntry;

pub(crate) use self::{
    context::Context,
    event::{Event, topics_and_body},
    operation::Operation,
    output::{Output, Sink},
    source::{EVENTS, Source, WHOLE_CALLS},
    whole_ledger::WholeLedger,
};
pub use self::{
    input::{LedgerInput, Needs, Scope, TxHash},
    source::Admission,
    time_rule::TimeRule,
    watch::{Watch, asset_key},
};
use crate::{Amount, ContractId, lake::EventRow, registry::Member};

/// One protocol's pure decoder. It holds no state: the projector keeps the registry, and shows it
/// only the events of admitted contracts.
pub(crate) trait Decoder: Send + Sync {
    /// Proves from its address that an emitter descends from a trust root.
    fn derive(&self, _emitter: ContractId, _topic: &str, _op: Operation) -> Option<Member> {
        None
    }

    /// The tokens with which an unlisted emitter is worth a [`Self::search`].
    fn claimed_tokens(&self, _event: &EventRow, _op: Operation) -> Option<Vec<ContractId>> {
        None
    }

    /// As [`Self::derive`], where that is costly. The projector limits and caches these calls, so
    /// the result must not depend on what the operation did.
    fn search(
        &self,
        _emitter: ContractId,
        _tokens: &[ContractId],
        _op: Operation,
    ) -> Option<Member> {
        None
    }

    /// The factories' children that a checkpoint's entry proves to be theirs. The entry is any
    /// contract's instance, or any part of a factory's storage.
    fn children(&self, _of: ContractId, _entry: &ContractDataEntry, _: &Context) -> Vec<Child> {
        Vec::new()
    }

    /// Reads one event or call that has a declared shape. `Ok` without a row declares that it
    /// needs none.
    fn event(&self, event: &Event, _op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        out.record(event);
        Ok(())
    }

    /// Reads the operation itself: its body, result or entry changes.
    fn operation(&self, _op: Operation, _out: &mut Output) -> Result<(), DecodeError> {
        Ok(())
    }

    /// Reads a whole ledger: all its entry changes, or all its transactions.
    fn ledger(&self, _ledger: &mut WholeLedger) {}
}

/// A factory's child, as a checkpoint has it.
pub(crate) struct Child {
    pub(crate) member: Member,
    /// One for each of its tokens, if the entry shows them.
    pub(crate) reserves: Option<Vec<Amount>>,
}

/// Why something was not understood. It becomes a finding and never stops ingest.
#[derive(Debug)]
pub(crate) struct DecodeError(pub(crate) String);

impl DecodeError {
    pub(crate) fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }
}
