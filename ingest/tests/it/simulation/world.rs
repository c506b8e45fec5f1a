//! What one seed's processes share: the stores, the dice, and the record of what happened.

use std::{
    fmt,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use ledgerproof_services::Store;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::time::Instant;

use super::{
    faults::Fault,
    invariants::{self, Watcher},
    plain,
    planted::Bug,
};
use crate::support::{
    layer::Connections,
    memory::{MemoryBucket, MemoryLake, MemoryServed},
    story,
};

/// Faults happen, and the chain grows, for this many simulated milliseconds.
pub(super) const STORM: u64 = 3_000;

/// `None` is the bucket.
pub(super) type Service = Option<Store>;

pub(super) struct Step {
    millis: u64,
    /// 0 is the world itself.
    process: usize,
    what: &'static str,
    detail: String,
    pub(super) fault: Option<Fault>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { millis, process, what, detail, fault } = self;
        write!(f, "{millis:>6} ms  process {process:<2} {what} {detail}")?;
        fault.iter().try_for_each(|fault| write!(f, "[{fault:?}]"))
    }
}

pub(super) struct World {
    pub(super) lake: Option<Arc<MemoryLake>>,
    pub(super) served: MemoryServed,
    pub(super) bucket: Arc<MemoryBucket>,
    pub(super) archive: Option<Arc<MemoryBucket>>,
    pub(super) bug: Option<Bug>,
    /// Of a thousand calls, about how many go wrong in each way that they can.
    pub(super) harshness: u64,
    outages: Vec<(Service, Range<u64>)>,
    began: Instant,
    dice: Mutex<ChaCha8Rng>,
    watcher: Mutex<Watcher>,
    pub(super) trace: Mutex<Vec<Step>>,
    pub(super) violation: Mutex<Option<String>>,
}

impl World {
    pub(super) fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut dice = ChaCha8Rng::seed_from_u64(seed);
        let mut outages = Vec::new();
        for service in [Some(Store::Lake), Some(Store::Served), None] {
            let start = dice.random_range(0..STORM).saturating_sub(STORM / 8);
            let end = STORM.min(start + dice.random_range(1..STORM));
            outages.extend(dice.random_bool(0.25).then_some((service, start..end)));
        }
        let served = MemoryServed::holding(plain::blank());
        Self {
            lake: dice.random_bool(0.85).then(Arc::default),
            watcher: Watcher::new(served.committed()).into(),
            served,
            bucket: Arc::default(),
            archive: dice.random_bool(0.25).then(Arc::default),
            bug,
            harshness: [0, 2, 6, 20][dice.random_range(0..4)],
            outages,
            began: Instant::now(),
            dice: dice.into(),
            trace: Mutex::default(),
            violation: Mutex::default(),
        }
    }

    /// A new process's connections, on which nothing goes wrong.
    pub(super) fn connect(&self) -> Connections {
        let lake = self.lake.clone().map(|lake| lake as _);
        Connections { lake, served: Arc::new(self.served.for_another_process()) }
    }

    pub(super) fn roll(&self, range: Range<u64>) -> u64 {
        self.dice.lock().unwrap().random_range(range)
    }

    pub(super) fn below(&self, end: usize) -> usize {
        self.roll(0..end as u64).try_into().unwrap()
    }

    pub(super) fn one_in(&self, times: u64) -> bool {
        self.roll(0..times) == 0
    }

    pub(super) fn now(&self) -> u64 {
        self.began.elapsed().as_millis().try_into().unwrap()
    }

    pub(super) async fn until(&self, millis: u64) {
        tokio::time::sleep_until(self.began + Duration::from_millis(millis)).await;
    }

    pub(super) fn is_down(&self, service: Service, now: u64) -> bool {
        self.outages.iter().any(|(down, during)| *down == service && during.contains(&now))
    }

    pub(super) fn note(&self, process: usize, what: &'static str, detail: String) {
        let step = Step { millis: self.now(), process, what, detail, fault: None };
        self.trace.lock().unwrap().push(step);
    }

    pub(super) fn note_fault(&self, process: usize, what: &'static str, fault: Fault) {
        let millis = self.now();
        let detail = String::new();
        let fault = Some(fault);
        self.trace.lock().unwrap().push(Step { millis, process, what, detail, fault });
    }

    pub(super) fn has_committed(&self, process: usize) -> bool {
        let trace = self.trace.lock().unwrap();
        trace.iter().any(|it| (it.process, it.what, it.fault) == (process, "commit", None))
    }

    /// The first violation is the one that counts.
    pub(super) fn require(&self, holds: Result<(), String>) {
        if let Err(why) = holds {
            self.note(0, "VIOLATION", why.clone());
            self.violation.lock().unwrap().get_or_insert(format!("at {} ms, {why}", self.now()));
        }
    }

    /// Runs after every write that others can see.
    pub(super) fn check(&self, store: Store) {
        match (store, &self.lake) {
            (Store::Lake, Some(lake)) => {
                self.require(invariants::lake_is_whole(lake, story::whole()));
                self.require(invariants::lake_is_indexed(lake));
                self.require(invariants::lake_was_asked(lake));
            }
            (Store::Lake, None) => {}
            (Store::Served, _) => {
                let seen = self.watcher.lock().unwrap().check(self.served.committed());
                if seen == Ok(invariants::Seen::LateContract) {
                    self.note_fault(0, "registry", Fault::LateContract);
                }
                self.require(seen.map(drop));
            }
        }
    }
}
