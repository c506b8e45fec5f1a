//! Turns a period, given by ledgers or by times, into ledgers.

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet, Timestamp};
use ledgerproof_services::StoreError;

use crate::{bucket::FIRST_EXPORTED, lake::Lake};

/// Every bound is included. An end with none is the index's own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    pub from: Option<LedgerSeq>,
    pub to: Option<LedgerSeq>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Period {
    /// `None` if no ledger lies between the ends, or nothing tells where they are.
    ///
    /// A time among ledgers that are not indexed takes in all of them, and a time beyond the newest
    /// takes in one more. So an answer never passes for that of a longer period.
    pub async fn ledgers(self, lake: &Lake) -> Result<Option<LedgerRange>, StoreError> {
        let indexed = lake.indexed(LedgerRange::ALL).await?;
        let span = indexed.span();
        let beyond = span.and_then(|span| span.last().next()).unwrap_or(FIRST_EXPORTED);
        let mut first = self.from;
        if let Some(since) = self.since {
            first = first.max(Some(match locate(lake, since).await? {
                Place::At(ledger) => ledger,
                Place::Before(ledger) => after_last_indexed(&indexed, ledger),
                Place::Beyond => beyond,
            }));
        }
        let mut last = self.to;
        if let Some(until) = self.until {
            let timed = match locate(lake, until).await? {
                Place::At(ledger) => ledger,
                Place::Before(ledger) => ledger.previous().unwrap_or(ledger),
                Place::Beyond => beyond,
            };
            last = Some(last.map_or(timed, |last| last.min(timed)));
        }
        let ends = [span.map(LedgerRange::first), span.map(LedgerRange::last), first, last];
        let first = first.or_else(|| ends.into_iter().flatten().min());
        let last = last.or_else(|| ends.into_iter().flatten().max());
        Ok(first
            .zip(last)
            .and_then(|(first, last)| LedgerRange::new(first.max(FIRST_EXPORTED), last)))
    }
}

/// Where a time lies among the stored ledgers.
enum Place {
    At(LedgerSeq),
    Before(LedgerSeq),
    Beyond,
}

async fn locate(lake: &Lake, time: Timestamp) -> Result<Place, StoreError> {
    let just_after = Timestamp::from_millis(time.millis().unsigned_abs() + 1);
    let store = lake.store();
    let (since, later) =
        futures::try_join!(store.first_closed_since(time), store.first_closed_since(just_after))?;
    Ok(match since {
        Some(ledger) if since == later => Place::Before(ledger),
        Some(ledger) => Place::At(ledger),
        None => Place::Beyond,
    })
}

/// The ledger itself, or else the start of the gap in the index that ends just before it.
fn after_last_indexed(indexed: &RangeSet, ledger: LedgerSeq) -> LedgerSeq {
    let earlier = indexed.difference(&LedgerRange::starting_at(ledger).into());
    earlier.span().and_then(|span| span.last().next()).unwrap_or(FIRST_EXPORTED)
}
