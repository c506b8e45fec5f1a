//! The tables that `decode` prints and `export` writes, and how each is made from ledgers.

mod bucket;
mod derivation;

use std::str::FromStr;

use anyhow::{Context as _, Result};
use ledgerproof_core::{
    ContractId, Limits, Network,
    lake::LakeTable,
    project::Projector,
    readable::ReadableTable,
    registry::ContractRow,
    rollup::CANDLE_COLUMNS,
    served::ServedTable,
    sources,
    table::{Column, Row},
};
use ledgerproof_ingest::served::ServedState;

pub(crate) use self::{
    bucket::{BucketScan, Seen, report_missing},
    derivation::{Batch, Derivation, Learned, chunks},
};
use crate::{config::SourceFlags, context::Context};

const ASSET_COLUMNS: &[Column] = &[Column::of::<ContractId>("asset"), Column::of::<String>("name")];

#[derive(Clone, Copy)]
pub(crate) enum Table {
    Lake(LakeTable),
    Readable(ReadableTable),
    Served(ServedTable),
    Contracts,
    Assets,
    Candles,
    LatestPrices,
}

impl Table {
    fn all() -> impl Iterator<Item = Self> {
        (LakeTable::ALL.iter().copied().map(Self::Lake))
            .chain(ReadableTable::ALL.iter().copied().map(Self::Readable))
            .chain(ServedTable::ALL.iter().copied().map(Self::Served))
            .chain([Self::Contracts, Self::Assets, Self::Candles, Self::LatestPrices])
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Lake(table) => table.name(),
            Self::Readable(table) => table.name(),
            Self::Served(table) => table.name(),
            Self::Contracts => "contracts",
            Self::Assets => "assets",
            Self::Candles => "candles",
            Self::LatestPrices => "latest_prices",
        }
    }

    pub(crate) fn columns(self) -> &'static [Column] {
        match self {
            Self::Lake(table) => table.columns(),
            Self::Readable(table) => table.columns(),
            Self::Served(table) => table.columns(),
            Self::Contracts => ContractRow::COLUMNS,
            Self::Assets => ASSET_COLUMNS,
            Self::Candles => CANDLE_COLUMNS,
            Self::LatestPrices => ServedTable::OracleUpdates.columns(),
        }
    }

    /// The one window table that it is made from.
    pub(crate) fn made_from(self) -> Option<ServedTable> {
        match self {
            Self::Served(table) => Some(table),
            Self::Candles => Some(ServedTable::Trades),
            Self::LatestPrices => Some(ServedTable::OracleUpdates),
            Self::Lake(_) | Self::Readable(_) | Self::Contracts | Self::Assets => None,
        }
    }

    /// Whether a ledger's rows follow from that ledger alone, with no source.
    pub(crate) fn is_of_lake(self) -> bool {
        matches!(self, Self::Lake(_) | Self::Readable(_))
    }

    /// Whether its rows sum up all the ledgers that were read, so that two ranges' rows do not add up.
    pub(crate) fn is_summary(self) -> bool {
        !self.is_of_lake() && !matches!(self, Self::Served(_))
    }

    /// The enabled sources that it is made from.
    pub(crate) fn sources(
        self,
        state: &ServedState,
        network: &Network,
        limits: &Limits,
    ) -> Result<Vec<Projector>> {
        if self.is_of_lake() {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for (name, source) in state.enabled() {
            let settings = (source.settings.as_ref())
                .with_context(|| format!("a newer release wrote the settings of {name}"))?;
            found.push(sources::projector(name, settings, network, limits)?);
        }
        found.retain(|it| self.made_from().is_none_or(|table| it.tables().contains(&table)));
        Ok(found)
    }
}

impl FromStr for Table {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = || Self::all().map(Self::name).collect::<Vec<_>>().join(", ");
        Self::all()
            .find(|it| it.name() == text)
            .ok_or_else(|| format!("the tables are {}", names()))
    }
}

/// Which rows to make.
#[derive(clap::Args)]
pub(crate) struct RowFlags {
    /// Run only these sources [default: all]
    #[arg(long, value_name = "SOURCE", value_delimiter = ',', default_value = "all")]
    #[arg(hide_default_value = true)]
    pub(crate) source: Vec<String>,

    /// Give transfers, movements and holdings of these assets [default: all, unless --watch-account]
    #[arg(long, value_name = "ASSET", value_delimiter = ',', requires = "bucket")]
    watch: Vec<String>,

    /// Give movements and holdings of these addresses, in every asset
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', requires = "bucket")]
    watch_account: Vec<String>,
}

impl RowFlags {
    /// The sources as new stores would have them under these flags.
    pub(crate) fn state(&self, context: &Context, network: &Network) -> Result<ServedState> {
        // What the settings file watches is for the stores.
        let or = |words: &[String], default: &str| {
            if words.is_empty() { vec![default.to_owned()] } else { words.to_vec() }
        };
        let flags = SourceFlags {
            source: self.source.clone(),
            watch: or(&self.watch, if self.watch_account.is_empty() { "all" } else { "none" }),
            watch_account: or(&self.watch_account, "none"),
        };
        let change = flags.change(&context.config, network)?;
        Ok(change.applied_to(&ServedState::default(), network, context.limits())?)
    }
}
