//! The files that each checkpoint has: headers, transaction sets, results and votes.

use std::collections::BTreeMap;

use ledgerproof_core::{LedgerSeq, Limits, consensus::Header, xdr};
use stellar_xdr::LedgerHeaderHistoryEntry;

use super::{
    Archive, ArchiveError,
    error::Result,
    records::{Bound, Records},
    source::Source,
};

pub const CHECKPOINT_LEDGERS: u32 = 64;
/// A checkpoint's headers take about 30 KB.
const MAX_HEADERS_BYTES: usize = 4 << 20;
pub(super) const HEADERS: &str = "ledger";
pub(super) const SETS: &str = "transactions";
pub(super) const RESULTS: &str = "results";
const XDR: &str = "xdr.gz";

/// The checkpoint whose files hold this ledger. It is named for its last one.
pub fn checkpoint_of(ledger: LedgerSeq) -> LedgerSeq {
    LedgerSeq(ledger.0 | (CHECKPOINT_LEDGERS - 1))
}

pub(super) fn path_of(kind: &str, ledger: LedgerSeq, extension: &str) -> String {
    let checkpoint = checkpoint_of(ledger).0;
    let [a, b, c, _] = checkpoint.to_be_bytes();
    format!("{kind}/{a:02x}/{b:02x}/{c:02x}/{kind}-{checkpoint:08x}.{extension}")
}

pub(super) fn xdr_path(kind: &str, ledger: LedgerSeq) -> String {
    path_of(kind, ledger, XDR)
}

/// Undecoded sets or results. A ledger without transactions has none.
pub(super) type RecordsByLedger = BTreeMap<LedgerSeq, Vec<u8>>;

/// What is wrong with a file.
pub(super) type Parsed<T> = std::result::Result<T, String>;

impl Archive {
    /// A checkpoint's headers, ascending. They link up, but nothing ties them to the network.
    pub async fn headers(&self, checkpoint: LedgerSeq) -> Result<Vec<Header>> {
        let checkpoint = checkpoint_of(checkpoint);
        let limits = self.0.limits;
        let parse = move |records: Vec<Vec<u8>>| headers(&records, checkpoint, &limits);
        let file = xdr_path(HEADERS, checkpoint);
        self.first_of(|source| self.parse(source, &file, MAX_HEADERS_BYTES, parse)).await
    }

    /// One of [`Self::headers`].
    pub async fn header(&self, ledger: LedgerSeq) -> Result<Header> {
        let found = self.headers(ledger).await?.into_iter().find(|it| it.ledger() == ledger);
        found.ok_or_else(|| self.lacks_header(ledger))
    }

    pub(super) fn lacks_header(&self, ledger: LedgerSeq) -> ArchiveError {
        self.damaged(&xdr_path(HEADERS, ledger), format_args!("it has no header {ledger}"))
    }

    /// The [`SETS`] or [`RESULTS`] of the checkpoint that holds `ledger`.
    pub(super) async fn by_ledger(&self, kind: &str, ledger: LedgerSeq) -> Result<RecordsByLedger> {
        let file = xdr_path(kind, ledger);
        let cap = self.0.limits.ledger_bytes;
        self.first_of(|source| self.parse(source, &file, cap, by_ledger)).await
    }

    /// Reads a file whole, and hands its records to `parse` on a worker.
    pub(super) async fn parse<T: Send + 'static>(
        &self,
        source: &Source,
        file: &str,
        cap: usize,
        parse: impl FnOnce(Vec<Vec<u8>>) -> Parsed<T> + Send + 'static,
    ) -> Result<T> {
        let stored = source.read(file, cap).await?;
        let parsed = self.0.workers.run(move || parse(split(&stored, cap)?)).await?;
        parsed.map_err(|why| ArchiveError::damaged(&source.name, file, why))
    }
}

fn split(stored: &[u8], cap: usize) -> Parsed<Vec<Vec<u8>>> {
    /// Each takes memory beside its bytes.
    const MAX_RECORDS: usize = 16 * CHECKPOINT_LEDGERS as usize;
    let mut records = Records::new(stored, Bound::Fixed(cap));
    let mut all = Vec::new();
    while records.advance().map_err(|error| error.to_string())? {
        if all.len() == MAX_RECORDS {
            return Err("it has far more records than a checkpoint has ledgers".to_owned());
        }
        all.push(records.record().to_vec());
    }
    Ok(all)
}

fn headers(records: &[Vec<u8>], checkpoint: LedgerSeq, limits: &Limits) -> Parsed<Vec<Header>> {
    let mut headers: Vec<Header> = Vec::new();
    for record in records {
        let entry: LedgerHeaderHistoryEntry = xdr::decode(record, limits)
            .map_err(|error| format!("a record is not a header: {error}"))?;
        let header = Header::new(entry.header);
        let ledger = header.ledger();
        if header.hash.0 != entry.hash.0 {
            return Err(format!("header {ledger} does not match its own hash"));
        }
        if checkpoint_of(ledger) != checkpoint {
            return Err(format!("header {ledger} is of another checkpoint"));
        }
        if let Some(before) = headers.last()
            && (before.ledger().next() != Some(ledger) || before.hash != header.previous_hash())
        {
            return Err(format!("header {ledger} does not follow from header {}", before.ledger()));
        }
        headers.push(header);
    }
    if headers.last().map(Header::ledger) != Some(checkpoint) {
        return Err(format!("it ends before header {checkpoint}"));
    }
    Ok(headers)
}

/// Both kinds of record begin with their ledger's number.
fn by_ledger(records: Vec<Vec<u8>>) -> Parsed<RecordsByLedger> {
    let numbered = |record: Vec<u8>| {
        let ledger = u32::from_be_bytes(*record.first_chunk().ok_or("a record is too short")?);
        Ok((LedgerSeq(ledger), record))
    };
    records.into_iter().map(numbered).collect()
}
