use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use indicatif::DecimalBytes;
use ledgerproof_core::LedgerRange;
use ledgerproof_ingest::{Pipeline, Stores};

use crate::{
    backup::{Folder, clickhouse, postgres},
    context::Context,
    exit::{Exit, ensure_usage},
    output,
};

/// A follower's lake trails its served tier by a fraction of a second, unless it is in trouble.
const LAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// Copy both stores to a folder. Writers can keep running
///
/// The copy has the settings, the exchanges' data and every mirror on the lake's server. With
/// `--lake none` it has only the served tier.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof backup backups/monday")]
pub(crate) struct Args {
    /// A new or empty folder
    folder: PathBuf,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let stores = context.stores().await?;
        ensure_in_use(&stores).await?;
        let folder = Folder::create(&self.folder)?;
        let newest = postgres::dump(stores.postgres(), &folder).await?;
        let mut copied = vec!["the served tier".to_owned()];
        let mut tables = Vec::new();
        if let Some(lake) = stores.clickhouse() {
            // `verify` fails where only one store has a ledger, and either may be ahead.
            wait_for_lake(stores.pipeline()).await?;
            let newest = newest.unwrap_or(LedgerRange::ALL.last());
            tables = clickhouse::dump(lake, newest, &folder).await?;
            copied.push("the lake".to_owned());
            let mirrors = clickhouse::mirrors(&tables).into_iter();
            copied.extend(mirrors.map(|database| format!("the mirror {database}")));
        }
        let size = DecimalBytes(folder.finish(tables)?);
        let up_to = newest.map(|ledger| format!(", up to ledger {ledger}")).unwrap_or_default();
        let path = self.folder.display();
        output::print(format!("copied to {path} ({size}{up_to}): {}", copied.join(", ")))?;
        Ok(Exit::Done)
    }
}

async fn wait_for_lake(pipeline: &Pipeline) -> Result<()> {
    let due = pipeline.due_to_lake().await?;
    let Some(lake) = pipeline.lake().filter(|_| !due.is_empty()) else { return Ok(()) };
    tracing::info!("waiting for the lake to get {due:.5}, which the served tier has");
    let absent = lake.wait_for(&due, LAKE_TIMEOUT).await?;
    if !absent.is_empty() {
        tracing::warn!("the lake lacks {absent:.5}, and so will its copy until the next `ingest`");
    }
    Ok(())
}

/// A mistyped database or home is created empty, and a copy of that must not pass for a backup.
async fn ensure_in_use(stores: &Stores) -> Result<()> {
    let pipeline = stores.pipeline();
    let served_has_ledgers = pipeline.served().state().await?.network().is_some();
    if let Some(lake) = pipeline.lake() {
        let lake_has_ledgers = lake.facts().await?.network.is_some();
        ensure_usage!(
            lake_has_ledgers || !served_has_ledgers,
            "the lake is empty and the served tier is not: check --lake, or give `--lake none`"
        );
        ensure_usage!(
            served_has_ledgers || !lake_has_ledgers,
            "the served tier has no ledgers and the lake has: check --served"
        );
    }
    let has_mirrors = match stores.clickhouse() {
        Some(lake) => clickhouse::has_mirrors(lake).await?,
        None => false,
    };
    ensure_usage!(
        has_mirrors || postgres::a_table_with_rows(stores.postgres()).await?.is_some(),
        "the stores are empty: check --home, --lake and --served"
    );
    Ok(())
}
