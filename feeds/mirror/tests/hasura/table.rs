//! A table, with Hasura's filters and Postgres's order.

use std::{
    cmp::{Ordering, Reverse},
    collections::BTreeMap,
    ops::Bound,
};

use serde_json::Value;

/// Sorts as `en_US` does: by letters and digits, whatever their case, before all else.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Collated(String, Reverse<String>);

impl Collated {
    fn of(text: &str) -> Self {
        let letters = text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
        Self(letters.collect(), Reverse(text.to_owned()))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Sortable {
    Number(i128),
    Text(Collated),
    /// Last when ascending, and first when descending.
    Null,
}

enum Test {
    Compare(fn(Ordering) -> bool, Sortable),
    Among(Vec<Value>),
    IsNull(bool),
}

#[derive(Default)]
struct Conditions {
    /// What an index on the id serves.
    after: Option<Collated>,
    tests: Vec<(usize, Test)>,
}

#[derive(Clone)]
pub(crate) struct Table {
    /// Names and types, starting with the id.
    pub(crate) fields: Vec<(String, String)>,
    /// The root that lists it, if that is not its name.
    pub(crate) root: Option<String>,
    /// The arguments of the root for a single row. A view has none.
    pub(crate) primary_key: Vec<String>,
    /// By id and, in a table that has the field, by `chainId`.
    rows: BTreeMap<(Collated, Option<i64>), Vec<Value>>,
}

impl Table {
    pub(super) fn new(fields: &[(&str, &str)]) -> Self {
        let fields = [("id", "String!")].iter().chain(fields);
        let fields = fields.map(|(name, of)| ((*name).to_owned(), (*of).to_owned())).collect();
        Self { fields, root: None, primary_key: vec!["id".to_owned()], rows: BTreeMap::new() }
    }

    /// Inserts or replaces a row, given as an array in the order of the fields.
    pub(crate) fn put(&mut self, row: Value) {
        let row: Vec<Value> = serde_json::from_value(row).unwrap();
        assert_eq!(row.len(), self.fields.len());
        let chain = self.column("chainId").ok().and_then(|at| row[at].as_i64());
        self.rows.insert((Collated::of(row[0].as_str().unwrap()), chain), row);
    }

    pub(crate) fn set(&mut self, id: &str, field: &str, value: impl Into<Value>) {
        let column = self.column(field).unwrap();
        self.rows.get_mut(&(Collated::of(id), None)).unwrap()[column] = value.into();
    }

    pub(crate) fn remove(&mut self, id: &str) -> Option<Value> {
        self.rows.remove(&(Collated::of(id), None)).map(Value::from)
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&[Value]) -> bool) {
        self.rows.retain(|_, row| keep(row));
    }

    pub(crate) fn add_field(&mut self, name: &str, of: &str) {
        self.fields.push((name.to_owned(), of.to_owned()));
        self.rows.values_mut().for_each(|row| row.push(Value::Null));
    }

    /// In the collation's order.
    pub(crate) fn rows(&self) -> impl Iterator<Item = &Vec<Value>> {
        self.rows.values()
    }

    pub(super) fn column(&self, name: &str) -> Result<usize, String> {
        let found = self.fields.iter().position(|(field, _)| field == name);
        found.ok_or_else(|| format!("field '{name}' not found"))
    }

    pub(super) fn select(
        &self,
        filter: &Value,
        order: &Value,
        limit: usize,
    ) -> Result<Vec<&Vec<Value>>, String> {
        let mut conditions = Conditions::default();
        self.compile(filter, &mut conditions)?;
        let from =
            conditions.after.map_or(Bound::Unbounded, |id| Bound::Excluded((id, Some(i64::MAX))));
        let rows = self.rows.range((from, Bound::Unbounded)).map(|(_, row)| row);
        let rows = rows.filter(|row| {
            conditions.tests.iter().all(|(at, test)| self.passes(*at, &row[*at], test))
        });

        // The keys of one object come in the order of their names, not as they were written.
        let objects = order.as_array().map_or(std::slice::from_ref(order), Vec::as_slice);
        let mut keys = Vec::new();
        for (name, direction) in objects.iter().filter_map(Value::as_object).flatten() {
            keys.push((self.column(name)?, direction == "desc" || direction == "DESC"));
        }
        if keys == [(0, false)] {
            return Ok(rows.take(limit).collect());
        }
        // Ties come in no helpful order.
        let mut rows: Vec<_> = rows.rev().collect();
        for (at, is_descending) in keys.into_iter().rev() {
            if is_descending {
                rows.sort_by_cached_key(|row| Reverse(self.sortable(at, &row[at])));
            } else {
                rows.sort_by_cached_key(|row| self.sortable(at, &row[at]));
            }
        }
        rows.truncate(limit);
        Ok(rows)
    }

    fn compile(&self, filter: &Value, into: &mut Conditions) -> Result<(), String> {
        for (name, operators) in filter.as_object().into_iter().flatten() {
            if name == "_and" {
                let parts = operators.as_array().ok_or("_and expects a list")?;
                parts.iter().try_for_each(|part| self.compile(part, into))?;
                continue;
            }
            let at = self.column(name)?;
            for (operator, operand) in operators.as_object().ok_or("expected an object")? {
                let holds = match (operator.as_str(), operand) {
                    (_, Value::Null) => return Err("unexpected null value".to_owned()),
                    ("_gt", Value::String(id)) if at == 0 => {
                        into.after = Some(Collated::of(id));
                        continue;
                    }
                    ("_in", Value::Array(values)) => {
                        into.tests.push((at, Test::Among(values.clone())));
                        continue;
                    }
                    ("_is_null" | "_isNull", Value::Bool(wanted)) => {
                        into.tests.push((at, Test::IsNull(*wanted)));
                        continue;
                    }
                    ("_eq", _) => Ordering::is_eq,
                    ("_gt", _) => Ordering::is_gt,
                    ("_gte", _) => Ordering::is_ge,
                    ("_lt", _) => Ordering::is_lt,
                    ("_lte", _) => Ordering::is_le,
                    _ => return Err(format!("field '{operator}' not found")),
                };
                let is_int32 = operand.as_i64().is_some_and(|it| i32::try_from(it).is_ok());
                if self.fields[at].1.starts_with("Int") && !is_int32 {
                    return Err(format!("{operand} is not a 32-bit integer"));
                }
                into.tests.push((at, Test::Compare(holds, self.sortable(at, operand))));
            }
        }
        Ok(())
    }

    fn passes(&self, at: usize, value: &Value, test: &Test) -> bool {
        match test {
            Test::IsNull(wanted) => value.is_null() == *wanted,
            Test::Among(values) => values.contains(value),
            Test::Compare(holds, to) => !value.is_null() && holds(self.sortable(at, value).cmp(to)),
        }
    }

    fn sortable(&self, at: usize, value: &Value) -> Sortable {
        match value {
            Value::String(text) if self.fields[at].1.starts_with("numeric") => {
                Sortable::Number(text.parse().unwrap())
            }
            Value::String(text) => Sortable::Text(Collated::of(text)),
            other => other.as_i64().map_or(Sortable::Null, |it| Sortable::Number(it.into())),
        }
    }
}
