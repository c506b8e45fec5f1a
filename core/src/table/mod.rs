//! Rows as lists of typed cells.
//!
//! A table's columns are declared once, with [`row!`]. JSON, digests, differences and the stores'
//! wire formats are all derived from that declaration.

mod cell;
mod field;
mod json;
mod record;

pub use self::{
    cell::{Cell, Column, Kind},
    field::{Field, Label},
    json::{Verbatim, parse_json},
    record::{Json, Record},
};

/// A row whose columns are fixed by its type.
pub trait Row: Sized {
    const COLUMNS: &'static [Column];

    /// Shows each cell, in the order of [`Self::COLUMNS`].
    fn visit<'a>(&'a self, visitor: impl FnMut(Cell<'a>));

    /// Builds the row from one cell per column.
    fn from_cells<'a>(cells: impl Iterator<Item = Cell<'a>>) -> Result<Self, BadCell>;

    fn record(&self) -> Record {
        let mut values = Vec::with_capacity(Self::COLUMNS.len());
        self.visit(|cell| values.push(cell.to_json()));
        Record::new(Self::COLUMNS, values)
    }
}

/// A stored value that no row of its table can hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("column {column} cannot hold {value}")]
pub struct BadCell {
    pub column: &'static str,
    pub value: serde_json::Value,
}

pub(crate) fn take<'a, T: Field>(
    cells: &mut impl Iterator<Item = Cell<'a>>,
    column: &'static str,
) -> Result<T, BadCell> {
    let cell = cells.next().unwrap_or(Cell::Null);
    T::from_cell(&cell).ok_or_else(|| BadCell { column, value: cell.to_json() })
}

/// Declares a struct whose fields are a table's columns.
macro_rules! row {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl $crate::table::Row for $name {
            const COLUMNS: &'static [$crate::table::Column] =
                &[$($crate::table::Column::of::<$type>(stringify!($field))),*];

            #[inline]
            fn visit<'a>(&'a self, mut visitor: impl FnMut($crate::table::Cell<'a>)) {
                $(visitor($crate::table::Field::cell(&self.$field));)*
            }

            fn from_cells<'a>(
                mut cells: impl Iterator<Item = $crate::table::Cell<'a>>,
            ) -> Result<Self, $crate::table::BadCell> {
                Ok(Self { $($field: $crate::table::take(&mut cells, stringify!($field))?,)* })
            }
        }
    };
}
pub(crate) use row;

/// Declares an enum that is stored and printed by name.
macro_rules! labels {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $label:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $label)] $variant,)*
        }

        impl $name {
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }

            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|label| label.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl $crate::table::Field for $name {
            const KIND: $crate::table::Kind = $crate::table::Kind::Label;

            fn cell(&self) -> $crate::table::Cell<'_> {
                $crate::table::Cell::Text(self.name())
            }

            fn from_cell(cell: &$crate::table::Cell) -> Option<Self> {
                Self::named(cell.text()?)
            }
        }
    };
}
pub(crate) use labels;
