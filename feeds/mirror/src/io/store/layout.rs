//! An entity's typed table and its view.

use std::{collections::BTreeMap, iter};

use ledgerproof_services::Connection;

use super::{MirrorDatabase, SYNCED, Target};
use crate::{
    Error,
    model::{entity::Entity, field::ID, key},
};

/// Groups by id as it reads, so memory does not grow with the table.
pub(super) const IN_ORDER: &str = "SETTINGS optimize_aggregation_in_order = 1";
/// The last column of a view whose ids repeat. It has the row's key, which the tables call `id`.
pub(super) const KEY_COLUMN: &str = "_key";

#[derive(PartialEq)]
struct Column {
    name: String,
    sql_type: String,
    /// The entity and field that it holds, so that two names swapped in the file are noticed.
    comment: String,
}

/// The columns of every table and view in the database.
pub(in crate::io) struct Layouts(BTreeMap<String, Vec<Column>>);

impl Layouts {
    pub(in crate::io) fn table_fits(&self, entity: &Entity) -> bool {
        self.0.get(&Target::Typed.name(entity)) == Some(&columns(entity))
    }

    pub(in crate::io) fn fit(&self, entity: &Entity) -> bool {
        let mut wanted = columns(entity);
        wanted.retain(|column| !column.name.starts_with('_'));
        wanted
            .extend(entity.key_field.as_ref().map(|_| column(KEY_COLUMN, "String", String::new())));
        let is_same = |(a, b): (&Column, &Column)| a.name == b.name && a.sql_type == b.sql_type;
        let view_fits = |view: &Vec<Column>| {
            view.len() == wanted.len() && view.iter().zip(&wanted).all(is_same)
        };
        self.table_fits(entity) && self.0.get(&entity.table).is_some_and(view_fits)
    }
}

fn column(name: &str, sql_type: &str, comment: String) -> Column {
    Column { name: name.to_owned(), sql_type: sql_type.to_owned(), comment }
}

fn columns(entity: &Entity) -> Vec<Column> {
    let fixed = [
        column(ID, "String", entity.name.clone()),
        column("_version", "UInt64", String::new()),
        column("_deleted", "Bool", String::new()),
    ];
    let fields = entity.fields.iter().map(|field| {
        let sql_type = format!("Nullable({})", field.storage.sql_type());
        column(&field.column, &sql_type, format!("{} {:?}", field.name, field.storage))
    });
    fixed.into_iter().chain(fields).collect()
}

/// A column's newest value. Bare `argMax` would skip a null and return an older value.
pub(super) fn newest(column: &str) -> String {
    format!("tupleElement(argMax(tuple({}), _version), 1)", Connection::name(column))
}

impl MirrorDatabase {
    pub(in crate::io) async fn layouts(&self) -> Result<Layouts, Error> {
        let sql = format!(
            "SELECT table, name, type, comment FROM system.columns WHERE database = {} \
             ORDER BY table, position",
            Connection::literal(&self.database)
        );
        let mut tables = BTreeMap::<String, Vec<_>>::new();
        for (table, name, sql_type, comment) in self.server.fetch(&sql).await? {
            tables.entry(table).or_default().push(Column { name, sql_type, comment });
        }
        Ok(Layouts(tables))
    }

    /// Refuses to replace a table or view that is not this entity's own.
    pub(in crate::io) async fn claim_names(
        &self,
        entity: &Entity,
        layouts: &Layouts,
    ) -> Result<(), Error> {
        let typed = Target::Typed.name(entity);
        let mut is_own = true;
        if let Some(columns) = layouts.0.get(&typed) {
            is_own = columns.first().is_some_and(|id| id.comment == entity.name);
        }
        if is_own && layouts.0.contains_key(&entity.table) {
            let [database, view, typed] =
                [&self.database, &entity.table, &typed].map(|it| Connection::literal(it));
            let sql = format!(
                "SELECT name FROM system.tables WHERE database = {database} AND name = {view} \
                 AND engine = 'View' AND position(create_table_query, {typed}) > 0"
            );
            is_own = !self.server.fetch::<String>(&sql).await?.is_empty();
        }
        let Entity { name, table, .. } = entity;
        if is_own {
            return Ok(());
        }
        Err(Error::Database(format!(
            "its {table} does not hold {name}: give that entity another `table`"
        )))
    }

    /// An empty table to fill and then [`swap_in`](Self::swap_in). It has no partitions: any
    /// field may change, and an id's versions merge only within one partition.
    pub(in crate::io) async fn create_draft(&self, entity: &Entity) -> Result<(), Error> {
        let declare = |Column { name, sql_type, comment }| {
            format!(
                "{} {sql_type} COMMENT {}",
                Connection::name(&name),
                Connection::literal(&comment)
            )
        };
        let sql = format!(
            "CREATE OR REPLACE TABLE {} ({}) ENGINE = ReplacingMergeTree(_version) ORDER BY id \
             SETTINGS index_granularity = 1024, {SYNCED}",
            self.table(&Target::Draft.name(entity)),
            columns(entity).into_iter().map(declare).collect::<Vec<_>>().join(", "),
        );
        Ok(self.server.execute(&sql).await?)
    }

    /// Readers see the old rows or the new, never a part.
    pub(in crate::io) async fn swap_in(
        &self,
        entity: &Entity,
        layouts: &Layouts,
    ) -> Result<(), Error> {
        let [draft, typed] = [Target::Draft, Target::Typed].map(|it| self.table(&it.name(entity)));
        if layouts.0.contains_key(&Target::Typed.name(entity)) {
            self.server.execute(&format!("EXCHANGE TABLES {draft} AND {typed}")).await?;
            self.create_view(entity).await?;
            let drop = format!("DROP TABLE {draft} SETTINGS max_table_size_to_drop = 0");
            return Ok(self.server.execute(&drop).await?);
        }
        self.server.execute(&format!("RENAME TABLE {draft} TO {typed}")).await?;
        self.create_view(entity).await
    }

    pub(in crate::io) async fn create_view(&self, entity: &Entity) -> Result<(), Error> {
        let names = || entity.fields.iter().map(|field| &field.column);
        let current = |key: String| {
            let columns = names().map(|it| format!("{} AS {}", newest(it), Connection::name(it)));
            format!(
                "SELECT {} FROM {} GROUP BY id HAVING NOT argMax(_deleted, _version) {IN_ORDER}",
                iter::once(key).chain(columns).collect::<Vec<_>>().join(", "),
                self.table(&Target::Typed.name(entity)),
            )
        };
        let select = match entity.key_field {
            None => current(ID.to_owned()),
            Some(_) => format!(
                "SELECT {} AS id, {}, {KEY_COLUMN} FROM ({})",
                key::ID_SQL,
                names().map(|it| Connection::name(it)).collect::<Vec<_>>().join(", "),
                current(format!("id AS {KEY_COLUMN}")),
            ),
        };
        let sql = format!("CREATE OR REPLACE VIEW {} AS {select}", self.table(&entity.table));
        Ok(self.server.execute(&sql).await?)
    }
}
