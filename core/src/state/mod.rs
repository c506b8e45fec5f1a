//! The bucket list: the ledger's whole state, to which every header commits.
//!
//! A *bucket* here is one of stellar-core's state files, a run of records sorted by key. [`Merge`]
//! reads a checkpoint's entries from its buckets, and [`NetChanges`] holds entry changes to them.

mod balance;
mod fold;
mod key;
mod list;
mod load;
mod merge;
mod record;
mod tables;

pub(crate) use self::tables::trusted_asset;
pub use self::{
    balance::StateBalance,
    fold::{Difference, NetChange, NetChanges},
    list::{FIRST_FOLDED_PROTOCOL, bucket_list_hash, top_spans},
    load::{AssetRow, LoadScope, LoadedRow, LoadedTable, Loader},
    merge::{ListKind, Merge, StateEntry},
    record::{RecordError, Records},
    tables::{StateTable, describe_key},
};
