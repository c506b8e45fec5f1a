//! The served tier's rows: what sources make of the lake's.

mod annotations;
mod coverage;
mod holdings;
mod movements;
mod oracle_updates;
mod origin;
mod pool_reserves;
mod protocol_events;
mod token_transfers;
mod tokens;
mod trades;

use std::sync::LazyLock;

pub(crate) use self::origin::{id, operation_id};
pub use self::{
    annotations::{AnnotationTable, Annotations, FeeBump, Undecoded, UndecodedReason},
    coverage::{Coverage, Stamp},
    holdings::{HeldIn, Holding, UnknownBalance},
    movements::MovementRow,
    oracle_updates::OracleUpdate,
    origin::{Origin, Place},
    pool_reserves::PoolReserves,
    protocol_events::ProtocolEvent,
    token_transfers::{TokenTransfer, TransferKind},
    tokens::TokenRow,
    trades::Trade,
};
use crate::{
    Hash,
    registry::Announcement,
    table::{Cell, Column, Record, Row, labels},
};

/// Declares the window tables, each with the type of its own columns.
macro_rules! served_tables {
    ($($(#[$doc:meta])* $table:ident = $name:literal of $fact:ident,)*) => {
        labels! {
            /// The tables whose rows are written, and replaced, a window at a time.
            ServedTable { $($(#[$doc])* $table = $name,)* }
        }

        /// What a row says, apart from where it comes from.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Fact {
            $($fact($fact),)*
        }

        $(impl From<$fact> for Fact {
            fn from(fact: $fact) -> Self {
                Self::$fact(fact)
            }
        })*

        impl Fact {
            pub fn table(&self) -> ServedTable {
                match self {
                    $(Self::$fact(_) => ServedTable::$table,)*
                }
            }

            fn visit<'a>(&'a self, visitor: &mut impl FnMut(Cell<'a>)) {
                match self {
                    $(Self::$fact(fact) => fact.visit(visitor),)*
                }
            }
        }

        impl ServedTable {
            pub fn columns(self) -> &'static [Column] {
                match self {
                    $(Self::$table => {
                        static COLUMNS: LazyLock<Vec<Column>> =
                            LazyLock::new(|| ServedTable::$table.with_origin($fact::COLUMNS));
                        &COLUMNS
                    })*
                }
            }
        }
    };
}

served_tables! {
    Trades = "trades" of Trade,
    OracleUpdates = "oracle_updates" of OracleUpdate,
    TokenTransfers = "token_transfers" of TokenTransfer,
    Holdings = "holdings" of Holding,
    ProtocolEvents = "protocol_events" of ProtocolEvent,
    /// What the registry is derived from.
    Announcements = "announcements" of Announcement,
    Movements = "movements" of MovementRow,
    Tokens = "tokens" of TokenRow,
    PoolReserves = "pool_reserves" of PoolReserves,
}

impl ServedTable {
    /// Whether its rows have a [`Place`]. A row about an entry sums up a whole ledger, and a fee is
    /// of no operation.
    pub(crate) fn has_place(self) -> bool {
        !matches!(self, Self::Holdings | Self::Movements | Self::Tokens | Self::PoolReserves)
    }

    fn with_origin(self, own: &[Column]) -> Vec<Column> {
        [Origin::COLUMNS, if self.has_place() { Place::COLUMNS } else { &[] }, own].concat()
    }
}

/// A row of a window table. Its key is `(ledger, id, source)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServedRow {
    pub origin: Origin,
    /// `None` in the tables whose rows need not be of one operation.
    pub place: Option<Place>,
    pub fact: Fact,
}

impl ServedRow {
    pub fn table(&self) -> ServedTable {
        self.fact.table()
    }

    pub fn tx_hash(&self) -> Option<Hash> {
        match &self.fact {
            Fact::MovementRow(movement) => Some(movement.tx_hash),
            _ => self.place.map(|place| place.tx_hash),
        }
    }

    /// Shows each cell, in the order of its table's columns.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(Cell<'a>)) {
        self.origin.visit(&mut *visitor);
        if let Some(place) = &self.place {
            place.visit(&mut *visitor);
        }
        self.fact.visit(visitor);
    }

    pub fn record(&self) -> Record {
        let mut values = Vec::new();
        self.visit(&mut |cell| values.push(cell.to_json()));
        Record::new(self.table().columns(), values)
    }
}
