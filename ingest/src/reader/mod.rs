//! The one way to read ledgers.
//!
//! - [`LedgerReader`] gives checked ledgers from the lake, or else from a bucket. Everything that
//!   derives rows or answers a question from stored ledgers uses it.
//! - [`BucketReader`] is its bucket half, and all that `decode` or a first ingest needs.
//! - [`UncheckedReader`] gives a bucket's XDR as found, for the verifier's own decoder.

mod bucket;
mod by_hash;
mod identify;
mod lake;
mod ledgers;
mod links;
mod listing;
mod meta;
mod outcome;
mod search;
mod unchecked;

pub use self::{
    bucket::{BucketReader, Extracted, Reading, Refusal},
    identify::identify_network,
    ledgers::LedgerReader,
    listing::listed_ledgers,
    outcome::{
        BucketFault, CheckedAgainst, CheckedLedger, LakeFault, Ledgers, Origin, Unavailable,
    },
    unchecked::{UncheckedMeta, UncheckedReader},
};
pub(crate) use self::{
    lake::{check_against_index, stored_headers},
    listing::{Job, jobs},
};
