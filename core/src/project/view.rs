//! Typed views of `protocol_events`: one for each kind of each source.

use serde::Serialize;
use stellar_xdr::ScVal;

use crate::{
    Amount,
    decoder::shape::{Handling, Pattern, Scalar, Shape, Shapes},
    table::{Json, labels},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct View {
    /// Such as `blend_supply`.
    pub name: String,
    pub source: String,
    pub kind: String,
    /// Those of all the kind's shapes. A row has null for any that its own shape lacks.
    pub fields: Vec<ViewField>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ViewField {
    /// Its key in `fields`.
    pub name: String,
    /// Its name, followed by `_` if the view has a column of that name already.
    pub column: String,
    pub sql_type: SqlType,
}

labels! {
    SqlType {
        Boolean = "boolean",
        Bigint = "bigint",
        Numeric = "numeric",
        Text = "text",
        Jsonb = "jsonb",
    }
}

impl SqlType {
    pub(crate) fn of(pattern: &Pattern) -> Self {
        use Scalar::{Address, Any, Bool, Bytes, Bytes32, Contract, I32, String, Symbol, U32};
        match pattern {
            Pattern::Optional(inner) => Self::of(inner),
            Pattern::Scalar(Bool) => Self::Boolean,
            Pattern::Scalar(U32 | I32) => Self::Bigint,
            Pattern::Scalar(Address | Contract | Bytes | Bytes32 | String | Symbol)
            | Pattern::Literal(ScVal::String(_) | ScVal::Symbol(_))
            | Pattern::Enum(_)
            | Pattern::Error(_) => Self::Text,
            Pattern::Union(cases) if cases.iter().all(|(_, values)| values.is_empty()) => {
                Self::Text
            }
            Pattern::Either(choices) => {
                let types = || choices.iter().map(Self::of);
                match types().reduce(Self::widened_to) {
                    // Numbers, booleans and strings can all be read as text.
                    Some(Self::Jsonb) if types().all(|it| it != Self::Jsonb) => Self::Text,
                    widest => widest.unwrap_or(Self::Jsonb),
                }
            }
            Pattern::Scalar(scalar) if *scalar != Any => Self::Numeric,
            _ => Self::Jsonb,
        }
    }

    pub(crate) fn widened_to(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Bigint | Self::Numeric, Self::Bigint | Self::Numeric) => Self::Numeric,
            _ => Self::Jsonb,
        }
    }
}

impl View {
    /// The columns of `protocol_events` that every view begins with.
    pub const FIXED: [&str; 10] = [
        "id",
        "ledger",
        "closed_at",
        "evidence",
        "tx_hash",
        "tx_index",
        "op_index",
        "event_index",
        "contract",
        "role",
    ];

    pub(crate) fn all(source: &str, shapes: &Shapes) -> Vec<Self> {
        let mut views = Vec::<Self>::new();
        for shape in &shapes.0 {
            if !matches!(shape.handling, Handling::Recorded | Handling::Piece) {
                continue;
            }
            let source = source.to_owned();
            let kind = shape.kind.to_string();
            if !views.iter().any(|view| view.kind == kind) {
                views.push(Self {
                    name: format!("{source}_{kind}"),
                    source,
                    kind,
                    fields: Vec::new(),
                });
            }
            if let Some(view) = views.iter_mut().find(|view| view.kind == *shape.kind) {
                for (name, pattern) in shape.fields() {
                    view.add(name, SqlType::of(with_type(shapes, shape, name, pattern)));
                }
            }
        }
        views
    }

    fn add(&mut self, name: &str, sql_type: SqlType) {
        if let Some(known) = self.fields.iter_mut().find(|field| field.name == name) {
            known.sql_type = known.sql_type.widened_to(sql_type);
            return;
        }
        let mut column = name.to_owned();
        while Self::FIXED.contains(&&*column) || self.fields.iter().any(|it| it.column == column) {
            column.push('_');
        }
        self.fields.push(ViewField { name: name.to_owned(), column, sql_type });
    }

    /// The `CREATE VIEW` statement. Postgres cannot change a view's columns, so drop it first.
    pub fn create_sql(&self) -> String {
        let columns = Self::FIXED.iter().map(|name| identifier(name));
        let columns: Vec<_> = columns.chain(self.fields.iter().map(ViewField::sql)).collect();
        format!(
            "CREATE VIEW {} AS SELECT {} FROM protocol_events WHERE source = {} AND kind = {}",
            identifier(&self.name),
            columns.join(", "),
            literal(&self.source),
            literal(&self.kind),
        )
    }
}

/// A field that is only ever Void takes its type from another shape of its kind.
fn with_type<'a>(
    shapes: &'a Shapes,
    shape: &Shape,
    name: &str,
    pattern: &'a Pattern,
) -> &'a Pattern {
    if *pattern != Pattern::VOID {
        return pattern;
    }
    let mut fields = shapes.0.iter().filter(|it| it.kind == shape.kind).flat_map(Shape::fields);
    fields.find(|(other, it)| *other == name && **it != Pattern::VOID).map_or(pattern, |(_, it)| it)
}

impl ViewField {
    /// What the view shows for a row's `fields`. A `numeric` is a string of digits.
    pub fn value(&self, fields: &Json) -> Json {
        let stored = &fields[&self.name];
        let text = || stored.as_str().map_or_else(|| stored.to_string(), str::to_owned);
        match (self.sql_type, stored) {
            (_, Json::Null)
            | (SqlType::Jsonb, _)
            | (SqlType::Boolean, Json::Bool(_))
            | (SqlType::Bigint, Json::Number(_)) => stored.clone(),
            (SqlType::Numeric, _) if text().parse::<Amount>().is_ok() => text().into(),
            (SqlType::Text, _) => text().into(),
            _ => Json::Null,
        }
    }

    /// A cast is guarded, since Postgres may try it on another kind's row, or on a stale one.
    fn sql(&self) -> String {
        let key = literal(&self.name);
        let sql_type = self.sql_type;
        let cast_if = |guard| format!("CASE WHEN {guard} THEN (fields ->> {key})::{sql_type} END");
        let value = match sql_type {
            SqlType::Boolean => cast_if(format!("jsonb_typeof(fields -> {key}) = 'boolean'")),
            SqlType::Bigint => cast_if(format!("jsonb_typeof(fields -> {key}) = 'number'")),
            SqlType::Numeric => cast_if(format!("fields ->> {key} ~ '^-?[0-9]{{1,78}}$'")),
            SqlType::Text => format!("fields ->> {key}"),
            SqlType::Jsonb => format!("nullif(fields -> {key}, 'null')"),
        };
        format!("{value} AS {}", identifier(&self.column))
    }
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
