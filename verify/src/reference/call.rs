//! Whether a contract call's events are the ones that its result commits to.

use std::ops::RangeInclusive;

use ledgerproof_core::{Address, ClassicAsset, ContractId, Hash, Network, lake::Evidence};
use stellar_xdr::{ContractEvent, ContractEventBody, ScVal};

use super::{Coded, DecodedLedger, DecodedTx, count};

/// From this protocol on, asset contracts emit the shapes that exports rewrite older events into.
const UNIFIED_EVENTS: u32 = 23;
/// The pubnet ledgers in which exports put a correcting mint or burn before a call's events.
const CORRECTED: RangeInclusive<u32> = 58_774_376..=59_293_710;

/// How a successful call's events stand to its result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CallProof {
    /// They have its hash, but for some corrections in front.
    Direct {
        corrections: usize,
    },
    /// The originals have its hash, and these are their rewrite.
    Rewritten,
    /// They may be a rewrite, and the export kept no originals.
    Impossible,
    Broken {
        committed: Hash,
        computed: Hash,
    },
}

impl CallProof {
    pub(super) fn evidence_of(self, event_index: usize) -> Evidence {
        match self {
            Self::Direct { corrections } if event_index < corrections => Evidence::Uncommitted,
            Self::Impossible => Evidence::Unproven,
            _ => Evidence::Proven,
        }
    }
}

impl DecodedTx {
    fn call_events(&self) -> &[Coded<ContractEvent>] {
        self.events.first().map_or(&[], Vec::as_slice)
    }

    fn hash_with(&self, events: &[Coded<ContractEvent>]) -> Hash {
        let count = count(events.len()).to_be_bytes();
        let head = [self.return_value.as_deref().unwrap_or_default(), &count];
        Hash::of(head.into_iter().chain(events.iter().map(|event| &event.xdr[..])))
    }

    pub(super) fn needs_originals(&self) -> bool {
        self.call_hash().is_some_and(|hash| hash != self.hash_with(self.call_events()))
    }
}

impl DecodedLedger<'_> {
    /// `None` unless the transaction is a successful contract call.
    pub(super) fn proof_of(&self, tx: &DecodedTx) -> Option<CallProof> {
        let committed = tx.call_hash()?;
        let events = tx.call_events();
        let computed = tx.hash_with(events);
        if computed == committed {
            return Some(CallProof::Direct { corrections: 0 });
        }
        // The header's protocol decides, so a forger cannot claim an exception that no longer applies.
        let exception = if self.applied_protocol() < UNIFIED_EVENTS {
            self.rewrite_of(tx, committed)
        } else {
            self.corrections_in(tx, committed)
        };
        Some(exception.unwrap_or(CallProof::Broken { committed, computed }))
    }

    fn rewrite_of(&self, tx: &DecodedTx, committed: Hash) -> Option<CallProof> {
        let network = &self.decoder.network;
        let mut exported = tx.call_events().iter().map(|event| &event.value);
        let Some(originals) = &tx.original_events else {
            let names = ["mint", "burn", "clawback", "set_authorized"];
            let may_be_one = exported.any(|event| {
                let ContractEventBody::V0(body) = &event.body;
                body.topics.len() == 3 && is_asset_event(event, &names, network)
            });
            return may_be_one.then_some(CallProof::Impossible);
        };
        let holds = Hash::of([tx.return_value.as_ref()?, &originals.xdr]) == committed
            && originals.value.len() == exported.len()
            && originals.value.iter().zip(exported).all(|(old, new)| rewrites(old, new, network));
        holds.then_some(CallProof::Rewritten)
    }

    fn corrections_in(&self, tx: &DecodedTx, committed: Hash) -> Option<CallProof> {
        let network = &self.decoder.network;
        let events = tx.call_events();
        if *network != Network::pubnet() || !CORRECTED.contains(&self.sequence().0) {
            return None;
        }
        let supply = |event: &&Coded<_>| is_asset_event(&event.value, &["mint", "burn"], network);
        (1..=events.iter().take_while(supply).count())
            .find(|skipped| tx.hash_with(&events[*skipped..]) == committed)
            .map(|corrections| CallProof::Direct { corrections })
    }
}

/// Whether a backfilling export turns `old` into `new`.
fn rewrites(old: &ContractEvent, new: &ContractEvent, network: &Network) -> bool {
    let ContractEventBody::V0(was) = &old.body;
    let ContractEventBody::V0(is) = &new.body;
    let (Some((name, asset)), [_, from, to, label]) = (asset_event(old, network), &was.topics[..])
    else {
        return old == new;
    };
    let issues = |topic: &ScVal| match topic {
        ScVal::Address(address) => asset.issuer() == Some(Address::from(address)),
        _ => false,
    };
    let (name, holder) = match name {
        "transfer" if issues(from) && !issues(to) => ("mint", to),
        "transfer" if issues(to) && !issues(from) => ("burn", from),
        "mint" | "clawback" | "set_authorized" => (name, to),
        _ => return old == new,
    };
    (&old.contract_id, old.type_, &was.data) == (&new.contract_id, new.type_, &is.data)
        && is_asset_event(new, &[name], network)
        && is.topics.iter().skip(1).eq([holder, label])
}

fn is_asset_event(event: &ContractEvent, names: &[&str], network: &Network) -> bool {
    asset_event(event, network).is_some_and(|(name, _)| names.contains(&name))
}

/// The name and asset of an event that comes from the contract of the asset that it names.
fn asset_event<'a>(event: &'a ContractEvent, network: &Network) -> Option<(&'a str, ClassicAsset)> {
    let ContractEventBody::V0(body) = &event.body;
    let (ScVal::Symbol(name), ScVal::String(asset)) = (body.topics.first()?, body.topics.last()?)
    else {
        return None;
    };
    let asset: ClassicAsset = str::from_utf8(asset).ok()?.parse().ok()?;
    let emitter = event.contract_id.as_ref().map(ContractId::from);
    (emitter == Some(asset.contract_id(network))).then_some((str::from_utf8(name).ok()?, asset))
}
