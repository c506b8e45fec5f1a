//! Measures the feed on one core, on generated lines of a streaming node.

mod lines;

use std::{
    fs::{self, File},
    hint::black_box,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    path::Path,
    process::Command,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use jiff::Timestamp;
use ledgerproof_hypercore::{
    IngestOptions, Mode, NodeFiles, Normaliser, Stream, Warehouse, WarehouseOptions,
};
use nix::sys::resource::{UsageWho, getrusage};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::json;

const PYTHON_LOOP: &str = "
import json, sys, time
with open(sys.argv[1]) as lines:
    start = time.perf_counter()
    for line in lines:
        json.loads(line)
print(time.perf_counter() - start)";
/// What ingest reads at a time.
const CHUNK_BYTES: u64 = 1 << 20;
const SOURCE_FILE: &str = "node_raw_book_diffs_streaming/hourly/20260101/10";
const LINES_OF_BLOCK: i64 = 1000;

#[derive(Parser)]
struct Arguments {
    /// Diff lines to normalise, of about 280 bytes each
    #[arg(long, default_value_t = 3_000_000)]
    diffs: u32,
    /// Status lines to ingest, of about 620 bytes each
    #[arg(long, default_value_t = 3_000_000)]
    statuses: u32,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

#[expect(clippy::cast_precision_loss, reason = "rates are approximate")]
fn main() -> Result<()> {
    let Arguments { diffs, statuses, json } = Arguments::parse();
    let folder = tempfile::tempdir()?;
    let diff_file = folder.path().join("diffs");
    generate(&diff_file, diffs, lines::diff)?;
    let rate = f64::from(diffs) / normalise(&diff_file, diffs)?;
    let python_rate = f64::from(diffs) / python(&diff_file)?;
    fs::remove_file(diff_file)?;

    let status_file = folder.path().join("statuses");
    generate(&status_file, statuses, lines::status)?;
    let megabytes = fs::metadata(&status_file)?.len() as f64 / 1e6;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let speed = megabytes / runtime.block_on(ingest(&status_file, statuses))?;
    let unit = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    let peak = getrusage(UsageWho::RUSAGE_SELF)?.max_rss() / unit;

    let ratio = rate / python_rate;
    let met = (rate >= 1e6 || ratio >= 3.0) && speed >= 60.0 && peak < 512;
    if json {
        let figures = json!({
            "diff_lines_per_second": rate, "python_lines_per_second": python_rate,
            "times_python": ratio, "status_megabytes": megabytes,
            "status_megabytes_per_second": speed, "peak_rss_mib": peak,
            "optimised": !cfg!(debug_assertions), "targets_met": met,
        });
        println!("{figures}");
    } else {
        println!(
            "diffs into Arrow       {rate:.0} lines/s, {ratio:.1} times Python's {python_rate:.0}"
        );
        println!("statuses into Parquet  {speed:.1} MB/s over {megabytes:.0} MB");
        println!("peak memory            {peak} MiB");
        println!("targets                {}", if met { "met" } else { "missed" });
    }
    Ok(())
}

/// Seconds to read a file into Arrow batches.
fn normalise(path: &Path, lines: u32) -> Result<f64> {
    let mut file = BufReader::new(File::open(path)?);
    let mut normaliser = Normaliser::new(Stream::RawBookDiffs, Mode::Streaming, SOURCE_FILE);
    let started = Instant::now();
    let mut chunk = Vec::new();
    let mut rows = 0;
    while file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        file.read_until(b'\n', &mut chunk)?;
        rows += black_box(normaliser.read(&chunk, 0)?).events.num_rows();
        chunk.clear();
    }
    ensure!(rows == lines as usize, "{rows} rows came of {lines} lines");
    Ok(started.elapsed().as_secs_f64())
}

fn python(path: &Path) -> Result<f64> {
    let output = Command::new("python3").args(["-c", PYTHON_LOOP]).arg(path).output();
    String::from_utf8(output.context("python3")?.stdout)?.trim().parse().context("python3 failed")
}

/// Seconds to hash, normalise, compress and commit a file.
async fn ingest(path: &Path, lines: u32) -> Result<f64> {
    let location = path.with_file_name("warehouse");
    let mut warehouse =
        Warehouse::create(&WarehouseOptions::new(location.to_string_lossy())).await?;
    let started = Instant::now();
    let added = warehouse.ingest(NodeFiles::find(path)?, &IngestOptions::default()).await?;
    ensure!(added.events == u64::from(lines), "{} rows came of {lines} lines", added.events);
    Ok(started.elapsed().as_secs_f64())
}

fn generate(
    path: &Path,
    lines: u32,
    event: fn(&mut ChaCha8Rng, i64, Timestamp) -> String,
) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for line in 0..i64::from(lines) {
        let block = line / LINES_OF_BLOCK;
        let time =
            Timestamp::new(1_767_261_600 + block / 15, i32::try_from(block % 15)? * 66_000_001)?;
        let local =
            time + jiff::SignedDuration::from_nanos(200_000_000 + line % LINES_OF_BLOCK * 9001);
        let event = event(&mut rng, 412_000_000_000 + line, time);
        out.write_all(lines::line(local, time, 1_000_000_000 + block, &event).as_bytes())?;
    }
    Ok(out.flush()?)
}
