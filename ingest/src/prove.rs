//! Reads from the stores what a proof needs.

use std::sync::Arc;

use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq, RangeSet,
    lake::LedgerRow,
    proof::{MAX_LATER_HEADERS, Proof, ProofError, Registered},
};
use ledgerproof_services::StoreError;

use crate::{
    Error, Pipeline,
    bucket::Bucket,
    lake::Lake,
    reader::{Unavailable, stored_headers},
};

/// Why there is no proof.
#[derive(Debug, thiserror::Error)]
pub enum ProveError {
    #[error("proofs are made from the lake, and there is none")]
    NoLake,
    #[error(
        "the lake has no transaction {0} in its index of hashes, which `ledgerproof verify` checks. \
         It has ledgers {1:.5}, and no others were searched"
    )]
    NotFound(Hash, RangeSet),
    #[error("{0}. The proof needs a BUCKET that has this ledger as it was indexed")]
    Unread(Unavailable),
    #[error(
        "a proof from ledger {from} cannot lead to ledger {to}: it reaches from its own ledger to \
         at most {MAX_LATER_HEADERS} later"
    )]
    OutOfReach { from: LedgerSeq, to: LedgerSeq },
    #[error("the lake lacks ledger {0}, which the proof must pass through")]
    MissingHeader(LedgerSeq),
    #[error("{0}; run `ledgerproof repair BUCKET`")]
    Damaged(Unavailable),
    /// The rows pass their digest, but are not the chain's.
    #[error("the lake's rows for ledger {ledger} give no proof; run `ledgerproof verify`")]
    Unprovable {
        ledger: LedgerSeq,
        #[source]
        cause: ProofError,
    },
    #[error("the transaction is too large for a proof")]
    TooLarge(#[source] ProofError),
    #[error(transparent)]
    Stores(#[from] Error),
}

impl From<StoreError> for ProveError {
    fn from(error: StoreError) -> Self {
        Self::Stores(error.into())
    }
}

/// Proves a transaction, by its outer or inner hash, up to its own ledger's header or to `to`'s.
/// `bucket` is read only for the transaction's own ledger, and only if the lake cannot give it.
pub async fn prove(
    pipeline: &Pipeline,
    bucket: Option<&Arc<dyn Bucket>>,
    tx_hash: Hash,
    to: Option<LedgerSeq>,
) -> Result<Proof, ProveError> {
    let lake = pipeline.lake().ok_or(ProveError::NoLake)?;
    let Some(network) = lake.facts().await?.network else {
        return Err(ProveError::NotFound(tx_hash, RangeSet::new()));
    };
    let reader = pipeline.reader_with(bucket, &network).accepting_stale();
    let ledger = match reader.ledger_with_transaction(tx_hash).await? {
        Ok(Some(found)) => found.rows,
        Ok(None) => {
            let stored = lake.coverage(&LedgerRange::ALL.into()).await?;
            let indexed = lake.indexed(LedgerRange::ALL).await?;
            let searched = stored.index_only.intersection(&indexed).union(&stored.held);
            return Err(ProveError::NotFound(tx_hash, searched));
        }
        Err(ledger) if ledger.is_damaged() => return Err(ProveError::Damaged(ledger)),
        Err(ledger) => return Err(ProveError::Unread(ledger)),
    };
    let own = ledger.sequence();
    let later = later_headers(lake, own, to.unwrap_or(own)).await?;
    let limits = pipeline.options().limits;
    let (state, sources) = pipeline.served().active_sources(&[], &limits).await?;
    let build = move || {
        let registry = sources.iter().filter_map(|source| {
            let settings = state.sources.get(source.name())?.settings.as_ref()?;
            Some(Registered {
                projector: &source.projector,
                settings,
                announced: &source.announced,
            })
        });
        Proof::build(&ledger, tx_hash, &later, &registry.collect::<Vec<_>>(), &network, &limits)
    };
    let proof = pipeline.options().workers.run(build).await.map_err(Error::from)?;
    proof.map_err(|cause| match cause {
        ProofError::Limit { .. } => ProveError::TooLarge(cause),
        _ => ProveError::Unprovable { ledger: own, cause },
    })
}

async fn later_headers(
    lake: &Lake,
    from: LedgerSeq,
    to: LedgerSeq,
) -> Result<Vec<LedgerRow>, ProveError> {
    let span = LedgerRange::new(from, to).filter(|span| span.len() <= 1 + MAX_LATER_HEADERS as u64);
    let Some(later) = span.ok_or(ProveError::OutOfReach { from, to })?.after(from) else {
        return Ok(Vec::new());
    };
    stored_headers(lake, later).await?.map_err(|header| {
        if header.is_damaged() {
            ProveError::Damaged(header)
        } else {
            ProveError::MissingHeader(header.ledgers.first())
        }
    })
}
