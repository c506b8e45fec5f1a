//! A ledger as Stellar RPC presents it: its events with their ids, and each transaction's meta.

mod event;
mod filter;
mod meta;

pub use self::{
    event::{Event, EventId, events},
    filter::EventFilters,
    meta::{TransactionMeta, header_entry, transaction_metas},
};
