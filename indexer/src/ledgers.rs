//! Which ledgers a command is to work on.

use std::{str::FromStr, sync::Arc};

use anyhow::{Result, anyhow};
use clap::Args;
use futures::{TryStreamExt, future::try_join_all};
use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet, Timestamp};
use ledgerproof_ingest::{
    Pipeline,
    bucket::{Bucket, FIRST_EXPORTED},
    reader::{BucketReader, Reading, listed_ledgers},
};
use serde::Deserialize;

use crate::{
    context::Context,
    exit::{Exit, bail_usage, usage},
};

pub(crate) const DAY_MILLIS: i64 = 86_400_000;

/// A date, a time or an age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) enum When {
    /// Its start in milliseconds, and how long it lasts.
    Period(i64, i64),
    /// In milliseconds.
    Age(i64),
}

impl When {
    pub(crate) fn start(self) -> Timestamp {
        let millis = match self {
            Self::Period(start, _) => start,
            Self::Age(age) => jiff::Timestamp::now().as_millisecond().saturating_sub(age),
        };
        Timestamp::from_millis(millis.max(0).unsigned_abs())
    }

    /// The first moment after it.
    pub(crate) fn end(self) -> Timestamp {
        match self {
            Self::Period(start, length) => Self::Period(start + length, 0).start(),
            Self::Age(_) => self.start(),
        }
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The longest month and year, so that an age never falls short of the calendar's.
        let days = [("d", 1), ("w", 7), ("mo", 31), ("y", 366)].map(|(unit, n)| (unit, n * 86_400));
        let units = [("s", 1), ("m", 60), ("h", 3_600)].into_iter().chain(days);
        let age = units.into_iter().find_map(|(unit, seconds)| {
            Some(
                i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?)
                    .saturating_mul(seconds * 1_000),
            )
        });
        let millis = |text: &str| text.parse().ok().map(jiff::Timestamp::as_millisecond);
        (age.map(Self::Age))
            .or_else(|| midnight(text).map(|start| Self::Period(start, DAY_MILLIS)))
            .or_else(|| millis(text).map(|start| Self::Period(start, 1)))
            .ok_or_else(|| why_no_time(text).into())
    }
}

/// Eight digits alone would be read as a date, and are far more likely a ledger.
fn midnight(date: &str) -> Option<i64> {
    let time: jiff::Timestamp = format!("{date}T00:00:00Z").parse().ok()?;
    if date.contains('-') { Some(time.as_millisecond()) } else { None }
}

fn why_no_time(text: &str) -> &'static str {
    if text.parse::<u64>().is_ok() {
        "a number alone is no time: write 2026-03-01 or an age like 90d; for a ledger, use --from or --to"
    } else if text.parse::<jiff::civil::DateTime>().is_ok() {
        "the time has no time zone: end it with Z for UTC, as in 2026-03-01T12:00:00Z"
    } else {
        "expected 2026-03-01, 2026-03-01T12:00:00Z, or an age like 90d"
    }
}

/// TOML has dates of its own, which need no quotes.
impl TryFrom<toml::Value> for When {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value {
            toml::Value::String(text) => text.parse(),
            toml::Value::Datetime(time) => time.to_string().parse(),
            other => other.to_string().parse(),
        }
    }
}

/// Takes `63091201`, or the same grouped in thousands.
pub(crate) fn ledger_number(text: &str) -> Result<LedgerSeq, &'static str> {
    let is_grouped = text.split([',', '_']).skip(1).all(|group| group.len() == 3);
    match text.replace([',', '_'], "").parse() {
        Ok(ledger) if is_grouped => Ok(ledger),
        _ if text.parse::<When>().is_ok() => {
            Err("expected a ledger's number; for a date or an age, use --since or --until")
        }
        _ => Err("expected a ledger's number, from 0 to 4294967295"),
    }
}

#[derive(Args, Clone, Default)]
pub(crate) struct RangeFlags {
    /// The first ledger
    #[arg(long, value_name = "LEDGER", conflicts_with = "since", value_parser = ledger_number)]
    pub(crate) from: Option<LedgerSeq>,

    /// The last ledger
    #[arg(long, value_name = "LEDGER", conflicts_with = "until", value_parser = ledger_number)]
    pub(crate) to: Option<LedgerSeq>,

    /// Start at a UTC date, a time or an age: 2026-03-01, 2026-03-01T12:00:00Z, 90d
    #[arg(long, value_name = "WHEN")]
    pub(crate) since: Option<When>,

    /// End with a UTC date, a time or an age
    #[arg(long, value_name = "WHEN")]
    pub(crate) until: Option<When>,
}

/// The ends of a range, each of which may be open.
type Ends = (Option<LedgerSeq>, Option<LedgerSeq>);

impl RangeFlags {
    pub(crate) fn is_open(&self) -> bool {
        self.from.or(self.to).is_none() && self.since.or(self.until).is_none()
    }

    /// What `--from` and `--to` alone say.
    pub(crate) fn numbered(&self) -> Result<LedgerRange> {
        between((self.from, self.to))
    }

    /// The start of `--since` and the end of `--until`.
    pub(crate) fn times(&self) -> (Option<Timestamp>, Option<Timestamp>) {
        (self.since.map(When::start), self.until.map(When::end))
    }

    /// The range, with times looked up in the stores.
    pub(crate) async fn in_stores(&self, pipeline: &Pipeline) -> Result<LedgerRange> {
        let first_since = async |time| {
            let served = pipeline.served().first_closed_since(time).await?;
            let lake = match pipeline.lake() {
                Some(lake) => lake.first_closed_since(time).await?,
                None => None,
            };
            Ok(served.into_iter().chain(lake).min())
        };
        between(self.ends(first_since).await?)
    }

    /// The ledgers to expect of some buckets. With no range that is whatever they have. With one it
    /// is every ledger in the range, an open end being their own.
    pub(crate) async fn in_buckets(
        &self,
        context: &Context,
        buckets: &[&Arc<dyn Bucket>],
        network: &Network,
    ) -> Result<RangeSet> {
        if self.is_open() {
            let workers = &context.options.workers;
            let listed = buckets.iter().map(|it| listed_ledgers(it, LedgerRange::ALL, workers));
            return Ok(try_join_all(listed).await?.into_iter().flat_map(Vec::from).collect());
        }
        let readers: Vec<_> =
            buckets.iter().map(|bucket| context.reader(bucket, network)).collect();
        let first_since = async |time| {
            let found = try_join_all(readers.iter().map(|it| it.first_closed_since(time))).await?;
            Ok(found.into_iter().flatten().min())
        };
        let (mut from, to) = self.ends(first_since).await?;
        if let Some(first) = from
            && self.since.is_some()
        {
            from = Some(including_damaged(&readers, first).await?);
        }
        let mut range = between((from, to))?;
        if from.and(to).is_none() {
            let held =
                held_by(context, buckets).await?.ok_or_else(|| usage("the bucket is empty"))?;
            let first = from.unwrap_or(held.first());
            let last = to.unwrap_or(held.last());
            range = LedgerRange::new(first, last).ok_or_else(|| {
                Exit::Failed.because(anyhow!("found only ledgers {held} in the bucket"))
            })?;
        }
        Ok(RangeSet::from(range).within(LedgerRange::starting_at(FIRST_EXPORTED)))
    }

    async fn ends(
        &self,
        first_since: impl AsyncFn(Timestamp) -> Result<Option<LedgerSeq>>,
    ) -> Result<Ends> {
        let nothing =
            |what: String| Exit::Failed.because(anyhow!("found no ledger that closed {what}"));
        let mut from = self.from;
        let mut to = self.to;
        if let Some(time) = self.since.map(When::start) {
            from = Some(first_since(time).await?.ok_or_else(|| nothing(format!("since {time}")))?);
        }
        if let Some(time) = self.until.map(When::end) {
            let after = first_since(time).await?;
            if after.is_some() && after <= from.max(first_since(Timestamp::default()).await?) {
                return Err(nothing(format!("in the range before {time}")));
            }
            to = after.and_then(LedgerSeq::previous);
        }
        Ok((from, to))
    }
}

/// Steps back over the damaged ledgers just before `first`, which may have closed in time too.
async fn including_damaged(readers: &[BucketReader], mut first: LedgerSeq) -> Result<LedgerSeq> {
    while let Some(before) = first.previous().filter(|before| *before >= FIRST_EXPORTED) {
        let wanted = LedgerRange::single(before).into();
        let readings = readers.iter().map(|reader| reader.read(&wanted).try_collect::<Vec<_>>());
        let readings = try_join_all(readings).await?.concat();
        if readings.is_empty() {
            tracing::warn!("starting at ledger {first}: the bucket lacks the one before it");
        }
        if readings.is_empty() || readings.iter().any(|it| matches!(it, Reading::Checked(_))) {
            break;
        }
        first = before;
    }
    Ok(first)
}

/// From the oldest ledger of some buckets to the newest. The batches at a bucket's ends may hold
/// less than their names say.
pub(crate) async fn held_by(
    context: &Context,
    buckets: &[&Arc<dyn Bucket>],
) -> Result<Option<LedgerRange>> {
    let mut held = RangeSet::new();
    let workers = &context.options.workers;
    for bucket in buckets {
        for end in bucket.bounds().await?.into_iter().flat_map(|it| [it.first(), it.last()]) {
            for object in bucket.list(LedgerRange::single(end)).await?.objects {
                held.extend(listed_ledgers(bucket, object.ledgers, workers).await?.ranges());
            }
        }
    }
    Ok(held.span())
}

fn between((from, to): Ends) -> Result<LedgerRange> {
    let first = from.unwrap_or(LedgerSeq(0));
    let last = to.unwrap_or(LedgerSeq(u32::MAX));
    let Some(range) = LedgerRange::new(first, last) else {
        bail_usage!("the range starts at ledger {first}, after its end at {last}");
    };
    Ok(range)
}
