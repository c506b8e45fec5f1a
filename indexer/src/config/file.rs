//! `ledgerproof.toml`.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    net::SocketAddr,
    num::{NonZeroU16, NonZeroU32, NonZeroUsize},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use ledgerproof_core::{
    Hash, Network, TypedAsset, price::PriceSettings, project::Declaration, sources, token::Metadata,
};
use ledgerproof_ingest::lake::LakeKeep;
use ledgerproof_services::text;
use serde::Deserialize;

use super::retention::Keep;

const DEFAULT_FILE: &str = "ledgerproof.toml";

/// Each key is named after its flag.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(super) lake: Option<String>,
    pub(super) served: Option<String>,
    pub(super) home: Option<PathBuf>,
    pub(super) network: Option<Network>,
    pub(super) workers: Option<NonZeroUsize>,
    pub(super) window: Option<NonZeroU32>,
    pub(super) s3_endpoint: Option<String>,
    pub(super) s3_region: Option<String>,
    pub(super) anonymous: Option<bool>,
    pub(super) max_ledger_bytes: Option<usize>,
    pub(super) max_xdr_depth: Option<u32>,
    #[serde(deserialize_with = "words")]
    pub(super) source: Vec<String>,
    #[serde(deserialize_with = "words")]
    pub(super) watch: Vec<String>,
    #[serde(deserialize_with = "words")]
    pub(super) watch_account: Vec<String>,
    pub(crate) lake_keep: Option<LakeKeep>,
    pub(super) keep_lake: Option<Keep>,
    pub(super) keep_served: Option<Keep>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) token: Option<String>,
    pub(crate) max_page_rows: Option<NonZeroU32>,
    pub(crate) request_timeout: Option<NonZeroU16>,
    pub(crate) rpc_upstream: Option<String>,
    /// Sources of the user's own, by name.
    pub(crate) sources: BTreeMap<String, Declaration>,
    /// By source, the hashes of code that the user has audited.
    pub(super) audited: BTreeMap<String, BTreeSet<Hash>>,
    pub(crate) prices: PriceSettings,
    /// What the user knows of tokens, which overrides what the chain shows.
    pub(crate) tokens: BTreeMap<TypedAsset, Metadata>,
}

impl Config {
    pub(crate) fn path(named: Option<&Path>) -> &Path {
        named.unwrap_or(Path::new(DEFAULT_FILE))
    }

    /// Without a path, the default file is read if there is one.
    pub(crate) fn load(named: Option<&Path>) -> Result<Self> {
        let path = Self::path(named);
        let bytes = match super::read_settings(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => {
                return Ok(Self::default());
            }
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut config = Self::parse(&bytes).with_context(|| path.display().to_string())?;
        config.home =
            (config.home.map(|home| super::path::resolve(path.parent().unwrap_or(path), &home)))
                .transpose()
                .with_context(|| format!("{}: home", path.display()))?;
        Ok(config)
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let mut decoded = Vec::new();
        text::reader(bytes).read_to_end(&mut decoded)?;
        // A comment in a legacy code page does no harm.
        let text = String::from_utf8_lossy(&decoded).replace("\r\n", "\n").replace('\r', "\n");
        // The parser's own message would quote the line or the value, which may be a secret.
        let config: Self = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let mistyped = error.message().strip_prefix("invalid type");
            let expected = mistyped.and_then(|rest| rest.rsplit_once(", ")).map(|(_, it)| it);
            let expected = expected.map(|it| match it.rsplit(' ').next() {
                Some("u16" | "u32" | "usize") => "expected a whole number, with no quotes or unit",
                _ => it,
            });
            let line = before.matches('\n').count() + 1;
            // A pasted no-break space or curly quote looks right, and the parser does not name it.
            let code = text.lines().nth(line - 1).and_then(|it| it.split('#').next());
            let odd = code.and_then(|it| it.chars().find(|c| "\u{a0}‘’“”".contains(*c)));
            let odd = odd.map(|c| format!(". It holds U+{:04X}, which is not ASCII", u32::from(c)));
            anyhow!(
                "line {line}: {}{}",
                expected.unwrap_or(error.message()),
                odd.unwrap_or_default()
            )
        })?;
        sources::check_declared(&config.sources)?;
        for name in config.audited.keys() {
            let is_known = config.sources.contains_key(name) || sources::names().contains(name);
            ensure!(is_known, "[audited]: there is no source {name:?}");
        }
        for asset in config.tokens.keys() {
            let is_contract = matches!(asset, TypedAsset::Contract(_));
            ensure!(
                is_contract,
                "[tokens]: {asset} is a classic asset, which always has 7 decimals"
            );
        }
        Ok(config)
    }
}

/// A list, or text as the flag of the same name takes it.
fn words<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected text or a list of texts")]
    enum Words {
        Text(String),
        List(Vec<String>),
    }
    Ok(match Words::deserialize(value)? {
        Words::Text(text) => text.split(',').map(str::to_owned).collect(),
        Words::List(list) => list,
    })
}
