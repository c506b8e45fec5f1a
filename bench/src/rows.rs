//! The targets, and how each figure follows from the samples.

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use crate::samples::{Quantity as Q, Samples};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Row {
    Extract,
    Sources,
    Watching,
    IngestCpu,
    IngestRate,
    Sparse,
    Rebuild,
    Verify,
    Decode,
    SlowBucket,
    Live,
    LakeSize,
    Memory,
    MemoryGrowth,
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
    /// What is measured, its target and its unit.
    pub(crate) fn goal(self) -> (&'static str, Target, &'static str) {
        use Target::{AtLeast, AtMost, Under};
        match self {
            Self::Extract => ("Decompress, check all hashes, make lake rows", AtMost(0.5), "B"),
            Self::Sources => ("The same, plus all sources", AtMost(0.7), "B"),
            Self::Watching => ("The same, with every asset watched", AtMost(0.7), "B"),
            Self::IngestCpu => ("`ingest`: the indexer's CPU", AtMost(1.0), "B"),
            Self::IngestRate => ("`ingest`: rate against ClickHouse alone", AtLeast(0.6), "×"),
            Self::Sparse => ("Sparse history: rate against dense", AtLeast(20.0), "×"),
            Self::Rebuild => ("`rebuild` of `aquarius`: rate against ingest", AtLeast(20.0), "×"),
            Self::Verify => ("`verify`, all gates: time against ingest", AtMost(2.0), "×"),
            Self::Decode => ("`decode`: two cores against one", AtLeast(1.7), "×"),
            Self::SlowBucket => ("100 ms a request: rate against no delay", AtLeast(0.8), "×"),
            Self::Live => ("Live: object to row, p99 beyond the poll", Under(250.0), "ms"),
            Self::LakeSize => ("Lake on disk against the objects", AtMost(1.75), "×"),
            Self::Memory => ("`ingest`: peak memory", Under(512.0), "MiB"),
            Self::MemoryGrowth => ("Peak memory for ten times the range", AtMost(1.1), "×"),
        }
    }

    /// The row's figure, and in words what it was made from.
    pub(crate) fn figure(self, samples: &Samples) -> Result<(f64, String)> {
        const RATE: &str = "ledgers/s";
        let (over, under, unit) = match self {
            Self::Extract => (Q::ExtractMs, Q::BaselineMs, "ms"),
            Self::Sources => (Q::SourcesMs, Q::BaselineMs, "ms"),
            Self::Watching => (Q::WatchingMs, Q::BaselineMs, "ms"),
            Self::IngestCpu => (Q::IngestCpuMs, Q::BaselineMs, "ms"),
            Self::IngestRate => (Q::IngestRate, Q::ClickhouseRate, RATE),
            Self::Sparse => (Q::SparseRate, Q::IngestRate, RATE),
            Self::Rebuild => (Q::RebuildRate, Q::IngestRate, RATE),
            Self::Verify => (Q::IngestRate, Q::VerifyRate, RATE),
            Self::Decode => (Q::TwoCoreRate, Q::OneCoreRate, RATE),
            Self::SlowBucket => (Q::SlowBucketRate, Q::IngestRate, RATE),
            Self::LakeSize => (Q::LakeKb, Q::BucketKb, "KB"),
            Self::MemoryGrowth => (Q::LongIngestPeakMib, Q::IngestPeakMib, "MiB"),
            Self::Memory => {
                return Ok((samples.percentile(Q::AnyIngestPeakMib, 100)?, "highest".into()));
            }
            Self::Live => {
                let median = format!("median {} ms", rounded(samples.median(Q::LiveMs)?));
                return Ok((samples.percentile(Q::LiveMs, 99)?, median));
            }
        };
        let over = samples.median(over)?;
        let under = samples.median(under)?;
        Ok((over / under, format!("{} / {} {unit}", rounded(over), rounded(under))))
    }
}

/// To about three digits, which is more than two runs agree on.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|bound| value < *bound).count();
    format!("{value:.decimals$}")
}
