use std::{
    fmt::Display,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::fs::{OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use clap::Subcommand;
use ledgerproof_mirror::{
    Blocks, Depth, Error, MassDeletion, Mirror, MirrorConfig, MirrorCredentials, MirrorOutcome,
    WriteMode,
};
use ledgerproof_services::ClickHouse;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::verify::print_report;
use crate::{
    context::{Context, on_signal},
    exit::{Exit, ensure_usage},
    output::{self, Format},
};

const PRIVATE: u32 = 0o600;

/// Mirror a Hasura or Envio GraphQL API into ClickHouse
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof mirror init https://HOST/v1/graphql --out mirror.toml
  ledgerproof mirror sync --mirror mirror.toml --follow")]
pub(crate) struct Args {
    #[command(subcommand)]
    task: Task,

    /// The file that `mirror init` wrote
    #[arg(long, global = true, value_name = "FILE", env = "LEDGERPROOF_MIRROR")]
    #[arg(default_value = "mirror.toml", value_parser = crate::config::typed_path)]
    mirror: PathBuf,

    /// A bearer token for the source
    #[arg(long, global = true, env = "LEDGERPROOF_MIRROR_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Hasura's admin secret
    #[arg(long, global = true, value_name = "SECRET")]
    #[arg(env = "LEDGERPROOF_MIRROR_ADMIN_SECRET", hide_env_values = true)]
    admin_secret: Option<String>,
}

#[derive(Subcommand)]
enum Task {
    /// Ask a source what it serves, and write a mirror file for all of it
    #[command(
        after_help = "Example:\n  ledgerproof mirror init https://HOST/v1/graphql --out mirror.toml"
    )]
    Init {
        url: String,
        /// A new file [default: standard output]
        #[arg(long, value_name = "FILE", value_parser = crate::config::typed_path)]
        out: Option<PathBuf>,
        /// Whose progress to follow, if the source indexes several chains
        #[arg(long, value_name = "ID")]
        chain_id: Option<u32>,
    },
    #[command(flatten)]
    Stored(Stored),
}

/// The commands that work on a mirror's database.
#[derive(Subcommand)]
enum Stored {
    /// Finish the backfill, then fetch what is new or changed
    #[command(after_help = "Example:\n  ledgerproof mirror sync --mirror mirror.toml --follow")]
    Sync {
        /// Only these [default: all]
        #[arg(long, value_delimiter = ',')]
        entity: Vec<String>,
        /// Go on until a signal, and reconcile on schedule too
        #[arg(long)]
        follow: bool,
        #[arg(long, default_value = "text", conflicts_with = "follow")]
        format: Format,
    },
    /// Walk whole entities, write what differs, and delete what the source no longer has
    #[command(after_help = "Example:\n  ledgerproof mirror reconcile --mirror mirror.toml --write")]
    Reconcile {
        /// Only these, deletable or not [default: all deletable ones]
        #[arg(long, value_delimiter = ',')]
        entity: Vec<String>,
        /// Delete even more than `max_deleted_percent` of the rows
        #[arg(long)]
        allow_mass_deletion: bool,
        #[command(flatten)]
        rewrite: Rewrite,
    },
    /// Check that the backfill is complete, and that the views equal the source
    #[command(
        after_help = "Example:\n  ledgerproof mirror check --entity Transfer --blocks 100:199"
    )]
    Check {
        /// Only these [default: all]
        #[arg(long, value_delimiter = ',')]
        entity: Vec<String>,
        /// Compare only the rows in these blocks, both ends included
        #[arg(long, value_name = "LO:HI")]
        blocks: Option<Blocks>,
        /// Compare no rows
        #[arg(long, conflicts_with = "blocks")]
        quick: bool,
        /// text, json, junit or html
        #[arg(long, default_value = "text")]
        format: ledgerproof_report::ReportFormat,
    },
    /// Show whether the source has halted or the mirror is behind
    #[command(after_help = "Example:\n  ledgerproof mirror status --mirror mirror.toml")]
    Status {
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Give the database to the file's source, after that source has moved to another URL
    #[command(after_help = "Example:\n  ledgerproof mirror adopt --mirror mirror.toml")]
    Adopt,
    /// Fetch some blocks of one entity again, and make its view equal to them
    #[command(
        after_help = "Example:\n  ledgerproof mirror repair --entity Transfer --blocks 100:199 --write"
    )]
    Repair {
        /// An entity with a block cursor
        #[arg(long)]
        entity: String,
        /// Both ends are included
        #[arg(long, value_name = "LO:HI")]
        blocks: Blocks,
        /// Delete even more than `max_deleted_percent` of the range, though never all of it
        #[arg(long)]
        allow_mass_deletion: bool,
        #[command(flatten)]
        rewrite: Rewrite,
    },
    /// Rebuild one entity's typed table from the raw log, without asking the source
    #[command(after_help = "Example:\n  ledgerproof mirror reprocess --entity Avatar --write")]
    Reprocess {
        /// The entity, by its own name or its view's
        #[arg(long)]
        entity: String,
        #[command(flatten)]
        rewrite: Rewrite,
    },
}

#[derive(clap::Args)]
struct Rewrite {
    /// Do it. Without this, only count what would change
    #[arg(long)]
    write: bool,
    #[arg(long, default_value = "text")]
    format: Format,
}

impl Rewrite {
    fn action(&self) -> WriteMode {
        if self.write { WriteMode::Write } else { WriteMode::Plan }
    }
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let credentials = MirrorCredentials { token: self.token, admin_secret: self.admin_secret };
        let done = match self.task {
            Task::Init { url, out, chain_id } => {
                init(&url, out.as_deref(), chain_id, credentials).await
            }
            Task::Stored(task) => {
                let path = self.mirror.display();
                let file = crate::config::read_settings(&self.mirror)
                    .with_context(|| format!("cannot read {path}, which `mirror init` writes"))?;
                let config = MirrorConfig::parse(&file).with_context(|| path.to_string())?;
                let lake = ClickHouse::new(&context.lake_url().await?)?;
                Box::pin(task.run(&Mirror::new(config, credentials, lake)?)).await
            }
        };
        done.map_err(|error| match error.downcast() {
            Ok(Error::Store(error)) => error.into(),
            Ok(error) => exit_of(&error).because(error),
            Err(other) => other,
        })
    }
}

impl Stored {
    async fn run(self, mirror: &Mirror) -> Result<Exit> {
        let mass = |is_allowed| if is_allowed { MassDeletion::Allow } else { MassDeletion::Refuse };
        match self {
            Self::Sync { entity, follow: true, .. } => {
                let stop = CancellationToken::new();
                let stopped = stop.clone().cancelled_owned();
                on_signal(move || stop.cancel())?;
                mirror.follow(&entity, stopped).await?;
                Ok(Exit::Done)
            }
            Self::Sync { entity, format, .. } => finish(&mirror.sync(&entity).await?, format),
            Self::Reconcile { entity, allow_mass_deletion, rewrite } => {
                let done = mirror.reconcile(&entity, mass(allow_mass_deletion), rewrite.action());
                finish(&done.await?, rewrite.format)
            }
            Self::Check { entity, blocks, quick, format } => {
                let depth = if quick {
                    Depth::NoRows
                } else {
                    blocks.map_or(Depth::AllRows, Depth::Blocks)
                };
                print_report(&mirror.check(&entity, depth).await?, format)
            }
            Self::Status { format } => {
                let status = mirror.status().await?;
                print(&status, format)?;
                Ok(if status.source_error.is_some() { Exit::Unreachable } else { Exit::Done })
            }
            Self::Adopt => {
                mirror.adopt().await?;
                output::print("the database now belongs to this file's url").map(|()| Exit::Done)
            }
            Self::Repair { entity, blocks, allow_mass_deletion, rewrite } => {
                let done =
                    mirror.repair(&entity, blocks, mass(allow_mass_deletion), rewrite.action());
                finish(&done.await?, rewrite.format)
            }
            Self::Reprocess { entity, rewrite } => {
                finish(&mirror.reprocess(&entity, rewrite.action()).await?, rewrite.format)
            }
        }
    }
}

async fn init(
    url: &str,
    out: Option<&Path>,
    chain_id: Option<u32>,
    credentials: MirrorCredentials,
) -> Result<Exit> {
    let text = ledgerproof_mirror::init(url, chain_id, credentials).await?;
    let Some(out) = out else {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        make_private(&stdout).context("cannot keep other users from reading the output")?;
        return output::print(text).map(|()| Exit::Done);
    };
    let path = out.display();
    // An empty file holds no edits to lose.
    let is_free = fs::metadata(out).map_or(true, |file| file.len() == 0);
    ensure_usage!(
        is_free,
        "{path} exists, and may hold your edits: remove it, or name another file"
    );
    let write = || {
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(PRIVATE).open(out)?;
        make_private(&file)?;
        file.write_all(text.as_bytes())
    };
    write().with_context(|| format!("cannot write {path}"))?;
    tracing::info!("wrote {path}; next, `ledgerproof mirror sync --mirror {path}`");
    Ok(Exit::Done)
}

/// Any part of a URL may be a key. A terminal or a pipe is left as it is.
fn make_private(file: &File) -> io::Result<()> {
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(PRIVATE))?;
    }
    Ok(())
}

fn print(result: &(impl Display + Serialize), format: Format) -> Result<()> {
    match format {
        Format::Text => output::print(result),
        Format::Json => output::print_json(result),
    }
}

fn finish(outcome: &MirrorOutcome, format: Format) -> Result<Exit> {
    print(outcome, format).map(|()| Exit::unless_failed(outcome.ok()))
}

fn exit_of(error: &Error) -> Exit {
    match error {
        Error::Unreachable(_) => Exit::Unreachable,
        Error::Reindexing { .. } | Error::Findings(_) | Error::LeaseLost | Error::Worker(_) => {
            Exit::Failed
        }
        _ => Exit::Usage,
    }
}
