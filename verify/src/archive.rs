//! Takes trusted hashes from a history archive, under the validators' votes where it can.

use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network, RangeSet,
    consensus::{Anchored, Header, Validators},
};
use ledgerproof_ingest::{
    Anchor,
    archive::{
        AnchoredRange, Archive, ArchiveError, CHECKPOINT_LEDGERS, CHECKPOINTS_SEARCHED,
        checkpoint_of,
    },
};

type Result<T> = std::result::Result<T, ArchiveError>;

/// What an archive has for some ledgers.
#[derive(Clone, Default)]
pub(crate) struct Published {
    pub(crate) anchors: Vec<Anchor>,
    /// The ledgers of `anchors` that lead to votes, and those votes. The others rest on the
    /// archive's word.
    pub(crate) signed: Vec<(LedgerRange, Anchored)>,
    /// Runs that have headers, but not the votes that they need, and why.
    pub(crate) unsigned: Vec<(LedgerRange, String)>,
    /// The list that votes were held to, unless the network has none.
    pub(crate) validators: Option<Validators>,
}

impl Published {
    /// For each run of `ledgers`, its hashes in the newest published checkpoint that overlaps it.
    ///
    /// With `chosen` validators, every hash needs their votes. Otherwise the network's own list is
    /// used, and an archive that has no votes at all still gives hashes to compare.
    pub(crate) async fn read(
        archive: &Archive,
        ledgers: &RangeSet,
        network: Option<&Network>,
        chosen: Option<&Validators>,
    ) -> Result<Self> {
        let mut validators = chosen.cloned().or_else(|| network.and_then(Validators::of));
        if let Some(network) = network {
            archive.require_network(network)?;
            validators = validators.map(|list| list.on(network)).transpose()?;
        }
        let mut published = Self { validators, ..Self::default() };
        let mut inaccessible = None;
        let mut has_headers = false;
        for run in ledgers.ranges() {
            let headers = newest_headers(archive, run, &mut inaccessible).await?;
            has_headers |= !headers.is_empty();
            published.add(archive, run, &headers, chosen.is_some()).await?;
        }
        // A copy of a few checkpoints has no state file, and S3 answers "forbidden" for a missing
        // key. So neither is an error unless nothing could be read.
        match inaccessible {
            Some(error) if !has_headers => Err(error),
            _ => Ok(published),
        }
    }

    async fn add(
        &mut self,
        archive: &Archive,
        run: LedgerRange,
        headers: &[Header],
        needs_votes: bool,
    ) -> Result<()> {
        let Some(newest) = headers.last().map(Header::ledger) else { return Ok(()) };
        let Some(validators) = &self.validators else {
            self.anchors.extend(headers.iter().map(anchor));
            return Ok(());
        };
        let (why, has_votes) = match archive.anchored(LedgerRange::single(newest), validators).await
        {
            Err(ArchiveError::NotAnchored { why, has_votes, .. }) => (why, has_votes),
            anchored => return self.add_signed(&anchored?, run, newest).await,
        };
        let has_votes = match archive.newest_anchored(newest, validators).await {
            Err(ArchiveError::NotAnchored { has_votes: earlier, .. }) => has_votes || earlier,
            Ok(earlier) if !run.contains(earlier.anchor.ledger) => true,
            Ok(earlier) => return self.add_signed(&earlier, run, earlier.anchor.ledger).await,
            Err(error) => return Err(error),
        };
        if has_votes || needs_votes {
            self.unsigned.push((run, why));
        } else {
            self.anchors.extend(headers.iter().map(anchor));
        }
        Ok(())
    }

    async fn add_signed(
        &mut self,
        anchored: &AnchoredRange,
        run: LedgerRange,
        newest: LedgerSeq,
    ) -> Result<()> {
        let mut headers = anchored.checkpoint(newest).await?;
        headers.retain(|header| run.contains(header.ledger()));
        self.anchors.extend(headers.iter().map(anchor));
        let ledgers: RangeSet = headers.iter().map(Header::ledger).collect();
        self.signed.extend(ledgers.span().map(|span| (span, anchored.anchor.clone())));
        Ok(())
    }

    /// The votes that this ledger's hash leads to.
    pub(crate) fn votes_for(&self, ledger: LedgerSeq) -> Option<&Anchored> {
        self.signed.iter().find(|(range, _)| range.contains(ledger)).map(|(_, votes)| votes)
    }
}

fn anchor(header: &Header) -> Anchor {
    Anchor { ledger: header.ledger(), hash: header.hash }
}

/// The headers of `run` in the newest checkpoint that the archive has of it.
async fn newest_headers(
    archive: &Archive,
    run: LedgerRange,
    inaccessible: &mut Option<ArchiveError>,
) -> Result<Vec<Header>> {
    let newest = archive.tip().map_or(run.last(), |tip| tip.min(run.last()));
    let newest_first = (checkpoint_of(run.first()).0..=checkpoint_of(newest).0).rev();
    let checkpoints = newest_first.step_by(CHECKPOINT_LEDGERS as usize);
    for checkpoint in checkpoints.take(CHECKPOINTS_SEARCHED as usize) {
        match archive.headers(LedgerSeq(checkpoint)).await {
            Err(ArchiveError::Missing { .. }) => {}
            Err(error) if error.is_absent() => _ = inaccessible.get_or_insert(error),
            headers => {
                return Ok(headers?.into_iter().filter(|it| run.contains(it.ledger())).collect());
            }
        }
    }
    Ok(Vec::new())
}
