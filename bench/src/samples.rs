//! What the contenders were seen to take.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;

/// Something measured. CPU times and sizes are per ledger, and rates in ledgers a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Quantity {
    BaselineMs,
    ZstdMs,
    ExtractMs,
    MovementsMs,
    SourcesMs,
    WatchingMs,
    DecodeCpuMs,
    IngestCpuMs,
    IngestLakeCpuMs,
    IngestServedCpuMs,
    IngestAllCpuMs,
    IndexAllCpuMs,
    VerifyAllCpuMs,
    BalancesCpuMs,
    StateCpuMs,
    IngestRate,
    IndexRate,
    IngestPeakMib,
    LongIngestPeakMib,
    AnyIngestPeakMib,
    ClickhouseRate,
    SparseRate,
    RebuildRate,
    VerifyRate,
    OneCoreRate,
    TwoCoreRate,
    SlowBucketRate,
    LiveMs,
    LakeKb,
    IndexKb,
    ServedKb,
    BucketKb,
    LookupMs,
    ListP95Ms,
    ShortStatusMs,
    LongStatusMs,
    ShortCoverageMs,
    LongCoverageMs,
    ShortVerifyMs,
    LongVerifyMs,
    TradesDecodeMs,
    TradesExportMs,
    DetailsDecodeMs,
    DetailsExportMs,
    ExportPeakMib,
    LongExportPeakMib,
}

#[derive(Default, Serialize)]
pub(crate) struct Samples(BTreeMap<Quantity, Vec<f64>>);

impl Samples {
    pub(crate) fn add(&mut self, quantity: Quantity, value: f64) {
        self.0.entry(quantity).or_default().push(value);
    }

    pub(crate) fn median(&self, quantity: Quantity) -> Result<f64> {
        self.percentile(quantity, 50)
    }

    /// By nearest rank, so always a value that was seen.
    pub(crate) fn percentile(&self, quantity: Quantity, percent: usize) -> Result<f64> {
        let mut values = self.0.get(&quantity).cloned().unwrap_or_default();
        values.sort_by(f64::total_cmp);
        let rank = (values.len() * percent).div_ceil(100).saturating_sub(1);
        values.get(rank).copied().with_context(|| format!("{quantity:?} was not measured"))
    }
}

#[allow(clippy::cast_precision_loss, reason = "no size here comes near 2^53")]
pub(crate) fn float(size: u64) -> f64 {
    size as f64
}

#[cfg(test)]
mod tests {
    use super::{Quantity::LiveMs, Samples};

    fn percentile(values: impl IntoIterator<Item = u32>, percent: usize) -> Option<f64> {
        let mut samples = Samples::default();
        for value in values {
            samples.add(LiveMs, value.into());
        }
        samples.percentile(LiveMs, percent).ok()
    }

    #[test]
    fn a_percentile_is_the_sample_of_nearest_rank() {
        assert_eq!(percentile([9, 1, 5], 50), Some(5.0));
        assert_eq!(percentile((1..=100).rev(), 99), Some(99.0));
        assert_eq!(percentile(1..=10, 99), Some(10.0));
        assert_eq!(percentile([], 50), None);
    }
}
