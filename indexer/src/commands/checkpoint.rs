//! Which checkpoint to read, and what vouches for its header.

use anyhow::{Result, bail};
use ledgerproof_core::{LedgerRange, LedgerSeq, Network, consensus::Header};
use ledgerproof_ingest::{
    Anchor,
    archive::{Archive, ArchiveLocation, CHECKPOINT_LEDGERS, checkpoint_of},
    state::Checkpoint,
};
use ledgerproof_verify::parse_anchor;

use crate::{
    context::Context,
    exit::{ensure_usage, usage},
    ledgers::ledger_number,
};

pub(super) const ARCHIVE_HELP: &str =
    "A history archive: a folder, or an https or s3 URL. The votes of several are pooled";

#[derive(clap::Args)]
pub(super) struct CheckpointFlags {
    /// The checkpoint, whose ledger is one less than a multiple of 64
    #[arg(long, value_name = "LEDGER", value_parser = ledger_number)]
    at: Option<LedgerSeq>,

    /// The hash of that ledger or a later one, from a source that you trust
    #[arg(long, value_name = "LEDGER:HASH", value_parser = parse_anchor)]
    trusted: Option<Anchor>,

    /// Require votes for the header: of pubnet, testnet, or a stellar-core.cfg
    #[arg(long, value_name = "LIST", conflicts_with = "trusted")]
    validators: Option<String>,
}

pub(super) struct Opened {
    pub(super) archive: Archive,
    pub(super) checkpoint: Checkpoint,
    /// `None` if neither the user, the votes nor the archive tell it.
    pub(super) network: Option<Network>,
    /// What vouches for the header, in words.
    pub(super) anchor: Option<String>,
}

impl CheckpointFlags {
    /// Fails on a ledger that is no checkpoint.
    pub(super) fn at(&self) -> Result<Option<LedgerSeq>> {
        let Some(at) = self.at else { return Ok(None) };
        let earlier = last_checkpoint(at).map(|it| format!("{it} or ")).unwrap_or_default();
        let later = checkpoint_of(at);
        ensure_usage!(later == at, "ledger {at} is not a checkpoint: give --at {earlier}{later}");
        Ok(Some(at))
    }

    /// Without `at`, the newest checkpoint that can be vouched for in the way that was asked.
    pub(super) async fn open(
        &self,
        context: &Context,
        archives: &[ArchiveLocation],
        at: Option<LedgerSeq>,
    ) -> Result<Opened> {
        let validators = self.validators.as_ref().map(|it| context.validators(it)).transpose()?;
        let archive = context.archive(archives).await?;
        // The votes that anchor a ledger are those for the next.
        let reach = if validators.is_some() {
            archive.tip().and_then(LedgerSeq::previous)
        } else {
            archive.tip()
        };
        let reach = reach.into_iter().chain(self.trusted.map(|it| it.ledger)).min();
        let ledger = at.or(reach.and_then(last_checkpoint)).ok_or_else(|| {
            usage(format!("cannot tell which checkpoint of {archive} to read: give --at"))
        })?;

        let mut network = context.flags.network.clone().or(archive.network().cloned());
        let (header, anchor) = if let Some(validators) = validators {
            let anchored = archive.anchored(LedgerRange::single(ledger), &validators).await?;
            network = Some(anchored.network.clone());
            (anchored.header(ledger).await?, Some(format!("the votes for {}", anchored.anchor)))
        } else if let Some(trusted) = self.trusted {
            let header = linked_to(&archive, ledger, trusted).await?;
            (header, Some(format!("the trusted hash of ledger {}", trusted.ledger)))
        } else {
            (archive.header(ledger).await?, None)
        };
        let checkpoint = Checkpoint::open(&archive, &header, &context.options).await?;
        Ok(Opened { archive, checkpoint, network, anchor })
    }
}

impl Opened {
    /// Call it only once the buckets have been hashed.
    pub(super) fn log_checked(&self) {
        let ledger = self.checkpoint.ledger();
        let hash = self.checkpoint.header().hash;
        let checked = format!("the buckets give the bucketListHash of header {ledger}:{hash}");
        if let Some(anchor) = &self.anchor {
            tracing::info!("{checked}, which is anchored by {anchor}");
        } else {
            tracing::warn!(
                "{checked}, which is not anchored: only the archive vouches for it. Give \
                 --validators or --trusted"
            );
        }
    }
}

/// The checkpoint at or before a ledger.
fn last_checkpoint(ledger: LedgerSeq) -> Option<LedgerSeq> {
    let later = checkpoint_of(ledger);
    if later == ledger {
        Some(ledger)
    } else {
        later.0.checked_sub(CHECKPOINT_LEDGERS).map(LedgerSeq)
    }
}

/// Walks back from the trusted hash.
async fn linked_to(archive: &Archive, ledger: LedgerSeq, mut trusted: Anchor) -> Result<Header> {
    let named = trusted.ledger;
    ensure_usage!(
        ledger <= named,
        "the hash of ledger {named} cannot vouch for {ledger}, which comes after it"
    );
    let mut headers = Vec::new();
    loop {
        if headers.is_empty() {
            headers = archive.headers(trusted.ledger).await?;
            headers.retain(|header| header.ledger() <= trusted.ledger);
        }
        let Some(header) = headers.pop().filter(|header| header.hash == trusted.hash) else {
            let other = trusted.ledger;
            bail!("{archive} has another ledger {other} than the trusted hash of {named} requires");
        };
        match header.ledger().previous().filter(|previous| *previous >= ledger) {
            Some(ledger) => trusted = Anchor { ledger, hash: header.previous_hash() },
            None => return Ok(header),
        }
    }
}
