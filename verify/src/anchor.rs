//! Hashes from outside the bucket. One of them authenticates every ledger that links up to it.

use std::{
    collections::BTreeMap,
    fmt,
    io::{self, Read},
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, Limits, xdr};
use reqwest::{StatusCode, Url};
use stellar_xdr::{LedgerHeaderHistoryEntry, WriteXdr};

use crate::{ParseError, VerifyError};

const CHECKPOINT_LEDGERS: u32 = 64;
/// How far back to look for a published checkpoint. Archives trail the network by one or two.
const CHECKPOINTS_TRIED: usize = 16;
/// A checkpoint's headers take about 30 KB.
const MAX_CHECKPOINT_BYTES: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

/// A ledger's hash that the user vouches for, written `LEDGER:HASH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trusted {
    pub ledger: LedgerSeq,
    pub hash: Hash,
}

impl FromStr for Trusted {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parsed = text.trim().split_once(':').and_then(|(ledger, hash)| {
            Some(Self { ledger: ledger.parse().ok()?, hash: hash.parse().ok()? })
        });
        parsed.ok_or_else(|| ParseError::new(text, "LEDGER:HASH, with a hash of 64 hex digits"))
    }
}

/// A history archive: an `http` or `https` URL, or a folder.
#[derive(Clone, PartialEq, Eq)]
pub struct HistoryArchive(Root);

#[derive(Clone, PartialEq, Eq)]
enum Root {
    Folder(PathBuf),
    Url(Url),
}

impl FromStr for HistoryArchive {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let Some((scheme, _)) = text.split_once("://") else {
            return Ok(Self(Root::Folder(text.into())));
        };
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        // The rest of a URL may hold a password.
        let refused = || ParseError::new(&format!("{scheme}://…"), "a folder or an http(s) URL");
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
    /// The hashes in the newest published checkpoint that overlaps `run`, as far as they lie in it.
    pub(crate) async fn anchors(&self, run: LedgerRange) -> Result<Vec<Trusted>, VerifyError> {
        let checkpoint = |ledger: LedgerSeq| ledger.0 | (CHECKPOINT_LEDGERS - 1);
        let newest_first = (checkpoint(run.first())..=checkpoint(run.last())).rev();
        for last in newest_first.step_by(CHECKPOINT_LEDGERS as usize).take(CHECKPOINTS_TRIED) {
            let [a, b, c, _] = last.to_be_bytes();
            let file = format!("ledger/{a:02x}/{b:02x}/{c:02x}/ledger-{last:08x}.xdr.gz");
            let Some(stored) = self.fetch(&file).await? else { continue };
            let hashes = read_checkpoint(&stored).map_err(|why| self.unusable(&file, why))?;
            let anchors = hashes.into_iter().map(|(ledger, hash)| Trusted { ledger, hash });
            return Ok(anchors.filter(|anchor| run.contains(anchor.ledger)).collect());
        }
        Ok(Vec::new())
    }

    async fn fetch(&self, file: &str) -> Result<Option<Vec<u8>>, VerifyError> {
        match &self.0 {
            Root::Url(root) => {
                download(root, file).await.map_err(|cause| VerifyError::ArchiveUnreachable {
                    archive: self.to_string(),
                    cause: cause.without_url(),
                })
            }
            Root::Folder(root) if !root.join("ledger").is_dir() => {
                Err(self.unusable("ledger", "there is no such folder"))
            }
            Root::Folder(root) => {
                match std::fs::File::open(root.join(file)).and_then(read_capped) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                    read => read.map(Some).map_err(|error| self.unusable(file, error)),
                }
            }
        }
    }

    fn unusable(&self, file: &str, why: impl fmt::Display) -> VerifyError {
        VerifyError::Archive { archive: self.to_string(), problem: format!("{file}: {why}") }
    }
}

async fn download(root: &Url, file: &str) -> Result<Option<Vec<u8>>, reqwest::Error> {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring is the provider that the stores' clients are built with")]
    let _installed = rustls::crypto::ring::default_provider().install_default();
    let mut url = root.clone();
    url.set_path(&format!("{}/{file}", root.path().trim_end_matches('/')));
    let response = reqwest::Client::builder().timeout(TIMEOUT).build()?.get(url).send().await?;
    // S3 says "forbidden" of a missing key to those who may not list.
    if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::FORBIDDEN) {
        return Ok(None);
    }
    let (mut response, mut body) = (response.error_for_status()?, Vec::new());
    while body.len() <= MAX_CHECKPOINT_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

fn read_capped(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_CHECKPOINT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_CHECKPOINT_BYTES {
        return Err(io::Error::other("it is far larger than any checkpoint"));
    }
    Ok(bytes)
}

/// Each header's hash, recomputed.
fn read_checkpoint(gzipped: &[u8]) -> io::Result<BTreeMap<LedgerSeq, Hash>> {
    const RECORD_MARK: u32 = 1 << 31;
    let records = read_capped(flate2::read::MultiGzDecoder::new(gzipped))?;
    let (mut rest, mut hashes) = (&records[..], BTreeMap::new());
    while !rest.is_empty() || hashes.is_empty() {
        let split = rest.split_first_chunk().and_then(|(mark, rest)| {
            rest.split_at_checked((u32::from_be_bytes(*mark) & !RECORD_MARK) as usize)
        });
        let record;
        (record, rest) = split.ok_or_else(|| io::Error::other("it ends within a record"))?;
        let entry: LedgerHeaderHistoryEntry =
            xdr::decode(record, &Limits::default()).map_err(io::Error::other)?;
        let header = entry.header.to_xdr(stellar_xdr::Limits::none()).map_err(io::Error::other)?;
        let ledger = LedgerSeq(entry.header.ledger_seq);
        if Hash::of([header]).0 != entry.hash.0 {
            return Err(io::Error::other(format!("header {ledger} does not match its own hash")));
        }
        hashes.insert(ledger, Hash(entry.hash.0));
    }
    Ok(hashes)
}
