//! Fetches and reads a history archive's state file and checkpoints.

use std::{
    fs::File,
    io::{self, Read},
    path::PathBuf,
    time::Duration,
};

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, Limits, Network, text::printable, xdr};
use ledgerproof_ingest::Anchor;
use ledgerproof_services::{Failure, Retrier, Retry, Transient, http};
use reqwest::{Client, StatusCode, Url};
use serde::Deserialize;
use stellar_xdr::{LedgerHeaderHistoryEntry, WriteXdr};

use super::{HistoryArchive, Root, STATE_FILE};
use crate::error::Result;

const CHECKPOINT_LEDGERS: u32 = 64;
/// How far back to look for a checkpoint, since a copy of an archive may have only some.
const CHECKPOINTS_TRIED: usize = 16;
/// A checkpoint's headers take about 30 KB.
const MAX_FILE_BYTES: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ArchiveState {
    current_ledger: u32,
    network_passphrase: Option<String>,
}

/// Reads one archive's files.
pub(super) struct ArchiveFiles<'a> {
    archive: &'a HistoryArchive,
    transport: Transport<'a>,
    retrier: Retrier,
    /// The first file that the server refused to give.
    pub(super) forbidden: Option<String>,
}

enum Transport<'a> {
    Folder(&'a PathBuf),
    Http(&'a Url, Client),
}

impl<'a> ArchiveFiles<'a> {
    pub(super) fn open(archive: &'a HistoryArchive) -> Result<Self> {
        let transport = match &archive.0 {
            Root::Folder(root) => Transport::Folder(root),
            Root::Url(root) => {
                let client = http::client(root).timeout(TIMEOUT).build();
                Transport::Http(root, client.map_err(|cause| archive.unreachable(cause))?)
            }
        };
        Ok(Self { archive, transport, retrier: Retrier::new(Retry::default()), forbidden: None })
    }

    pub(super) async fn tip(&mut self, network: Option<&Network>) -> Result<Option<LedgerSeq>> {
        let Some(json) = self.read(STATE_FILE).await? else { return Ok(None) };
        let state: ArchiveState = serde_json::from_slice(&json).map_err(|_| {
            self.archive.unusable(STATE_FILE, "it is not JSON with a currentLedger")
        })?;
        let theirs = state.network_passphrase.as_deref().map(Network::from_passphrase);
        if let Some((theirs, ours)) = theirs.zip(network)
            && theirs != *ours
        {
            let why =
                printable(&format!("it is of the network {theirs}, and the stores of {ours}"));
            return Err(self.archive.unusable(STATE_FILE, why));
        }
        Ok(Some(LedgerSeq(state.current_ledger)))
    }

    pub(super) async fn newest_checkpoint(
        &mut self,
        run: LedgerRange,
        tip: Option<LedgerSeq>,
    ) -> Result<Vec<Anchor>> {
        let checkpoint = |ledger: LedgerSeq| ledger.0 | (CHECKPOINT_LEDGERS - 1);
        let newest = tip.map_or(run.last(), |tip| tip.min(run.last()));
        let newest_first = (checkpoint(run.first())..=checkpoint(newest)).rev();
        for last in newest_first.step_by(CHECKPOINT_LEDGERS as usize).take(CHECKPOINTS_TRIED) {
            let [a, b, c, _] = last.to_be_bytes();
            let file = format!("ledger/{a:02x}/{b:02x}/{c:02x}/ledger-{last:08x}.xdr.gz");
            if let Some(gzipped) = self.read(&file).await? {
                let mut anchors =
                    read_checkpoint(&gzipped).map_err(|why| self.archive.unusable(&file, why))?;
                anchors.retain(|anchor| run.contains(anchor.ledger));
                return Ok(anchors);
            }
        }
        Ok(Vec::new())
    }

    /// `None` if the file is missing or forbidden.
    async fn read(&mut self, file: &str) -> Result<Option<Vec<u8>>> {
        let (root, client) = match &self.transport {
            Transport::Http(root, client) => (root, client),
            Transport::Folder(root) => {
                return match File::open(root.join(file)).and_then(read_capped) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                    read => read.map(Some).map_err(|error| self.archive.unusable(file, error)),
                };
            }
        };
        let mut url = (*root).clone();
        url.set_path(&format!("{}/{file}", root.path().trim_end_matches('/')));
        let error = match self.retrier.run(|| download(client, &url)).await {
            Ok(body) => return Ok(Some(body)),
            Err(error) => error,
        };
        match error.status() {
            Some(StatusCode::NOT_FOUND) => Ok(None),
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                self.forbidden.get_or_insert_with(|| file.to_owned());
                Ok(None)
            }
            Some(status) if !status.is_transient() => Err(self.archive.unusable(file, status)),
            _ => Err(self.archive.unreachable(error)),
        }
    }
}

async fn download(
    client: &Client,
    url: &Url,
) -> std::result::Result<Vec<u8>, Failure<reqwest::Error>> {
    let response = client.get(url.clone()).send().await.map_err(|it| classify(it, None))?;
    let retry_after = http::retry_after(response.headers());
    let mut response = response.error_for_status().map_err(|it| classify(it, retry_after))?;
    let mut body = Vec::new();
    while body.len() <= MAX_FILE_BYTES
        && let Some(chunk) = response.chunk().await.map_err(|it| classify(it, None))?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn classify(error: reqwest::Error, retry_after: Option<Duration>) -> Failure<reqwest::Error> {
    // The URL may hold a password.
    let error = error.without_url();
    let is_refusal = error.status().is_some_and(|status| !status.is_transient());
    if error.is_connect() {
        Failure::Connect(error)
    } else if is_refusal || error.is_redirect() || error.is_builder() {
        Failure::Permanent(error)
    } else {
        Failure::Transient(error, retry_after)
    }
}

fn read_capped(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is far larger than any checkpoint"));
    }
    Ok(bytes)
}

/// Each header's hash, recomputed.
fn read_checkpoint(gzipped: &[u8]) -> io::Result<Vec<Anchor>> {
    const RECORD_MARK: u32 = 1 << 31;
    let records = read_capped(flate2::read::MultiGzDecoder::new(gzipped))?;
    let mut rest = &records[..];
    let mut anchors = Vec::new();
    while !rest.is_empty() || anchors.is_empty() {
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
        anchors.push(Anchor { ledger, hash: Hash(entry.hash.0) });
    }
    Ok(anchors)
}
