use anyhow::Result;
use ledgerproof_ingest::cluster_schema;
use ledgerproof_migrations::{LAKE, SERVED};
use ledgerproof_services::{ClickHouse, DEFAULT_DATABASE};

use crate::{context::Context, exit::Exit, output};

/// Bring both stores' schemas up to date. Every other command does so too
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ledgerproof migrate\n  ledgerproof migrate --print --cluster main"
)]
pub(crate) struct Args {
    /// Print the SQL of every migration, and touch no store
    #[arg(long)]
    print: bool,

    /// Print instead the lake's replicated, distributed schema for this ClickHouse cluster
    #[arg(long, value_name = "NAME", requires = "print")]
    cluster: Option<String>,

    /// The lake's database on that cluster [default: the one in --lake, else ledgerproof]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    database: Option<String>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        if let Some(cluster) = &self.cluster {
            let database = match (self.database, context.flags.lake.as_deref()) {
                (Some(database), _) => database,
                (None, None | Some("none")) => DEFAULT_DATABASE.to_owned(),
                (None, Some(url)) => ClickHouse::new(url)?.database(),
            };
            output::print(cluster_schema(cluster, &database)?.join(";\n\n") + ";")?;
            return Ok(Exit::Done);
        }
        if self.print {
            for (store, migrations) in [("lake", LAKE), ("served tier", SERVED)] {
                for migration in migrations {
                    let version = migration.version;
                    let sql = migration.sql;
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
