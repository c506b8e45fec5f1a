//! Settings: flags, then `LEDGERPROOF_*` variables, then `ledgerproof.toml`.

mod file;
mod path;
mod retention;
mod sources;

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{Args, builder::BoolishValueParser};
use ledgerproof_core::Network;

pub(crate) use self::path::{read_settings, typed_path};
pub(crate) use self::{
    file::Config,
    retention::RetentionFlags,
    sources::{SourceFlags, parse_accounts},
};
use crate::output::LogFormat;

/// The flags that every command takes.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Settings")]
pub(crate) struct Flags {
    /// ClickHouse, as http[s]://USER:PASSWORD@HOST:PORT/DATABASE, or none [default: a local one]
    #[arg(long, global = true, value_name = "URL|none")]
    #[arg(env = "LEDGERPROOF_LAKE", hide_env_values = true)]
    pub(crate) lake: Option<String>,

    /// Postgres, as postgres://USER:PASSWORD@HOST:PORT/DATABASE [default: a local one]
    #[arg(long, global = true, value_name = "URL")]
    #[arg(env = "LEDGERPROOF_SERVED", hide_env_values = true)]
    pub(crate) served: Option<String>,

    /// Where the local servers keep their data [default: .ledgerproof]
    #[arg(long, global = true, value_name = "DIR", env = "LEDGERPROOF_HOME")]
    #[arg(value_parser = typed_path)]
    pub(crate) home: Option<PathBuf>,

    /// The settings file [default: ledgerproof.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", env = "LEDGERPROOF_CONFIG")]
    #[arg(value_parser = typed_path)]
    pub(crate) config: Option<PathBuf>,

    /// pubnet, testnet or a passphrase [default: what the bucket says or shows]
    #[arg(long, global = true, env = "LEDGERPROOF_NETWORK")]
    pub(crate) network: Option<Network>,

    /// Threads for decoding [default: one for each core]
    #[arg(long, global = true, value_name = "N", env = "LEDGERPROOF_WORKERS")]
    pub(crate) workers: Option<NonZeroUsize>,

    /// The most ledgers that are written, or leased, as one unit [default: 1000]
    #[arg(long, global = true, value_name = "LEDGERS", env = "LEDGERPROOF_WINDOW")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..), hide_short_help = true)]
    pub(crate) window: Option<u32>,

    /// An S3 service other than AWS's [default: from the usual AWS variables and profiles]
    #[arg(long, global = true, value_name = "URL", hide_short_help = true)]
    #[arg(env = "LEDGERPROOF_S3_ENDPOINT", hide_env_values = true)]
    pub(crate) s3_endpoint: Option<String>,

    /// The bucket's region [default: from the usual AWS variables and profiles]
    #[arg(long, global = true, value_name = "REGION", env = "LEDGERPROOF_S3_REGION")]
    #[arg(hide_short_help = true)]
    pub(crate) s3_region: Option<String>,

    /// Send S3 and Google Cloud Storage no credentials, even if there are some
    #[arg(long, global = true, env = "LEDGERPROOF_ANONYMOUS", hide_short_help = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new())]
    pub(crate) anonymous: Option<bool>,

    /// Refuse a ledger that decompresses to more than this [default: 268435456]
    #[arg(long, global = true, value_name = "BYTES", env = "LEDGERPROOF_MAX_LEDGER_BYTES")]
    #[arg(hide_short_help = true)]
    pub(crate) max_ledger_bytes: Option<usize>,

    /// Refuse XDR that nests deeper than this [default: 2000]
    #[arg(long, global = true, value_name = "LEVELS", env = "LEDGERPROOF_MAX_XDR_DEPTH")]
    #[arg(hide_short_help = true)]
    pub(crate) max_xdr_depth: Option<u32>,

    /// The form of what goes to standard error
    #[arg(long, global = true, value_name = "FORMAT", env = "LEDGERPROOF_LOG_FORMAT")]
    #[arg(default_value = "text", hide_short_help = true)]
    pub(crate) log_format: LogFormat,
}

impl Flags {
    /// Takes from the file whatever neither a flag nor a variable gave.
    pub(crate) fn or(self, file: &Config) -> Self {
        Self {
            lake: self.lake.or_else(|| file.lake.clone()),
            served: self.served.or_else(|| file.served.clone()),
            home: self.home.or_else(|| file.home.clone()),
            network: self.network.or_else(|| file.network.clone()),
            workers: self.workers.or(file.workers),
            window: self.window.or(file.window.map(Into::into)),
            s3_endpoint: self.s3_endpoint.or_else(|| file.s3_endpoint.clone()),
            s3_region: self.s3_region.or_else(|| file.s3_region.clone()),
            anonymous: self.anonymous.or(file.anonymous),
            max_ledger_bytes: self.max_ledger_bytes.or(file.max_ledger_bytes),
            max_xdr_depth: self.max_xdr_depth.or(file.max_xdr_depth),
            ..self
        }
    }
}
