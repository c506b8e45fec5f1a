use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Column;
use crate::LedgerSeq;

/// A JSON value, as rows are printed.
pub type Json = Value;

/// A row of any table, as printed. Unlike a typed row it can hold whatever a store was found to
/// contain, so stored and derived rows are compared in this form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    columns: &'static [Column],
    values: Vec<Value>,
}

impl Record {
    pub fn new(columns: &'static [Column], values: Vec<Value>) -> Self {
        Self { columns, values }
    }

    /// Each column's name and value.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.columns.iter().map(|column| column.name).zip(&self.values)
    }

    /// In the order of the columns.
    pub fn into_values(self) -> Vec<Value> {
        self.values
    }

    /// Null where there is no such column.
    pub fn get(&self, column: &str) -> &Value {
        self.fields().find(|(name, _)| *name == column).map_or(&Value::Null, |(_, value)| value)
    }

    pub fn text(&self, column: &str) -> Option<&str> {
        self.get(column).as_str()
    }

    pub fn ledger(&self) -> Option<LedgerSeq> {
        self.get("ledger").as_u64()?.try_into().ok().map(LedgerSeq)
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields())
    }
}
