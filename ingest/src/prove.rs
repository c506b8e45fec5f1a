//! Reads from the stores what a proof needs.

use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq,
    lake::LedgerRow,
    proof::{MAX_LATER_HEADERS, Proof, ProofError, Registered},
};

use crate::{Error, Pipeline, StoreError, lake::Lake};

/// Why there is no proof.
#[derive(Debug, thiserror::Error)]
pub enum ProveError {
    #[error("proofs are made from the lake, and there is none")]
    NoLake,
    #[error("the lake has no transaction {0}")]
    NotFound(Hash),
    #[error(
        "a proof from ledger {from} cannot lead to ledger {to}: it reaches from its own ledger to \
         at most {MAX_LATER_HEADERS} later"
    )]
    OutOfReach { from: LedgerSeq, to: LedgerSeq },
    #[error("the lake lacks ledger {0}, which the proof must pass through")]
    MissingHeader(LedgerSeq),
    #[error("the lake's rows for ledger {ledger} give no proof; run `ledgerproof verify`")]
    Damaged {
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
    let (lake, options) = (pipeline.lake().ok_or(ProveError::NoLake)?, pipeline.options());
    let found = lake.ledger_of(tx_hash).await?.zip(lake.facts().await?.network);
    let (ledger, network) = found.ok_or(ProveError::NotFound(tx_hash))?;
    let (own, limits) = (ledger.sequence(), options.limits);
    let later = later_headers(lake, own, to.unwrap_or(own)).await?;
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
    let proof = options.workers.run(build).await.map_err(Error::from)?;
    proof.map_err(|cause| match cause {
        ProofError::Limit { .. } => ProveError::TooLarge(cause),
        _ => ProveError::Damaged { ledger: own, cause },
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
    let mut heads = lake.store().heads(later).await?.into_iter().filter_map(|it| it.row.ok());
    let next = |ledger| {
        heads.next().filter(|head| head.ledger == ledger).ok_or(ProveError::MissingHeader(ledger))
    };
    later.ledgers().map(next).collect()
}
