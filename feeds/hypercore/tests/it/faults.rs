//! A seeded node that restarts, tears lines and has a twin, over a catalog that gets lost and
//! tables whose old versions expire.

use std::{env, fs};

use ledgerproof_hypercore::Table;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    support::{Site, written},
    versions::{AGE, COUNT, TABLES, assert_every_version_is_whole, set, snapshots, tag},
};

const BLOCKS: i64 = 24;

/// A fault after which the tables cannot be right.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    None,
    Hole,
    BrokenLine,
    DifferentCopy,
}

/// A block's number, and the numbers of the events that one line has of it.
type Line = (i64, Vec<i64>);

fn lines_of(chain: &[Line], mode: &str) -> Vec<Line> {
    if mode == "by_block" {
        return chain.to_vec();
    }
    chain.iter().flat_map(|(block, events)| events.iter().map(|it| (*block, vec![*it]))).collect()
}

fn hour(mode: &str, hour: u32) -> String {
    format!("node_raw_book_diffs_{mode}/hourly/20260101/{hour}")
}

struct Scene {
    random: ChaCha8Rng,
    site: Site,
    chain: Vec<Line>,
    /// The node's clock, which moves only at a restart.
    second: u32,
    backup: Option<Vec<u8>>,
}

impl Scene {
    fn mode(&mut self) -> &'static str {
        ["streaming", "by_block"][self.random.random_range(0..2)]
    }

    /// Another node's output of some whole blocks, which may be ahead of the first's.
    async fn twin(&mut self) {
        let first = self.random.random_range(0..self.chain.len() - 6);
        let mode = self.mode();
        self.second += 7;
        let lines = lines_of(&self.chain[first..first + 6], mode).into_iter();
        let text: String =
            lines.map(|(block, events)| written(self.second, block, events)).collect();
        self.site.ingest_from(Site::with(&hour(mode, 0), text).files()).await;
    }

    /// Loses the catalog, or takes it back to an earlier copy.
    fn harm_catalog(&mut self) {
        let path = self.site.inside("catalog.db");
        match self.backup.take() {
            Some(backup) => fs::write(path, backup).unwrap(),
            None if self.random.random() => _ = fs::remove_file(path),
            None => self.backup = fs::read(path).ok(),
        }
    }

    /// From now on each ingest expires all but the last few snapshots, and the tagged ones.
    async fn expire(&mut self) {
        self.site.ingest().await;
        set(&self.site, AGE, "0");
        set(&self.site, COUNT, &self.random.random_range(1..4).to_string());
        for table in TABLES {
            for snapshot in snapshots(&self.site, table) {
                if self.random.random_ratio(1, 4) {
                    tag(&self.site, table, &snapshot);
                }
            }
        }
    }

    async fn run(&mut self, damage: Damage) {
        let mode = self.mode();
        let lines = lines_of(&self.chain, mode);
        let damaged = self.random.random_range(1..lines.len());
        let mut next = 0;
        let mut name = hour(mode, 0);
        let mut hours = 0;
        while let Some((block, events)) = lines.get(next).cloned() {
            let text = written(self.second, block, events);
            let fault = if next == 0 { None } else { Some(self.random.random_range(0..40)) };
            match fault {
                Some(kind @ 0..4) => {
                    if kind < 2 {
                        self.site.append(&name, &text[..self.random.random_range(1..text.len())]);
                    }
                    if self.random.random() {
                        self.site.ingest().await;
                    }
                    next -= self.random.random_range(1..=next.min(5));
                    self.second += 30;
                    continue;
                }
                Some(4 | 5) if hours < 23 => {
                    hours += 1;
                    name = hour(mode, hours);
                }
                Some(6) => self.twin().await,
                Some(7..10) => self.harm_catalog(),
                Some(10..14) => drop(self.site.ingest().await),
                Some(14 | 15) => self.expire().await,
                _ => {}
            }
            let is_broken = damage == Damage::BrokenLine && next == damaged;
            self.site
                .append(&name, if is_broken { text.replace("events", "evicts") } else { text });
            next += 1;
        }
        if damage == Damage::DifferentCopy {
            self.site.append(&name, written(self.second + 30, self.chain[0].0, [9]));
        }
    }
}

/// Returns whether any snapshot expired.
async fn check(seed: u64) -> bool {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let lossy = [Damage::Hole, Damage::BrokenLine, Damage::DifferentCopy];
    let damage =
        lossy.into_iter().zip(0..).find(|(_, at)| *at == seed % 8).map_or(Damage::None, |it| it.0);
    let chain = (1..=BLOCKS).map(|block| {
        let number =
            if damage == Damage::Hole && block > BLOCKS / 2 { block + 50_000 } else { block };
        (number, (0..random.random_range(i64::from(block == 1)..4)).collect())
    });
    let chain: Vec<Line> = chain.collect();
    let mut scene = Scene { random, site: Site::new(), chain, second: 0, backup: None };
    scene.run(damage).await;

    let Scene { site, chain, .. } = scene;
    let losses = site.ingest().await.losses;
    let report = site.verify(&site.files()).await;
    let is_whole = damage == Damage::None;
    assert_eq!((losses.is_empty(), report.ok()), (is_whole, is_whole), "{damage:?}: {report}");
    let oids: Vec<_> = chain
        .iter()
        .flat_map(|(block, events)| events.iter().map(move |it| block * 10 + it))
        .collect();
    if damage == Damage::BrokenLine {
        let stored = site.stored(Table::RawBookDiffs, ["oid", "block_number"]).await;
        assert!(stored.windows(2).all(|pair| pair[0] != pair[1]), "{stored:?}");
    } else {
        site.assert_holds(&oids).await;
    }
    assert_every_version_is_whole(&site);
    site.metadata(Table::BlockInfo)["last-sequence-number"]
        != snapshots(&site, Table::BlockInfo).len()
}

/// `HYPERCORE_SEEDS` tries more histories.
#[tokio::test]
async fn the_tables_end_with_the_chains_exact_events_or_a_failing_verdict() {
    let mut has_expired = false;
    for seed in 0..env::var("HYPERCORE_SEEDS").map_or(12, |seeds| seeds.parse().unwrap()) {
        eprintln!("seed {seed}");
        has_expired |= Box::pin(check(seed)).await;
    }
    assert!(has_expired, "no history drew an expiry");
}
