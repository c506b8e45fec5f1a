//! A galexie store in a file system.

use std::{
    collections::VecDeque,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use bytes::Bytes;
use ledgerproof_services::locked;

use super::storage::{Entry, Kind, Page, Start, Storage};
use crate::bucket::{BucketError, blocking};

/// Enough for the root, a backfill's partition and the tip's.
const CACHED_FOLDERS: usize = 4;
/// File systems round times by up to this, so a folder changed more recently is not cached.
const MTIME_RESOLUTION: Duration = Duration::from_secs(2);

pub(super) struct Folder {
    root: PathBuf,
    names: Arc<NameCache>,
}

impl Folder {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), names: Arc::default() }
    }

    async fn at<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BucketError> {
        let path = self.root.join(key);
        blocking(move || work(&path)).await.map_err(|cause| {
            BucketError::from_io(&self.root.join(key).display().to_string(), cause)
        })
    }
}

#[async_trait]
impl Storage for Folder {
    async fn list(&self, folder: &str, start: &Start, limit: usize) -> Result<Page, BucketError> {
        let (Start::After(after) | Start::Token(after)) = start;
        let after = after.clone();
        let names = self.names.clone();
        let is_root = folder.is_empty();
        self.at(folder, move |path| {
            let names = match names.of(path) {
                // A partition may be trimmed between two requests, as on S3.
                Err(error) if error.kind() == io::ErrorKind::NotFound && !is_root => Arc::default(),
                names => names?,
            };
            let rest = &names[names.partition_point(|name| *name <= after)..];
            let page = &rest[..limit.min(rest.len())];
            let is_last = page.len() == rest.len();
            let next = if is_last { None } else { page.last().cloned().map(Start::After) };
            Ok(Page { entries: page.iter().filter_map(|name| entry(path, name)).collect(), next })
        })
        .await
    }

    async fn read(&self, key: &str, cap: usize) -> Result<Option<Bytes>, BucketError> {
        self.at(key, move |path| {
            let file = fs::File::open(path)?;
            let size = usize::try_from(file.metadata()?.len()).ok().filter(|size| *size <= cap);
            let Some(size) = size else { return Ok(None) };
            let mut stored = Vec::with_capacity(size);
            file.take(size as u64).read_to_end(&mut stored)?;
            Ok(Some(stored.into()))
        })
        .await
    }
}

/// Follows links. What cannot be examined is listed all the same, so that reading it says why.
fn entry(folder: &Path, name: &str) -> Option<Entry> {
    let (kind, size) = match fs::metadata(folder.join(name)) {
        Ok(metadata) if metadata.is_dir() => (Kind::Folder, 0),
        Ok(metadata) if metadata.is_file() => (Kind::File, metadata.len()),
        Ok(_) => return None,
        Err(_) => (Kind::File, 0),
    };
    Some(Entry { name: name.to_owned(), kind, size })
}

/// The sorted names of the folders read last. A file system cannot seek by name, so without this
/// every page and every poll would read a whole partition.
#[derive(Default)]
struct NameCache(Mutex<VecDeque<CachedFolder>>);

struct CachedFolder {
    folder: PathBuf,
    modified: SystemTime,
    names: Arc<[String]>,
}

impl NameCache {
    fn of(&self, folder: &Path) -> io::Result<Arc<[String]>> {
        let modified = fs::metadata(folder)?.modified()?;
        let is_cacheable = modified.elapsed().is_ok_and(|age| age > MTIME_RESOLUTION);
        let mut recent = locked(&self.0);
        let known = recent.iter().position(|known| known.folder == folder);
        let names = match known.and_then(|position| recent.remove(position)) {
            Some(known) if known.modified == modified => known.names,
            _ => sorted_names(folder)?,
        };
        if is_cacheable {
            recent.truncate(CACHED_FOLDERS - 1);
            let names = names.clone();
            recent.push_front(CachedFolder { folder: folder.to_owned(), modified, names });
        }
        Ok(names)
    }
}

fn sorted_names(folder: &Path) -> io::Result<Arc<[String]>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.extend(entry?.file_name().into_string());
    }
    names.sort_unstable();
    Ok(names.into())
}
