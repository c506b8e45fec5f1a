//! History archives: the headers, transaction sets, results, votes and state that validators
//! publish, for 64 ledgers at a time.
//!
//! An archive is not trusted. Headers are held to their hashes and links, a bucket to its name, and
//! [`Archive::anchored`] ties them to the votes of validators that the user has chosen.

mod anchored;
mod bucket;
mod checkpoint;
mod download;
mod error;
mod location;
mod records;
mod source;
mod state;
mod validators;
mod votes;

use std::{fmt, path::PathBuf, sync::Arc};

use futures::future::try_join_all;
use ledgerproof_core::{LedgerSeq, Limits, Network, text::printable};

pub use self::{
    anchored::AnchoredRange,
    bucket::{BucketFile, BucketRecords},
    checkpoint::{CHECKPOINT_LEDGERS, checkpoint_of},
    error::ArchiveError,
    location::ArchiveLocation,
    state::{ArchiveState, Level},
    validators::read_validators,
    votes::CHECKPOINTS_SEARCHED,
};
use self::{download::Downloads, error::Result, source::Source};
use crate::{Workers, bucket::BucketOptions};

/// How to reach an archive and read it.
#[derive(Clone, Debug, Default)]
pub struct ArchiveOptions {
    pub bucket: BucketOptions,
    /// Where downloaded buckets stay, by hash. Without it, each lasts as long as its [`BucketFile`].
    pub cache: Option<PathBuf>,
    pub workers: Workers,
}

/// One history archive, or several of one network. A file comes from the first that has it whole,
/// and votes come from all.
#[derive(Clone)]
pub struct Archive(Arc<Pool>);

struct Pool {
    sources: Vec<Source>,
    limits: Limits,
    cache: Option<PathBuf>,
    workers: Workers,
    downloads: Downloads,
}

impl Archive {
    pub async fn open(locations: &[ArchiveLocation], options: &ArchiveOptions) -> Result<Self> {
        let sources = locations.iter().map(|it| Source::open(it, &options.bucket));
        let archive = Self(Arc::new(Pool {
            sources: try_join_all(sources).await?,
            limits: options.bucket.limits,
            cache: options.cache.clone(),
            workers: options.workers.clone(),
            downloads: Downloads::default(),
        }));
        if let Some(network) = archive.network() {
            archive.require_network(network)?;
        }
        Ok(archive)
    }

    /// The newest ledger that it claims to have. A partial copy may not say.
    pub fn tip(&self) -> Option<LedgerSeq> {
        self.0.sources.iter().filter_map(Source::tip).max()
    }

    /// The network that it claims to be of. Old archives do not say.
    pub fn network(&self) -> Option<&Network> {
        self.0.sources.iter().find_map(Source::network)
    }

    /// Fails if it claims to be of another network.
    pub fn require_network(&self, expected: &Network) -> Result<()> {
        for source in &self.0.sources {
            if let Some(actual) = source.network().filter(|actual| *actual != expected) {
                let problem = format!("it is of the network \"{actual}\", not \"{expected}\"");
                return Err(source.unusable(printable(&problem)));
            }
        }
        Ok(())
    }

    /// Each archive's name, which holds no secret.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.sources.iter().map(|source| source.name.as_str())
    }

    /// The bytes of buckets that have been downloaded, and of those that have been asked for.
    pub fn downloaded(&self) -> (u64, u64) {
        self.0.downloads.position()
    }

    /// What the first archive gives for which `read` succeeds.
    async fn first_of<'a, T, F>(&'a self, read: impl Fn(&'a Source) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut failure = None;
        for source in &self.0.sources {
            match read(source).await {
                Ok(found) => return Ok(found),
                Err(error) => failure = Some(error.or_graver(failure)),
            }
        }
        Err(failure.unwrap_or(ArchiveError::NoneGiven))
    }

    fn damaged(&self, file: &str, why: impl fmt::Display) -> ArchiveError {
        ArchiveError::damaged(&self.to_string(), file, why)
    }
}

impl fmt::Display for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names().collect::<Vec<_>>().join(" and "))
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
