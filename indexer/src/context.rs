//! What every command starts from: the settings, and the stores and buckets that they lead to.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use ledgerproof_containers::{Endpoints, Service, Stack};
use ledgerproof_core::{LedgerRange, Limits, Network, consensus::Validators};
use ledgerproof_ingest::{
    Error, Pipeline, PipelineOptions, Stores, Workers,
    archive::{Archive, ArchiveError, ArchiveLocation, ArchiveOptions, read_validators},
    bucket::{self, Bucket, BucketOptions, Location},
    reader::{BucketReader, identify_network},
};
use ledgerproof_services::s3::S3Options;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    config::{Config, Flags},
    exit::usage,
};

const DEFAULT_HOME: &str = ".ledgerproof";
/// Within the home.
const ARCHIVE_CACHE: &str = "archive-cache";

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

pub(crate) struct Context {
    pub(crate) flags: Flags,
    pub(crate) config: Config,
    pub(crate) options: PipelineOptions,
}

impl Context {
    pub(crate) fn new(flags: Flags) -> Result<Self> {
        let config = Config::load(flags.config.as_deref())?;
        let flags = flags.or(&config);
        let mut options = PipelineOptions::default();
        let Limits { ledger_bytes, xdr_depth } = options.limits;
        options.limits = Limits {
            ledger_bytes: flags.max_ledger_bytes.unwrap_or(ledger_bytes),
            xdr_depth: flags.max_xdr_depth.unwrap_or(xdr_depth),
        };
        let limits = &options.limits;
        options.workers = flags
            .workers
            .map_or_else(|| Workers::per_core(limits), |count| Workers::new(count, limits));
        options.window_ledgers = flags.window.unwrap_or(options.window_ledgers);
        Ok(Self { flags, config, options })
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.options.limits
    }

    pub(crate) fn home(&self) -> &Path {
        self.flags.home.as_deref().unwrap_or(Path::new(DEFAULT_HOME))
    }

    /// Both stores, reached and migrated. The local servers stand in for any that is not named.
    pub(crate) async fn stores(&self) -> Result<Stores> {
        let stores = self.unchecked_stores().await?;
        stores.migrate().await?;
        if let Some(expected) = self.flags.network.clone()
            && let Some(actual) = stores.pipeline().network().await?.filter(|it| *it != expected)
        {
            return Err(
                Error::WrongNetwork { what: "the stored data".into(), actual, expected }.into()
            );
        }
        Ok(stores)
    }

    /// For a command that can do without: the stores and their network, if they hold anything. It
    /// starts no local server that has never run.
    pub(crate) async fn filled_stores(&self) -> Result<Option<(Stores, Network)>> {
        let names_lake = self.flags.lake.as_ref().is_some_and(|url| url != "none");
        if !names_lake && self.flags.served.is_none() && !Stack::at(self.home()).exists() {
            return Ok(None);
        }
        let stores = self.stores().await?;
        Ok(stores.pipeline().network().await?.map(|network| (stores, network)))
    }

    /// Both stores, which need not be up yet.
    pub(crate) async fn unchecked_stores(&self) -> Result<Stores> {
        let unnamed = [(&self.flags.lake, Service::Lake), (&self.flags.served, Service::Served)];
        let unnamed = unnamed.into_iter().filter(|(url, _)| url.is_none());
        let local = self.start(unnamed.map(|(_, service)| service).collect()).await?;
        let lake = self.flags.lake.clone().or(local.lake).filter(|url| url != "none");
        let served =
            self.flags.served.clone().or(local.served).ok_or_else(|| usage("no served tier"))?;
        Ok(Stores::new(lake.as_deref(), &served, self.options.clone())?)
    }

    /// The lake's URL, for a command that needs no other store.
    pub(crate) async fn lake_url(&self) -> Result<String> {
        let url = match &self.flags.lake {
            None => self.start(vec![Service::Lake]).await?.lake,
            named => named.clone(),
        };
        url.filter(|url| url != "none")
            .ok_or_else(|| usage("this needs ClickHouse, but --lake is none"))
    }

    /// The served tier's URL, for a command that needs no other store.
    pub(crate) async fn served_url(&self) -> Result<String> {
        let url = match &self.flags.served {
            None => self.start(vec![Service::Served]).await?.served,
            named => named.clone(),
        };
        url.ok_or_else(|| usage("no served tier"))
    }

    /// Starts those of the local servers that are not running, and says so.
    pub(crate) async fn start(&self, services: Vec<Service>) -> Result<Endpoints> {
        if services.is_empty() {
            return Ok(Endpoints::default());
        }
        let home = PathBuf::from(self.home());
        let endpoints =
            tokio::task::spawn_blocking(move || Stack::at(&home).up(&services)).await??;
        if !endpoints.started.is_empty() {
            let started: Vec<_> = endpoints.started.iter().map(ToString::to_string).collect();
            tracing::info!(
                "started {} on loopback, with data in {}; `ledgerproof stack down` stops them",
                started.join(" and "),
                self.home().display(),
            );
        }
        Ok(endpoints)
    }

    pub(crate) async fn bucket(&self, location: &Location) -> Result<Arc<dyn Bucket>> {
        Ok(bucket::open(location, &self.bucket_options()).await?)
    }

    pub(crate) fn bucket_options(&self) -> BucketOptions {
        let s3 = S3Options {
            endpoint: self.flags.s3_endpoint.clone(),
            region: self.flags.s3_region.clone(),
            anonymous: self.flags.anonymous.unwrap_or_default(),
            credentials: None,
        };
        BucketOptions { s3, limits: *self.limits(), ..BucketOptions::default() }
    }

    /// History archives, pooled and held to `--network`.
    pub(crate) async fn archive(&self, locations: &[ArchiveLocation]) -> Result<Archive> {
        let options = ArchiveOptions {
            bucket: self.bucket_options(),
            cache: Some(self.home().join(ARCHIVE_CACHE)),
            workers: self.options.workers.clone(),
        };
        let archive = Archive::open(locations, &options).await?;
        if let Some(network) = &self.flags.network {
            archive.require_network(network)?;
        }
        Ok(archive)
    }

    /// What `--validators` names, held to `--network`.
    pub(crate) fn validators(&self, list: &str) -> Result<Validators> {
        let validators = read_validators(list)?;
        match &self.flags.network {
            Some(network) => Ok(validators.on(network).map_err(ArchiveError::from)?),
            None => Ok(validators),
        }
    }

    /// A bucket to use beside stores, which must be of their network.
    pub(crate) async fn bucket_beside(
        &self,
        location: Option<&Location>,
        pipeline: &Pipeline,
    ) -> Result<Option<Arc<dyn Bucket>>> {
        let Some(bucket) = self.bucket_behind(location, pipeline).await? else { return Ok(None) };
        let stored = pipeline.network().await?;
        let PipelineOptions { limits, workers, .. } = &self.options;
        identify_network(&bucket, LedgerRange::ALL, stored.as_ref(), None, limits, workers).await?;
        Ok(Some(bucket))
    }

    /// A bucket from which to read what the index names, and nothing else. So only its manifest is
    /// held to the stores' network.
    pub(crate) async fn bucket_behind(
        &self,
        location: Option<&Location>,
        pipeline: &Pipeline,
    ) -> Result<Option<Arc<dyn Bucket>>> {
        let Some(location) = location else { return Ok(None) };
        let bucket = self.bucket(location).await?;
        hint_at_stored(&*bucket, pipeline).await?;
        match bucket.network().zip(pipeline.network().await?) {
            Some((actual, expected)) if actual != expected => {
                Err(Error::WrongNetwork { what: bucket.name().to_owned(), actual, expected }.into())
            }
            _ => Ok(Some(bucket)),
        }
    }

    /// The bucket's network, held to `--network`. `None` if nothing tells it.
    pub(crate) async fn network_of(
        &self,
        bucket: &Arc<dyn Bucket>,
        range: LedgerRange,
        likely: Option<&Network>,
    ) -> Result<Option<Network>> {
        let (named, PipelineOptions { limits, workers, .. }) =
            (self.flags.network.as_ref(), &self.options);
        Ok(identify_network(bucket, range, named, likely, limits, workers).await?)
    }

    pub(crate) fn reader(&self, bucket: &Arc<dyn Bucket>, network: &Network) -> BucketReader {
        BucketReader::new(
            bucket.clone(),
            network.clone(),
            *self.limits(),
            self.options.workers.clone(),
        )
    }
}

/// Tells a bucket that cannot list to look for its ledgers where the stores' are.
pub(crate) async fn hint_at_stored(bucket: &dyn Bucket, pipeline: &Pipeline) -> Result<()> {
    if let Some(newest) = pipeline.requests().newest().await? {
        bucket.hint(LedgerRange::single(newest));
    }
    Ok(())
}

/// Calls `stop` at the first SIGTERM or Ctrl-C. A second one ends the process at once.
pub(crate) fn on_signal(stop: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut next = async move || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    tokio::spawn(async move {
        next().await;
        tracing::info!("finishing the work in hand; a second signal stops at once");
        stop();
        next().await;
        std::process::exit(INTERRUPTED);
    });
    Ok(())
}
