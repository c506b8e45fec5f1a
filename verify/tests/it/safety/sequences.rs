//! Random sequences of damage and commands on the real stores. `LEDGERPROOF_SAFETY_SEEDS=FIRST..END`
//! runs other seeds than the first few.

use std::{collections::BTreeSet, env, ops::Range};

use futures::{StreamExt, stream};
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network,
    lake::{LakeLedger, LakeTable},
    project::Watch,
    served::ServedTable,
};
use ledgerproof_fixtures::id;
use ledgerproof_ingest::{
    Digest, Floors, Ingest, Retention,
    served::{Enabled, SettingsChange},
};
use ledgerproof_verify::VerifyOptions;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use stellar_xdr::{Asset, LedgerCloseMeta};

use super::{fork, poorer, story, trusting};
use crate::support::{Folder, World, block_on, lake_rows, range};

const SEEDS: Range<u64> = 0..4;
/// A step costs several times as much with a lake, so only every fourth seed has one.
const STEPS_WITH_LAKE: usize = 5;
const STEPS_WITHOUT_LAKE: usize = 20;
const FIRST: u32 = 120;
const LEDGERS: u32 = 12;

/// `#` stands for a condition on `ledger`, and `@` for a source.
const SERVED_DAMAGE: &[&str] = &[
    "DELETE FROM trades WHERE #",
    "UPDATE trades SET sold_amount = sold_amount + 1 WHERE #",
    "DELETE FROM token_transfers WHERE #",
    "DELETE FROM oracle_updates WHERE #",
    "UPDATE oracle_updates SET published_at = published_at + interval '1 day' WHERE #",
    "DELETE FROM announcements WHERE #",
    "DELETE FROM announcements",
    "UPDATE announcements SET tokens = '[]'",
    "DELETE FROM contracts WHERE #",
    "DELETE FROM ledgers WHERE #",
    "UPDATE ledgers SET has_classic_events = false WHERE #",
    "DELETE FROM candles WHERE period = 'minute' AND source = '@'",
    "DELETE FROM coverage WHERE source = '@'",
    "UPDATE coverage SET stale = true WHERE source = '@'",
    "DELETE FROM changes",
    "DELETE FROM coverage",
    "DELETE FROM sources WHERE source IN ('@', 'holdings')",
    "UPDATE sources SET settings = '{}'",
    "UPDATE facts SET floor = 125",
];
const LAKE_DAMAGE: &[&str] = &[
    "ALTER TABLE ledgers DELETE WHERE #",
    "ALTER TABLE contract_events DELETE WHERE # AND position = 1",
    "ALTER TABLE contract_events UPDATE event_xdr = '' WHERE #",
    "ALTER TABLE operations UPDATE result_xdr = NULL WHERE #",
    "TRUNCATE TABLE requested_ranges",
];

/// A row, as its table and its cells.
type Rows = BTreeSet<(String, String)>;

/// The true chain, and the buckets that a user might name for it.
struct Setting {
    chain: Vec<LedgerCloseMeta>,
    lake_rows: Vec<LakeLedger>,
    served_rows: Rows,
    digest: Digest,
    /// The sound one first, and the poorer one second.
    buckets: Vec<(&'static str, Folder)>,
}

struct Trial<'a> {
    setting: &'a Setting,
    world: World,
    dice: ChaCha8Rng,
    /// Every step so far, for the message of a failure.
    story: String,
}

#[test]
fn no_sequence_of_commands_loses_a_true_row_that_none_was_asked_to_remove() {
    let seeds = env::var("LEDGERPROOF_SAFETY_SEEDS").map_or(SEEDS, |text| {
        let (first, end) = text.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    block_on(async {
        let setting = Setting::new().await;
        // Side by side, since a repair spends seconds waiting for a writer to fill a lake's holes.
        let setting = &setting;
        let trial = |seed| async move { Box::pin(Trial::new(setting, seed).await.run()).await };
        stream::iter(seeds).for_each_concurrent(4, trial).await;
    });
}

impl Setting {
    async fn new() -> Self {
        let chain = story::LEDGERS.clone();
        let buckets = vec![
            ("sound", Folder::of(&chain).await),
            ("poorer", Folder::of(&poorer(&chain)).await),
            ("unrelated", Folder::of(&fork(&chain, 0)).await),
            ("forked", Folder::of(&fork(&chain, LEDGERS as usize / 2)).await),
        ];
        let plain = World::of(&chain).await;
        let served_rows = served_rows(&plain).await;
        let digest = plain.digest().await;
        Self {
            lake_rows: chain.iter().map(lake_rows).collect(),
            chain,
            served_rows,
            digest,
            buckets,
        }
    }
}

async fn served_rows(world: &World) -> Rows {
    let tables = ServedTable::ALL.iter().map(|table| table.name());
    let tables = tables.chain(["ledgers", "candles", "latest_prices"]);
    let selects: Vec<_> =
        tables.map(|table| format!("SELECT '{table}'::text, it::text FROM {table} it")).collect();
    let rows = world.served_sql(&selects.join(" UNION ALL ")).await;
    rows.iter().map(|row| [0, 1].map(|it| row[it].as_str().unwrap().to_owned()).into()).collect()
}

impl<'a> Trial<'a> {
    async fn new(setting: &'a Setting, seed: u64) -> Self {
        let dice = ChaCha8Rng::seed_from_u64(seed);
        let has_lake = seed.is_multiple_of(4);
        let world = World::empty(Folder::of(&setting.chain).await, Network::generated(), has_lake);
        Self { setting, world, dice, story: format!("seed {seed}, lake: {has_lake}") }
    }

    async fn run(mut self) {
        // The stores' history is the true one only if it is the first that they see.
        let first = usize::from(self.dice.random_bool(0.2));
        let start = range(
            FIRST + self.dice.random_range(0..4_u32).saturating_sub(2),
            FIRST + self.dice.random_range(5..LEDGERS),
        );
        self.ingest(first, start).await;
        let has_lake = self.world.pipeline().lake().is_some();
        for _ in 0..if has_lake { STEPS_WITH_LAKE } else { STEPS_WITHOUT_LAKE } {
            match self.dice.random_range(0..12) {
                0..6 => self.damage().await,
                6 => self.prune().await,
                _ => {}
            }
            self.command().await;
        }
        self.recover().await;
    }

    fn note(&mut self, step: &str) {
        self.story = format!("{}\n{}", self.story, step.trim_end());
    }

    fn some_ledgers(&mut self) -> LedgerRange {
        let [one, other] = [0, 1].map(|_| FIRST + self.dice.random_range(0..LEDGERS));
        let all = story::whole();
        if self.dice.random_bool(0.4) { all } else { range(one.min(other), one.max(other)) }
    }

    fn some_source(&mut self) -> &'static str {
        // This one's rows depend on other rows.
        if self.dice.random_bool(0.4) {
            "soroswap"
        } else {
            story::SOURCES.choose(&mut self.dice).unwrap()
        }
    }

    async fn damage(&mut self) {
        let in_lake = self.world.pipeline().lake().is_some() && self.dice.random_bool(0.6);
        let ledgers = self.some_ledgers();
        let source = self.some_source();
        let sql = if in_lake { LAKE_DAMAGE } else { SERVED_DAMAGE }.choose(&mut self.dice).unwrap();
        let condition = format!("ledger BETWEEN {} AND {}", ledgers.first(), ledgers.last());
        let sql = sql.replace('#', &condition).replace('@', source);
        self.note(&sql);
        if in_lake {
            self.world.lake_sql(&sql).await
        } else {
            self.world.served_sql(&sql).await
        };
    }

    async fn prune(&mut self) {
        let mut floor =
            || self.dice.random_bool(0.6).then(|| LedgerSeq(FIRST + self.dice.random_range(1..5)));
        let floors = Floors { lake: floor(), served: floor() };
        self.note(&format!("prune {floors:?}"));
        self.world.pipeline().pruner().prune(floors).await.unwrap();
    }

    /// Runs one command that was not asked to remove anything. It may fail.
    async fn command(&mut self) {
        let before = self.true_rows().await;
        let bucket = *[0, 0, 1, 1, 2, 3].choose(&mut self.dice).unwrap();
        let ledgers = self.some_ledgers();
        let named = self.dice.random_bool(0.75).then_some(&self.setting.buckets[bucket]);
        let (name, folder) = named.map(|(name, folder)| (*name, folder)).unzip();
        match self.dice.random_range(0..5) {
            0 => self.ingest(bucket, ledgers).await,
            1 | 2 => {
                let sources = [self.some_source()];
                let sources = if self.dice.random_bool(0.7) { &sources[..] } else { &[] };
                let report = self.world.try_rebuild(folder, sources, ledgers).await;
                self.note(&format!(
                    "rebuild {name:?} {sources:?} {ledgers}: {:?}",
                    report.map(|it| it.withheld)
                ));
            }
            _ => {
                let any = self.setting.chain.choose(&mut self.dice);
                let trusted = if self.dice.random_bool(0.25) { any } else { None };
                let range = if self.dice.random_bool(0.5) { ledgers } else { LedgerRange::ALL };
                let options = VerifyOptions { range, ..trusted.map(trusting).unwrap_or_default() };
                let repair = self.world.try_repair(folder, &options).await;
                let outcome =
                    repair.map_or_else(|error| error.to_string(), |it| it.plan.to_string());
                let trusted = options.trusted.first().map(|it| it.ledger);
                self.note(&format!("repair {name:?} {range}, trusting {trusted:?}:\n{outcome}"));
            }
        }
        let after = self.true_rows().await;
        let lost: Vec<_> = before.difference(&after).collect();
        assert!(lost.is_empty(), "{}\nlost {} rows, such as {:?}", self.story, lost.len(), lost[0]);
    }

    async fn ingest(&mut self, bucket: usize, ledgers: LedgerRange) {
        let network = Network::generated();
        let lumens = Watch::Assets([id::asset_contract(&network, &Asset::Native)].into());
        let watch =
            [Watch::None, lumens, Watch::All, Watch::All].choose(&mut self.dice).unwrap().clone();
        let named = [self.some_source(), self.some_source(), "sep41"].map(String::from);
        let enabled =
            if self.dice.random_bool(0.6) { Enabled::All } else { Enabled::Named(named.into()) };
        let disabled = self.dice.random_bool(0.15).then(|| self.some_source().to_owned());
        let (name, folder) = &self.setting.buckets[bucket];
        let step = format!("ingest {name} {ledgers}, {watch:?}, {enabled:?}, without {disabled:?}");
        let mut ingest = Ingest::new(folder.bucket.clone(), network, ledgers.into());
        ingest.settings = SettingsChange::default().watch(watch).enable(enabled).disable(disabled);
        let report = self.world.as_a_new_process().ingest(&ingest).await;
        self.note(&format!("{step}: {:?}", report.map(|it| it.withheld)));
    }

    /// The stored rows that the true chain gives too.
    async fn true_rows(&self) -> Rows {
        let mut rows = &served_rows(&self.world).await & &self.setting.served_rows;
        let Some(lake) = self.world.pipeline().lake() else { return rows };
        for stored in lake.read_unchecked(LedgerRange::ALL).await.unwrap().ledgers {
            let ledger = stored.sequence();
            let real = &self.setting.lake_rows[(ledger.0 - FIRST) as usize];
            if stored.head.hash != real.head.hash {
                continue;
            }
            let tables = [
                (LakeTable::Transactions, places_in(&real.transactions, &stored.transactions)),
                (LakeTable::Operations, places_in(&real.operations, &stored.operations)),
                (LakeTable::ContractEvents, places_in(&real.events, &stored.events)),
                (LakeTable::EntryChanges, places_in(&real.changes, &stored.changes)),
            ];
            for (table, places) in tables {
                rows.extend(
                    places.iter().map(|it| (format!("lake {table}"), format!("{ledger} {it}"))),
                );
            }
        }
        rows
    }

    /// Whatever happened, the sound bucket and a trusted hash bring everything back.
    async fn recover(&mut self) {
        let world = &self.world;
        let sound = &self.setting.buckets[0].1;
        let all = story::whole();
        let mut ingest = Ingest::new(sound.bucket.clone(), Network::generated(), all.into());
        ingest.settings = SettingsChange::default().watch(Watch::All).enable(Enabled::All);
        let trusted = trusting(self.setting.chain.last().unwrap());
        let first = world.try_repair(Some(sound), &trusted).await;
        let story = format!("{}\n{}", self.story, first.expect(&self.story));
        world.pipeline().lower_floors(&ingest, Retention::default()).await.expect(&story);
        world.as_a_new_process().ingest(&ingest).await.expect(&story);
        let last = world.try_repair(Some(sound), &trusted).await.expect(&story);
        assert!(last.ok(), "{story}\n{last}");
        let digest = world.digest().await;
        assert_eq!(digest.served, self.setting.digest.served, "{story}\n{last}");
        assert!(digest.lake.is_none() || digest.lake == self.setting.digest.lake, "{story}");
    }
}

/// The positions of those of the real rows that are stored.
fn places_in<R: PartialEq>(real: &[R], stored: &[R]) -> Vec<usize> {
    real.iter()
        .enumerate()
        .filter(|(_, row)| stored.contains(row))
        .map(|(place, _)| place)
        .collect()
}
