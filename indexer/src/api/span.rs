//! The ledgers that a request asks about, given by number or by time.

use ledgerproof_core::{LedgerRange, LedgerSeq, Timestamp, rollup::Period};
use ledgerproof_ingest::bucket::FIRST_EXPORTED;

use super::{
    database::ledger,
    params::{Accepts, Param, Params},
    problem::{Problem, Result},
    route::Call,
};
use crate::ledgers::When;

/// Each end is as far out as the stored ledgers allow: a time that falls in a gap takes in the
/// whole gap, which coverage then reports. Close times rise strictly from ledger to ledger.
const ENDS_OF_TIMES: &str = "SELECT \
    (SELECT ledger + (closed_at < $1::timestamptz)::int FROM ledgers \
        WHERE closed_at <= $1::timestamptz ORDER BY closed_at DESC, ledger DESC LIMIT 1), \
    (SELECT ledger - (closed_at > $2::timestamptz)::int FROM ledgers \
        WHERE closed_at >= $2::timestamptz ORDER BY closed_at, ledger LIMIT 1)";

/// Both ends are included, and either may be open.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    first: Option<LedgerSeq>,
    last: Option<LedgerSeq>,
}

/// The first and the last millisecond asked for.
#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    pub(super) since: Option<Timestamp>,
    pub(super) until: Option<Timestamp>,
}

impl Times {
    pub(super) fn params() -> [Param; 2] {
        [
            Accepts::Time.named("since", "From this UTC date, RFC 3339 time or age (`90d`)."),
            Accepts::Time.named("until", "Through this UTC date, RFC 3339 time or age."),
        ]
    }

    pub(super) fn asked(params: &Params) -> Result<Self> {
        let since = params.get("since")?.map(When::start);
        let until = params.get("until")?.map(When::end).map(just_before);
        if since.zip(until).is_some_and(|(since, until)| until < since) {
            return Err(Problem::parameter("until", "it is before `since`"));
        }
        Ok(Self { since, until })
    }

    /// The time that is spanned by the periods that start within these times.
    pub(super) fn of_periods_starting(self, period: Period) -> Self {
        let next_start = |time| if period.start(time) == time { time } else { period.end(time) };
        let until = self.until.map(|time| just_before(period.end(time)));
        Self { since: self.since.map(next_start), until }
    }
}

fn just_before(time: Timestamp) -> Timestamp {
    Timestamp::from_millis(time.millis().unsigned_abs().saturating_sub(1))
}

impl Span {
    pub(super) fn params() -> Vec<Param> {
        let ledgers = [
            Accepts::Ledger.named("ledger", "Only this ledger."),
            Accepts::Ledger.named("from", "The first ledger."),
            Accepts::Ledger.named("to", "The last ledger."),
        ];
        ledgers.into_iter().chain(Times::params()).collect()
    }

    /// What all of [`Self::params`] allow together.
    pub(super) async fn asked(call: &Call) -> Result<Self> {
        let (first, last) = Self::numbered(&call.params)?;
        let timed = Self::of_times(call, Times::asked(&call.params)?).await?;
        Ok(Self { first: first.max(timed.first), last: last.into_iter().chain(timed.last).min() })
    }

    /// The ends that `ledger`, `from` and `to` give.
    pub(super) fn numbered(params: &Params) -> Result<(Option<LedgerSeq>, Option<LedgerSeq>)> {
        let first: Option<LedgerSeq> = params.get("from")?;
        let last: Option<LedgerSeq> = params.get("to")?;
        let only = params.get("ledger")?;
        if first.zip(last).is_some_and(|(first, last)| last < first) {
            return Err(Problem::parameter("to", "it is before `from`"));
        }
        Ok((first.max(only), last.into_iter().chain(only).min()))
    }

    pub(super) async fn of_times(call: &Call, Times { since, until }: Times) -> Result<Self> {
        if since.or(until).is_none() {
            return Ok(Self::default());
        }
        let text = |time: Option<Timestamp>| time.map(|time| time.to_string());
        let query = sqlx::query_as(ENDS_OF_TIMES).bind(text(since)).bind(text(until));
        let (first, last): (Option<i64>, Option<i64>) = call.api.database.one(query).await?;
        let first = since.map(|_| first.map_or(FIRST_EXPORTED, ledger));
        // A time beyond the newest stored ledger asks for at least one more.
        let beyond = call.snapshot.stored.and_then(|stored| stored.last().next()).max(first);
        Ok(Self { first, last: until.and(last.map(ledger).or(beyond)) })
    }

    /// Where to look for rows. `None` if no ledger lies between the ends.
    pub(super) fn searched(self) -> Option<LedgerRange> {
        let all = LedgerRange::ALL;
        LedgerRange::new(self.first.unwrap_or(all.first()), self.last.unwrap_or(all.last()))
    }

    /// The range that coverage is reported for: an open end stops where the store does.
    pub(super) fn closed(self, stored: Option<LedgerRange>) -> Option<LedgerRange> {
        let searched = self.searched()?;
        let nearest = |end: LedgerSeq| end.clamp(searched.first(), searched.last());
        let first = self.first.or(stored.map(|it| nearest(it.first()))).or(self.last)?;
        let last = self.last.or(stored.map(|it| nearest(it.last()))).or(self.first)?;
        LedgerRange::new(first, last)
    }
}

impl From<LedgerRange> for Span {
    fn from(range: LedgerRange) -> Self {
        Self { first: Some(range.first()), last: Some(range.last()) }
    }
}
