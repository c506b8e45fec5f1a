//! The production pipeline on simulated stores and time. `docs/simulation.md` describes it.

mod cast;
mod faults;
mod invariants;
mod plain;
mod planted;
mod run;
mod world;

use std::{
    collections::BTreeSet,
    env,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use self::{faults::Fault, planted::Bug, run::simulate};

const SEEDS: Range<u64> = 0..200;

/// `cargo xtask simulate` sets it to `FIRST..END`.
const SEEDS_VARIABLE: &str = "LEDGERPROOF_SIMULATION_SEEDS";

fn asked_seeds() -> Option<Range<u64>> {
    let text = env::var(SEEDS_VARIABLE).ok()?;
    let (first, end) = text.split_once("..").unwrap();
    Some(first.parse().unwrap()..end.parse().unwrap())
}

#[test]
fn every_seed_ends_in_the_digest_of_a_plain_run() {
    let seeds = asked_seeds().unwrap_or(SEEDS);
    let next = AtomicU64::new(seeds.start);
    let count = seeds.end - seeds.start;
    let work = || {
        let mut failures = Vec::new();
        let mut faults = Vec::new();
        let mut steps = 0;
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)) {
            if seed >= seeds.end {
                break;
            }
            let outcome = simulate(seed, None);
            if count == 1 {
                outcome.trace.iter().for_each(|step| println!("{step}"));
            }
            steps += outcome.trace.len();
            faults.extend(outcome.trace.iter().filter_map(|step| step.fault));
            failures.extend(outcome.violation.map(|why| format!("seed {seed}: {why}")));
        }
        (failures, faults, steps)
    };
    let mut failures = Vec::new();
    let mut faults = Vec::new();
    let mut steps = 0;
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        for thread in (0..cores).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            let found = thread.join().unwrap();
            failures.extend(found.0);
            faults.extend(found.1);
            steps += found.2;
        }
    });

    println!("{} of {count} seeds passed, in {steps} steps", count - failures.len() as u64);
    for kind in Fault::ALL {
        let times = faults.iter().filter(|fault| **fault == kind).count();
        println!("{times:>8} {kind:?}");
        assert!(times > 0 || count < SEEDS.end, "no seed met {kind:?}");
    }
    assert!(
        failures.is_empty(),
        "{}\nReplay one: cargo xtask simulate --seed N",
        failures.join("\n")
    );
}

#[test]
fn a_seed_replays_step_for_step_and_no_two_are_alike() {
    let trace =
        |seed| simulate(seed, None).trace.iter().map(ToString::to_string).collect::<Vec<_>>();
    let traces: Vec<_> = (0..12).map(trace).collect();
    for (seed, first_time) in (0..12).zip(&traces).collect::<Vec<_>>().into_iter().rev() {
        assert!(trace(seed) == *first_time, "seed {seed} went another way");
    }
    assert_eq!(BTreeSet::from_iter(&traces).len(), traces.len());
}

/// Stops at the first seed that catches the bug, unless seeds are asked for.
fn check_caught(bug: Bug, expected: &str) {
    let catches = |seed| Some((seed, simulate(seed, Some(bug)).violation?));
    let caught: Vec<_> = match asked_seeds() {
        Some(seeds) => seeds.filter_map(catches).collect(),
        None => SEEDS.filter_map(catches).take(1).collect(),
    };
    let (seed, why) = caught.first().unwrap_or_else(|| panic!("{bug:?} survives every seed"));
    println!("{bug:?} is caught by {} seeds, first by seed {seed}: {why}", caught.len());
    assert!(why.contains(expected), "{why}");
}

#[test]
fn planted_coverage_committed_before_its_rows_is_caught() {
    check_caught(Bug::CoverageBeforeRows, "coverage claims");
}

#[test]
fn planted_ledgers_row_written_first_is_caught() {
    check_caught(Bug::LedgersRowFirst, "counts rows that are absent");
}

#[test]
fn planted_commit_with_no_stamp_check_is_caught() {
    check_caught(Bug::NoStampCheck, "under an outdated stamp");
}
