//! Reading and writing rows. No query uses FINAL, and every result has a bound.

use std::{collections::HashMap, fmt::Write};

use ledgerproof_services::Connection;

use super::{
    MirrorDatabase,
    layout::{IN_ORDER, KEY_COLUMN, newest},
};
use crate::{
    Error,
    model::{
        cell,
        checksums::{BUCKETS, HASH_SQL},
        entity::Entity,
        field::{ColumnType, Field, ID},
        names::RAW_TABLE,
        observation::Observation,
        query::Blocks,
    },
};

/// How many rows one read of the raw log, or of suspected ids, returns.
const READ_ROWS: usize = 10_000;

#[derive(Clone, Copy)]
pub(in crate::io) enum Target {
    /// The table under the view.
    Typed,
    /// Its replacement, while that is being filled.
    Draft,
}

impl Target {
    pub(super) fn name(self, entity: &Entity) -> String {
        match self {
            Self::Typed => format!("{}__versions", entity.table),
            Self::Draft => format!("{}__draft", entity.table),
        }
    }
}

/// The current ids whose hashes fall in one bucket.
pub(in crate::io) struct Bucket {
    pub(in crate::io) number: u64,
    pub(in crate::io) sum: u64,
    pub(in crate::io) rows: u64,
}

impl MirrorDatabase {
    pub(in crate::io) async fn append_raw(
        &self,
        entity: &Entity,
        rows: &[&Observation],
        version: u64,
        source_block: Option<u64>,
    ) -> Result<(), Error> {
        let fixed = entity.name.len() + 48;
        let mut body =
            Vec::with_capacity(rows.iter().map(|it| fixed + it.id.len() + it.payload.len()).sum());
        for row in rows {
            Connection::encode_string(entity.name.as_bytes(), &mut body);
            encode_key(row, version, &mut body);
            body.extend(row.hash.to_le_bytes());
            Connection::encode_string(row.payload.as_bytes(), &mut body);
            body.push(if source_block.is_some() { cell::PRESENT } else { cell::NULL });
            body.extend(source_block.into_iter().flat_map(u64::to_le_bytes));
        }
        let columns = "entity, id, version, deleted, hash, payload, source_block";
        Ok(self
            .server
            .insert(&format!("{} ({columns})", self.table(RAW_TABLE)), body.into())
            .await?)
    }

    pub(in crate::io) async fn append_typed(
        &self,
        entity: &Entity,
        target: Target,
        rows: &[(&Observation, u64)],
    ) -> Result<(), Error> {
        let mut body =
            Vec::with_capacity(rows.iter().map(|(it, _)| 12 + it.id.len() + it.cells.len()).sum());
        for (row, version) in rows {
            encode_key(row, *version, &mut body);
            body.extend_from_slice(&row.cells);
        }
        let table = self.table(&target.name(entity));
        let target = format!("{table} (id, _version, _deleted{})", field_columns(entity));
        Ok(self.server.insert(&target, body.into()).await?)
    }

    /// The hash of each id's newest raw row.
    pub(in crate::io) async fn logged(
        &self,
        entity: &Entity,
        rows: &[Observation],
    ) -> Result<HashMap<String, u128>, Error> {
        let sql = format!(
            "SELECT id, argMax(hash, version) FROM {} WHERE entity = {} AND id IN ({}) GROUP BY id",
            self.table(RAW_TABLE),
            Connection::literal(&entity.name),
            id_list(rows),
        );
        Ok(self.server.fetch::<(String, u128)>(&sql).await?.into_iter().collect())
    }

    /// The first ids of current rows.
    pub(in crate::io) async fn sample_ids(
        &self,
        entity: &str,
        limit: usize,
    ) -> Result<Vec<String>, Error> {
        let sql = format!(
            "SELECT id FROM (SELECT id, deleted FROM {} WHERE entity = {} \
             ORDER BY entity, id, version DESC LIMIT 1 BY id) WHERE NOT deleted LIMIT {limit}",
            self.table(RAW_TABLE),
            Connection::literal(entity),
        );
        Ok(self.server.fetch(&sql).await?)
    }

    /// The cells that the view shows for each id.
    pub(in crate::io) async fn shown(
        &self,
        entity: &Entity,
        rows: &[Observation],
    ) -> Result<HashMap<String, Vec<u8>>, Error> {
        let key = if entity.key_field.is_some() { KEY_COLUMN } else { ID };
        // The leading byte is there for an entity that has no field but its id.
        let sql = format!(
            "SELECT substring(formatRowNoNewline('RowBinary', toUInt8(0){}), 2), {key} FROM {} \
             WHERE {key} IN ({})",
            field_columns(entity),
            self.table(&entity.table),
            id_list(rows),
        );
        let shown = self.server.fetch::<(Vec<u8>, String)>(&sql).await?;
        Ok(shown.into_iter().map(|(cells, id)| (id, cells)).collect())
    }

    /// The next ids' newest raw rows, among those above a version.
    pub(in crate::io) async fn newest_raw(
        &self,
        entity: &Entity,
        above: u64,
        after: Option<&str>,
    ) -> Result<Vec<(Observation, u64)>, Error> {
        let sql = format!(
            "SELECT id, payload, version FROM {} WHERE entity = {} AND version > {above} AND {} \
             ORDER BY entity, id, version DESC LIMIT 1 BY id LIMIT {READ_ROWS}",
            self.table(RAW_TABLE),
            Connection::literal(&entity.name),
            ids_after(after),
        );
        let rows = self.server.fetch::<(String, String, u64)>(&sql).await?.into_iter();
        rows.map(|(id, payload, version)| {
            Ok((Observation::recorded(entity, id, &payload)?, version))
        })
        .collect()
    }

    pub(in crate::io) async fn buckets(
        &self,
        entity: &Entity,
        range: (Option<&Field>, Blocks),
    ) -> Result<Vec<Bucket>, Error> {
        let sql = format!(
            "SELECT toUInt64({HASH_SQL} % {BUCKETS}) AS bucket, sum({HASH_SQL}), count() \
             FROM ({}) GROUP BY bucket",
            self.current_ids(entity, range, "1"),
        );
        let bucket = |(number, sum, rows)| Bucket { number, sum, rows };
        Ok(self.server.fetch(&sql).await?.into_iter().map(bucket).collect())
    }

    /// The next current ids in some buckets.
    pub(in crate::io) async fn ids_in(
        &self,
        entity: &Entity,
        range: (Option<&Field>, Blocks),
        buckets: &[u64],
        after: Option<&str>,
    ) -> Result<Vec<String>, Error> {
        let only = format!("{} AND {HASH_SQL} % {BUCKETS} IN {buckets:?}", ids_after(after));
        let ids = self.current_ids(entity, range, &only);
        Ok(self
            .server
            .fetch(&format!("SELECT id FROM ({ids}) ORDER BY id LIMIT {READ_ROWS}"))
            .await?)
    }

    fn current_ids(
        &self,
        entity: &Entity,
        (by, blocks): (Option<&Field>, Blocks),
        only: &str,
    ) -> String {
        let table = self.table(&Target::Typed.name(entity));
        let mut only = only.to_owned();
        let mut having = "NOT argMax(_deleted, _version)".to_owned();
        if blocks != Blocks::default()
            && let Some(field) = by
        {
            let first = blocks.first.unwrap_or(0);
            let last = blocks.last.unwrap_or(u64::MAX);
            let within = |block: String| match field.storage {
                ColumnType::Text | ColumnType::Json => format!(
                    "toUInt64OrNull(trim(BOTH '\"' FROM {block})) BETWEEN {first} AND {last}"
                ),
                _ => format!("{block} BETWEEN {first} AND {last}"),
            };
            // Any version may be in the range, but only the newest says where the row is now.
            having = format!("{having} AND {}", within(newest(&field.column)));
            if blocks.first.is_some() {
                let ever = within(Connection::name(&field.column));
                only = format!("{only} AND id IN (SELECT id FROM {table} WHERE {ever})");
            }
        }
        format!("SELECT id FROM {table} WHERE {only} GROUP BY id HAVING {having} {IN_ORDER}")
    }
}

fn encode_key(row: &Observation, version: u64, out: &mut Vec<u8>) {
    Connection::encode_string(row.id.as_bytes(), out);
    out.extend(version.to_le_bytes());
    out.push(row.is_deletion().into());
}

/// Each with a comma before it.
fn field_columns(entity: &Entity) -> String {
    entity.fields.iter().fold(String::new(), |mut list, field| {
        let _infallible = write!(list, ", {}", Connection::name(&field.column));
        list
    })
}

fn id_list(rows: &[Observation]) -> String {
    rows.iter().map(|row| Connection::literal(&row.id)).collect::<Vec<_>>().join(",")
}

fn ids_after(id: Option<&str>) -> String {
    id.map_or("1".to_owned(), |id| format!("id > {}", Connection::literal(id)))
}
