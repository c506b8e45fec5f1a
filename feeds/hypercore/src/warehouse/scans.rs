//! Reading the tables.

use std::ops::RangeInclusive;

use futures::TryStreamExt;
use iceberg::{
    expr::{Predicate, Reference},
    scan::ArrowRecordBatchStream,
    spec::Datum,
};

use super::{Warehouse, snapshot};
use crate::{Table, error::Result, normalise::StoredBlocks};

impl Warehouse {
    /// The rows of `table` that came from one file of `stream`.
    pub(crate) async fn scan(
        &self,
        table: Table,
        stream: Table,
        source: &str,
    ) -> Result<ArrowRecordBatchStream> {
        let mut filter = Reference::new("source_file").equal_to(Datum::string(source));
        if table != stream {
            filter = filter.and(of_stream(stream));
        }
        self.select(table, filter).await
    }

    pub(crate) async fn scan_block_info(
        &self,
        stream: Table,
        heights: &RangeInclusive<i64>,
    ) -> Result<ArrowRecordBatchStream> {
        self.select(Table::BlockInfo, of_stream(stream).and(at_heights(heights))).await
    }

    /// What `stream` holds of some blocks from `first` on.
    pub(crate) async fn stored_blocks(&self, stream: Table, first: i64) -> Result<StoredBlocks> {
        let mut window = StoredBlocks::starting_at(first);
        let mut batches = self.scan_block_info(stream, &window.heights).await?;
        while let Some(batch) = batches.try_next().await? {
            window.add_block_info(&batch);
        }
        // The times only let the scan pass over other partitions.
        let Some(times) = window.times() else { return Ok(window) };
        let times = between("block_time", <[i64; 2]>::from(times).map(Datum::timestamptz_micros));
        let mut batches = self.select(stream, at_heights(&window.heights).and(times)).await?;
        while let Some(batch) = batches.try_next().await? {
            window.add_events(&batch);
        }
        Ok(window)
    }

    /// The rows of a table, by its manifests.
    pub(crate) async fn count(&self, table: Table) -> Result<u64> {
        Ok(snapshot::rows(&snapshot::manifests(&self.stored(table)?.iceberg).await?))
    }

    async fn select(&self, table: Table, filter: Predicate) -> Result<ArrowRecordBatchStream> {
        let scan = self.stored(table)?.iceberg.scan().with_filter(filter);
        Ok(scan.with_data_file_concurrency_limit(1).build()?.to_arrow().await?)
    }
}

fn of_stream(stream: Table) -> Predicate {
    Reference::new("table").equal_to(Datum::string(stream.name()))
}

fn at_heights(heights: &RangeInclusive<i64>) -> Predicate {
    between("block_number", [*heights.start(), *heights.end()].map(Datum::long))
}

fn between(column: &str, [low, high]: [Datum; 2]) -> Predicate {
    let column = Reference::new(column);
    column.clone().greater_than_or_equal_to(low).and(column.less_than_or_equal_to(high))
}
