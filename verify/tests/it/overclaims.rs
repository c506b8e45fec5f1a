//! Over random damage, pruning, ranges, gates and buckets, no verdict covers a ledger that was not
//! compared. Damage is the witness: a run that compared a damaged ledger must have failed it.

use std::env;

use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet};
use ledgerproof_ingest::Floors;
use ledgerproof_verify::{Standing, VerifyOptions, VerifyReport, stored_verdict, verify};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use crate::support::{FIRST, Folder, World, block_on, gate_named, range, small_chain};

const LEDGERS: u32 = 12;
const RUNS: usize = 6;

/// What is true of the stores, by this test's own account.
#[derive(Debug, Default)]
struct Truth {
    ingested: RangeSet,
    /// Whole, and above the floor.
    lake: RangeSet,
    /// Below the floor, where only a bucket can vouch for the lake.
    index_only: RangeSet,
    served: RangeSet,
}

fn some_range(dice: &mut ChaCha8Rng, margin: u32) -> LedgerRange {
    let [a, b] = [(); 2].map(|()| dice.random_range(FIRST - margin..FIRST + LEDGERS + margin));
    range(a.min(b), a.max(b))
}

async fn damaged_world(dice: &mut ChaCha8Rng) -> (World, Truth) {
    let has_lake = dice.random_bool(0.8);
    let folder = Folder::of(&small_chain(LEDGERS as usize)).await;
    let world = World::empty(folder, Network::generated(), has_lake);
    let mut truth = Truth::default();
    for _ in 0..3 {
        let ledgers = some_range(dice, 0);
        world.ingest(ledgers).await;
        truth.ingested.insert(ledgers);
    }
    let [lake, served] =
        [(); 2].map(|()| dice.random_bool(0.4).then(|| some_range(dice, 0).first()));
    world.pipeline().pruner().prune(Floors { lake, served }).await.unwrap();
    let kept = |floor: Option<LedgerSeq>| LedgerRange::starting_at(floor.unwrap_or(LedgerSeq(0)));
    truth.served = truth.ingested.within(kept(served));
    truth.lake = if has_lake { truth.ingested.within(kept(lake)) } else { RangeSet::new() };
    truth.index_only = truth.ingested.difference(&kept(lake).into());

    let stored: Vec<_> = truth.ingested.ledgers().collect();
    for _ in 0..dice.random_range(0..4) {
        let ledger = *stored.choose(dice).unwrap();
        if has_lake && dice.random_bool(0.4) {
            let damages = ["transactions UPDATE fee_charged = 1", "contract_events DELETE"];
            let damage = damages.choose(dice).unwrap();
            world.lake_sql(&format!("ALTER TABLE {damage} WHERE ledger = {ledger}")).await;
            truth.lake.remove(LedgerRange::single(ledger));
        } else {
            let damages = ["DELETE FROM protocol_events", "UPDATE protocol_events SET kind = 'x'"];
            let damage = damages.choose(dice).unwrap();
            world.served_sql(&format!("{damage} WHERE ledger = {ledger}")).await;
            truth.served.remove(LedgerRange::single(ledger));
        }
    }
    (world, truth)
}

fn some_options(dice: &mut ChaCha8Rng) -> VerifyOptions {
    let gates = [
        vec![],
        vec![],
        vec![gate_named("chain")],
        vec![gate_named("reconcile")],
        vec![gate_named("timestamps")],
    ];
    VerifyOptions {
        range: if dice.random_bool(0.5) { LedgerRange::ALL } else { some_range(dice, 1) },
        gates: gates.choose(dice).unwrap().clone(),
        incremental: dice.random_bool(0.2),
        ..VerifyOptions::default()
    }
}

/// The ledgers that an ok report says are right, as far as its gates go.
fn claimed(report: &VerifyReport, options: &VerifyOptions, truth: &Truth) -> RangeSet {
    let is_whole = options.range == LedgerRange::ALL;
    let asked = if is_whole { truth.ingested.clone() } else { options.range.into() };
    report.unchecked.iter().fold(asked, |claimed, it| claimed.difference(&it.ledgers))
}

/// Returns how many of its runs were ok, and how many were not.
async fn trial(seed: u64) -> [usize; 2] {
    let mut dice = ChaCha8Rng::seed_from_u64(seed);
    let (world, truth) = damaged_world(&mut dice).await;
    let in_bucket = some_range(&mut dice, 0);
    let chain = small_chain(LEDGERS as usize);
    let part =
        &chain[(in_bucket.first().0 - FIRST) as usize..=(in_bucket.last().0 - FIRST) as usize];
    let bucket = Folder::of(part).await;
    let mut ever_compared = truth.lake.clone();
    let mut failed = RangeSet::new();
    let mut outcomes = [0; 2];
    for _ in 0..RUNS {
        let options = some_options(&mut dice);
        let bucket = dice.random_bool(0.5).then(|| bucket.bucket.clone());
        let witnesses = truth.lake.union(&bucket.as_ref().map(|_| in_bucket).into_iter().collect());
        ever_compared.extend(witnesses.ranges());
        let report = verify(world.pipeline(), bucket, &options, &|_| ()).await.unwrap();
        let assert_within = |what: &str, claim: &RangeSet, truly: &RangeSet| {
            let beyond = claim.difference(truly);
            assert!(beyond.is_empty(), "seed {seed}: {what} covers {beyond}\n{truth:?}\n{report}");
        };
        outcomes[usize::from(!report.ok())] += 1;
        let runs = |gate| options.gates.is_empty() || options.gates.contains(&gate);
        if report.ok() {
            let claim = claimed(&report, &options, &truth);
            assert_within("ok", &claim, &truth.ingested.intersection(&witnesses));
            if runs(gate_named("reconcile")) {
                assert_within("ok, of served rows,", &claim, &truth.served);
            }
        }

        let verdict = stored_verdict(world.pipeline()).await.unwrap().unwrap();
        let verified =
            |name| verdict.standings().find(|it| it.name == name).map(Standing::verified_ledgers);
        let in_lake = truth.lake.union(&truth.index_only.intersection(&ever_compared));
        assert_within("the lake's standing", &verified("lake").unwrap_or_default(), &in_lake);
        let sound = truth.served.intersection(&ever_compared);
        assert_within("comet's standing", &verified("comet").unwrap(), &sound);
        failed.extend(report.findings().filter_map(|(_, finding)| finding.ledgers()));
        assert!(failed.is_empty() || !verdict.ok, "seed {seed}: green after {failed} failed");
    }
    outcomes
}

/// `LEDGERPROOF_VERDICT_SEEDS` sets how many deployments it tries.
#[test]
fn no_verdict_covers_a_ledger_that_was_not_compared() {
    let seeds = env::var("LEDGERPROOF_VERDICT_SEEDS").map_or(12, |count| count.parse().unwrap());
    block_on(async {
        let mut outcomes = [0; 2];
        for seed in 0..seeds {
            let [ok, failed] = Box::pin(trial(seed)).await;
            outcomes = [outcomes[0] + ok, outcomes[1] + failed];
        }
        println!("{} runs were ok and {} were not", outcomes[0], outcomes[1]);
        assert!(outcomes.iter().all(|count| *count > 0));
    });
}
