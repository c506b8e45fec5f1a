//! Processes and servers that die without warning.
//!
//! `TEST_KILLS=50` makes the run long.

use std::{env, thread, time::Duration};

use ledgerproof_containers::testing::eventually;
use ledgerproof_containers::{Service, Stack};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Indexer, Process};

const LEDGERS_PER_KILL: u32 = 30;

fn ingest(chain: &str) -> [&str; 6] {
    ["ingest", chain, "--watch", "native", "--window", "8"]
}

fn undisturbed_digest(chain: &str) -> String {
    let plain = Indexer::new();
    plain.ok(&["ingest", chain, "--watch", "native"]);
    plain.digest()
}

/// Returns once the process is about to write.
fn start(indexer: &Indexer, chain: &str) -> Process {
    let mut process = indexer.spawn(&ingest(chain));
    process.wait_for_log("to read from");
    process
}

#[test]
fn kills_of_the_indexer_and_of_each_store_end_in_the_undisturbed_digest() {
    let kills: u32 = env::var("TEST_KILLS").map_or(6, |kills| kills.parse().unwrap());
    let indexer = Indexer::unconfigured();
    let chain = indexer.generate(kills * LEDGERS_PER_KILL);
    let stack = Stack::at(&indexer.dir().join(".ledgerproof"));
    let mut dice = ChaCha8Rng::seed_from_u64(1);
    let mut hits = 0;
    for kill in 0..kills {
        let mut process = start(&indexer, &chain);
        thread::sleep(Duration::from_millis(dice.random_range(0..600)));
        match kill % 6 {
            2 => stack.kill(Service::Lake).unwrap(),
            4 => stack.kill(Service::Served).unwrap(),
            _ => {}
        }
        hits += u32::from(process.is_running());
        drop(process);
    }
    eprintln!("{hits} of {kills} kills met a running indexer");
    assert!(hits > 0);
    indexer.ok(&ingest(&chain));
    assert_eq!(indexer.digest(), undisturbed_digest(&chain));
    indexer.ok(&["verify", &chain]);
    stack.down().unwrap();
}

#[test]
fn three_processes_share_a_range_and_take_over_from_one_that_is_killed() {
    let indexer = Indexer::new();
    let chain = indexer.generate(240);
    let mut processes = [(); 3].map(|()| indexer.spawn(&ingest(&chain)));
    for process in &mut processes {
        process.wait_for_log("to read from");
    }
    let [first, second, victim] = processes;
    eventually("some ledgers are written", || {
        (indexer.sql("served", "SELECT count(*) FROM ledgers")[0]["count"].as_u64() > Some(16))
            .then_some(())
    });
    drop(victim);
    for survivor in [first, second] {
        let summary = survivor.wait().exits(0).stdout;
        assert!(!summary.starts_with("240 ledgers ingested"), "the work was not shared");
    }
    assert_eq!(indexer.digest(), undisturbed_digest(&chain));
    indexer.ok(&["verify", &chain]);
}
