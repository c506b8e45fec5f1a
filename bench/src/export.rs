//! `export` from a bucket, against `decode` of the same table.

use std::{fs, path::Path};

use anyhow::Result;

use crate::{
    buckets::{DENSE_LEDGERS, Folder, first_ledgers},
    process::{Cost, Run},
    rounds::per_dense_ledger,
    rows::Row,
    samples::{Quantity, Samples},
};

pub(crate) const ROWS: &[Row] = &[Row::Export, Row::ExportDetails, Row::ExportMemory];

pub(crate) async fn measure(scratch: &Path, dense: &Folder, samples: &mut Samples) -> Result<()> {
    let decode = async |table: &str| {
        Run::new(scratch, "decode --table")?.arg(table).arg(&dense.0).measure().await
    };
    let export = async |table: &str, ledgers: u32| -> Result<Cost> {
        let run = Run::new(scratch, "export --out exported --table")?.arg(table).arg(&dense.0);
        let cost = run.words(&first_ledgers(ledgers)).measure().await?;
        fs::remove_dir_all(scratch.join("exported"))?;
        Ok(cost)
    };
    let cpu = |cost: &Cost| per_dense_ledger(cost.cpu_ms);
    samples.add(Quantity::TradesDecodeMs, cpu(&decode("trades").await?));
    samples.add(Quantity::TradesExportMs, cpu(&export("trades", DENSE_LEDGERS).await?));
    samples.add(Quantity::DetailsDecodeMs, cpu(&decode("operation_details").await?));
    let long = export("operation_details", DENSE_LEDGERS).await?;
    samples.add(Quantity::DetailsExportMs, cpu(&long));
    samples.add(Quantity::LongExportPeakMib, long.peak_mib);
    let short = export("operation_details", DENSE_LEDGERS / 4).await?;
    samples.add(Quantity::ExportPeakMib, short.peak_mib);
    Ok(())
}
