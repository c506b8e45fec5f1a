use anyhow::Result;
use ledgerproof_migrations::{LAKE, SERVED};

use crate::{context::Context, exit::Exit, output};

/// Bring both stores' schemas up to date. Every other command does so too
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ledgerproof migrate\n  ledgerproof migrate --print")]
pub(crate) struct Args {
    /// Print the SQL of every migration, and touch no store
    #[arg(long)]
    print: bool,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        if self.print {
            for (store, migrations) in [("lake", LAKE), ("served tier", SERVED)] {
                for migration in migrations {
                    let (version, sql) = (migration.version, migration.sql);
                    output::print(format!("-- The {store}, migration {version}\n\n{sql}\n"))?;
                }
            }
            return Ok(Exit::Done);
        }
        if context.stores().await?.clickhouse().is_some() {
            output::print(format!("the lake has migration {}", LAKE.len()))?;
        }
        output::print(format!("the served tier has migration {}", SERVED.len()))?;
        Ok(Exit::Done)
    }
}
