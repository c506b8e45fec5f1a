//! The little that a galexie store needs from an object store or a file system.

use async_trait::async_trait;
use bytes::Bytes;

use crate::bucket::BucketError;

/// Keys are relative to the bucket's root. A folder is empty for the root, or ends in a slash.
#[async_trait]
pub(super) trait Storage: Send + Sync {
    /// At most `limit` of the entries directly in `folder`, in order of name.
    async fn list(&self, folder: &str, start: &Start, limit: usize) -> Result<Page, BucketError>;

    /// The bytes at `key`, or `None` if there are more than `cap`.
    async fn read(&self, key: &str, cap: usize) -> Result<Option<Bytes>, BucketError>;
}

/// Where a page begins.
pub(super) enum Start {
    /// After this name.
    After(String),
    /// Where the server says that the page before ended.
    Token(String),
}

pub(super) struct Page {
    pub(super) entries: Vec<Entry>,
    pub(super) next: Option<Start>,
}

impl Page {
    /// From an object store's reply: the keys and sizes of the files under `prefix`, the keys of
    /// the folders, and the token for the next page.
    pub(super) fn from_keys<'a>(
        prefix: &str,
        files: impl Iterator<Item = (&'a str, u64)>,
        folders: impl Iterator<Item = &'a str>,
        token: Option<&str>,
    ) -> Self {
        let files = files.map(|(key, size)| (key, Kind::File, size));
        let folders = folders.map(|key| (key, Kind::Folder, 0));
        let entries = files.chain(folders).filter_map(|(key, kind, size)| {
            let name = key.strip_prefix(prefix)?.trim_end_matches('/').to_owned();
            (!name.is_empty()).then_some(Entry { name, kind, size })
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let token = token.filter(|token| !token.is_empty());
        Self { entries, next: token.map(|token| Start::Token(token.to_owned())) }
    }
}

/// A prefix as keys begin with it: empty, or ending in a slash.
pub(super) fn as_folder(prefix: &str) -> String {
    if prefix.is_empty() { String::new() } else { format!("{prefix}/") }
}

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) size: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    File,
    Folder,
}
