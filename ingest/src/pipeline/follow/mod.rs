//! Following a growing bucket: the tail at once, and catching up behind it.

mod catch_up;
mod discovery;
mod health;
mod recheck;
mod shutdown;
mod tail;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use ledgerproof_core::{LedgerRange, LedgerSeq, RangeSet};
use ledgerproof_services::Store;
use tokio::sync::mpsc;

pub(super) use self::tail::QUEUED_LEDGERS;
use self::{catch_up::CatchUp, health::StoreHealth, tail::Tail};
use super::{FillReport, Ingest, Pipeline, fill::Fill, locked};
use crate::{
    Error,
    bucket::{Bucket, FIRST_EXPORTED},
};

/// How long a stopping process waits for the stores to take its last windows.
const STOP_TIMEOUT: Duration = Duration::from_secs(18);

/// What to follow.
#[derive(Clone)]
pub struct Follow {
    /// Its `ledgers` are the history to fill behind the tail.
    pub ingest: Ingest,
    /// Whatever these buckets hold behind the tail is filled too, oldest first, as it is listed.
    pub fill_all_of: Vec<Arc<dyn Bucket>>,
    /// The tail begins here or at the bucket's newest ledger, whichever is later.
    pub not_before: LedgerSeq,
    pub poll_interval: Duration,
}

/// What the tasks of one follower share.
struct Follower<'a> {
    pipeline: &'a Pipeline,
    follow: &'a Follow,
    health: StoreHealth<'a>,
    /// The ledgers that the tail has been past, whatever became of them.
    passed: Mutex<Option<LedgerRange>>,
    /// The ledgers that the bucket lacks although it has later ones.
    holes: Mutex<RangeSet>,
}

impl Follow {
    pub fn new(ingest: Ingest) -> Self {
        Self {
            ingest,
            fill_all_of: Vec::new(),
            not_before: LedgerSeq(0),
            poll_interval: Duration::from_millis(500),
        }
    }

    pub(super) async fn run(&self, pipeline: &Pipeline) -> Result<(), Error> {
        let first = self.first_of_tail().await?;
        let history = first.previous().and_then(|last| LedgerRange::new(LedgerSeq(0), last));
        let history = history.unwrap_or(LedgerRange::single(first));
        let follower = &Follower {
            pipeline,
            follow: self,
            health: StoreHealth::new(pipeline, &self.ingest),
            passed: Mutex::default(),
            holes: Mutex::default(),
        };
        let tail = Tail { follower, first };
        let (to_lake, for_lake) = mpsc::channel(QUEUED_LEDGERS as usize);
        let (to_served, for_served) = mpsc::channel(QUEUED_LEDGERS as usize);
        let mut read = Ok(());
        let work = async {
            futures::try_join!(
                async {
                    // Whatever ends the tail, the stores get what it has read.
                    read = tail.read([to_lake, to_served]).await;
                    pipeline.stop();
                    Ok(())
                },
                tail.write(Store::Lake, for_lake),
                tail.write(Store::Served, for_served),
                CatchUp::new(follower).run_on_history(history),
                CatchUp::new(follower).run_on_recent(),
            )?;
            shutdown::flush_before_exit(follower).await
        };
        let overdue = async {
            pipeline.stop.cancelled().await;
            tokio::time::sleep(STOP_TIMEOUT).await;
        };
        let written = tokio::select! {
            biased;
            done = Box::pin(work) => done,
            () = overdue => {
                shutdown::warn_unflushed(pipeline).await;
                Ok(())
            }
        };
        read.and(written)
    }

    async fn first_of_tail(&self) -> Result<LedgerSeq, Error> {
        let newest = self.ingest.bucket.newest().await?;
        // A batch may be named for ledgers that it does not hold yet.
        let asked_end = self.ingest.ledgers.span().map(LedgerRange::last);
        let first = newest.map(|newest| asked_end.map_or(newest, |end| end.min(newest)));
        Ok(first.unwrap_or(FIRST_EXPORTED).max(self.not_before))
    }
}

impl Follower<'_> {
    fn passed(&self) -> Option<LedgerRange> {
        *locked(&self.passed)
    }

    /// A follower is restarted with the range that it always had. That is no request to read the
    /// range from the bucket again after an upgrade.
    fn fill<'p>(&self, pipeline: &'p Pipeline) -> Fill<'p> {
        Fill { upgrades: RangeSet::new(), ..self.follow.ingest.fill(pipeline) }
    }

    /// Derives ledgers that the served tier has written before, and asks for no others.
    async fn derive_again(
        &self,
        pipeline: &Pipeline,
        ledgers: &RangeSet,
        is_lake_up: bool,
    ) -> Result<FillReport, Error> {
        let lake = if is_lake_up { pipeline.lake() } else { None };
        let mut report = FillReport::default();
        for scope in Vec::from(ledgers.clone()) {
            let fill = Fill { lake, wanted: RangeSet::new(), scope, ..self.fill(pipeline) };
            report.merge(fill.run().await?);
        }
        Ok(report)
    }
}
