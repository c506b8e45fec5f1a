//! The statements of `state load`.

use std::collections::BTreeMap;

use async_trait::async_trait;
use ledgerproof_core::{
    ContractId, Hash, LedgerSeq,
    state::{AssetRow, LoadScope, LoadedRow, LoadedTable},
    table::{Cell, Column, Json, Kind, Record},
};
use ledgerproof_services::{Postgres, StoreError, read_record, select_list};
use sqlx::{AssertSqlSafe, PgConnection, Row, types::Json as Jsonb};

use super::{PostgresServed, copy::copy_in, state::narrow};
use crate::{
    Anchor,
    state::{LoadedState, StateStore},
};

type Result<T> = std::result::Result<T, StoreError>;

/// The columns that each table has before its own.
const PLACE: [Column; 2] = [Column::of::<i64>("load"), Column::of::<i64>("position")];
const ROWS_PER_DELETE: u64 = 100_000;

#[async_trait]
impl StateStore for PostgresServed {
    async fn loaded(&self) -> Result<Option<LoadedState>> {
        let sql = "SELECT load, ledger, hash, scope, digests FROM state_loads \
                   WHERE digests IS NOT NULL";
        let row = sqlx::query_as(sql).fetch_optional(self.pool().await?).await;
        let row: Option<(i64, i64, String, Json, Json)> = row.map_err(|it| self.map_error(it))?;
        Ok(row.map(|(id, ledger, hash, scope, digests)| LoadedState {
            id,
            checkpoint: Anchor {
                ledger: LedgerSeq(narrow(ledger)),
                hash: hash.parse().unwrap_or_default(),
            },
            scope: serde_json::from_value(scope)
                .ok()
                .filter(|it: &LoadScope| it.version == LoadScope::VERSION),
            digests: serde_json::from_value(digests).unwrap_or_default(),
        }))
    }

    async fn begin_load(&self, checkpoint: Anchor, scope: &LoadScope) -> Result<(i64, u32)> {
        let pool = self.pool().await?;
        let ledger = i64::from(checkpoint.ledger.0);
        let hash = checkpoint.hash.to_string();
        let write = async {
            let sql = "DELETE FROM state_loads \
                       WHERE digests IS NULL AND (ledger, hash, scope) <> ($1, $2, $3)";
            sqlx::query(sql).bind(ledger).bind(&hash).bind(Jsonb(scope)).execute(pool).await?;
            let sql = "INSERT INTO state_loads (ledger, hash, scope) VALUES ($1, $2, $3) \
                       ON CONFLICT ((digests IS NULL)) DO UPDATE SET ledger = state_loads.ledger \
                       WHERE (state_loads.hash, state_loads.scope) = ($2, $3) RETURNING load, rows";
            sqlx::query_as(sql).bind(ledger).bind(&hash).bind(Jsonb(scope)).fetch_one(pool).await
        };
        let (load, rows): (i64, i64) = write.await.map_err(|error| self.map_error(error))?;
        Ok((load, narrow(rows)))
    }

    async fn append(&self, load: i64, first: u32, rows: &[LoadedRow]) -> Result<bool> {
        let pool = self.pool().await?;
        let write = async {
            let mut tx = pool.begin_with(Postgres::BEGIN_WRITING).await?;
            let sql = "UPDATE state_loads SET rows = rows + $3 \
                       WHERE load = $1 AND rows = $2 AND digests IS NULL";
            let count = i64::try_from(rows.len()).unwrap_or(i64::MAX);
            let advance = sqlx::query(sql).bind(load).bind(i64::from(first)).bind(count);
            if advance.execute(&mut *tx).await?.rows_affected() == 0 {
                return Ok(false);
            }
            copy_rows(&mut tx, load, first, rows).await?;
            name_assets(&mut tx, rows).await?;
            tx.commit().await.map(|()| true)
        };
        write.await.map_err(|error| self.map_error(error))
    }

    async fn finish_load(&self, load: i64, digests: &BTreeMap<String, Hash>) -> Result<bool> {
        let pool = self.pool().await?;
        let write = async {
            let mut tx = pool.begin_with(Postgres::BEGIN_WRITING).await?;
            let replace = sqlx::query("DELETE FROM state_loads WHERE load < $1").bind(load);
            replace.execute(&mut *tx).await?;
            let finish = sqlx::query("UPDATE state_loads SET digests = $2 WHERE load = $1");
            if finish.bind(load).bind(Jsonb(digests)).execute(&mut *tx).await?.rows_affected() == 0
            {
                return Ok(false);
            }
            tx.commit().await.map(|()| true)
        };
        write.await.map_err(|error| self.map_error(error))
    }

    async fn delete_loads_before(&self, load: i64) -> Result<()> {
        for table in LoadedTable::ALL {
            let sql = format!(
                "DELETE FROM {table}_by_load WHERE ctid = ANY(ARRAY( \
                     SELECT ctid FROM {table}_by_load WHERE load < $1 LIMIT {ROWS_PER_DELETE}))"
            );
            loop {
                let delete = sqlx::query(AssertSqlSafe(sql.clone())).bind(load);
                let done = delete.execute(self.pool().await?).await;
                if done.map_err(|error| self.map_error(error))?.rows_affected() < ROWS_PER_DELETE {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn instances(&self, of: &[ContractId]) -> Result<Vec<(LedgerSeq, ContractId, Vec<u8>)>> {
        let sql =
            "SELECT ledger, contract, entry_xdr FROM state_contracts WHERE contract = ANY($1)";
        let contracts: Vec<_> = of.iter().map(ToString::to_string).collect();
        let rows = sqlx::query_as(sql).bind(contracts).fetch_all(self.pool().await?).await;
        let instance = |(ledger, contract, entry): (i64, String, Vec<u8>)| {
            Some((LedgerSeq(narrow(ledger)), contract.parse().ok()?, entry))
        };
        Ok(rows.map_err(|error| self.map_error(error))?.into_iter().filter_map(instance).collect())
    }

    async fn code(&self, hash: Hash) -> Result<Option<Vec<u8>>> {
        let query = sqlx::query_scalar("SELECT wasm FROM state_code WHERE hash = $1");
        let found = query.bind(hash.to_string()).fetch_optional(self.pool().await?).await;
        found.map_err(|error| self.map_error(error))
    }

    async fn rows_after(
        &self,
        load: i64,
        table: LoadedTable,
        after: i64,
    ) -> Result<Vec<(i64, Record)>> {
        let columns = table.columns();
        let as_text = |column: &Column| match column.kind {
            Kind::Xdr => format!("replace(encode({}, 'base64'), chr(10), '')", column.name),
            _ => select_list(&[*column]),
        };
        let list = columns.iter().map(as_text).collect::<Vec<_>>().join(", ");
        // An instance or a contract's code can take over 100 KB.
        let page = if columns.iter().any(|it| it.kind == Kind::Xdr) { 200 } else { 10_000 };
        let sql = format!(
            "SELECT {list}, position FROM {table}_by_load WHERE load = $1 AND position > $2 \
             ORDER BY position LIMIT {page}"
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(load).bind(after);
        let rows = query.try_map(|row| Ok((row.try_get("position")?, read_record(columns, &row)?)));
        rows.fetch_all(self.pool().await?).await.map_err(|error| self.map_error(error))
    }
}

async fn copy_rows(
    connection: &mut PgConnection,
    load: i64,
    first: u32,
    rows: &[LoadedRow],
) -> sqlx::Result<()> {
    for &table in LoadedTable::ALL {
        let numbered = rows.iter().zip(i64::from(first)..);
        let numbered: Vec<_> = numbered.filter(|(row, _)| row.table() == table).collect();
        let columns = [&PLACE, table.columns()].concat();
        let name = format!("{table}_by_load");
        copy_in(connection, &name, &columns, &numbered, |(row, position), out| {
            out(Cell::Fee(load));
            out(Cell::Fee(*position));
            row.visit(out);
        })
        .await?;
    }
    Ok(())
}

async fn name_assets(connection: &mut PgConnection, rows: &[LoadedRow]) -> sqlx::Result<()> {
    let pairs = rows.iter().filter_map(|row| match row {
        LoadedRow::Assets(AssetRow { asset, name: Some(name), .. }) => {
            Some((asset.to_string(), name.clone()))
        }
        _ => None,
    });
    // In the order of their keys, as commits add them, so that neither can wait for the other.
    let (keys, names): (Vec<_>, Vec<_>) = pairs.unzip();
    let sql = "INSERT INTO assets SELECT * FROM unnest($1, $2) ON CONFLICT DO NOTHING";
    sqlx::query(sql).bind(keys).bind(names).execute(connection).await.map(drop)
}
