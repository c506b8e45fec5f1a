//! The order of work. Each round runs every contender once, so that drift touches all alike.

use std::{num::NonZeroU32, path::Path, time::Duration};

use anyhow::Result;
use ledgerproof_verify::Gate;
use tempfile::TempDir;

use crate::{
    alone::Bodies,
    buckets::{DENSE_LEDGERS, Folder, REAL_LEDGERS, SPARSE_LEDGERS, first_ledgers},
    cpu::Contenders,
    live,
    process::{Cost, Run},
    rows::Row,
    s3::S3,
    samples::{Quantity, Samples, float},
    stores::Stores,
};

const SLOW_REQUEST: Duration = Duration::from_millis(100);

/// Runs of `decode` in a round. Each takes seconds.
const DECODES: usize = 2;

/// The rows that compare something with the dense ingest.
const NEED_INGEST: &[Row] = &[
    Row::IngestCpu,
    Row::IngestRate,
    Row::Sparse,
    Row::Rebuild,
    Row::Verify,
    Row::SlowBucket,
    Row::Memory,
    Row::MemoryGrowth,
];

pub(crate) struct Bench<'a> {
    rows: &'a [Row],
    corpus: &'a Path,
    pubnet: Folder,
    scratch: TempDir,
}

impl<'a> Bench<'a> {
    pub(crate) fn new(corpus: &'a Path, rows: &'a [Row]) -> Result<Self> {
        let pubnet = Folder::in_corpus(corpus, "pubnet")?;
        Ok(Self { rows, corpus, pubnet, scratch: TempDir::with_prefix("ledgerproof-bench-")? })
    }

    pub(crate) async fn run(&self, rounds: NonZeroU32) -> Result<Samples> {
        let mut samples = Samples::default();
        let mut bodies = None;
        let contenders = Contenders::new(&self.pubnet)?;
        let needs_stores = self.wants(NEED_INGEST) || self.wants(&[Row::Live, Row::LakeSize]);
        let stores = needs_stores.then(|| Stores::start(self.scratch.path())).transpose()?;
        for round in 1..=rounds.get() {
            eprintln!("round {round} of {rounds}");
            contenders.measure(&mut samples)?;
            if self.wants(&[Row::Decode]) {
                self.decode(&mut samples).await?;
            }
            if let Some(stores) = &stores
                && self.wants(NEED_INGEST)
            {
                self.other_ingests(stores, &mut samples).await?;
                self.fill_and_read(stores, &mut samples).await?;
                self.load_alone(stores, &mut bodies, &mut samples).await?;
                stores.reset().await?;
            }
        }
        let Some(stores) = &stores else { return Ok(samples) };
        if self.wants(&[Row::LakeSize]) {
            let range = first_ledgers(REAL_LEDGERS);
            self.ingest(stores, &self.pubnet, Duration::ZERO, &range, &mut samples).await?;
            samples.add(Quantity::LakeKb, float(stores.merged_lake_bytes().await?) / 1e3);
            samples.add(Quantity::BucketKb, contenders.stored_kb());
        }
        if self.wants(&[Row::Live]) {
            stores.reset().await?;
            let tip = self.scratch.path().join("tip");
            live::measure(stores, &self.dense().await?, &tip, &mut samples).await?;
        }
        if self.wants(&[Row::MemoryGrowth]) {
            let long = self.repeated("long", 10 * DENSE_LEDGERS).await?;
            let ingest = self.ingest(stores, &long, Duration::ZERO, "", &mut samples).await?;
            samples.add(Quantity::LongIngestPeakMib, ingest.peak_mib);
        }
        Ok(samples)
    }

    fn wants(&self, any_of: &[Row]) -> bool {
        any_of.iter().any(|row| self.rows.contains(row))
    }

    async fn decode(&self, samples: &mut Samples) -> Result<()> {
        let chain = self.dense().await?;
        let contenders = [(Quantity::OneCoreRate, "0"), (Quantity::TwoCoreRate, "0,1")];
        for (quantity, cores) in contenders.repeat(DECODES) {
            let decode = Run::new(self.scratch.path(), "decode --table trades")?.path(&chain.0);
            samples.add(quantity, decode.on_cores(cores).measure().await?.rate(DENSE_LEDGERS));
        }
        Ok(())
    }

    /// The dense ingest, and the commands that read what it wrote.
    async fn fill_and_read(&self, stores: &Stores, samples: &mut Samples) -> Result<()> {
        let chain = self.dense().await?;
        let ingest = self.ingest(stores, &chain, Duration::ZERO, "", samples).await?;
        samples.add(Quantity::IngestRate, ingest.rate(DENSE_LEDGERS));
        samples.add(Quantity::IngestCpuMs, ingest.cpu_ms / f64::from(DENSE_LEDGERS));
        samples.add(Quantity::IngestPeakMib, ingest.peak_mib);
        if self.wants(&[Row::Rebuild]) {
            stores.await_merges().await?;
            let rebuild = stores.run("rebuild --source aquarius --allow-unattested --write")?;
            samples.add(Quantity::RebuildRate, rebuild.measure().await?.rate(DENSE_LEDGERS));
        }
        if self.wants(&[Row::Verify]) {
            stores.await_merges().await?;
            let bucket = S3::serve(&chain, Duration::ZERO).await?;
            // A gate that is named may not be skipped.
            let gates: Vec<_> = Gate::all().map(Gate::name).collect();
            let verify =
                stores.run(&format!("verify --gate {}", gates.join(",")))?.words(&bucket.words);
            samples.add(Quantity::VerifyRate, verify.measure().await?.rate(DENSE_LEDGERS));
        }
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
        let chain = self.dense().await?;
        if self.wants(&[Row::SlowBucket]) {
            let ingest = self.ingest(stores, &chain, SLOW_REQUEST, "", samples).await?;
            samples.add(Quantity::SlowBucketRate, ingest.rate(DENSE_LEDGERS));
        }
        if self.wants(&[Row::Sparse]) {
            let sparse = self.sparse().await?;
            let ingest = self.ingest(stores, &sparse, Duration::ZERO, "", samples).await?;
            samples.add(Quantity::SparseRate, ingest.rate(SPARSE_LEDGERS));
        }
        Ok(())
    }

    async fn ingest(
        &self,
        stores: &Stores,
        chain: &Folder,
        delay: Duration,
        range: &str,
        samples: &mut Samples,
    ) -> Result<Cost> {
        stores.reset().await?;
        let bucket = S3::serve(chain, delay).await?;
        let cost = stores.run("ingest")?.words(&bucket.words).words(range).measure().await?;
        samples.add(Quantity::AnyIngestPeakMib, cost.peak_mib);
        Ok(cost)
    }

    async fn dense(&self) -> Result<Folder> {
        self.repeated("dense", DENSE_LEDGERS).await
    }

    async fn repeated(&self, name: &str, ledgers: u32) -> Result<Folder> {
        let flags = format!("{} --ledgers {ledgers}", first_ledgers(REAL_LEDGERS));
        self.pubnet.repeated(self.scratch.path(), name, &flags).await
    }

    async fn sparse(&self) -> Result<Folder> {
        let flags = format!("--ledgers {SPARSE_LEDGERS} --ledgers-per-batch 64");
        let testnet = Folder::in_corpus(self.corpus, "testnet-batched")?;
        testnet.repeated(self.scratch.path(), "sparse", &flags).await
    }
}
