//! One bounded walk along an index: the only statement that reads a list's rows.

use ledgerproof_core::{
    LedgerRange, Timestamp,
    served::ServedTable,
    table::{Column, Record},
};
use ledgerproof_services::{read_record, select_list};
use sqlx::{Postgres, QueryBuilder, Row};

use super::{
    cursor::{Order, Start},
    key::KeyColumn,
};
use crate::api::{
    database::{Database, ends},
    problem::Result,
    span::Times,
};

/// A walk gives up after this many rows that its first condition finds, and says where it was.
/// So conditions that seldom hold together cost a fraction of a second a page, and no timeout.
const MAX_SCANNED_ROWS: u32 = 20_000;

/// The key of every window table. Ids sort in chain order.
const CHAIN_ORDER: &[&str] = &["ledger", "id", "source"];

type Sql = QueryBuilder<Postgres>;

/// Rows in the order of a unique key.
#[derive(Clone)]
pub(in crate::api) struct Relation {
    /// A table, or a function if a walk gives it arguments.
    pub(in crate::api) name: &'static str,
    pub(in crate::api) columns: &'static [Column],
    pub(in crate::api) key: Vec<KeyColumn>,
    /// For a function that groups by its key: the `FROM` and `WHERE` of the rows that it groups, in
    /// which `$1` and so on are its arguments.
    pub(in crate::api) grouped_from: Option<&'static str>,
}

impl Relation {
    pub(in crate::api) fn new(
        name: &'static str,
        columns: &'static [Column],
        key: &[&str],
    ) -> Self {
        let column =
            |name: &&str| columns.iter().find(|column| column.name == *name).map(KeyColumn::from);
        Self { name, columns, key: key.iter().filter_map(column).collect(), grouped_from: None }
    }
}

impl From<ServedTable> for Relation {
    fn from(table: ServedTable) -> Self {
        Self::new(table.name(), table.columns(), CHAIN_ORDER)
    }
}

/// One of these columns has one of these values.
pub(in crate::api) struct Predicate {
    pub(in crate::api) columns: &'static [&'static str],
    pub(in crate::api) values: Vec<String>,
}

pub(in crate::api) struct Walk<'a> {
    pub(in crate::api) relation: &'a Relation,
    pub(in crate::api) arguments: Vec<Option<&'a str>>,
    /// Columns that lead the key's index, and the one value that each must have.
    pub(in crate::api) prefix: Vec<(&'static str, String)>,
    /// Its values are distinct, and each of its columns leads an index.
    pub(in crate::api) along: Option<Predicate>,
    pub(in crate::api) others: Vec<Predicate>,
    /// Keys of the column `fields`, and the text that each must have. Tested as `others` are.
    pub(in crate::api) fields: Vec<(String, String)>,
    pub(in crate::api) ledgers: Option<LedgerRange>,
    /// Bounds on the key's first column.
    pub(in crate::api) times: Times,
    pub(in crate::api) start: Option<Start>,
    pub(in crate::api) order: Order,
    pub(in crate::api) limit: u32,
}

#[derive(Default)]
pub(in crate::api) struct Found {
    pub(in crate::api) rows: Vec<Record>,
    /// Where to go on from. `None` at the end.
    pub(in crate::api) rest: Option<Start>,
}

impl<'a> Walk<'a> {
    /// Over all the rows, from the first.
    pub(in crate::api) fn new(relation: &'a Relation, limit: u32) -> Self {
        Self {
            relation,
            arguments: Vec::new(),
            prefix: Vec::new(),
            along: None,
            others: Vec::new(),
            fields: Vec::new(),
            ledgers: None,
            times: Times::default(),
            start: None,
            order: Order::Asc,
            limit,
        }
    }

    pub(in crate::api) async fn run(&self, database: &Database) -> Result<Found> {
        let Relation { columns, key, .. } = self.relation;
        let mut found = Found::default();
        for row in database.rows(self.statement().build()).await? {
            if found.rows.len() == self.limit as usize {
                found.rest = found.rows.last().map(|last| Start::after(last, key));
                break;
            }
            let read = || {
                let flag = |index| row.try_get_unchecked::<bool, _>(columns.len() + index);
                Ok((read_record(columns, &row)?, flag(0)?, flag(1)?))
            };
            let (record, is_wanted, is_last) = read().map_err(|error| database.map_error(error))?;
            found.rest = is_last.then(|| Start::after(&record, key));
            if is_wanted {
                found.rows.push(record);
            }
            if is_last {
                break;
            }
        }
        Ok(found)
    }

    /// Merges one branch for each column of `along`. One row beyond the limit shows that there are more.
    fn statement(&self) -> Sql {
        let mut sql = Sql::new("SELECT ");
        sql.push(select_list(self.relation.columns)).push(", is_wanted, is_last FROM (");
        for branch in 0..self.along.as_ref().map_or(1, |along| along.columns.len()) {
            sql.push(if branch == 0 { "(" } else { " UNION ALL (" });
            if let Some(values) = self.several() {
                sql.push("SELECT of_one.* FROM unnest(").push_bind(values);
                sql.push(") AS wanted(one), LATERAL (");
            }
            self.branch(&mut sql, branch);
            sql.push(" LIMIT ").push_bind(i64::from(self.limit) + 1);
            sql.push(if self.several().is_some() { ") of_one)" } else { ")" });
        }
        // With one value, every row has the same `along`. Naming it shows Postgres that the branches
        // are in order, so it merges them and reads no more of either than the page takes.
        let is_constant = self.along.is_some() && self.several().is_none();
        let ordering = self.ordering(is_constant.then_some("along"));
        sql.push(format_args!(") found ORDER BY {ordering} LIMIT "));
        sql.push_bind(i64::from(self.limit) + 1);
        sql
    }

    /// The values of `along`, if it has several. An index is then walked once for each.
    fn several(&self) -> Option<&[String]> {
        self.along.as_ref().map(|along| &along.values[..]).filter(|values| values.len() > 1)
    }

    /// Ordering by the indexed column too, under `= ANY`, leaves its index as the only way.
    fn branch(&self, sql: &mut Sql, branch: usize) {
        let indexed = self.along.as_ref().and_then(|along| along.columns.get(branch).copied());
        let ordering = self.ordering(indexed);
        sql.push(format_args!("SELECT *, {} AS along", indexed.unwrap_or("NULL")));
        if self.others.is_empty() && self.fields.is_empty() {
            sql.push(", true AS is_wanted, false AS is_last");
            self.candidates(sql, branch);
        } else {
            sql.push(" FROM (SELECT *, (true");
            for other in &self.others {
                sql.push(" AND ");
                any_of(sql, other.columns, &other.values);
            }
            for (key, text) in &self.fields {
                sql.push(" AND fields ->> ").push_bind(key).push(" = ").push_bind(text);
            }
            sql.push(format_args!(
                ") IS TRUE AS is_wanted, row_number() OVER (ORDER BY {ordering} ROWS CURRENT ROW) \
                 = {MAX_SCANNED_ROWS} AS is_last FROM (SELECT *"
            ));
            self.candidates(sql, branch);
            sql.push(format_args!(
                " ORDER BY {ordering} LIMIT {MAX_SCANNED_ROWS}) scanned) marked \
                 WHERE is_wanted OR is_last"
            ));
        }
        sql.push(format_args!(" ORDER BY {ordering}"));
    }

    /// The `FROM` and `WHERE` of all that an index can decide.
    fn candidates(&self, sql: &mut Sql, branch: usize) {
        sql.push(" FROM ").push(self.relation.name);
        for (index, argument) in self.arguments.iter().enumerate() {
            sql.push(if index == 0 { "(" } else { ", " }).push_bind(argument);
        }
        sql.push(if self.arguments.is_empty() { " WHERE true" } else { ") WHERE true" });
        for (column, value) in &self.prefix {
            sql.push(format_args!(" AND {column} = ")).push_bind(value);
        }
        if let Some(Predicate { columns, values }) = &self.along {
            for (index, column) in columns.iter().enumerate().take(branch + 1) {
                sql.push(" AND ");
                if index == branch && self.several().is_some() {
                    sql.push(format_args!("{column} = ANY(ARRAY[wanted.one])"));
                } else {
                    any_of(sql, &[column], values);
                }
                // An earlier branch has the rows that match there too.
                sql.push(if index < branch { " IS NOT TRUE" } else { "" });
            }
        }
        self.bounds(sql);
        // Postgres would form every group before it gave the last, so tell it how far back to go.
        if let (Some(rows), Order::Desc, [KeyColumn { name, .. }]) =
            (self.relation.grouped_from, self.order, self.relation.key.as_slice())
        {
            sql.push(format_args!(
                " AND {name} >= (SELECT min({name}) FROM (SELECT DISTINCT {name} {rows}"
            ));
            self.bounds(sql);
            sql.push(format_args!(" ORDER BY {name} DESC LIMIT "));
            sql.push_bind(i64::from(self.limit) + 1).push(") nearest)");
        }
    }

    fn bounds(&self, sql: &mut Sql) {
        if let Some([first, last]) = self.ledgers.map(ends) {
            sql.push(" AND ledger BETWEEN ").push_bind(first).push(" AND ").push_bind(last);
        }
        let key = &self.relation.key;
        // The last millisecond asked for includes its microseconds.
        let end = self.times.until.map(|it| Timestamp::from_millis(it.millis().unsigned_abs() + 1));
        for (operator, time) in [(">=", self.times.since), ("<", end)] {
            if let Some((time, column)) = time.zip(key.first()) {
                sql.push(format_args!(" AND {} {operator} ", column.name));
                sql.push_bind(time.to_string()).push("::timestamptz");
            }
        }
        if let Some(start) = &self.start {
            let onward = if self.order == Order::Asc { ">" } else { "<" };
            // Partitions are skipped, and indexes entered, by the first column alone.
            compare(sql, key, &format!("{onward}="), start.key.get(..1).unwrap_or_default());
            let operator = format!("{onward}{}", if start.inclusive { "=" } else { "" });
            compare(sql, key, &operator, &start.key);
        }
    }

    fn ordering(&self, first: Option<&str>) -> String {
        let direction = if self.order == Order::Asc { "" } else { " DESC" };
        let terms = first
            .map(str::to_owned)
            .into_iter()
            .chain(self.relation.key.iter().map(KeyColumn::expression));
        terms.map(|term| term + direction).collect::<Vec<_>>().join(", ")
    }
}

fn any_of(sql: &mut Sql, columns: &[&str], values: &[String]) {
    for (index, column) in columns.iter().enumerate() {
        sql.push(if index == 0 { "(" } else { " OR " }).push(column);
        sql.push(" = ANY(").push_bind(values).push(")");
    }
    sql.push(")");
}

/// Compares as many of the key's columns as there are values.
fn compare(sql: &mut Sql, key: &[KeyColumn], operator: &str, values: &[String]) {
    let terms: Vec<_> = key.iter().take(values.len()).map(KeyColumn::expression).collect();
    sql.push(format_args!(" AND ({}) {operator} ", terms.join(", ")));
    for (index, (column, value)) in key.iter().zip(values).enumerate() {
        sql.push(if index == 0 { "(" } else { ", " }).push_bind(value).push(column.cast());
    }
    sql.push(")");
}
