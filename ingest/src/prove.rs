//! Reads from the stores what a proof needs.

use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq,
    lake::LedgerRow,
    proof::{MAX_LATER_HEADERS, Proof, ProofError, Registered},
};
use ledgerproof_services::StoreError;

use crate::{
    Error, Pipeline,
    lake::Lake,
    reader::{Unavailable, stored_headers},
};

/// Why there is no proof.
#[derive(Debug, thiserror::Error)]
pub enum ProveError {
    #[error("proofs are made from the lake, and there is none")]
    NoLake,
    #[error(
        "the lake has no transaction {0} in its index of hashes, which `ledgerproof verify` checks"
    )]
    NotFound(Hash),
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
pub async fn prove(
    pipeline: &Pipeline,
    tx_hash: Hash,
    to: Option<LedgerSeq>,
) -> Result<Proof, ProveError> {
    let lake = pipeline.lake().ok_or(ProveError::NoLake)?;
    let reader = pipeline.reader().accepting_stale();
    let found = reader.ledger_with_transaction(tx_hash).await?.map_err(ProveError::Damaged)?;
    let ledger = found.ok_or(ProveError::NotFound(tx_hash))?.rows;
    let network = lake.facts().await?.network.ok_or(ProveError::NotFound(tx_hash))?;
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
