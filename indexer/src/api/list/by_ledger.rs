//! Pages of rows that are read from whole ledgers, a few ledgers at a time.

use ledgerproof_core::{LedgerRange, LedgerSeq, table::Record};
use ledgerproof_ingest::lake;

use super::{
    KeyColumn, KeyType, Order, Start,
    cursor::{Paging, foreign_cursor},
    page_rows,
};
use crate::api::{problem::Result, route::Call};

/// The most ledgers that one page reads.
const MAX_PAGE_LEDGERS: u32 = 32;

/// A row's ledger, and its number among that ledger's rows.
type Key = (u32, u32);
const KEY: [KeyColumn; 2] =
    [KeyColumn::new("ledger", KeyType::Integer), KeyColumn::new("row", KeyType::Integer)];

pub(in crate::api) struct LedgerPager {
    paging: Paging,
    start: Option<Key>,
    limit: u32,
}

/// A page's rows and cursors.
pub(in crate::api) type Rows = (Vec<Record>, Option<String>, Option<String>);

impl LedgerPager {
    pub(in crate::api) fn asked(call: &Call) -> Result<Self> {
        let paging = Paging::asked(&call.params, &KEY)?;
        let key = |start: &Start| match start.key.as_slice() {
            [ledger, row] => ledger.parse().ok().zip(row.parse().ok()),
            _ => None,
        };
        let start =
            paging.start.as_ref().map(|it| key(it).ok_or_else(foreign_cursor)).transpose()?;
        Ok(Self { paging, start, limit: page_rows(call)? })
    }

    pub(in crate::api) fn order(&self) -> lake::Order {
        match self.paging.walked {
            Order::Asc => lake::Order::Ascending,
            Order::Desc => lake::Order::Descending,
        }
    }

    /// The cursor's own ledger may have no rows left, so there is one more than there are rows.
    pub(in crate::api) fn max_ledgers(&self) -> u32 {
        self.limit.saturating_add(1).min(MAX_PAGE_LEDGERS)
    }

    /// The part of a request's range that the cursor has not passed.
    pub(in crate::api) fn remaining(&self, range: LedgerRange) -> Option<LedgerRange> {
        let Some((ledger, row)) = self.start else { return Some(range) };
        let ledger = LedgerSeq(ledger);
        match self.paging.walked {
            Order::Asc if row == u32::MAX => range.after(ledger),
            Order::Asc => range.intersection(LedgerRange::starting_at(ledger)),
            Order::Desc => {
                let last = if self.is_ahead((ledger.0, 0)) { ledger } else { ledger.previous()? };
                range.intersection(LedgerRange::new(LedgerSeq(0), last)?)
            }
        }
    }

    /// `rows` are all those of the ledgers `read`, in chain order. `has_more` is whether the request
    /// has ledgers beyond those.
    pub(in crate::api) fn page<T>(
        &self,
        rows: Vec<(LedgerSeq, T)>,
        read: Option<LedgerRange>,
        has_more: bool,
        record: impl Fn(T) -> Record,
    ) -> Rows {
        let mut last = None::<Key>;
        let numbered = rows.into_iter().map(|(LedgerSeq(ledger), row)| {
            let number = last.filter(|last| last.0 == ledger).map_or(0, |last| last.1 + 1);
            (*last.insert((ledger, number)), row)
        });
        let mut rows: Vec<_> = numbered.filter(|(key, _)| self.is_ahead(*key)).collect();
        let mut end = read.map(|read| (read.last().0, u32::MAX));
        if self.paging.walked == Order::Desc {
            rows.reverse();
            end = read.map(|read| (read.first().0, 0));
        }
        let rest = if rows.len() > self.limit as usize {
            rows.truncate(self.limit as usize);
            rows.last().map(|(key, _)| *key)
        } else if has_more {
            end
        } else {
            None
        };
        let rest = rest.map(|(ledger, row)| Start {
            key: vec![ledger.to_string(), row.to_string()],
            inclusive: false,
        });
        let mut rows: Vec<_> = rows.into_iter().map(|(_, row)| record(row)).collect();
        let (next, previous) = self.paging.turn(&mut rows, rest);
        (rows, next, previous)
    }

    fn is_ahead(&self, key: Key) -> bool {
        let Some(start) = self.start else { return true };
        if key == start {
            self.paging.start.as_ref().is_some_and(|it| it.inclusive)
        } else {
            (key > start) == (self.paging.walked == Order::Asc)
        }
    }
}
