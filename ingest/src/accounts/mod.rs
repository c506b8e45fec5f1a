//! Reads one address's history through the index, at a cost that follows its own activity.

mod period;

use std::sync::Arc;

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use ledgerproof_core::{
    Address, LedgerRange, Limits, Network, Party, RangeSet,
    lake::{LakeLedger, Roles, TransactionRow},
    statement::{Activity, GapReason, Step, transactions_of},
};
use ledgerproof_services::StoreError;

pub use self::period::Period;
use crate::{
    Error, Pipeline, Workers,
    lake::{Lake, MentionPage, MentionQuery, Order},
    reader::{BucketFault, CheckedAgainst, LakeFault, LedgerReader, Ledgers, Unavailable},
    workers::spawned,
};

const MENTIONS_PER_PAGE: u32 = 4_096;
/// Adjacent ledgers are read together. With [`READS_AHEAD`] this bounds memory: a busy ledger's
/// rows take 3 MB.
const LEDGERS_PER_READ: u32 = 8;
const READS_AHEAD: usize = 3;

/// Cheap to clone.
#[derive(Clone)]
pub struct Accounts {
    lake: Lake,
    reader: LedgerReader,
    network: Network,
    limits: Limits,
    workers: Workers,
}

/// What a range of ledgers gave.
pub enum Found<T> {
    Read(T),
    NotIndexed(LedgerRange),
    Unreadable(Unavailable),
}

type Pick<T> = Arc<dyn Fn(&LakeLedger, &Network, &Limits) -> T + Send + Sync>;

impl Accounts {
    /// `None` without a lake.
    pub fn new(pipeline: &Pipeline, reader: LedgerReader, network: Network) -> Option<Self> {
        let options = pipeline.options();
        let lake = pipeline.lake()?.clone();
        Some(Self {
            lake,
            reader,
            network,
            limits: options.limits,
            workers: options.workers.clone(),
        })
    }

    pub fn lake(&self) -> &Lake {
        &self.lake
    }

    /// The steps of a statement. To find balances that the period does not show, they take in up
    /// to `nearby` of the holder's ledgers on each side of it, as far as the index has no gap.
    pub async fn steps(
        &self,
        holder: Address,
        period: LedgerRange,
        nearby: u32,
    ) -> Result<BoxStream<'static, Result<Step, Error>>, Error> {
        let mut parts = vec![period];
        if nearby > 0 {
            let indexed = self.lake.indexed(LedgerRange::ALL).await?.difference(&period.into());
            for run in Vec::from(indexed) {
                let order = if run.last().next() == Some(period.first()) {
                    Order::Descending
                } else if period.last().next() == Some(run.first()) {
                    Order::Ascending
                } else {
                    continue;
                };
                let query = query(holder, Roles::ACCOUNT, run, order, nearby);
                parts.extend(self.search(query).await?.0);
            }
            parts.sort();
        }
        let activity: Pick<_> =
            Arc::new(move |ledger: &LakeLedger, network: &Network, limits: &Limits| {
                Activity::of_ledger(ledger, holder, network, limits)
            });
        let accounts = self.clone();
        let read = move |part| accounts.read(holder, Roles::ACCOUNT, part, activity.clone());
        Ok(stream::iter(parts).flat_map(read).map_ok(Step::from).boxed())
    }

    /// Each ledger's transactions that concern an address, in chain order.
    pub fn transactions(
        &self,
        party: Party,
        range: LedgerRange,
    ) -> BoxStream<'static, Result<Found<Vec<TransactionRow>>, Error>> {
        let pick = move |ledger: &LakeLedger, network: &Network, limits: &Limits| {
            transactions_of(ledger, party, network, limits)
        };
        self.read(party.address, Roles::ANY, range, Arc::new(pick))
    }

    /// The part of a query's range that one page of the index answers for, and that page.
    pub async fn search(
        &self,
        query: MentionQuery,
    ) -> Result<(Option<LedgerRange>, MentionPage), StoreError> {
        let range = RangeSet::from(query.range);
        let page = self.lake.mentions(query).await?;
        Ok((range.difference(&RangeSet::from_iter(page.rest)).span(), page))
    }

    /// Picks from each ledger that mentions an address, in chain order.
    fn read<T: Send + 'static>(
        &self,
        address: Address,
        roles: Roles,
        range: LedgerRange,
        pick: Pick<T>,
    ) -> BoxStream<'static, Result<Found<T>, Error>> {
        let lake = self.lake.clone();
        let next_page = move |rest: Option<LedgerRange>| {
            let lake = lake.clone();
            async move {
                let Some(rest) = rest else { return Ok::<_, Error>(None) };
                let query = query(address, roles, rest, Order::Ascending, MENTIONS_PER_PAGE);
                let page = lake.mentions(query).await?;
                Ok(Some((stream::iter(pieces(&page)).map(Ok::<_, Error>), page.rest)))
            }
        };
        let accounts = self.clone();
        let read = move |(ledgers, is_indexed): (LedgerRange, bool)| {
            let (accounts, pick) = (accounts.clone(), pick.clone());
            spawned(async move {
                if is_indexed {
                    accounts.read_piece(ledgers, pick).await
                } else {
                    Ok(vec![Found::NotIndexed(ledgers)])
                }
            })
        };
        let pieces = stream::try_unfold(Some(range), next_page).try_flatten();
        let found = pieces.map_ok(read).try_buffered(READS_AHEAD);
        found.map_ok(|found| stream::iter(found).map(Ok::<_, Error>)).try_flatten().boxed()
    }

    async fn read_piece<T: Send + 'static>(
        self,
        ledgers: LedgerRange,
        pick: Pick<T>,
    ) -> Result<Vec<Found<T>>, Error> {
        let Self { reader, network, limits, workers, .. } = self;
        let Ledgers { checked, unavailable } = reader.read(ledgers).await?;
        let work = move || {
            let read = checked.into_iter().map(|ledger| {
                let sequence = ledger.rows.sequence();
                let found = if ledger.checked_against == CheckedAgainst::OwnHeader {
                    Found::Unreadable(Unavailable {
                        ledgers: LedgerRange::single(sequence),
                        lake: LakeFault::Absent,
                        bucket: BucketFault::Unvouched,
                    })
                } else {
                    Found::Read(pick(&ledger.rows, &network, &limits))
                };
                (sequence, found)
            });
            let unread = unavailable.into_iter();
            let unread = unread.map(|it| (it.ledgers.first(), Found::Unreadable(it)));
            let mut found: Vec<_> = read.chain(unread).collect();
            found.sort_by_key(|(ledger, _)| *ledger);
            found.into_iter().map(|(_, found)| found).collect()
        };
        Ok(workers.run(work).await?)
    }
}

fn query(
    address: Address,
    roles: Roles,
    range: LedgerRange,
    order: Order,
    limit: u32,
) -> MentionQuery {
    MentionQuery { address, roles, range, order, limit }
}

/// A page's ledgers and its gaps, ascending, each with whether it is indexed.
fn pieces(page: &MentionPage) -> Vec<(LedgerRange, bool)> {
    let mentions = page.ledgers.iter().copied().collect::<RangeSet>().difference(&page.unindexed);
    let mentions = mentions.ranges().flat_map(|run| run.chunks(LEDGERS_PER_READ));
    let gaps = page.unindexed.ranges().map(|gap| (gap, false));
    let mut pieces: Vec<_> = mentions.map(|ledgers| (ledgers, true)).chain(gaps).collect();
    pieces.sort();
    pieces
}

impl From<Found<Activity>> for Step {
    fn from(found: Found<Activity>) -> Self {
        match found {
            Found::Read(activity) => Self::Ledger(activity),
            Found::NotIndexed(ledgers) => Self::Skipped {
                ledgers,
                reason: GapReason::NotIndexed,
                detail: "the lake's index does not cover them".to_owned(),
            },
            Found::Unreadable(unavailable) => Self::Skipped {
                ledgers: unavailable.ledgers,
                reason: GapReason::Unreadable,
                detail: unavailable.to_string(),
            },
        }
    }
}
