//! How far a reader has come, and in which history.
//!
//! A restored backup gives out the log's positions again. So an event's id has, beside its entry's
//! position, marks of that entry and of a few earlier ones. If the first mark is not this store's,
//! the others tell how much of the reader's history still is.

use std::fmt::Write;

use ledgerproof_core::served::ServedTable;
use sqlx::FromRow;

use crate::api::{
    database::Database,
    list::{Relation, Start, decode, encode},
    problem::Result,
};

/// An id marks the last entry at or before each multiple of these: at the tip, the entry itself and
/// those up to five minutes, six hours and two weeks before it.
const STRIDES: [i64; 4] = [1, 1 << 6, 1 << 12, 1 << 18];

/// A mark is the low bits of the microsecond at which the entry was committed, or 0 if none was.
const MARKS: &str = "SELECT coalesce((SELECT (extract(epoch FROM committed_at) * 1e6)::bigint \
        FROM changes WHERE position <= $1 - $1 % stride ORDER BY position DESC LIMIT 1), 0) \
    FROM unnest($2::bigint[]) AS stride";

/// The log up to one entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct History {
    pub(super) position: i64,
    marks: [u32; STRIDES.len()],
}

impl History {
    /// As this store has it.
    pub(super) async fn at(database: &Database, position: i64) -> Result<Self> {
        let rows = database.rows(sqlx::query(MARKS).bind(position).bind(STRIDES)).await?;
        let mut marks = [0; STRIDES.len()];
        for (mark, row) in marks.iter_mut().zip(&rows) {
            let (micros,): (i64,) = FromRow::from_row(row).map_err(|it| database.map_error(it))?;
            *mark = u32::try_from(micros.rem_euclid(1 << 32)).unwrap_or_default();
        }
        Ok(Self { position, marks })
    }

    /// The last position up to which both are known to be one history.
    pub(super) fn shared_with(self, other: Self) -> i64 {
        let marks = self.marks.into_iter().zip(other.marks).zip(STRIDES);
        let mut shared = marks.filter(|((ours, theirs), _)| ours == theirs && *ours != 0);
        shared.next().map_or(0, |(_, stride)| self.position - self.position % stride)
    }
}

/// As an id: `7-MARKS` once entry 7 is done, and `8-MARKS.ROW` within entry 8. It starts with `r`
/// if the reader has come from another history.
#[derive(Clone)]
pub(super) struct StreamPosition {
    pub(super) history: History,
    pub(super) step: Step,
    /// The reader may have any window already, so each is announced as replaced.
    pub(super) is_rewound: bool,
}

#[derive(Clone)]
pub(super) enum Step {
    /// With the last row sent, if any was.
    Within(Option<(ServedTable, Start)>),
    Done,
}

/// An id as a reader gives it.
pub(super) struct Id {
    pub(super) place: StreamPosition,
    /// It is a bare position, and names no history.
    pub(super) is_bare: bool,
}

impl StreamPosition {
    pub(super) fn id(&self) -> String {
        let History { position, marks } = self.history;
        let mut id = format!("{}{position}-", if self.is_rewound { "r" } else { "" });
        for mark in marks {
            _ = write!(id, "{mark:08x}");
        }
        if let Step::Within(row) = &self.step {
            _ = write!(id, ".{}", encode(row));
        }
        id
    }
}

impl Id {
    pub(super) fn parse(id: &str) -> Option<Self> {
        let (entry, step) = match id.split_once('.') {
            Some((entry, row)) => (entry, Step::parse(row)?),
            None => (id, Step::Done),
        };
        let rewound = entry.strip_prefix('r');
        let entry = rewound.unwrap_or(entry);
        let (position, marks) =
            entry.split_once('-').map_or((entry, None), |it| (it.0, Some(it.1)));
        let position = position.parse().ok().filter(|it| (0..i64::MAX).contains(it))?;
        let packed = marks.map_or(Ok(0), |marks| u128::from_str_radix(marks, 16)).ok()?;
        let bytes = packed.to_be_bytes();
        let words = bytes.as_chunks().0.iter().map(|word| u32::from_be_bytes(*word));
        let history = History { position, marks: words.collect::<Vec<_>>().try_into().ok()? };
        let place = StreamPosition { history, step, is_rewound: rewound.is_some() };
        Some(Self { place, is_bare: marks.is_none() })
    }
}

impl Step {
    fn parse(row: &str) -> Option<Self> {
        let row = match decode::<Option<(ServedTable, Start)>>(row)? {
            Some((table, start)) => Some((table, start.checked(&Relation::from(table).key)?)),
            None => None,
        };
        Some(Self::Within(row))
    }
}
