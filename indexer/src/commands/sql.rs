use anyhow::Result;
use clap::ValueEnum;
use ledgerproof_ingest::ClickHouseLake;
use ledgerproof_services::Postgres;

use crate::{
    context::Context,
    exit::Exit,
    output::{RowFormat, RowPrinter},
};

/// Run one statement in either store
///
/// In the lake, every table is read as FINAL. `SETTINGS final = 0` shows the copies of a row too.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof sql served 'SELECT source, count(*) FROM trades GROUP BY 1'
  ledgerproof sql lake 'SELECT ledger, hash, tx_count FROM ledgers' --format csv")]
pub(crate) struct Args {
    store: Store,

    #[arg(allow_hyphen_values = true)]
    statement: String,

    #[arg(long, default_value = "table")]
    format: RowFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum Store {
    /// ClickHouse
    Lake,
    /// Postgres
    Served,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let mut printer = RowPrinter::new(self.format);
        let result = match self.store {
            Store::Lake => {
                let lake = ClickHouseLake::new(
                    &context.lake_url().await?,
                    context.options.workers.clone(),
                )?;
                lake.run_final(&self.statement, &mut printer).await
            }
            Store::Served => {
                Postgres::new(&context.served_url().await?)?
                    .run(&self.statement, &mut printer)
                    .await
            }
        };
        result?;
        printer.finish()?;
        Ok(Exit::Done)
    }
}
