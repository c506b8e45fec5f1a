//! The targets, and how each figure follows from the samples.

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use crate::samples::{Quantity as Q, Samples};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Row {
    DecodeCpu,
    Extract,
    Movements,
    Sources,
    Watching,
    Ingest,
    IngestIndex,
    Verify,
    Balances,
    State,
    IndexSize,
    Lookup,
    Status,
    Coverage,
    VerifyStart,
    Lists,
    Live,
    Memory,
    MemoryGrowth,
    IngestCpu,
    IngestRate,
    Sparse,
    Rebuild,
    Decode,
    Export,
    ExportDetails,
    ExportMemory,
    SlowBucket,
    LakeSize,
    ServedSize,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
}

impl Target {
    pub(crate) fn is_met_by(self, value: f64) -> bool {
        match self {
            Self::AtMost(bound) => value <= bound,
            Self::AtLeast(bound) => value >= bound,
            Self::Under(bound) => value < bound,
        }
    }
}

impl Row {
    /// What is measured, its target if it has one, and its unit.
    pub(crate) fn goal(self) -> (&'static str, Option<Target>, &'static str) {
        use Target::{AtLeast, AtMost, Under};
        let (measure, target, unit) = match self {
            Self::DecodeCpu => ("`decode --table ledgers`, the whole process", AtMost(4.6), "Z"),
            Self::Extract => ("Decompress, check all hashes, make lake rows", AtMost(0.5), "B"),
            Self::Movements => ("What movements add to that", AtMost(0.15), "B"),
            Self::Sources => ("Extraction and all sources", AtMost(0.7), "B"),
            Self::Watching => ("The same, with every asset watched", AtMost(0.7), "B"),
            Self::Ingest => ("`ingest`: CPU of the indexer and both stores", AtMost(40.0), "Z"),
            Self::IngestIndex => ("The same with `--lake-keep index`", AtMost(20.0), "Z"),
            Self::Verify => ("`verify`, seven gates: CPU of all processes", AtMost(58.0), "Z"),
            Self::Balances => return ("What the `balances` gate adds to that", None, "Z"),
            Self::State => return ("What the `state` gate adds to `chain`", None, "Z"),
            Self::IndexSize => ("Index on disk, for each ledger", AtMost(12.0), "KB"),
            Self::Lookup => ("Hash, contract or account to its ledgers", Under(30.0), "ms"),
            Self::Status => ("`status`: six million ledgers against 40", AtMost(2.0), "×"),
            Self::Coverage => ("`/v1/coverage`: the same", AtMost(2.0), "×"),
            Self::VerifyStart => ("`verify` of one ledger: the same", AtMost(2.0), "×"),
            Self::Lists => ("`/v1` lists at the default page size, p95", Under(20.0), "ms"),
            Self::Live => ("Live: object to row, p99", Under(140.0), "ms"),
            Self::Memory => ("`ingest`: peak memory", Under(512.0), "MiB"),
            Self::MemoryGrowth => ("Peak memory for ten times the range", AtMost(1.1), "×"),
            Self::IngestCpu => ("`ingest`: the indexer's own CPU", AtMost(1.0), "B"),
            Self::IngestRate => ("`ingest`: rate against ClickHouse alone", AtLeast(0.6), "×"),
            Self::Sparse => ("Sparse history: rate against dense", AtLeast(20.0), "×"),
            Self::Rebuild => ("`rebuild` of `aquarius`: rate against ingest", AtLeast(20.0), "×"),
            Self::Decode => ("`decode`: two cores against one", AtLeast(1.7), "×"),
            Self::Export => ("`export` of `trades`: CPU against `decode`", AtMost(1.5), "×"),
            Self::ExportDetails => ("The same of `operation_details`", AtMost(1.5), "×"),
            Self::ExportMemory => {
                ("`export`: peak memory for four times the range", AtMost(1.1), "×")
            }
            Self::SlowBucket => ("100 ms a request: rate against no delay", AtLeast(0.8), "×"),
            Self::LakeSize => ("Whole lake on disk against the objects", AtMost(1.75), "×"),
            Self::ServedSize => return ("Served tier on disk, for each ledger", None, "KB"),
        };
        (measure, Some(target), unit)
    }

    /// The row's figure, and in words what it was made from.
    pub(crate) fn figure(self, samples: &Samples) -> Result<(f64, String)> {
        const RATE: &str = "ledgers/s";
        let ratio = |over, under, unit| {
            let over = samples.median(over)?;
            let under = samples.median(under)?;
            Ok((over / under, format!("{} / {} {unit}", rounded(over), rounded(under))))
        };
        let with_rate = |cpu, rate| {
            let (value, from) = ratio(cpu, Q::ZstdMs, "ms")?;
            Ok((value, format!("{from}; {} {RATE}", rounded(samples.median(rate)?))))
        };
        let percentile = |quantity, percent, of_what| {
            let median = rounded(samples.median(quantity)?);
            Ok((samples.percentile(quantity, percent)?, format!("median {of_what} {median} ms")))
        };
        match self {
            Self::DecodeCpu => ratio(Q::DecodeCpuMs, Q::ZstdMs, "ms"),
            Self::Extract => ratio(Q::ExtractMs, Q::BaselineMs, "ms"),
            Self::Movements => ratio(Q::MovementsMs, Q::BaselineMs, "ms"),
            Self::Sources => ratio(Q::SourcesMs, Q::BaselineMs, "ms"),
            Self::Watching => ratio(Q::WatchingMs, Q::BaselineMs, "ms"),
            Self::Ingest => with_rate(Q::IngestAllCpuMs, Q::IngestRate),
            Self::IngestIndex => with_rate(Q::IndexAllCpuMs, Q::IndexRate),
            Self::Verify => with_rate(Q::VerifyAllCpuMs, Q::VerifyRate),
            Self::Balances => ratio(Q::BalancesCpuMs, Q::ZstdMs, "ms"),
            Self::State => ratio(Q::StateCpuMs, Q::ZstdMs, "ms"),
            Self::IndexSize => Ok((samples.median(Q::IndexKb)?, "20 real ledgers".into())),
            Self::Lookup => percentile(Q::LookupMs, 100, "kind"),
            Self::Status => ratio(Q::LongStatusMs, Q::ShortStatusMs, "ms"),
            Self::Coverage => ratio(Q::LongCoverageMs, Q::ShortCoverageMs, "ms"),
            Self::VerifyStart => ratio(Q::LongVerifyMs, Q::ShortVerifyMs, "ms"),
            Self::Lists => percentile(Q::ListP95Ms, 100, "case"),
            Self::Live => percentile(Q::LiveMs, 99, "ledger"),
            Self::Memory => Ok((samples.percentile(Q::AnyIngestPeakMib, 100)?, "highest".into())),
            Self::MemoryGrowth => ratio(Q::LongIngestPeakMib, Q::IngestPeakMib, "MiB"),
            Self::IngestCpu => ratio(Q::IngestCpuMs, Q::BaselineMs, "ms"),
            Self::IngestRate => ratio(Q::IngestRate, Q::ClickhouseRate, RATE),
            Self::Sparse => ratio(Q::SparseRate, Q::IngestRate, RATE),
            Self::Rebuild => ratio(Q::RebuildRate, Q::IngestRate, RATE),
            Self::Decode => ratio(Q::TwoCoreRate, Q::OneCoreRate, RATE),
            Self::Export => ratio(Q::TradesExportMs, Q::TradesDecodeMs, "ms"),
            Self::ExportDetails => ratio(Q::DetailsExportMs, Q::DetailsDecodeMs, "ms"),
            Self::ExportMemory => ratio(Q::LongExportPeakMib, Q::ExportPeakMib, "MiB"),
            Self::SlowBucket => ratio(Q::SlowBucketRate, Q::IngestRate, RATE),
            Self::LakeSize => ratio(Q::LakeKb, Q::BucketKb, "KB"),
            Self::ServedSize => Ok((samples.median(Q::ServedKb)?, "the dense chain".into())),
        }
    }
}

/// To about three digits, which is more than two runs agree on.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|bound| value < *bound).count();
    format!("{value:.decimals$}")
}
