//! Writes batches as Parquet files, each within one partition. No reader sees them before a commit.

use std::collections::VecDeque;

use arrow_array::{RecordBatch, cast::AsArray, types::TimestampMicrosecondType};
use iceberg::{
    arrow::FieldMatchMode,
    spec::{DataContentType, DataFile, Literal, Struct},
    writer::{
        CurrentFileStatus,
        file_writer::{FileWriter, FileWriterBuilder, ParquetWriter, ParquetWriterBuilder},
    },
};
use parquet::{
    basic::{Compression, ZstdLevel},
    file::properties::{EnabledStatistics, WriterProperties},
};
use uuid::Uuid;

use crate::{
    Table,
    contract::{Form, Period},
    error::{Error, Result},
};

/// With the next two, this bounds a writer's memory: on S3 a file is held until it is closed.
const FILE_BYTES: usize = 48 << 20;
const ROW_GROUP_BYTES: usize = 16 << 20;
/// Blocks come in order, so only the turn of an hour needs a second file.
const OPEN_FILES: usize = 2;
const HOUR_MICROS: i64 = 3_600_000_000;

pub(crate) struct TableWriter {
    table: Table,
    iceberg: iceberg::table::Table,
    /// By partition, oldest first.
    open: VecDeque<(Option<i32>, ParquetWriter)>,
    closed: Vec<DataFile>,
}

impl TableWriter {
    pub(super) fn new(table: Table, iceberg: iceberg::table::Table) -> Self {
        Self { table, iceberg, open: VecDeque::new(), closed: Vec::new() }
    }

    pub(crate) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut start = 0;
        for (partition, len) in self.runs(batch) {
            let at = self.open.iter().position(|(of, _)| *of == partition);
            let mut writer = match at.and_then(|at| self.open.remove(at)) {
                Some((_, writer)) => writer,
                None => self.start(partition).await?,
            };
            writer.write(&batch.slice(start, len)).await?;
            start += len;
            if writer.current_written_size() < FILE_BYTES {
                self.open.push_back((partition, writer));
            } else {
                self.close(partition, writer).await?;
            }
            self.close_down_to(OPEN_FILES).await?;
        }
        Ok(())
    }

    /// Closes and returns the files written since the last call.
    pub(crate) async fn finish(&mut self) -> Result<Vec<DataFile>> {
        self.close_down_to(0).await?;
        Ok(std::mem::take(&mut self.closed))
    }

    /// The partition and length of each run of rows.
    fn runs(&self, batch: &RecordBatch) -> Vec<(Option<i32>, usize)> {
        let times = batch.column_by_name("block_time");
        let times = times.and_then(|times| times.as_primitive_opt::<TimestampMicrosecondType>());
        let Some((period, times)) = self.table.spec().partition.zip(times) else {
            return if batch.num_rows() == 0 { vec![] } else { vec![(None, batch.num_rows())] };
        };
        let of = |time: i64| match period {
            Period::Hour => i32::try_from(time / HOUR_MICROS).ok(),
            Period::Day => i32::try_from(time / (24 * HOUR_MICROS)).ok(),
        };
        let runs = times.values().chunk_by(|a, b| a == b || of(*a) == of(*b));
        runs.map(|run| (of(run[0]), run.len())).collect()
    }

    async fn start(&self, partition: Option<i32>) -> Result<ParquetWriter> {
        let metadata = self.iceberg.metadata();
        let schema = metadata.current_schema().clone();
        let folder =
            metadata.default_partition_spec().partition_to_path(&key(partition), schema.clone());
        let slash = if folder.is_empty() { "" } else { "/" };
        let path =
            format!("{}/data/{folder}{slash}{}.parquet", metadata.location(), Uuid::new_v4());
        let builder = ParquetWriterBuilder::new(properties(self.table), schema);
        let output = self.iceberg.file_io().new_output(path)?;
        Ok(builder.with_match_mode(FieldMatchMode::Name).build(output).await?)
    }

    async fn close_down_to(&mut self, kept: usize) -> Result<()> {
        while self.open.len() > kept
            && let Some((partition, writer)) = self.open.pop_front()
        {
            self.close(partition, writer).await?;
        }
        Ok(())
    }

    async fn close(&mut self, partition: Option<i32>, writer: ParquetWriter) -> Result<()> {
        for mut file in writer.close().await? {
            file.content(DataContentType::Data).partition(key(partition));
            file.partition_spec_id(self.iceberg.metadata().default_partition_spec_id());
            self.closed.push(file.build().map_err(Error::warehouse)?);
        }
        Ok(())
    }
}

fn key(partition: Option<i32>) -> Struct {
    partition.into_iter().map(|value| Some(Literal::int(value))).collect()
}

fn properties(table: Table) -> WriterProperties {
    let builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        // Iceberg leaves a truncated bound out of a file's, which would then be too narrow. So
        // bounds are whole, and only on columns that are short and can rule a file out.
        .set_statistics_truncate_length(None)
        .set_statistics_enabled(EnabledStatistics::None);
    let bounded = table.spec().columns.iter().filter(|column| {
        matches!(column.form, Form::Integer | Form::Time | Form::Millis)
            || matches!(column.name(), "source_file" | "table")
    });
    let builder = bounded.fold(builder, |builder, column| {
        builder.set_column_statistics_enabled(column.name().into(), EnabledStatistics::Chunk)
    });
    builder.build()
}
