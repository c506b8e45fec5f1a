//! An address's statement: its movements, held to its balances.
//!
//! A reader turns what it finds into [`Step`]s, in chain order, and a [`Book`] adds them up. The
//! book keeps no lines, so its size follows the number of assets and not the length of the period.

mod activity;
mod archived;
mod book;
mod holder;
mod selection;
mod summary;
mod tally;

pub use self::{
    activity::{Activity, transactions_of},
    archived::ArchivedActivity,
    book::{Book, Step},
    holder::HolderState,
    selection::{Line, Selection},
    summary::{AssetSummary, Gap, GapReason, NoBalance, RunningBalance, Statement},
};
