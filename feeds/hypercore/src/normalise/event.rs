//! Reads one event into its columns. The contract drives all but two shapes, which no schema can
//! express: a diff's union and a fill's pair.

use super::{
    column::{Cell, Column},
    scalar,
    scan::Scanner,
    unknown::UnknownKeys,
    violation::{Validated, Violation},
};
use crate::contract::{Form, Stream};

const DIFF_KEY: &str = "raw_book_diff";

/// Each key of a diff, its column, and whether it must be there.
type DiffKeys = [(&'static str, &'static str, bool); 2];

/// The closed set of diffs that are objects, by tag.
const DIFFS: [(&str, DiffKeys); 2] = [
    ("new", [("sz", "new_sz", true), ("insertBefore", "insert_before", false)]),
    ("update", [("origSz", "orig_sz", true), ("newSz", "new_sz", true)]),
];

pub(super) fn read<'a>(
    stream: Stream,
    scanner: &mut Scanner<'a>,
    columns: &mut [Column],
    unknown: &mut UnknownKeys<'a>,
) -> Validated {
    let mut row = Row::next_in(columns);
    match stream {
        Stream::RawBookDiffs => scanner.object(|scanner, key| match key {
            DIFF_KEY => diff(scanner, &mut row, unknown),
            _ => row.member(scanner, key, unknown),
        })?,
        Stream::OrderStatuses => {
            scanner.object(|scanner, key| row.member(scanner, key, unknown))?;
        }
        Stream::Fills => {
            scanner.require(b'[', "the pair [user, fill]")?;
            row.unset("user")?.push(Cell::Text(&scanner.string()?));
            scanner.require(b',', "a fill after the user")?;
            scanner.object(|scanner, key| row.member(scanner, key, unknown))?;
            scanner.require(b']', "the end of the pair [user, fill]")?;
        }
    }
    row.close()
}

/// The row that a table or a struct is gaining. A column that is longer than `index` has its value.
struct Row<'c> {
    columns: &'c mut [Column],
    index: usize,
    /// Keys mostly come in the contract's order, so the search for one starts here.
    likely: usize,
}

impl<'c> Row<'c> {
    #[inline]
    fn next_in(columns: &'c mut [Column]) -> Self {
        Self { index: columns.first().map_or(0, Column::len), columns, likely: 0 }
    }

    #[inline]
    fn member<'a>(
        &mut self,
        scanner: &mut Scanner<'a>,
        key: &str,
        unknown: &mut UnknownKeys<'a>,
    ) -> Validated {
        let has_key = |at: &usize| self.columns[*at].spec.key.as_deref() == Some(key);
        let Some(at) = (self.likely..self.columns.len()).chain(0..self.likely).find(has_key) else {
            return unknown.read(scanner, key);
        };
        self.likely = at + 1;
        let column = &mut self.columns[at];
        if column.len() > self.index {
            return Err(Violation::repeated_key());
        }
        if !column.spec.required && scanner.eat_word("null") {
            column.push(Cell::Null);
            return Ok(());
        }
        value(scanner, column, || key, unknown)
    }

    /// A derived column that has no value yet.
    fn unset(&mut self, name: &str) -> Validated<&mut Column> {
        let column = self.columns.iter_mut().rfind(|column| column.spec.name() == name);
        column.filter(|column| column.len() == self.index).ok_or_else(Violation::repeated_key)
    }

    #[inline]
    fn close(self) -> Validated {
        for column in self.columns.iter_mut().filter(|column| column.len() == self.index) {
            if column.spec.required {
                // A diff's type is the one derived column that a line can leave unset.
                return Err(Violation::missing(column.spec.key.as_deref().unwrap_or(DIFF_KEY)));
            }
            column.push(Cell::Null);
        }
        Ok(())
    }
}

/// Reads the value at `step` of an object or array.
fn value<'a, S: AsRef<str>>(
    scanner: &mut Scanner<'a>,
    column: &mut Column,
    step: impl FnOnce() -> S,
    unknown: &mut UnknownKeys<'a>,
) -> Validated {
    match column.spec.form {
        Form::Text => column.push(Cell::Text(&scanner.string()?)),
        Form::Decimal => column.push(Cell::Text(&scalar::decimal(scanner)?)),
        Form::Integer => column.push(Cell::Integer(scanner.integer()?)),
        Form::Time => column.push(Cell::Integer(scalar::time(scanner)?)),
        Form::Millis => column.push(Cell::Integer(scalar::millis(scanner)?)),
        Form::Bool => column.push(Cell::Bool(scanner.bool()?)),
        Form::Overflow => column.push(overflow(scanner)?),
        Form::Object | Form::List => {
            unknown.within(step, |inner| nested(scanner, column, inner))?;
        }
    }
    Ok(())
}

/// Recurses no deeper than the contract's columns.
fn nested<'a>(
    scanner: &mut Scanner<'a>,
    column: &mut Column,
    unknown: &mut UnknownKeys<'a>,
) -> Validated {
    if let (Form::List, [items]) = (column.spec.form, &mut *column.children) {
        scanner.array(|scanner, index| value(scanner, items, || format!("[{index}]"), unknown))?;
    } else {
        let mut row = Row::next_in(&mut column.children);
        scanner.object(|scanner, key| row.member(scanner, key, unknown))?;
        row.close()?;
    }
    column.push_nested();
    Ok(())
}

fn overflow<'a>(scanner: &mut Scanner<'a>) -> Validated<Cell<'a>> {
    let json = scanner.raw()?;
    match json.strip_prefix('[').map(str::trim) {
        Some("]") => Ok(Cell::Null),
        Some(_) => Ok(Cell::Text(json)),
        None => Err(Violation::expected("an array", json)),
    }
}

fn diff<'a>(
    scanner: &mut Scanner<'a>,
    row: &mut Row<'_>,
    unknown: &mut UnknownKeys<'a>,
) -> Validated {
    const VARIANTS: &str = r#"{"new":…}, {"update":…} or "remove""#;
    if scanner.peek() == Some(b'"') {
        let tag = scanner.string()?;
        if tag != "remove" {
            return Err(Violation::expected(VARIANTS, &format!("\"{tag}\"")));
        }
        row.unset("diff_type")?.push(Cell::Text(&tag));
        return Ok(());
    }
    scanner.require(b'{', VARIANTS)?;
    let tag = scanner.string()?;
    let Some((tag, keys)) = DIFFS.iter().find(|(known, _)| *known == tag) else {
        return Err(Violation::expected(VARIANTS, &format!("{{\"{tag}\":…}}")));
    };
    row.unset("diff_type")?.push(Cell::Text(tag));
    scanner.require(b':', "`:`")?;
    let step = || format!("{DIFF_KEY}.{tag}");
    let read = unknown.within(step, |inner| variant(scanner, row, keys, inner));
    read.map_err(|violation| violation.under(tag))?;
    scanner.require(b'}', "only one variant")
}

fn variant<'a>(
    scanner: &mut Scanner<'a>,
    row: &mut Row<'_>,
    keys: &DiffKeys,
    unknown: &mut UnknownKeys<'a>,
) -> Validated {
    let mut is_set = [false; 2];
    scanner.object(|scanner, key| {
        let known = keys.iter().zip(&mut is_set).find(|((known, ..), _)| *known == key);
        let Some(((_, name, _), is_set)) = known else { return unknown.read(scanner, key) };
        if scanner.eat_word("null") {
            return Ok(());
        }
        *is_set = true;
        value(scanner, row.unset(name)?, || key, unknown)
    })?;
    let missing = keys.iter().zip(is_set).find(|((.., required), is_set)| *required && !is_set);
    missing.map_or(Ok(()), |((key, ..), _)| Err(Violation::missing(key)))
}
