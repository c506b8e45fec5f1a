//! One seed: a storm, then calm, then the comparison with a plain run.

use std::{sync::Arc, time::Duration};

use futures::future::{try_join, try_join_all};
use ledgerproof_core::{LedgerRange, RangeSet};
use ledgerproof_ingest::{Floors, Pipeline, lake::LakeKeep};
use tokio::task::{LocalSet, spawn_local};
use tokio_util::sync::CancellationToken;

use super::{
    cast::{Actor, Command, export},
    plain,
    planted::Bug,
    world::{STORM, Step, World},
};
use crate::support::story;

/// Simulated time in which everything must come to rest.
const PATIENCE: Duration = Duration::from_secs(90);

pub(super) struct Outcome {
    pub(super) trace: Vec<Step>,
    pub(super) violation: Option<String>,
}

pub(super) fn simulate(seed: u64, bug: Option<Bug>) -> Outcome {
    let (world, state, floors, digest) = LocalSet::new().block_on(&plain::runtime(), async {
        let world = Arc::new(World::new(seed, bug));
        let observer = world.connect().pipeline(plain::options(1));
        let rested = tokio::time::timeout(PATIENCE, play(&world, &observer)).await;
        world.require(rested.map_err(|_| "the stores never caught up".to_owned()));

        let state = observer.served().state().await.unwrap();
        let mut floors = Floors { lake: None, served: state.facts.floor };
        if let Some(lake) = observer.lake() {
            floors.lake = lake.facts().await.unwrap().floor;
        }
        (world, state, floors, observer.digest(LedgerRange::ALL).await.unwrap())
    });
    let mut violation = world.violation.lock().unwrap().take();
    if violation.is_none() {
        let expected = plain::digest(&state, world.lake.is_some(), floors);
        violation = (digest != expected).then(|| format!("{digest:?} should be {expected:?}"));
    }
    let trace = std::mem::take(&mut *world.trace.lock().unwrap());
    Outcome { trace, violation }
}

/// A follower of this release must catch up unaided, but for history that an upgrade leaves in the
/// bucket. For that, for the bodies of ledgers that were only indexed, or failing such a follower,
/// a last ingest is run.
async fn play(world: &Arc<World>, observer: &Pipeline) {
    let exporter = spawn_local(export(world.clone()));
    let processes = Arc::default();
    let caught_up = CancellationToken::new();
    let start = |actor: Actor, terminated: CancellationToken| {
        spawn_local(actor.act(world.clone(), Arc::clone(&processes), terminated))
    };
    let mut finite = Vec::new();
    let mut follower = None;
    let mut may_lack_bodies = false;
    for index in 0..2 + world.below(3) {
        let actor = Actor::draw(world, index == 0);
        may_lack_bodies |= actor.lake_keep == Some(LakeKeep::Index);
        let follows = matches!(actor.command, Command::Follow);
        if follows && !actor.is_old && follower.is_none() {
            follower = Some(start(actor, caught_up.clone()));
            continue;
        }
        let terminated = CancellationToken::new();
        finite.push(start(actor, terminated.clone()));
        if follows || world.one_in(8) {
            let (world, at) = (world.clone(), world.roll(STORM / 4..STORM));
            spawn_local(async move {
                world.until(at).await;
                terminated.cancel();
            });
        }
    }
    try_join(exporter, try_join_all(finite)).await.unwrap();
    world.until(STORM).await;

    if let Some(follower) = follower {
        // A hasty operator stops it as soon as the last ledger shows, whatever that made stale.
        let is_hasty = world.one_in(2);
        while !is_caught_up(observer, is_hasty).await {
            tokio::time::sleep(Duration::from_millis(if is_hasty { 20 } else { 1_000 })).await;
        }
        caught_up.cancel();
        // It owes nothing if it was down then, or had yet to reach the served tier.
        let has_committed = follower.await.unwrap().is_some_and(|it| world.has_committed(it));
        if (has_committed || !is_hasty)
            && !may_lack_bodies
            && left_to_the_operator(observer).await.is_empty()
        {
            return;
        }
    }
    let mut last = Actor::plain(Command::Ingest(story::whole()));
    last.lake_keep = Some(LakeKeep::All);
    start(last, CancellationToken::new()).await.unwrap();
}

/// An older release's ledgers that the lake does not keep. No follower reads those again.
async fn left_to_the_operator(observer: &Pipeline) -> RangeSet {
    let awaiting = observer.served().state().await.unwrap().awaiting_upgrade();
    match observer.lake() {
        Some(lake) => awaiting.intersection(&lake.facts().await.unwrap().index_only()),
        None => awaiting,
    }
}

async fn is_caught_up(observer: &Pipeline, may_be_stale: bool) -> bool {
    let whole = RangeSet::from(story::whole());
    let state = observer.served().state().await.unwrap();
    let deferred = left_to_the_operator(observer).await;
    let is_upgraded = state.sources.values().all(|source| source.version > 0);
    let is_served = state.enabled().all(|(name, _)| state.fresh(name).union(&deferred) == whole)
        || may_be_stale && state.covered_by_any() == whole;
    let mut is_in_lake = true;
    if let Some(lake) = observer.lake() {
        let coverage = lake.coverage(&whole).await.unwrap();
        is_in_lake = coverage.headers() == whole && coverage.stale.is_empty();
    }
    state.network().is_some() && is_upgraded && is_served && is_in_lake
}
