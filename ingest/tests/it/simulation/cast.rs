//! The commands that a seed runs, and the exporter that fills its bucket.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use ledgerproof_core::{LedgerRange, Network, RangeSet, Timestamp};
use ledgerproof_ingest::{
    Error, Follow, Ingest, Pipeline, PipelineOptions, Rebuild, Retention, bucket::Bucket,
    lake::LakeKeep, served::SettingsChange,
};
use ledgerproof_services::describe;
use tokio_util::sync::CancellationToken;

use super::{
    faults::{Fault, FaultyBucket, Process},
    plain,
    world::{STORM, World},
};
use crate::support::{
    layer::OldRelease,
    memory::{MemoryBucket, StoredObject, objects},
    story,
};

/// Sources that no change of settings turns off.
const ALWAYS_ON: [&str; 3] = ["sdex", "sep41", "soroswap"];

#[derive(Clone, Debug)]
pub(super) enum Command {
    Ingest(LedgerRange),
    Follow,
    /// Of one source, or of whatever is stale once a disabled source's rows are deleted.
    Rebuild(Option<&'static str>, LedgerRange),
    Prune(Retention),
}

#[derive(Clone, Copy, Debug)]
enum Setting {
    SecondFactory(bool),
    Lumens(bool),
    Oracle(bool),
}

/// A command, which is started again whenever it crashes or fails.
#[derive(Clone, Debug)]
pub(super) struct Actor {
    pub(super) command: Command,
    pub(super) is_old: bool,
    setting: Option<Setting>,
    pub(super) lake_keep: Option<LakeKeep>,
    starts_at: u64,
}

impl Actor {
    pub(super) fn plain(command: Command) -> Self {
        Self { command, is_old: false, setting: None, lake_keep: None, starts_at: 0 }
    }

    pub(super) fn draw(world: &World, is_first: bool) -> Self {
        let ends =
            [0, 1].map(|_| story::whole().first().0 + u32::try_from(world.below(12)).unwrap());
        let part = story::range(ends[0].min(ends[1]), ends[0].max(ends[1]));
        let range = if world.one_in(2) { story::whole() } else { part };
        let since = || (!world.one_in(3)).then(|| Timestamp::from_seconds(story::MIDNIGHT + 30));
        let command = match world.roll(0..if is_first { 7 } else { 11 }) {
            0..5 => Command::Ingest(range),
            5..7 => Command::Follow,
            7..9 => Command::Rebuild(Some(ALWAYS_ON[world.below(3)]), range),
            9 => Command::Rebuild(None, range),
            _ => Command::Prune(Retention { lake: since(), served: since() }),
        };
        let settings = [Setting::SecondFactory, Setting::Lumens, Setting::Oracle];
        let setting = settings.get(world.below(5)).map(|setting| setting(!world.one_in(3)));
        let starts_at = world.roll(0..if is_first { STORM / 8 } else { STORM * 2 / 3 });
        let is_old = world.one_in(if is_first { 3 } else { 8 });
        let lake_keep =
            [LakeKeep::Index, LakeKeep::Index, LakeKeep::All].get(world.below(9)).copied();
        Self { command, is_old, setting, lake_keep, starts_at }
    }

    /// Runs until the command is done, or `terminated` has stopped it. Returns the process that
    /// ended so, unless the stop came between a crash and a restart.
    pub(super) async fn act(
        self,
        world: Arc<World>,
        processes: Arc<AtomicUsize>,
        terminated: CancellationToken,
    ) -> Option<usize> {
        world.until(self.starts_at).await;
        while !terminated.is_cancelled() {
            let number = processes.fetch_add(1, Ordering::Relaxed) + 1;
            let crashed = CancellationToken::new();
            let process = Arc::new(Process { world: world.clone(), number, crashed });
            world.note(number, "starts", format!("{self:?}"));
            let pipeline = self.pipeline(&process);
            let stop = async {
                terminated.cancelled().await;
                pipeline.stop();
                std::future::pending().await
            };
            let ended = tokio::select! {
                biased;
                () = process.crashed.cancelled() => None,
                ended = Box::pin(self.run(&pipeline, &process)) => Some(ended),
                never = stop => never,
            };
            process.crashed.cancel();
            match ended {
                Some(Ok(())) => {
                    world.note(number, "ends", String::new());
                    return Some(number);
                }
                Some(Err(error)) if error.is_service_failure() => {
                    world.note(number, "fails", describe(&error));
                }
                Some(Err(error)) => {
                    world.require(Err(describe(&error)));
                    break;
                }
                None => {}
            }
            tokio::time::sleep(Duration::from_millis(world.roll(1..800))).await;
        }
        None
    }

    fn pipeline(&self, process: &Arc<Process>) -> Pipeline {
        let world = &process.world;
        let mut connections = world.connect().through(process.clone());
        if self.is_old {
            world.note_fault(process.number, "binary", Fault::OldRelease);
            connections = connections.through(Arc::new(OldRelease { flaw: OldRelease::wrong_key }));
        }
        if let Some(bug) = world.bug {
            connections = connections.through(bug.layer());
        }
        let mut options = plain::options(1 + world.below(3));
        options.window_ledgers = [2, 4, 4, 4, 6, 1_000][world.below(6)];
        // Short enough that some outages end the process, and others are waited out.
        options.retry.patience = Some(Duration::from_millis(500));
        options.retry.seed = Some(process.number as u64);
        if world.one_in(6) {
            options.window_bytes = 4_000;
        }
        connections.pipeline(options)
    }

    fn settings(&self) -> SettingsChange {
        match self.setting {
            None => SettingsChange::default(),
            Some(Setting::SecondFactory(on)) => {
                story::trust_second_factory(SettingsChange::default(), on)
            }
            Some(Setting::Lumens(on)) => story::watch_lumens(SettingsChange::default(), on),
            Some(Setting::Oracle(on)) => story::only(if on { &story::SOURCES } else { &ALWAYS_ON }),
        }
    }

    async fn run(&self, pipeline: &Pipeline, process: &Arc<Process>) -> Result<(), Error> {
        let world = &process.world;
        let reach = |bucket: &Arc<MemoryBucket>| -> Arc<dyn Bucket> {
            Arc::new(FaultyBucket { inner: bucket.clone(), process: process.clone() })
        };
        let ingest = |ledgers: RangeSet| {
            let mut ingest = Ingest::new(reach(&world.bucket), Network::generated(), ledgers);
            (ingest.archive, ingest.settings) =
                (world.archive.as_ref().map(reach), self.settings());
            ingest.lake_keep = self.lake_keep;
            ingest
        };
        match self.command {
            Command::Ingest(range) => {
                let report = pipeline.ingest(&ingest(range.into())).await?;
                if report.failed_sources.is_empty() && !report.stopped_early {
                    let reported = report.missing.union(&report.refused).union(&report.damaged);
                    world.require(
                        is_stored(world, &RangeSet::from(range).difference(&reported)).await,
                    );
                }
            }
            Command::Follow => {
                let first = story::whole().first();
                let newest = world.bucket.newest().await?;
                let history = LedgerRange::new(first, newest.unwrap_or(first));
                let mut follow = Follow::new(ingest(history.into_iter().collect()));
                follow.not_before = first;
                pipeline.follow(&follow).await?;
            }
            Command::Rebuild(source, range) => {
                let mut rebuild =
                    Rebuild::new(source.map(String::from).into_iter().collect(), range);
                rebuild.bucket = world.one_in(2).then(|| reach(&world.bucket));
                if source.is_none() {
                    let PipelineOptions { window_ledgers, limits, .. } = pipeline.options();
                    pipeline.served().delete_disabled("reflector", *window_ledgers, limits).await?;
                }
                pipeline.rebuild(&rebuild, &pipeline.plan_rebuild(&rebuild).await?).await?;
            }
            Command::Prune(retention) => {
                pipeline.pruner().prune(pipeline.pruner().floors(retention).await?).await?;
            }
        }
        Ok(())
    }
}

/// An ingest that has not reported a ledger must have put it in both stores.
async fn is_stored(world: &World, ledgers: &RangeSet) -> Result<(), String> {
    let pipeline = world.connect().pipeline(plain::options(1));
    let state = pipeline.served().state().await.unwrap();
    let mut lacking: RangeSet =
        ALWAYS_ON.iter().flat_map(|it| Vec::from(ledgers.difference(&state.covered(it)))).collect();
    if let Some(lake) = pipeline.lake() {
        lacking =
            lacking.union(&ledgers.difference(&lake.coverage(ledgers).await.unwrap().headers()));
    }
    if lacking.is_empty() { Ok(()) } else { Err(format!("an ingest silently left out {lacking}")) }
}

/// Puts the story in the bucket: some of it at once, the rest as the storm goes on, and what went
/// missing at its end. Where there is an archive, the oldest objects move there.
pub(super) async fn export(world: Arc<World>) {
    static BATCHINGS: LazyLock<[Vec<StoredObject>; 2]> =
        LazyLock::new(|| [1, 3].map(|per_batch| objects(&story::LEDGERS, per_batch)));
    let all = &BATCHINGS[usize::from(world.one_in(4))];
    let there_at_once = if world.one_in(2) { all.len() } else { world.below(all.len()) };
    let mut schedule = Vec::new();
    for (index, object) in all.iter().enumerate() {
        let due = (index + 1).saturating_sub(there_at_once) as u64 * STORM / (all.len() as u64 + 1);
        let (at, fault) = match world.roll(0..30) {
            0 => (STORM, Some(Fault::MissingObject)),
            1 | 2 => (world.roll(due..STORM), Some(Fault::LateObject)),
            _ => (due, None),
        };
        if let Some(fault) = fault {
            world.note_fault(0, "export", fault);
        }
        schedule.push((at, false, object));
        if world.archive.is_some() && index < all.len() / 2 {
            schedule.push((world.roll(at..STORM + 1), true, object));
        }
    }
    schedule.sort_by_key(|&(at, is_trimmed, _)| (at, is_trimmed));
    for (at, is_trimmed, object) in schedule {
        if at > world.now() {
            world.until(at).await;
        }
        if is_trimmed {
            world.bucket.remove(&object.0);
        } else {
            world.archive.iter().chain([&world.bucket]).for_each(|it| it.put(object.clone()));
        }
    }
}
