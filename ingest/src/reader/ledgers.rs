//! Checked ledgers: from the lake where it has them intact, and otherwise from a bucket.
//!
//! A lake ledger is always read whole. Its digest is the only checksum stored, and a filter in SQL
//! would silently skip a row whose filtered column is the damaged one.

use std::{collections::BTreeMap, sync::Arc};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, RangeSet};

use super::{
    BucketFault, BucketReader, CheckedAgainst, CheckedLedger, LakeFault, Ledgers, Origin, Reading,
    Unavailable,
    lake::{StaleLedgers, check_against_header, check_contents},
};
use crate::{
    Error, Workers,
    lake::{Lake, LakeCoverage},
};

/// About 25 busy ledgers. This bounds memory, and how long a commit of the window holds its locks.
const WINDOW_ROWS: u64 = 100_000;

/// The ledgers in a window that the lake does not hold, whose sizes are not known beforehand.
const BUCKET_WINDOW_LEDGERS: usize = 32;

/// Cheap to clone.
#[derive(Clone)]
pub struct LedgerReader {
    lake: Option<Lake>,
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

    /// Reads from `bucket` what the lake lacks or has damaged.
    pub(crate) fn with_fallback(self, bucket: Option<BucketReader>) -> Self {
        Self { bucket, ..self }
    }

    /// Also gives ledgers that an older extractor wrote. They can be shown, but not derived from.
    pub fn accepting_stale(self) -> Self {
        Self { stale: StaleLedgers::Accept, ..self }
    }

    /// Reads a range that fits in memory.
    pub async fn read(&self, range: LedgerRange) -> Result<Ledgers, Error> {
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

        let wanted: RangeSet = lacking.iter().map(|(ledgers, _)| *ledgers).collect();
        let readings = self.bucket_readings(&wanted).try_collect().await?;
        let mut ledgers = self.substitute(lacking, readings).await?;
        ledgers.checked.extend(from_lake);
        ledgers.checked.sort_by_key(|ledger| ledger.rows.sequence());
        Ok(ledgers)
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
            StaleLedgers::Refuse => coverage.stale,
            StaleLedgers::Accept => RangeSet::new(),
        };
        let parts = [
            (coverage.held.difference(&stale), None),
            (ledgers.difference(&coverage.held), Some(LakeFault::Absent)),
            (stale, Some(LakeFault::Stale)),
        ];
        let mut runs = Vec::new();
        for (ledgers, fault) in parts {
            runs.extend(ledgers.ranges().map(|range| (range, fault.clone())));
        }
        runs.sort_by_key(|(range, _)| *range);

        let reader = self.clone();
        let read_run = move |(range, fault)| match fault {
            None => reader.clone().stream_lake(range),
            Some(fault) => reader.clone().stream_bucket(range, fault),
        };
        Ok(stream::iter(runs).flat_map(read_run).boxed())
    }

    /// Cuts a range that the lake holds into windows for [`Self::read`].
    pub(crate) fn windows(
        &self,
        range: LedgerRange,
    ) -> BoxStream<'static, Result<LedgerRange, Error>> {
        match &self.lake {
            Some(lake) => lake.windows(&range.into(), WINDOW_ROWS).err_into().boxed(),
            None => stream::empty().boxed(),
        }
    }

    pub async fn ledger(
        &self,
        ledger: LedgerSeq,
    ) -> Result<Result<CheckedLedger, Unavailable>, Error> {
        let ledgers = LedgerRange::single(ledger);
        let Ledgers { mut checked, mut unavailable } = self.read(ledgers).await?;
        let absent = || Unavailable { ledgers, lake: LakeFault::Absent, bucket: self.absence() };
        Ok(checked.pop().ok_or_else(|| unavailable.pop().unwrap_or_else(absent)))
    }

    /// The ledger that holds a transaction, by its outer or inner hash. Of several fee bumps of one
    /// transaction, the one that succeeded. A damaged ledger that may hold it is the inner error.
    pub async fn ledger_with_transaction(
        &self,
        tx_hash: Hash,
    ) -> Result<Result<Option<CheckedLedger>, Unavailable>, Error> {
        let Some(lake) = &self.lake else { return Ok(Ok(None)) };
        let mut with_failure = None;
        let mut damaged = None;
        for candidate in lake.store().ledgers_with_hash(tx_hash.prefix()).await? {
            match self.ledger(candidate).await? {
                Ok(ledger) => match ledger.rows.transaction(tx_hash).map(|tx| tx.successful) {
                    Some(true) => return Ok(Ok(Some(ledger))),
                    Some(false) => with_failure = with_failure.or(Some(ledger)),
                    None => {}
                },
                Err(unavailable) if unavailable.is_damaged() => damaged = Some(unavailable),
                // The index is written before a ledger's `ledgers` row, and deleted after it.
                Err(_) => {}
            }
        }
        Ok(damaged.map_or(Ok(with_failure), Err))
    }

    fn stream_lake(self, range: LedgerRange) -> BoxStream<'static, Result<Ledgers, Error>> {
        let windows = self.windows(range);
        let ahead = self.workers.count();
        let read = move |window| {
            let reader = self.clone();
            async move { reader.read(window).await }
        };
        windows.map_ok(read).try_buffered(ahead).boxed()
    }

    fn stream_bucket(
        self,
        range: LedgerRange,
        fault: LakeFault,
    ) -> BoxStream<'static, Result<Ledgers, Error>> {
        let chunks = self.bucket_readings(&range.into()).try_chunks(BUCKET_WINDOW_LEDGERS);
        let next_window =
            move |(mut chunks, rest): (BoxStream<'static, _>, Option<LedgerRange>)| {
                let reader = self.clone();
                let fault = fault.clone();
                async move {
                    let Some(rest) = rest else { return Ok(None) };
                    let readings: Vec<Reading> = chunks.try_next().await?.unwrap_or_default();
                    let last = readings.last().map_or(rest.last(), |it| it.ledgers().last());
                    let window = LedgerRange::new(rest.first(), last).unwrap_or(rest);
                    let ledgers = reader.substitute(vec![(window, fault)], readings).await?;
                    Ok::<_, Error>(Some((ledgers, (chunks, rest.after(window.last())))))
                }
            };
        stream::try_unfold((chunks.map_err(|it| it.1).boxed(), Some(range)), next_window).boxed()
    }

    fn bucket_readings(&self, wanted: &RangeSet) -> BoxStream<'static, Result<Reading, Error>> {
        self.bucket.as_ref().map_or_else(|| stream::empty().boxed(), |bucket| bucket.read(wanted))
    }

    /// Gives the bucket's `readings` in place of the ledgers that the lake did not give.
    async fn substitute(&self, lacking: Lacking, readings: Vec<Reading>) -> Result<Ledgers, Error> {
        let mut stored = BTreeMap::new();
        let span = readings.iter().map(Reading::ledgers).reduce(LedgerRange::hull);
        if let Some((lake, span)) = self.lake.as_ref().zip(span) {
            let heads = lake.store().heads(span).await?.into_iter();
            stored.extend(heads.filter_map(|head| Some((head.ledger, head.row.ok()?))));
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
                        check_against_header(&rows.head, stored.get(&rows.sequence()))
                            .map(|checked_against| CheckedLedger { rows, origin, checked_against })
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
