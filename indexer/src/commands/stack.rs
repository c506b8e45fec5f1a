use anyhow::{Result, anyhow};
use clap::Subcommand;
use ledgerproof_containers::{Endpoints, Service, Stack};

use crate::{context::Context, exit::Exit, output};

/// Run ClickHouse, Postgres and MinIO on this machine
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof stack up --bucket")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Start the servers, and install them first if need be
    #[command(after_help = "Example:\n  ledgerproof stack up --bucket")]
    Up {
        /// MinIO too
        #[arg(long, alias = "minio")]
        bucket: bool,
    },
    /// Stop the servers. Their data stays
    #[command(after_help = "Example:\n  ledgerproof stack down")]
    Down,
    /// Print the running servers' addresses and credentials, for a shell
    #[command(
        after_help = "Example:\n  eval \"$(ledgerproof stack env)\"; psql \"$LEDGERPROOF_SERVED\""
    )]
    Env,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let stack = Stack::at(context.home());
        match self.action {
            Action::Up { bucket } => {
                let services =
                    Service::ALL.into_iter().filter(|it| bucket || *it != Service::Bucket);
                if context.start(services.collect()).await?.started.is_empty() {
                    tracing::info!("the servers are up already");
                }
            }
            Action::Down => stack.down()?,
            Action::Env => {
                let variables = variables(stack.running()?);
                if variables.is_empty() {
                    let home = context.home().display();
                    let error =
                        anyhow!("no server is running in {home}: run `ledgerproof stack up`");
                    return Err(Exit::Unreachable.because(error));
                }
                for (name, value) in variables {
                    output::print(format!("export {name}='{}'", value.replace('\'', r"'\''")))?;
                }
            }
        }
        Ok(Exit::Done)
    }
}

fn variables(
    Endpoints { lake, lake_tcp, served, bucket, .. }: Endpoints,
) -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    variables.extend(lake.map(|url| ("LEDGERPROOF_LAKE", url)));
    variables.extend(lake_tcp.map(|url| ("LEDGERPROOF_LAKE_TCP", url)));
    variables.extend(served.map(|url| ("LEDGERPROOF_SERVED", url)));
    if let Some(bucket) = bucket {
        variables.extend([
            ("AWS_ENDPOINT_URL", bucket.url),
            ("AWS_ACCESS_KEY_ID", bucket.access_key),
            ("AWS_SECRET_ACCESS_KEY", bucket.secret_key),
            ("AWS_REGION", "us-east-1".to_owned()),
        ]);
    }
    variables
}
