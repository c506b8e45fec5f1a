use anyhow::Result;
use ledgerproof_core::LedgerRange;
use ledgerproof_ingest::{Pipeline, cluster_schema};
use ledgerproof_migrations::{LAKE, SERVED};
use ledgerproof_services::{ClickHouse, DEFAULT_DATABASE};

use crate::{
    context::{Context, on_signal},
    exit::Exit,
    output, progress,
};

/// Bring both stores' schemas up to date. Every other command does so too
///
/// It also indexes the ledgers that an earlier release stored, from the lake's own rows, as `ingest`
/// does. If it is stopped, the next run does what is left.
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
        let stores = context.stores().await?;
        if stores.clickhouse().is_some() {
            output::print(format!("the lake has migration {}", LAKE.len()))?;
        }
        output::print(format!("the served tier has migration {}", SERVED.len()))?;
        index_stored(stores.pipeline()).await
    }
}

async fn index_stored(pipeline: &Pipeline) -> Result<Exit> {
    let stopping = pipeline.clone();
    on_signal(move || stopping.stop())?;
    let all = LedgerRange::ALL.into();
    let indexing = pipeline.retrying(|| pipeline.index_stored(&all));
    let report = progress::of_pipeline("indexing", pipeline, indexing).await?;
    for problem in &report.problems {
        tracing::error!("{problem}; run `ledgerproof repair BUCKET`");
    }
    if report.stopped_early {
        tracing::warn!("some ledgers are not indexed yet: run `ledgerproof migrate` again");
    }
    Ok(Exit::unless_failed(report.is_clean() && !report.stopped_early))
}
