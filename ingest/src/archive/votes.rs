//! Looks for votes that anchor a header.

use std::collections::BTreeMap;

use futures::future::join_all;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, Network,
    consensus::{Agreement, Anchored, Certificate, TxSet, Validators, VoteError},
    xdr,
};
use ledgerproof_services::describe;
use stellar_xdr::{ScpEnvelope, ScpHistoryEntry, TransactionHistoryEntry};

use super::{
    Archive, ArchiveError, CHECKPOINT_LEDGERS,
    checkpoint::{Parsed, SETS, xdr_path},
    checkpoint_of,
    error::{Result, optional},
};

/// How far a search for a checkpoint or for votes goes, since an archive may have only some.
pub const CHECKPOINTS_SEARCHED: u32 = 16;
/// The votes of 100 validators take 2 MB.
const MAX_VOTES_BYTES: usize = 32 << 20;
const VOTES: &str = "scp";

type VotesByLedger = BTreeMap<LedgerSeq, Vec<ScpEnvelope>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Later,
    Earlier,
}

impl Archive {
    /// The network whose votes count: the list's, or else the archive's, or else pubnet, whose oldest
    /// archives name none. A wrong guess only makes every signature fail.
    pub(super) fn network_for(&self, validators: &Validators) -> Result<Network> {
        let named = validators.network.as_ref().or(self.network());
        let network = named.cloned().unwrap_or_else(Network::pubnet);
        self.require_network(&network)?;
        Ok(network)
    }

    /// The nearest header to `start` that a quorum built on, `start` itself first.
    pub(super) async fn find_anchor(
        &self,
        start: LedgerSeq,
        direction: Direction,
        validators: &Validators,
    ) -> Result<(Anchored, Certificate)> {
        let network = self.network_for(validators)?;
        let mut nearest_lack = None;
        for slots in self.slots_from(start, direction) {
            let mut votes = self.votes(slots.first()).await?;
            let mut slots: Vec<_> = slots.ledgers().collect();
            if direction == Direction::Earlier {
                slots.reverse();
            }
            for slot in slots {
                let envelopes = votes.remove(&slot).unwrap_or_default();
                match Agreement::find(slot, &envelopes, validators, &network) {
                    Ok(agreed) => return self.certify(slot, agreed, validators, &network).await,
                    Err(VoteError::NoVotes(_)) => {}
                    Err(lack) if lack.is_lack_of_votes() => _ = nearest_lack.get_or_insert(lack),
                    Err(error) => return Err(self.against_votes(error)),
                }
            }
        }
        Err(self.not_anchored(start, nearest_lack))
    }

    /// The ledgers whose votes to try, by checkpoint.
    fn slots_from(&self, start: LedgerSeq, direction: Direction) -> Vec<LedgerRange> {
        let reach = CHECKPOINTS_SEARCHED * CHECKPOINT_LEDGERS;
        let slot = start.0.saturating_add(1);
        let (first, last) = match direction {
            Direction::Later => (slot, slot.saturating_add(reach)),
            Direction::Earlier => (slot.saturating_sub(reach), slot),
        };
        let last = self.tip().map_or(last, |tip| tip.0.min(last));
        // Nobody voted for the genesis ledger.
        let slots = LedgerRange::new(LedgerSeq(first.max(2)), LedgerSeq(last));
        let mut chunks: Vec<_> =
            slots.into_iter().flat_map(|slots| slots.chunks(CHECKPOINT_LEDGERS)).collect();
        if direction == Direction::Earlier {
            chunks.reverse();
        }
        chunks
    }

    /// Every archive's votes in the checkpoint that holds `ledger`. One archive's failure counts
    /// only if no other has any.
    async fn votes(&self, ledger: LedgerSeq) -> Result<VotesByLedger> {
        let file = xdr_path(VOTES, ledger);
        let limits = self.0.limits;
        let parse = move |records: Vec<Vec<u8>>| envelopes(&records, &limits);
        let reads: Vec<_> =
            self.0.sources.iter().map(|it| self.parse(it, &file, MAX_VOTES_BYTES, parse)).collect();
        let mut pooled = VotesByLedger::new();
        let mut failure = None;
        for read in join_all(reads).await {
            match optional(read) {
                Ok(found) => {
                    for (ledger, envelopes) in found.into_iter().flatten() {
                        pooled.entry(ledger).or_default().extend(envelopes);
                    }
                }
                Err(error) => failure = Some(error),
            }
        }
        match failure {
            Some(error) if pooled.is_empty() => return Err(error),
            Some(error) => tracing::warn!("{}; using the other archives' votes", describe(&error)),
            None => {}
        }
        Ok(pooled)
    }

    /// Holds the header before `slot` to what was agreed for it.
    async fn certify(
        &self,
        slot: LedgerSeq,
        agreed: Agreement,
        validators: &Validators,
        network: &Network,
    ) -> Result<(Anchored, Certificate)> {
        let header = self.header(LedgerSeq(slot.0.saturating_sub(1))).await?;
        let record = self.by_ledger(SETS, slot).await?.remove(&slot);
        let limits = self.0.limits;
        let (validators, network, archive) = (validators.clone(), network.clone(), self.clone());
        let check = move || {
            let tx_set = record.map(|record| decode_set(&record, &limits)).transpose();
            let tx_set = tx_set.map_err(|why| archive.damaged(&xdr_path(SETS, slot), why))?;
            let certificate = Certificate { votes: agreed.votes, tx_set };
            let anchored = certificate.check(header.ledger(), header.hash, &validators, &network);
            Ok((anchored.map_err(|error| archive.against_votes(error))?, certificate))
        };
        self.0.workers.run(check).await?
    }

    fn against_votes(&self, why: VoteError) -> ArchiveError {
        ArchiveError::AgainstVotes { archive: self.to_string(), why: Box::new(why) }
    }

    fn not_anchored(&self, ledger: LedgerSeq, lack: Option<VoteError>) -> ArchiveError {
        let has_votes = lack.is_some();
        let why = match (lack, self.tip()) {
            (Some(lack), _) => {
                format!("{lack}. Add another archive, or give the validators of that time")
            }
            (None, Some(tip)) if tip <= ledger => format!(
                "that takes the votes for a later ledger, and the archive has only reached {tip}"
            ),
            (None, _) => format!(
                "it has no votes in or near checkpoint {}. Not every archive keeps them, so add \
                 another",
                checkpoint_of(ledger)
            ),
        };
        ArchiveError::NotAnchored { archive: self.to_string(), ledger, why, has_votes }
    }
}

pub(super) fn decode_set(record: &[u8], limits: &Limits) -> Parsed<TxSet> {
    let entry = xdr::decode::<TransactionHistoryEntry>(record, limits);
    entry.map(TxSet::from).map_err(|error| format!("a record is not a transaction set: {error}"))
}

/// The quorum sets beside them are the archive's own word, and are not used.
fn envelopes(records: &[Vec<u8>], limits: &Limits) -> Parsed<Vec<(LedgerSeq, Vec<ScpEnvelope>)>> {
    let mut found = Vec::new();
    for record in records {
        let ScpHistoryEntry::V0(entry) = xdr::decode(record, limits)
            .map_err(|error| format!("a record is not a ledger's votes: {error}"))?;
        let messages = entry.ledger_messages;
        found.push((LedgerSeq(messages.ledger_seq), messages.messages.into()));
    }
    Ok(found)
}
