use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::{
    backup::{Folder, clickhouse, postgres},
    context::Context,
    exit::{Exit, bail_usage},
    output,
};

/// Fill empty stores from a backup. Stores that hold data are refused
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof restore backups/monday --home restored")]
pub(crate) struct Args {
    /// A folder that `backup` wrote
    folder: PathBuf,

    /// Leave out the mirrors' databases
    #[arg(long)]
    skip_mirrors: bool,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let folder = Folder(self.folder);
        let mut tables = folder.manifest()?.tables;
        if self.skip_mirrors {
            tables.retain(|table| table.mirror.is_none());
        }
        let stores = context.unchecked_stores().await?;
        if let Some(name) = postgres::a_table_with_rows(stores.postgres()).await? {
            bail_usage!(
                "the served tier has rows in {name}: restore into a new database or a new home"
            );
        }
        if let Some(lake) = stores.clickhouse() {
            clickhouse::ensure_empty(lake, &tables).await?;
        }

        // First, since a failure here leaves both stores empty.
        postgres::restore(stores.postgres(), &folder).await?;
        if let Some(lake) = stores.clickhouse() {
            let restored = clickhouse::restore(lake, &tables, &folder).await;
            restored
                .context("the restore is partial, so drop its databases before you try again")?;
        }
        stores.migrate().await?;
        let has_lake = stores.clickhouse().is_some() && !tables.is_empty();
        let restored = if has_lake { "both stores" } else { "the served tier" };
        output::print(format!("restored {restored}; `ledgerproof verify` checks the result"))?;
        Ok(Exit::Done)
    }
}
