//! History archives, whose headers are trusted hashes from outside the bucket.

mod files;

use std::{fmt, path::PathBuf, str::FromStr};

use ledgerproof_core::{LedgerSeq, Network, RangeSet};
use ledgerproof_ingest::Anchor;
use reqwest::Url;

use self::files::ArchiveFiles;
use crate::{OptionError, VerifyError, error::Result};

const STATE_FILE: &str = ".well-known/stellar-history.json";

/// A history archive: an `http` or `https` URL, or a folder.
#[derive(Clone, PartialEq, Eq)]
pub struct HistoryArchive(Root);

#[derive(Clone, PartialEq, Eq)]
enum Root {
    Folder(PathBuf),
    Url(Url),
}

/// What an archive has for some ledgers.
pub(crate) struct Published {
    pub(crate) anchors: Vec<Anchor>,
    /// Its newest ledger, if it has a state file.
    pub(crate) tip: Option<LedgerSeq>,
}

impl FromStr for HistoryArchive {
    type Err = OptionError;

    fn from_str(text: &str) -> std::result::Result<Self, OptionError> {
        let Some((scheme, _)) = text.split_once("://") else {
            return Ok(Self(Root::Folder(text.into())));
        };
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        // The rest of a URL may hold a password.
        let refused = || OptionError::new(&format!("{scheme}://…"), "a folder or an http(s) URL");
        url.map(|url| Self(Root::Url(url))).ok_or_else(refused)
    }
}

/// Leaves out a URL's credentials and query.
impl fmt::Display for HistoryArchive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Root::Folder(path) => path.display().fmt(f),
            Root::Url(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

impl fmt::Debug for HistoryArchive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl HistoryArchive {
    /// For each run of `ledgers`, its hashes in the newest published checkpoint that overlaps it.
    pub(crate) async fn anchors(
        &self,
        ledgers: &RangeSet,
        network: Option<&Network>,
    ) -> Result<Published> {
        let mut files = ArchiveFiles::open(self)?;
        let tip = files.tip(network).await?;
        let mut anchors = Vec::new();
        for run in ledgers.ranges() {
            anchors.extend(files.newest_checkpoint(run, tip).await?);
        }
        // A copy of a few checkpoints has no state file, and S3 answers "forbidden" for a missing
        // key. So neither is an error unless nothing could be read.
        if anchors.is_empty() {
            if let Some(file) = &files.forbidden {
                return Err(self.unusable(file, "access is forbidden, or the path is wrong"));
            }
            let has_ledgers = matches!(&self.0, Root::Folder(root) if root.join("ledger").is_dir());
            if tip.is_none() && !has_ledgers {
                return Err(self.unusable(STATE_FILE, "there is no such file"));
            }
        }
        Ok(Published { anchors, tip })
    }

    fn unusable(&self, file: &str, why: impl fmt::Display) -> VerifyError {
        VerifyError::Archive { archive: self.to_string(), problem: format!("{file}: {why}") }
    }

    fn unreachable(&self, cause: reqwest::Error) -> VerifyError {
        VerifyError::ArchiveUnreachable { archive: self.to_string(), cause: cause.without_url() }
    }
}
