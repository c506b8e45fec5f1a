//! Which network a bucket belongs to.

use std::{pin::pin, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use ledgerproof_core::{
    Check, LedgerRange, LedgerSeq, Limits, Network, extract, recognise_network,
};

use super::jobs;
use crate::{Error, Workers, bucket::Bucket};

/// How many objects to search for a transaction. The first years of pubnet have few.
const PROBED_OBJECTS: usize = 64;

/// The network that the user named, or the manifest names, or the transactions were signed for.
/// Where more than one of those is known, they must agree. `likely` is tried before giving up.
///
/// `None` if nothing is named and no transaction is found near the start of `range`.
pub async fn identify_network(
    bucket: &Arc<dyn Bucket>,
    range: LedgerRange,
    named: Option<&Network>,
    likely: Option<&Network>,
    limits: &Limits,
    workers: &Workers,
) -> Result<Option<Network>, Error> {
    let claimed = match (bucket.network(), named) {
        (Some(actual), Some(named)) if actual != *named => {
            return Err(Error::wrong_network(bucket.name(), actual, named));
        }
        (manifest, named) => manifest.or(named.cloned()),
    };
    let expected = claimed.as_ref().or(likely);
    bucket.hint(range);
    // Finding the bounds can take hundreds of requests, and only an open end needs them.
    let is_open =
        range.first() == LedgerRange::ALL.first() || range.last() == LedgerRange::ALL.last();
    let searched = if is_open { bucket.bounds().await? } else { Some(range) };
    let Some(range) = searched.and_then(|searched| searched.intersection(range)) else {
        return Ok(expected.cloned());
    };
    let mut jobs = pin!(jobs(bucket.clone(), &range.into()).take(PROBED_OBJECTS));
    while let Some(job) = jobs.try_next().await? {
        // Damage is reported when the ledgers are ingested.
        let Ok(fetched) = bucket.fetch(&job.object).await else { continue };
        let guess = expected.cloned().unwrap_or_else(Network::pubnet);
        let limits = *limits;
        let found = workers.run(move || {
            let mut ledgers = fetched.unpack().ok()?.into_iter();
            ledgers.find_map(|(ledger, meta)| Some((ledger, signed_for(&meta, &guess, &limits)?)))
        });
        if let Some((ledger, signed_for)) = found.await? {
            return reconcile(bucket.name(), ledger, signed_for, claimed).map(Some);
        }
    }
    Ok(expected.cloned())
}

enum SignedFor {
    Known(Network),
    Unknown,
}

/// `None` if the ledger has no transaction, or is damaged.
fn signed_for(meta: &Bytes, guess: &Network, limits: &Limits) -> Option<SignedFor> {
    match extract(meta.clone(), guess, limits) {
        Ok(ledger) => (ledger.head.tx_count > 0).then(|| SignedFor::Known(guess.clone())),
        Err(error) if error.check == Check::Network => {
            Some(recognise_network(meta, limits).map_or(SignedFor::Unknown, SignedFor::Known))
        }
        Err(_) => None,
    }
}

fn reconcile(
    bucket: &str,
    ledger: LedgerSeq,
    signed_for: SignedFor,
    claimed: Option<Network>,
) -> Result<Network, Error> {
    match (signed_for, claimed) {
        (SignedFor::Known(actual), Some(claimed)) if actual != claimed => {
            Err(Error::wrong_network(format!("ledger {ledger} of {bucket}"), actual, &claimed))
        }
        (SignedFor::Known(actual), _) => Ok(actual),
        (SignedFor::Unknown, Some(expected)) => Err(Error::NotSignedFor { ledger, expected }),
        (SignedFor::Unknown, None) => Err(Error::UnknownNetwork { bucket: bucket.to_owned() }),
    }
}
