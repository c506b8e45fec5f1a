//! The little that a galexie store needs from S3 or a file system.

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
    /// Where S3 says that the page before ended.
    Token(String),
}

pub(super) struct Page {
    pub(super) entries: Vec<Entry>,
    pub(super) next: Option<Start>,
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
