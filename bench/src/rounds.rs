//! The order of work. Each round runs every contender once, so that drift touches all alike.

use std::{num::NonZeroU32, path::Path, time::Duration};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{
    alone::Bodies,
    archived,
    buckets::{DENSE_LEDGERS, Folder, REAL_LEDGERS, SPARSE_LEDGERS, first_ledgers},
    cpu::Contenders,
    export, history, live,
    process::{Cost, Run, sibling},
    rows::Row,
    s3::S3,
    samples::{Quantity, Samples, float},
    stores::Stores,
};

const SLOW_REQUEST: Duration = Duration::from_millis(100);

/// Runs of `decode` in a round. Each takes seconds.
const DECODES: usize = 2;

/// The gates that the target for `verify` was set for. A gate that is named may not be skipped.
const SEVEN_GATES: &str = "chain,census,parity,timestamps,recognition,wasm,reconcile";

/// The rows that need the dense ingest.
const NEED_INGEST: &[Row] = &[
    Row::Ingest,
    Row::IngestCpu,
    Row::IngestRate,
    Row::Sparse,
    Row::Rebuild,
    Row::Verify,
    Row::Balances,
    Row::SlowBucket,
    Row::Memory,
    Row::MemoryGrowth,
    Row::ServedSize,
];
const IN_Z: &[Row] =
    &[Row::DecodeCpu, Row::Ingest, Row::IngestIndex, Row::Verify, Row::Balances, Row::State];
const OF_HISTORY: &[Row] = &[Row::Status, Row::Coverage, Row::VerifyStart];

pub(crate) struct Bench<'a> {
    rows: &'a [Row],
    corpus: &'a Path,
    pubnet: Folder,
    scratch: TempDir,
}

impl<'a> Bench<'a> {
    pub(crate) fn new(corpus: &'a Path, rows: &'a [Row]) -> Result<Self> {
        let pubnet = Folder::in_corpus(corpus, "ledgers/pubnet")?;
        Ok(Self { rows, corpus, pubnet, scratch: TempDir::with_prefix("ledgerproof-bench-")? })
    }

    pub(crate) async fn run(&self, rounds: NonZeroU32) -> Result<Samples> {
        let mut samples = Samples::default();
        let mut bodies = None;
        let contenders = Contenders::new(&self.pubnet)?;
        let stores = Stores::start(self.scratch.path())?;
        for round in 1..=rounds.get() {
            eprintln!("round {round} of {rounds}");
            contenders.measure(&mut samples)?;
            self.decode(&mut samples).await?;
            if self.wants(export::ROWS) {
                export::measure(self.scratch.path(), &self.dense().await?, &mut samples).await?;
            }
            self.other_ingests(&stores, &mut samples).await?;
            if self.wants(&[Row::State]) {
                self.state_gate(&stores, &mut samples).await?;
            }
            if self.wants(NEED_INGEST) {
                self.fill_and_read(&stores, &mut samples).await?;
                self.load_alone(&stores, &mut bodies, &mut samples).await?;
                stores.reset().await?;
            }
        }
        samples.add(Quantity::BucketKb, contenders.stored_kb());
        self.run_once(&stores, &mut samples).await?;
        drop(stores);
        self.run_siblings(&mut samples).await?;
        Ok(samples)
    }

    /// The rows that are exact, or that take many samples in one run.
    async fn run_once(&self, stores: &Stores, samples: &mut Samples) -> Result<()> {
        for (row, quantity, keep) in
            [(Row::LakeSize, Quantity::LakeKb, "all"), (Row::IndexSize, Quantity::IndexKb, "index")]
        {
            if self.wants(&[row]) {
                let flags = format!("{} --lake-keep {keep}", first_ledgers(REAL_LEDGERS));
                self.ingest(stores, &self.pubnet, Duration::ZERO, &flags, samples).await?;
                samples.add(quantity, kb_each(stores.merged_lake_bytes().await?, REAL_LEDGERS));
            }
        }
        if self.wants(&[Row::Live]) {
            stores.reset().await?;
            let tip = self.scratch.path().join("tip");
            live::measure(stores, &self.load_test().await?, &tip, samples).await?;
        }
        if self.wants(OF_HISTORY) {
            history::measure(stores, &self.dense().await?, samples).await?;
        }
        if self.wants(&[Row::MemoryGrowth]) {
            let long = self.repeated("long", 10 * DENSE_LEDGERS).await?;
            let (ingest, _) = self.ingest(stores, &long, Duration::ZERO, "", samples).await?;
            samples.add(Quantity::LongIngestPeakMib, ingest.peak_mib);
        }
        Ok(())
    }

    async fn run_siblings(&self, samples: &mut Samples) -> Result<()> {
        for (row, name, quantity) in
            [(Row::Lookup, "index", Quantity::LookupMs), (Row::Lists, "api", Quantity::ListP95Ms)]
        {
            if self.wants(&[row]) {
                for case in sibling(name).await?["cases"].as_array().context("no cases")? {
                    samples.add(quantity, case["p95_ms"].as_f64().context("no figure")?);
                }
            }
        }
        Ok(())
    }

    fn wants(&self, any_of: &[Row]) -> bool {
        any_of.iter().any(|row| self.rows.contains(row))
    }

    async fn decode(&self, samples: &mut Samples) -> Result<()> {
        let scratch = self.scratch.path();
        for _ in 0..DECODES {
            if self.wants(IN_Z) {
                let chain = self.dense().await?;
                let objects = chain.objects()?.into_iter().map(|(_, key)| key);
                let zstd = objects.fold(Run::of("zstd", &chain.0).words("-t -q"), Run::arg);
                samples.add(Quantity::ZstdMs, per_dense_ledger(zstd.measure().await?.cpu_ms));
                let decode = Run::new(scratch, "decode --table ledgers")?.arg(&chain.0);
                samples
                    .add(Quantity::DecodeCpuMs, per_dense_ledger(decode.measure().await?.cpu_ms));
            }
            for (quantity, cores) in [(Quantity::OneCoreRate, "0"), (Quantity::TwoCoreRate, "0,1")]
            {
                if self.wants(&[Row::Decode]) {
                    let decode = Run::new(scratch, "decode --table trades")?;
                    let decode = decode.arg(self.dense().await?.0).on_cores(cores);
                    samples.add(quantity, decode.measure().await?.rate(DENSE_LEDGERS));
                }
            }
        }
        Ok(())
    }

    /// The dense ingest, and the commands that read what it wrote.
    async fn fill_and_read(&self, stores: &Stores, samples: &mut Samples) -> Result<()> {
        let chain = self.dense().await?;
        stores.reset().await?;
        let empty_bytes = stores.served_bytes().await?;
        let (ingest, servers) = self.ingest(stores, &chain, Duration::ZERO, "", samples).await?;
        samples.add(Quantity::IngestRate, ingest.rate(DENSE_LEDGERS));
        samples.add(Quantity::IngestCpuMs, per_dense_ledger(ingest.cpu_ms));
        samples.add(Quantity::IngestLakeCpuMs, per_dense_ledger(servers[0]));
        samples.add(Quantity::IngestServedCpuMs, per_dense_ledger(servers[1]));
        samples.add(Quantity::IngestAllCpuMs, all_cpu_ms(&ingest, servers));
        samples.add(Quantity::IngestPeakMib, ingest.peak_mib);
        let grown = stores.served_bytes().await?.saturating_sub(empty_bytes);
        samples.add(Quantity::ServedKb, kb_each(grown, DENSE_LEDGERS));
        if self.wants(&[Row::Rebuild]) {
            let rebuild = stores.run("rebuild --source aquarius --allow-unattested --write")?;
            samples.add(Quantity::RebuildRate, rebuild.measure().await?.rate(DENSE_LEDGERS));
        }
        if self.wants(&[Row::Verify, Row::Balances]) {
            let bucket = S3::serve(&chain, Duration::ZERO).await?;
            let verify = async |gates: &str| {
                let run = stores.run(&format!("verify --gate {gates}"))?;
                stores.measure(run.words(&bucket.words)).await
            };
            let (seven, servers) = verify(SEVEN_GATES).await?;
            let seven_ms = all_cpu_ms(&seven, servers);
            samples.add(Quantity::VerifyRate, seven.rate(DENSE_LEDGERS));
            samples.add(Quantity::VerifyAllCpuMs, seven_ms);
            if self.wants(&[Row::Balances]) {
                let (eight, servers) = verify(&format!("{SEVEN_GATES},balances")).await?;
                samples.add(Quantity::BalancesCpuMs, all_cpu_ms(&eight, servers) - seven_ms);
            }
        }
        Ok(())
    }

    async fn state_gate(&self, stores: &Stores, samples: &mut Samples) -> Result<()> {
        let chain = archived::chain(&self.dense().await?, self.scratch.path())?;
        self.ingest(stores, &chain, Duration::ZERO, "", samples).await?;
        let cpu_ms = async |gates: &str| {
            let words = format!("verify --gate {gates} --history-archive {}", archived::ARCHIVE);
            let (verify, [lake, served]) = stores.measure(stores.run(&words)?).await?;
            anyhow::Ok((verify.cpu_ms + lake + served) / f64::from(archived::LEDGERS))
        };
        samples.add(Quantity::StateCpuMs, cpu_ms("chain,state").await? - cpu_ms("chain").await?);
        Ok(())
    }

    /// The first time, the lake must hold the dense ingest's rows.
    async fn load_alone(
        &self,
        stores: &Stores,
        bodies: &mut Option<Bodies>,
        samples: &mut Samples,
    ) -> Result<()> {
        let lake = stores.clickhouse();
        if bodies.is_none() && self.wants(&[Row::IngestRate]) {
            *bodies = Some(Bodies::save(&lake, self.scratch.path()).await?);
        }
        if let Some(bodies) = bodies {
            stores.reset().await?;
            samples.add(Quantity::ClickhouseRate, bodies.load(&lake).await?);
        }
        Ok(())
    }

    async fn other_ingests(&self, stores: &Stores, samples: &mut Samples) -> Result<()> {
        if self.wants(&[Row::IngestIndex]) {
            let chain = self.dense().await?;
            let (ingest, servers) =
                self.ingest(stores, &chain, Duration::ZERO, "--lake-keep index", samples).await?;
            samples.add(Quantity::IndexRate, ingest.rate(DENSE_LEDGERS));
            samples.add(Quantity::IndexAllCpuMs, all_cpu_ms(&ingest, servers));
        }
        if self.wants(&[Row::SlowBucket]) {
            let chain = self.dense().await?;
            let (ingest, _) = self.ingest(stores, &chain, SLOW_REQUEST, "", samples).await?;
            samples.add(Quantity::SlowBucketRate, ingest.rate(DENSE_LEDGERS));
        }
        if self.wants(&[Row::Sparse]) {
            let sparse = self.sparse().await?;
            let (ingest, _) = self.ingest(stores, &sparse, Duration::ZERO, "", samples).await?;
            samples.add(Quantity::SparseRate, ingest.rate(SPARSE_LEDGERS));
        }
        Ok(())
    }

    async fn ingest(
        &self,
        stores: &Stores,
        chain: &Folder,
        delay: Duration,
        flags: &str,
        samples: &mut Samples,
    ) -> Result<(Cost, [f64; 2])> {
        stores.reset().await?;
        let bucket = S3::serve(chain, delay).await?;
        let cost = stores.measure(stores.run("ingest")?.words(&bucket.words).words(flags)).await?;
        samples.add(Quantity::AnyIngestPeakMib, cost.0.peak_mib);
        Ok(cost)
    }

    async fn dense(&self) -> Result<Folder> {
        self.repeated("dense", DENSE_LEDGERS).await
    }

    async fn repeated(&self, name: &str, ledgers: u32) -> Result<Folder> {
        let flags = format!("{} --ledgers {ledgers}", first_ledgers(REAL_LEDGERS));
        self.pubnet.repeated(self.scratch.path(), name, |run| run.words(&flags)).await
    }

    async fn sparse(&self) -> Result<Folder> {
        let flags = format!("--ledgers {SPARSE_LEDGERS} --ledgers-per-batch 64");
        let testnet = Folder::in_corpus(self.corpus, "ledgers/testnet-batched")?;
        testnet.repeated(self.scratch.path(), "sparse", |run| run.words(&flags)).await
    }

    async fn load_test(&self) -> Result<Folder> {
        let flags = format!("--ledgers {} --network", live::LEDGERS);
        let file = Folder::in_corpus(self.corpus, "load-test/load-test-ledgers-v27.xdr.zstd")?;
        file.repeated(self.scratch.path(), "live", |run| run.words(&flags).arg("Apply Load")).await
    }
}

pub(crate) fn per_dense_ledger(ms: f64) -> f64 {
    ms / f64::from(DENSE_LEDGERS)
}

fn all_cpu_ms(command: &Cost, [lake, served]: [f64; 2]) -> f64 {
    per_dense_ledger(command.cpu_ms + lake + served)
}

fn kb_each(bytes: u64, ledgers: u32) -> f64 {
    float(bytes) / 1e3 / f64::from(ledgers)
}
