//! A field of an entity, and the column that holds it.

use serde::{Deserialize, Serialize};

use super::names;

pub(crate) const ID: &str = "id";

/// How a field's values are kept in the typed table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ColumnType {
    Text,
    Json,
    Bool,
    Int32,
    Int64,
    Int256,
    Uint256,
    Float64,
    Time,
}

impl ColumnType {
    /// `numeric` is text: no ClickHouse number holds -1, 2^256-1 and 1.10 alike.
    pub(crate) fn of(served: &GraphqlType) -> Self {
        match served.shape().as_str() {
            "Boolean" => Self::Bool,
            "Int" | "smallint" => Self::Int32,
            "bigint" => Self::Int64,
            "Float" | "float8" => Self::Float64,
            "timestamptz" | "timestamp" => Self::Time,
            "json" | "jsonb" => Self::Json,
            list if list.starts_with('[') => Self::Json,
            _ => Self::Text,
        }
    }

    pub(crate) fn sql_type(self) -> &'static str {
        match self {
            Self::Text | Self::Json => "String",
            Self::Bool => "Bool",
            Self::Int32 => "Int32",
            Self::Int64 => "Int64",
            Self::Int256 => "Int256",
            Self::Uint256 => "UInt256",
            Self::Float64 => "Float64",
            Self::Time => "DateTime64(6, 'UTC')",
        }
    }
}

/// A type as GraphQL spells it, such as `[String!]!`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GraphqlType(pub(crate) String);

impl GraphqlType {
    pub(crate) fn is_well_formed(&self) -> bool {
        let mut rest = self.0.as_str();
        loop {
            rest = rest.strip_suffix('!').unwrap_or(rest);
            match rest.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                Some(item) => rest = item,
                None => return names::is_graphql(rest),
            }
        }
    }

    /// The type without its `!` marks. Every column takes nulls, so those change nothing stored.
    pub(crate) fn shape(&self) -> String {
        self.0.replace('!', "")
    }

    pub(crate) fn is_integer(&self) -> bool {
        matches!(self.shape().as_str(), "Int" | "smallint" | "bigint" | "numeric")
    }

    /// A row without a block number would be in no chunk.
    pub(crate) fn can_be_block(&self) -> bool {
        self.is_integer() && self.0.ends_with('!')
    }

    pub(crate) fn can_be_cursor(&self) -> bool {
        self.is_integer() || ColumnType::of(self) == ColumnType::Time
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) served: GraphqlType,
    pub(crate) column: String,
    pub(crate) storage: ColumnType,
}

impl Field {
    /// A field with the default storage, in a column that none of `others` has.
    pub(crate) fn with_unused_column(others: &[Self], name: &str, served: &GraphqlType) -> Self {
        let is_taken = |column: &str| column == ID || others.iter().any(|it| it.column == column);
        Self {
            name: name.to_owned(),
            served: served.clone(),
            column: names::unused(name, is_taken),
            storage: ColumnType::of(served),
        }
    }
}
