//! Checked ledgers: from the lake where it has them intact, and otherwise from a bucket.
//!
//! A lake ledger is always read whole. Its digest is the only checksum stored, and a filter in SQL
//! would silently skip a row whose filtered column is the damaged one.

use std::{collections::BTreeMap, sync::Arc};

use futures::{
    StreamExt, TryStreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};
use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};

use super::{
    BucketFault, BucketReader, CheckedAgainst, CheckedLedger, LakeFault, Ledgers, Origin, Reading,
    Unavailable,
    lake::{StaleLedgers, check_against_header, check_against_index, check_contents},
};
use crate::{
    Error, Workers,
    lake::{Lake, LakeCoverage},
};

/// About 25 busy ledgers. This bounds memory, and how long a commit of the window holds its locks.
const WINDOW_ROWS: u64 = 100_000;

/// The ledgers in a window that the lake does not hold, whose sizes are not known beforehand.
const BUCKET_WINDOW_LEDGERS: usize = 32;

/// Ledgers that lie apart, as those of one address do, each take a request for their header.
const HEADER_READS: usize = 8;

/// Cheap to clone.
#[derive(Clone)]
pub struct LedgerReader {
    pub(super) lake: Option<Lake>,
    bucket: Option<BucketReader>,
    workers: Workers,
    stale: StaleLedgers,
}

/// Ledgers that the lake did not give, in ascending order.
type Lacking = Vec<(LedgerRange, LakeFault)>;

impl LedgerReader {
    pub fn new(lake: Option<Lake>, workers: Workers) -> Self {
        Self { lake, bucket: None, workers, stale: StaleLedgers::Refuse }
    }

    /// Reads from `bucket` what the lake lacks, keeps only the index of, or has damaged.
    pub fn with_fallback(self, bucket: Option<BucketReader>) -> Self {
        Self { bucket, ..self }
    }

    /// Also gives ledgers that an older extractor wrote. They can be shown, but not derived from.
    pub fn accepting_stale(self) -> Self {
        Self { stale: StaleLedgers::Accept, ..self }
    }

    /// Reads a range that fits in memory.
    pub async fn read(&self, range: LedgerRange) -> Result<Ledgers, Error> {
        let (from_lake, lacking) = self.read_lake(range).await?;
        let mut ledgers = self.read_bucket(lacking).await?;
        ledgers.checked.extend(from_lake);
        ledgers.checked.sort_by_key(|ledger| ledger.rows.sequence());
        Ok(ledgers)
    }

    async fn read_lake(&self, range: LedgerRange) -> Result<(Vec<CheckedLedger>, Lacking), Error> {
        let mut outcomes = BTreeMap::new();
        if let Some(lake) = &self.lake {
            let contents = lake.read_unchecked(range).await?;
            let stale = self.stale;
            outcomes = self.workers.run(move || check_contents(contents, stale)).await?;
        }
        let absent = RangeSet::from(range).difference(&outcomes.keys().copied().collect());
        let mut lacking: Lacking = absent.ranges().map(|it| (it, LakeFault::Absent)).collect();
        let mut from_lake = Vec::new();
        for (ledger, outcome) in outcomes {
            match outcome {
                Ok(rows) => from_lake.push(CheckedLedger {
                    rows: Arc::new(rows),
                    origin: Origin::Lake,
                    checked_against: CheckedAgainst::StoredDigest,
                }),
                Err(fault) => lacking.push((LedgerRange::single(ledger), fault)),
            }
        }
        lacking.sort_by_key(|(ledgers, _)| *ledgers);
        Ok((from_lake, lacking))
    }

    async fn read_bucket(&self, lacking: Lacking) -> Result<Ledgers, Error> {
        let wanted: RangeSet = lacking.iter().map(|(ledgers, _)| *ledgers).collect();
        let readings = self.bucket_readings(&wanted).try_collect().await?;
        self.substitute(lacking, readings).await
    }

    /// Reads any number of ledgers in ascending order, a window at a time and a few windows ahead.
    pub async fn stream(
        &self,
        ledgers: &RangeSet,
    ) -> Result<BoxStream<'static, Result<Ledgers, Error>>, Error> {
        let coverage = match &self.lake {
            Some(lake) => lake.coverage(ledgers).await?,
            None => LakeCoverage::default(),
        };
        let stale = match self.stale {
            StaleLedgers::Refuse => coverage.stale.intersection(&coverage.held),
            StaleLedgers::Accept => RangeSet::new(),
        };
        let parts = [
            (coverage.held.difference(&stale), None),
            (ledgers.difference(&coverage.headers()), Some(LakeFault::Absent)),
            (coverage.index_only, Some(LakeFault::IndexOnly)),
            (stale, Some(LakeFault::Stale)),
        ];
        let mut runs = Vec::new();
        for (ledgers, fault) in parts {
            runs.extend(ledgers.ranges().map(|range| (range, fault.clone())));
        }
        runs.sort_by_key(|(range, _)| *range);

        // Runs that come from the same place are read ahead of one another.
        let join = |runs: &[(LedgerRange, Option<LakeFault>)]| {
            let ledgers: RangeSet = runs.iter().map(|(range, _)| *range).collect();
            (ledgers, runs.first().and_then(|(_, fault)| fault.clone()))
        };
        let stretches: Vec<_> = runs.chunk_by(|a, b| a.1 == b.1).map(join).collect();
        let reader = self.clone();
        let read = move |(ledgers, fault): (RangeSet, _)| match fault {
            None => reader.clone().stream_lake(&ledgers),
            Some(fault) => reader.clone().stream_bucket(ledgers, fault),
        };
        Ok(stream::iter(stretches).flat_map(read).boxed())
    }

    /// Cuts ledgers that the lake holds into windows for [`Self::read`].
    pub(crate) fn windows(
        &self,
        ledgers: &RangeSet,
    ) -> BoxStream<'static, Result<LedgerRange, Error>> {
        match &self.lake {
            Some(lake) => lake.windows(ledgers, WINDOW_ROWS).err_into().boxed(),
            None => stream::empty().boxed(),
        }
    }

    pub async fn ledger(
        &self,
        ledger: LedgerSeq,
    ) -> Result<Result<CheckedLedger, Unavailable>, Error> {
        Ok(self.read(LedgerRange::single(ledger)).await?.into_single(ledger))
    }

    /// As [`Self::ledger`], but the bucket is believed only where the lake has a header.
    pub async fn stored_ledger(
        &self,
        ledger: LedgerSeq,
    ) -> Result<Result<CheckedLedger, Unavailable>, Error> {
        let ledgers = LedgerRange::single(ledger);
        let (mut from_lake, mut lacking) = self.read_lake(ledgers).await?;
        if let Some(checked) = from_lake.pop() {
            return Ok(Ok(checked));
        }
        lacking.retain(|(_, fault)| *fault != LakeFault::Absent);
        Ok(self.read_bucket(lacking).await?.into_single(ledger).and_then(|checked| match checked {
            CheckedLedger {
                origin: Origin::Bucket { because: lake },
                checked_against: CheckedAgainst::OwnHeader,
                ..
            } => Err(Unavailable { ledgers, lake, bucket: BucketFault::Unvouched }),
            vouched => Ok(vouched),
        }))
    }

    fn stream_lake(self, ledgers: &RangeSet) -> BoxStream<'static, Result<Ledgers, Error>> {
        let windows = self.windows(ledgers);
        let ahead = self.workers.count();
        let read = move |window| {
            let reader = self.clone();
            async move { reader.read(window).await }
        };
        windows.map_ok(read).try_buffered(ahead).boxed()
    }

    fn stream_bucket(
        self,
        ledgers: RangeSet,
        fault: LakeFault,
    ) -> BoxStream<'static, Result<Ledgers, Error>> {
        let chunks = self.bucket_readings(&ledgers).try_chunks(BUCKET_WINDOW_LEDGERS);
        let next_window = move |(mut chunks, mut rest): (BoxStream<'static, _>, RangeSet)| {
            let reader = self.clone();
            let fault = fault.clone();
            async move {
                let Some(span) = rest.span() else { return Ok(None) };
                let readings: Vec<Reading> = chunks.try_next().await?.unwrap_or_default();
                let last = readings.last().map_or(span.last(), |it| it.ledgers().last());
                let window = LedgerRange::new(span.first(), last).unwrap_or(span);
                let lacking = rest.within(window).ranges().map(|it| (it, fault.clone())).collect();
                rest.remove(window);
                let ledgers = reader.substitute(lacking, readings).await?;
                Ok::<_, Error>(Some((ledgers, (chunks, rest))))
            }
        };
        stream::try_unfold((chunks.map_err(|it| it.1).boxed(), ledgers), next_window).boxed()
    }

    fn bucket_readings(&self, wanted: &RangeSet) -> BoxStream<'static, Result<Reading, Error>> {
        self.bucket.as_ref().map_or_else(|| stream::empty().boxed(), |bucket| bucket.read(wanted))
    }

    /// Gives the bucket's `readings` in place of the ledgers that the lake did not give.
    async fn substitute(&self, lacking: Lacking, readings: Vec<Reading>) -> Result<Ledgers, Error> {
        let mut stored = BTreeMap::new();
        if let Some(lake) = &self.lake {
            let offered: RangeSet = readings.iter().map(Reading::ledgers).collect();
            for ranges in Vec::from(offered).chunks(HEADER_READS) {
                let heads = try_join_all(ranges.iter().map(|it| lake.store().heads(*it))).await?;
                let heads = heads.into_iter().flatten();
                stored.extend(heads.filter_map(|head| Some((head.ledger, head.row.ok()?))));
            }
        }

        let mut result = Ledgers::default();
        for (range, fault) in lacking {
            let unavailable =
                |ledgers, bucket| Unavailable { ledgers, lake: fault.clone(), bucket };
            let mut absent = RangeSet::from(range);
            for reading in &readings {
                let Some(ledgers) = reading.ledgers().intersection(range) else { continue };
                absent.remove(ledgers);
                let checked = match reading {
                    Reading::Refused(refusal) => Err(BucketFault::Refused(refusal.why.clone())),
                    Reading::Checked(offered) => {
                        let rows = offered.ledger.clone();
                        let origin = Origin::Bucket { because: fault.clone() };
                        let against = match (&fault, stored.get(&rows.sequence())) {
                            (LakeFault::IndexOnly, Some(head)) => {
                                check_against_index(&rows.head, head)
                            }
                            (_, head) => check_against_header(&rows.head, head),
                        };
                        against.map(|checked_against| CheckedLedger {
                            rows,
                            origin,
                            checked_against,
                        })
                    }
                };
                match checked {
                    Ok(ledger) => result.checked.push(ledger),
                    Err(why) => result.unavailable.push(unavailable(ledgers, why)),
                }
            }
            result.unavailable.extend(absent.ranges().map(|it| unavailable(it, self.absence())));
        }
        result.unavailable.sort_by_key(|it| it.ledgers);
        Ok(result)
    }

    fn absence(&self) -> BucketFault {
        if self.bucket.is_some() { BucketFault::Absent } else { BucketFault::NotGiven }
    }
}
