//! Which ledgers can be answered for, and the one unbroken run that is advertised.
//!
//! The protocol cannot express a gap, so replies name only the newest run. A call may start in an
//! older one, and then ends where that run does.

use std::{sync::Arc, time::Duration};

use futures::TryFutureExt;
use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet, lake::LedgerRow};
use ledgerproof_ingest::lake::Lake;
use ledgerproof_verify::Standing;
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use super::{Result, Rpc, RpcError, paging::Start, unix_seconds};
use crate::api::problem::Problem;

/// However many ask, the lake is asked what it has at most this often.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// In between, only new ledgers are looked for.
const RESCAN_INTERVAL: Duration = Duration::from_mins(1);

pub(super) struct History {
    pub(super) network: Network,
    /// Indexed, with their `ledgers` rows.
    pub(super) stored: RangeSet,
    /// Those that failed their last verification, or do not link to a neighbour.
    failed: RangeSet,
    pub(super) oldest: LedgerRow,
    pub(super) latest: LedgerRow,
}

#[derive(Default)]
pub(super) struct HistoryCache(Mutex<Option<Cached>>);

struct Cached {
    history: Arc<History>,
    read_at: Instant,
    scanned_at: Instant,
    unlinked: RangeSet,
}

impl Rpc {
    pub(super) async fn history(&self) -> Result<Arc<History>> {
        let mut cache = self.history.0.lock().await;
        if let Some(fresh) = cache.as_ref().filter(|it| it.read_at.elapsed() < FRESH_FOR) {
            return Ok(fresh.history.clone());
        }
        let known = cache.as_ref().filter(|it| it.scanned_at.elapsed() < RESCAN_INTERVAL);
        let renewed = self.read_history(known).await?;
        Ok(cache.insert(renewed).history.clone())
    }

    async fn read_history(&self, known: Option<&Cached>) -> Result<Cached> {
        let read_at = Instant::now();
        let lake = self.lake()?;
        let (facts, snapshot) = futures::try_join!(lake.facts().err_into(), self.api.snapshot())?;
        let mut stored =
            known.map(|it| it.history.stored.intersection(&facts.indexed)).unwrap_or_default();
        let mut unlinked = known.map(|it| it.unlinked.clone()).unwrap_or_default();
        let new = facts.indexed.difference(&stored);
        if !new.is_empty() {
            let coverage = lake.coverage(&new).await?;
            stored.extend(coverage.headers().ranges());
            unlinked.extend(coverage.disputed().ranges());
        }
        let verdict = snapshot.verdict();
        let failed = verdict.lake.as_ref().map(Standing::failures).unwrap_or_default();
        let failed = failed.union(&verdict.contradicted).union(&unlinked).intersection(&stored);

        let sound = stored.difference(&failed);
        let readable = match self.api.bucket {
            Some(_) => sound.clone(),
            None => sound.difference(&facts.index_only()),
        };
        let run = readable.ranges().next_back().or_else(|| sound.ranges().next_back());
        let Some((run, network)) = run.zip(facts.network) else {
            return Err(RpcError::internal(match failed.span() {
                Some(ledgers) => failure_in(ledgers),
                None => "the lake's index has no ledger: run `ledgerproof ingest`".to_owned(),
            }));
        };
        let before = known.map(|it| &*it.history);
        let (oldest, latest) = futures::try_join!(
            header(lake, run.first(), before),
            header(lake, run.last(), before)
        )?;
        let history = Arc::new(History { network, stored, failed, oldest, latest });
        let scanned_at = known.map_or(read_at, |it| it.scanned_at);
        Ok(Cached { history, read_at, scanned_at, unlinked })
    }
}

async fn header(lake: &Lake, ledger: LedgerSeq, before: Option<&History>) -> Result<LedgerRow> {
    let mut known = before.into_iter().flat_map(|it| [&it.oldest, &it.latest]);
    match known.find(|it| it.ledger == ledger) {
        Some(header) => Ok(header.clone()),
        None => Ok(lake.header(ledger).await?.map_err(|ledger| Problem::unread(&ledger))?),
    }
}

fn failure_in(ledgers: LedgerRange) -> String {
    format!("{} failed verification: run `ledgerproof repair BUCKET`", named(ledgers))
}

fn named(ledgers: LedgerRange) -> String {
    format!("ledger{} {ledgers}", if ledgers.len() > 1 { "s" } else { "" })
}

impl History {
    /// From the first ledger that a page needs to the end of its run. `None` for a cursor that has
    /// reached the end of the latest ledger.
    pub(super) fn run_from<C>(
        &self,
        start: &Start<C>,
        resumes_in: impl FnOnce(&C) -> Option<LedgerSeq>,
    ) -> Result<Option<LedgerRange>> {
        let first = match start {
            Start::Ledger(ledger) => *ledger,
            Start::After(cursor) => resumes_in(cursor).unwrap_or(LedgerRange::ALL.last()),
        };
        let ahead = self.stored.difference(&self.failed).within(LedgerRange::starting_at(first));
        let run = ahead.ranges().next().filter(|run| run.first() == first);
        match start {
            _ if run.is_some() => Ok(run),
            Start::Ledger(_) => Err(self.out_of_range(first)),
            Start::After(_) => self.check_end(first.previous().unwrap_or(first)).map(|()| None),
        }
    }

    /// A cursor may wait at the end of the latest ledger. Anywhere else, it has met a gap.
    pub(super) fn check_end(&self, last_read: LedgerSeq) -> Result<()> {
        let next = last_read.next().unwrap_or(last_read);
        if last_read == self.latest.ledger && !self.failed.contains(next) {
            Ok(())
        } else {
            Err(self.out_of_range(next))
        }
    }

    pub(super) fn check_verdict(&self, ledger: LedgerSeq) -> Result<()> {
        if self.failed.contains(ledger) {
            return Err(RpcError::internal(failure_in(LedgerRange::single(ledger))));
        }
        Ok(())
    }

    /// Clients match Stellar RPC's wording, so the cause goes into `data`.
    fn out_of_range(&self, ledger: LedgerSeq) -> RpcError {
        let error = RpcError::invalid_request(format!(
            "startLedger must be within the ledger range: {} - {}",
            self.oldest.ledger, self.latest.ledger
        ));
        let gaps = RangeSet::from_iter(self.stored.span()).difference(&self.stored);
        let around = |set: &RangeSet| set.ranges().find(|it| it.contains(ledger));
        error.with_data(if let Some(failed) = around(&self.failed) {
            failure_in(failed)
        } else {
            let missing = named(around(&gaps).unwrap_or(LedgerRange::single(ledger)));
            format!("the index lacks {missing}. It has {:.5}", self.stored)
        })
    }

    /// Adds the advertised run to a result.
    pub(super) fn describe(&self, mut result: Value, times: CloseTimes) -> Value {
        for (end, header) in [("oldestLedger", &self.oldest), ("latestLedger", &self.latest)] {
            let seconds = unix_seconds(header.closed_at);
            let (suffix, time) = match times {
                CloseTimes::Strings => ("CloseTime", seconds.to_string().into()),
                CloseTimes::Numbers => ("CloseTime", seconds.into()),
                CloseTimes::Timestamps => ("CloseTimestamp", seconds.into()),
            };
            result[end] = header.ledger.0.into();
            result[format!("{end}{suffix}")] = time;
        }
        result
    }
}

/// Stellar RPC's methods spell the same two times in three ways.
#[derive(Clone, Copy)]
pub(super) enum CloseTimes {
    Strings,
    Numbers,
    Timestamps,
}
