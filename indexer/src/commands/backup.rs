use std::path::PathBuf;

use anyhow::Result;
use indicatif::DecimalBytes;
use ledgerproof_core::LedgerRange;

use crate::{
    backup::{Folder, clickhouse, postgres},
    context::Context,
    exit::Exit,
    output,
};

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
        let folder = Folder::create(&self.folder)?;
        let stores = context.stores().await?;
        let newest = postgres::dump(stores.postgres(), &folder).await?;
        let mut copied = vec!["the served tier".to_owned()];
        let mut tables = Vec::new();
        if let Some(lake) = stores.clickhouse() {
            // The lake has moved on meanwhile, and `verify` fails where only one store has a ledger.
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
