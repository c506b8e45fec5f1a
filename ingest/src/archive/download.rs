//! Downloads buckets. One is hashed as it arrives, so a false or endless one is never kept.

use std::{
    env,
    io::{self, Read},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::{Buf, Bytes};
use ledgerproof_core::Hash;
use ledgerproof_services::Retrier;
use tempfile::{NamedTempFile, TempPath};
use tokio::{fs, io::AsyncWriteExt, sync::mpsc, task::spawn_blocking};

use super::{
    Archive, ArchiveError,
    bucket::{self, Keep, Place},
    error::Result,
    records::{Bound, Records},
    source::Source,
};
use crate::bucket::{Attempt, RemoteFolder};

/// How far the download may run ahead of the hashing.
const CHUNKS_AHEAD: usize = 32;

#[derive(Default)]
pub(super) struct Downloads {
    done: AtomicU64,
    planned: AtomicU64,
}

impl Downloads {
    pub(super) fn position(&self) -> (u64, u64) {
        let done = self.done.load(Relaxed);
        (done, self.planned.load(Relaxed).max(done))
    }
}

/// One try's share of [`Downloads`]. What it has not brought by its end is no longer planned.
struct Share<'a> {
    of: &'a Downloads,
    due: u64,
}

impl<'a> Share<'a> {
    fn new(of: &'a Downloads, due: u64) -> Self {
        of.planned.fetch_add(due, Relaxed);
        Self { of, due }
    }

    fn add(&mut self, bytes: u64) {
        self.of.planned.fetch_add(bytes.saturating_sub(self.due), Relaxed);
        self.of.done.fetch_add(bytes, Relaxed);
        self.due = self.due.saturating_sub(bytes);
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.of.planned.fetch_sub(self.due, Relaxed);
    }
}

impl Archive {
    /// Where the bucket is now, and its size.
    pub(super) async fn cached_or_downloaded(
        &self,
        source: &Source,
        remote: &RemoteFolder,
        retrier: &Retrier,
        hash: Hash,
        keep: Keep,
    ) -> Result<(Place, u64)> {
        let folder = self.0.cache.clone().unwrap_or_else(env::temp_dir);
        let cached = self.0.cache.as_ref().map(|cache| cache.join(bucket::file_name(hash)));
        if let Some(path) = &cached
            && let Ok(found) = fs::metadata(path).await
        {
            return Ok((Place::Cache(path.clone()), found.len()));
        }
        let download = retrier.run(|| self.download(source, remote, hash, &folder)).await;
        let (temporary, size) =
            download.map_err(|error| source.remote_error(&bucket::path_of(hash), error))??;
        let Some(path) = cached.filter(|_| keep == Keep::InCache) else {
            return Ok((Place::Temporary(Arc::new(temporary)), size));
        };
        temporary.persist(&path).map_err(|failure| cache_error(&folder, failure.error))?;
        Ok((Place::Cache(path), size))
    }

    /// One try. The inner error is one that another try would not cure.
    async fn download(
        &self,
        source: &Source,
        remote: &RemoteFolder,
        hash: Hash,
        folder: &Path,
    ) -> Attempt<Result<(TempPath, u64)>> {
        let name = bucket::path_of(hash);
        let mut body = remote.body(&name).await?;
        let mut share = Share::new(&self.0.downloads, body.declared_size.unwrap_or(0));
        let (mut file, path) = match create_in(folder).await {
            Ok(created) => created,
            Err(error) => return Ok(Err(cache_error(folder, error))),
        };
        let (chunks, receiver) = mpsc::channel(CHUNKS_AHEAD);
        let bound = Bound::Bucket(self.0.limits.ledger_bytes);
        let hashing = spawn_blocking(move || -> io::Result<()> {
            let mut records = Records::new(Arriving { receiver, chunk: Bytes::new() }, bound);
            while bucket::advance(&mut records, hash)? {}
            Ok(())
        });
        let mut size = 0;
        while let Some(chunk) = body.chunk().await? {
            size += chunk.len() as u64;
            share.add(chunk.len() as u64);
            if let Err(error) = file.write_all(&chunk).await {
                return Ok(Err(cache_error(folder, error)));
            }
            // The hashing ends early only at a fault.
            if chunks.send(chunk).await.is_err() {
                break;
            }
        }
        drop(chunks);
        Ok(match hashing.await {
            Ok(Ok(())) => {
                file.flush().await.map(|()| (path, size)).map_err(|it| cache_error(folder, it))
            }
            Ok(Err(why)) => Err(ArchiveError::damaged(&source.name, &name, why)),
            Err(stopped) => Err(stopped.into()),
        })
    }
}

async fn create_in(folder: &Path) -> io::Result<(fs::File, TempPath)> {
    fs::create_dir_all(folder).await?;
    let (file, path) = NamedTempFile::with_prefix_in("partial-", folder)?.into_parts();
    Ok((file.into(), path))
}

fn cache_error(folder: &Path, cause: io::Error) -> ArchiveError {
    ArchiveError::Cache { folder: folder.to_owned(), cause }
}

/// A download's bytes, for a blocking reader.
struct Arriving {
    receiver: mpsc::Receiver<Bytes>,
    chunk: Bytes,
}

impl Read for Arriving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(next) = self.receiver.blocking_recv() else { return Ok(0) };
            self.chunk = next;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
