//! The check that each ledger follows the one before it in the bucket.

use futures::{Stream, StreamExt, stream};
use ledgerproof_core::{Check, LedgerRange, lake::Link};

use super::{Reading, Refusal};
use crate::Error;

/// Refuses both ledgers of a broken link, since nothing here says which is the network's. So each
/// ledger is held back until the next has been seen.
pub(super) fn refuse_broken<'a>(
    readings: impl Stream<Item = Result<Reading, Error>> + Send + 'a,
) -> impl Stream<Item = Result<Reading, Error>> + Send + 'a {
    let mut held = None;
    let mut last_link: Option<Link> = None;
    let step = move |next: Option<Result<Reading, Error>>| {
        let Some(Ok(mut next)) = next else { return [held.take().map(Ok), next] };
        let link = match &next {
            Reading::Checked(checked) => Some(checked.ledger.head.link()),
            Reading::Refused(_) => None,
        };
        if let Some((earlier, later)) = last_link.zip(link).filter(|(a, b)| a.contradicts(b)) {
            if matches!(held, Some(Reading::Checked(_))) {
                held = Some(refusal(earlier, later, earlier));
            }
            next = refusal(earlier, later, later);
        }
        last_link = link;
        [held.replace(next).map(Ok), None]
    };
    let with_end = readings.map(Some).chain(stream::iter([None]));
    with_end.map(step).flat_map(|ready| stream::iter(ready.into_iter().flatten()))
}

fn refusal(earlier: Link, later: Link, refused: Link) -> Reading {
    let why = format!(
        "{} check failed: ledger {} follows hash {}, but ledger {} has hash {}",
        Check::Link,
        later.ledger,
        later.previous_hash,
        earlier.ledger,
        earlier.hash,
    );
    Reading::Refused(Refusal {
        ledgers: LedgerRange::single(refused.ledger),
        why,
        unknown_xdr: false,
    })
}
