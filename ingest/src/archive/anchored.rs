//! Ledgers that lead by hashes to a header that the validators built on.

use std::{collections::BTreeMap, sync::Arc};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq, Network,
    consensus::{Anchored, ArchivedLedger, Certificate, Header, LedgerError, Validators},
    xdr,
};
use stellar_xdr::TransactionHistoryResultEntry;

use super::{
    Archive, ArchiveError, CHECKPOINT_LEDGERS,
    checkpoint::{HEADERS, RESULTS, SETS, xdr_path},
    checkpoint_of,
    error::Result,
    votes::{Direction, decode_set},
};

const HEADER_FILES_AHEAD: usize = 16;
/// A busy checkpoint's sets and results take 20 MB.
const CHECKPOINTS_AHEAD: usize = 4;

/// An archive's ledgers, from some ledger up to an anchor. It keeps one hash for each checkpoint,
/// and holds the files to that whenever it reads them again.
#[derive(Clone, Debug)]
pub struct AnchoredRange {
    pub anchor: Anchored,
    pub network: Network,
    certificate: Arc<Certificate>,
    archive: Archive,
    /// By checkpoint, its newest ledger that leads to the anchor.
    pins: Arc<BTreeMap<LedgerSeq, (LedgerSeq, Hash)>>,
}

/// A ledger's records, not yet decoded.
struct Stored {
    header: Header,
    set: Option<Vec<u8>>,
    results: Option<Vec<u8>>,
}

impl Archive {
    /// Anchors `range` by the first votes after it, and by hashes back from those.
    pub async fn anchored(
        &self,
        range: LedgerRange,
        validators: &Validators,
    ) -> Result<AnchoredRange> {
        let found = self.find_anchor(range.last(), Direction::Later, validators).await?;
        self.walk_back(found, range.first()).await
    }

    /// Anchors the newest ledger that it can, looking back from `latest`.
    pub async fn newest_anchored(
        &self,
        latest: LedgerSeq,
        validators: &Validators,
    ) -> Result<AnchoredRange> {
        let found = self.find_anchor(latest, Direction::Earlier, validators).await?;
        let ledger = found.0.ledger;
        self.walk_back(found, ledger).await
    }

    async fn walk_back(
        &self,
        (anchor, certificate): (Anchored, Certificate),
        first: LedgerSeq,
    ) -> Result<AnchoredRange> {
        let checkpoints = (checkpoint_of(first).0..=checkpoint_of(anchor.ledger).0).rev();
        let checkpoints = checkpoints.step_by(CHECKPOINT_LEDGERS as usize).map(LedgerSeq);
        let archive = self.clone();
        let read = move |checkpoint| {
            let archive = archive.clone();
            async move { archive.headers(checkpoint).await }
        };
        let mut files = stream::iter(checkpoints).map(read).buffered(HEADER_FILES_AHEAD).boxed();
        let mut pins = BTreeMap::new();
        let mut pin = (anchor.ledger, anchor.hash);
        while let Some(headers) = files.try_next().await? {
            let headers = self.held_to(pin, headers)?;
            pins.insert(checkpoint_of(pin.0), pin);
            if let Some(oldest) = headers.first() {
                pin = (LedgerSeq(oldest.ledger().0.saturating_sub(1)), oldest.previous_hash());
            }
        }
        Ok(AnchoredRange {
            network: anchor.network.clone(),
            anchor,
            certificate: Arc::new(certificate),
            archive: self.clone(),
            pins: Arc::new(pins),
        })
    }

    /// Those of a checkpoint's linked headers that lead to this hash.
    fn held_to(&self, pin: (LedgerSeq, Hash), mut headers: Vec<Header>) -> Result<Vec<Header>> {
        let (ledger, hash) = pin;
        headers.retain(|header| header.ledger() <= ledger);
        match headers.last().filter(|header| header.ledger() == ledger) {
            Some(header) if header.hash == hash => Ok(headers),
            Some(_) => {
                let why = format!("header {ledger} does not lead to what the validators signed");
                Err(self.damaged(&xdr_path(HEADERS, ledger), why))
            }
            None => Err(self.lacks_header(ledger)),
        }
    }
}

impl AnchoredRange {
    /// The votes and the set that anchor [`Self::anchor`].
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// The anchored headers of the checkpoint that holds `ledger`, ascending.
    pub async fn checkpoint(&self, ledger: LedgerSeq) -> Result<Vec<Header>> {
        let pin = self.pins.get(&checkpoint_of(ledger)).filter(|pin| ledger <= pin.0);
        let pin = *pin.ok_or_else(|| ArchiveError::NotAnchored {
            archive: self.archive.to_string(),
            ledger,
            why: "it is outside the range that was anchored".to_owned(),
            has_votes: true,
        })?;
        self.archive.held_to(pin, self.archive.headers(ledger).await?)
    }

    pub async fn header(&self, ledger: LedgerSeq) -> Result<Header> {
        let found = self.checkpoint(ledger).await?.into_iter().find(|it| it.ledger() == ledger);
        found.ok_or_else(|| self.archive.lacks_header(ledger))
    }

    /// Every header of `range`, ascending.
    pub async fn headers(&self, range: LedgerRange) -> Result<Vec<Header>> {
        let mut all = Vec::new();
        for chunk in range.chunks(CHECKPOINT_LEDGERS) {
            let mut headers = self.checkpoint(chunk.last()).await?;
            headers.retain(|header| chunk.contains(header.ledger()));
            if headers.len() as u64 != chunk.len() {
                return Err(self.archive.lacks_header(chunk.first()));
            }
            all.extend(headers);
        }
        Ok(all)
    }

    /// Every ledger of `range`, ascending, with its set and results checked against its header.
    pub fn ledgers(
        &self,
        range: LedgerRange,
    ) -> impl Stream<Item = Result<ArchivedLedger>> + Send + Unpin + use<> {
        let reader = self.clone();
        let checker = self.clone();
        stream::iter(range.chunks(CHECKPOINT_LEDGERS))
            .map(move |chunk| reader.clone().stored(chunk))
            .buffered(CHECKPOINTS_AHEAD)
            .map_ok(|ledgers| stream::iter(ledgers).map(Ok::<_, ArchiveError>))
            .try_flatten()
            .map(move |stored| checker.clone().checked(stored))
            .buffered(self.archive.0.workers.count())
            .boxed()
    }

    async fn stored(self, chunk: LedgerRange) -> Result<Vec<Stored>> {
        let (headers, mut sets, mut results) = futures::try_join!(
            self.headers(chunk),
            self.archive.by_ledger(SETS, chunk.first()),
            self.archive.by_ledger(RESULTS, chunk.first()),
        )?;
        let stored = |header: Header| Stored {
            set: sets.remove(&header.ledger()),
            results: results.remove(&header.ledger()),
            header,
        };
        Ok(headers.into_iter().map(stored).collect())
    }

    async fn checked(self, stored: Result<Stored>) -> Result<ArchivedLedger> {
        let stored = stored?;
        let workers = self.archive.0.workers.clone();
        workers.run(move || self.check(stored)).await?
    }

    fn check(&self, Stored { header, set, results }: Stored) -> Result<ArchivedLedger> {
        let limits = &self.archive.0.limits;
        let ledger = header.ledger();
        let damaged = |kind, why: String| self.archive.damaged(&xdr_path(kind, ledger), why);
        let set = set.map(|set| decode_set(&set, limits)).transpose();
        let set = set.map_err(|why| damaged(SETS, why))?;
        let results = results.map(|it| xdr::decode::<TransactionHistoryResultEntry>(&it, limits));
        let results = (results.transpose())
            .map_err(|error| damaged(RESULTS, format!("a record is not results: {error}")))?;
        ArchivedLedger::check(header, set, results.map(|it| it.tx_result_set), &self.network)
            .map_err(|error| {
                let kind = if matches!(error, LedgerError::Results(_)) { RESULTS } else { SETS };
                damaged(kind, error.to_string())
            })
    }
}
