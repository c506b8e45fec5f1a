//! A day of `ingest --follow`, without the waits: how large metadata gets, and how long commits take.

mod lines;

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Result, ensure};
use clap::Parser;
use jiff::{SignedDuration, Timestamp};
use ledgerproof_hypercore::{IngestOptions, NodeFiles, Warehouse, WarehouseOptions};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use walkdir::WalkDir;

type Event = fn(&mut ChaCha8Rng, i64, Timestamp) -> String;

/// Each stream, and the lines a second that a mainnet node writes to it.
const STREAMS: [(&str, Event, i64); 3] = [
    ("order_statuses", lines::status, 23_500),
    ("raw_book_diffs", lines::diff, 15_600),
    ("fills", fill, 200),
];
const BLOCKS_A_SECOND: i64 = 15;
const DEFAULT_INTERVAL: i64 = 10;
/// How long the tables keep a version by default.
const RETENTION_SECONDS: i64 = 7200;
const START: Timestamp = Timestamp::constant(1_767_225_600, 0);

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 24)]
    hours: i64,
    /// Seconds of the node's output between commits
    #[arg(long, default_value_t = DEFAULT_INTERVAL, value_parser = clap::value_parser!(i64).range(1..=3600))]
    interval: i64,
}

/// A node's folder, and the warehouse that follows it.
struct Site {
    folder: tempfile::TempDir,
    warehouse: Warehouse,
    rng: ChaCha8Rng,
}

#[expect(clippy::cast_precision_loss, reason = "the figures are approximate")]
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { hours, interval } = Arguments::parse();
    let mut real = Site::new(interval).await?;
    real.write(0, DEFAULT_INTERVAL, |rate| rate * DEFAULT_INTERVAL)?;
    real.ingest().await?;
    let data = real.megabytes("data") * (86_400 / DEFAULT_INTERVAL) as f64;
    println!("data at a real node's rate, from ten seconds of it: {data:.0} MB a day");

    // Metadata follows the number of commits and not their size, so these have few lines.
    let mut site = Site::new(interval).await?;
    let rounds = 3600 / interval;
    let mut peak = 0.0_f64;
    println!("hour  metadata MB  CPU ms a commit  wall ms a commit");
    for hour in 0..hours {
        let started = Instant::now();
        let cpu_before = cpu_millis()?;
        for round in 0..rounds {
            site.write(hour * 3600 + round * interval, interval, |_| 4)?;
            site.ingest().await?;
            // Between cleanups, files pile up.
            if round % 10 == 0 {
                peak = peak.max(site.megabytes("metadata"));
            }
        }
        let commits = (rounds * 3) as f64;
        let cpu = (cpu_millis()? - cpu_before) as f64 / commits;
        let wall = started.elapsed().as_secs_f64() * 1e3 / commits;
        println!("{hour:4}  {:11.1}  {cpu:15.1}  {wall:16.1}", site.megabytes("metadata"));
    }
    println!("metadata peaks at {peak:.0} MB, {:.1}% of a day's data", peak / data * 100.0);
    Ok(())
}

fn cpu_millis() -> Result<i64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_milliseconds())
}

impl Site {
    async fn new(interval: i64) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let options = WarehouseOptions::new(folder.path().join("warehouse").to_string_lossy());
        Warehouse::create(&options).await?;
        let tables = folder.path().join("warehouse/hypercore");
        for (stream, ..) in STREAMS {
            retain_by_count(&tables.join(stream), RETENTION_SECONDS / interval)?;
        }
        retain_by_count(&tables.join("block_info"), 3 * RETENTION_SECONDS / interval)?;
        let warehouse = Warehouse::create(&options).await?;
        Ok(Self { folder, warehouse, rng: ChaCha8Rng::seed_from_u64(1) })
    }

    fn node(&self) -> PathBuf {
        self.folder.path().join("node")
    }

    /// Spreads `count(rate)` lines of each stream over the `seconds` from `second` on.
    fn write(&mut self, second: i64, seconds: i64, count: impl Fn(i64) -> i64) -> Result<()> {
        let hour = (START + SignedDuration::from_secs(second)).strftime("%Y%m%d/%-H").to_string();
        for (stream, event, rate) in STREAMS {
            let path = self.node().join(format!("node_{stream}_streaming/hourly/{hour}"));
            path.parent().map(fs::create_dir_all).transpose()?;
            let mut file = BufWriter::new(File::options().create(true).append(true).open(path)?);
            for line in 0..count(rate) {
                let block =
                    second * BLOCKS_A_SECOND + line * seconds * BLOCKS_A_SECOND / count(rate);
                let time =
                    START + SignedDuration::from_nanos(block * 1_000_000_000 / BLOCKS_A_SECOND);
                let local = time + SignedDuration::from_nanos(200_000_000 + line % 1000 * 9001);
                let event = event(&mut self.rng, 412_000_000_000 + second * rate + line, time);
                file.write_all(lines::line(local, time, 1_000_000_000 + block, &event).as_bytes())?;
            }
            file.flush()?;
        }
        Ok(())
    }

    async fn ingest(&mut self) -> Result<()> {
        let files = NodeFiles::find(&self.node())?;
        let added = self.warehouse.ingest(files, &IngestOptions::default()).await?;
        ensure!(added.events > 0 && added.losses.is_empty(), "{added:?}");
        Ok(())
    }

    /// Of every table's folder of that name.
    #[expect(clippy::cast_precision_loss, reason = "the figures are approximate")]
    fn megabytes(&self, folder: &str) -> f64 {
        let entries = WalkDir::new(self.folder.path().join("warehouse")).into_iter().flatten();
        let files = entries
            .filter(|it| it.file_type().is_file() && it.path().iter().any(|it| it == folder));
        files.filter_map(|it| it.metadata().ok()).map(|it| it.len()).sum::<u64>() as f64 / 1e6
    }
}

/// No real time passes here, so a new table is told to keep as many versions as its age would.
fn retain_by_count(table: &Path, commits: i64) -> Result<()> {
    let folder = table.join("metadata");
    let hint = fs::read_to_string(folder.join("version-hint.text"))?;
    let path = folder.join(format!("{hint}.metadata.json"));
    let mut metadata: Value = serde_json::from_slice(&fs::read(&path)?)?;
    // Compactions add snapshots of their own.
    let versions = (commits + commits / 8).to_string();
    let properties = &mut metadata["properties"];
    properties["history.expire.max-snapshot-age-ms"] = "0".into();
    properties["history.expire.min-snapshots-to-keep"] = versions.clone().into();
    properties["write.metadata.previous-versions-max"] = versions.into();
    Ok(fs::write(path, metadata.to_string())?)
}

fn fill(rng: &mut ChaCha8Rng, oid: i64, time: Timestamp) -> String {
    let (user, coin, side, px) = lines::actor(rng);
    let time = time.as_millisecond();
    format!(
        r#"["{user}",{{"coin":"{coin}","px":"{px}","sz":"1.5","side":"{side}","time":{time},"oid":{oid},"tid":{oid}}}]"#
    )
}
