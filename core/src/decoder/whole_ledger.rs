//! What the one source that reads a whole ledger is shown.

use stellar_xdr::ReadXdr;

use super::{Context, LedgerInput, Sink, Watch};
use crate::{
    ClassicAsset, ContractId, Network,
    lake::{EntryChangeRow, EventRow, Evidence},
    served::{Fact, Origin, ServedRow},
    xdr,
};

pub(crate) struct WholeLedger<'a, 'p> {
    pub(crate) context: &'a Context,
    pub(crate) ledger: &'a LedgerInput,
    pub(crate) sink: Sink<'p>,
}

impl<'a> WholeLedger<'a, '_> {
    /// In the order that the ledger applied them, those of fees and failed transactions too.
    pub(crate) fn changes(&self) -> impl Iterator<Item = &'a EntryChangeRow> + use<'a> {
        let needs = self.context.needs;
        self.ledger.changes.iter().filter(move |row| needs.takes_change(row))
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &'a EventRow> + use<'a> {
        let needs = self.context.needs;
        self.ledger.events.iter().filter(move |row| needs.takes_event(row))
    }

    pub(crate) fn network(&self) -> &'a Network {
        &self.context.network
    }

    /// Extraction has checked that a row's XDR is readable.
    pub(crate) fn decode<T: ReadXdr>(&self, bytes: &[u8]) -> Option<T> {
        xdr::decode(bytes, &self.context.limits).ok()
    }

    pub(crate) fn watches(&self, asset: &ContractId) -> bool {
        self.context.watch.covers(asset)
    }

    pub(crate) fn watches_all(&self) -> bool {
        self.context.watch == Watch::All
    }

    /// A classic asset's key, if it is watched. Its name then goes into the dictionary.
    pub(crate) fn watched_asset(&mut self, asset: &ClassicAsset) -> Option<ContractId> {
        let key = Some(asset.contract_id(&self.context.network)).filter(|key| self.watches(key))?;
        self.sink.assets.entry(key).or_insert_with(|| asset.clone());
        Some(key)
    }

    /// Adds a row about an entry. Its id is the ledger's, then the position of the entry's first
    /// change, and then `side`.
    pub(crate) fn push(&mut self, position: u32, side: usize, fact: impl Into<Fact>) {
        let link = self.ledger.link();
        let start = u64::from(link.ledger.0) << 32;
        let origin = Origin {
            source: self.context.name.clone(),
            id: format!("{start:019}-{position:010}-{side:05}"),
            ledger: link.ledger,
            closed_at: link.closed_at,
            evidence: Evidence::Uncommitted,
        };
        self.sink.rows.push(ServedRow { origin, place: None, fact: fact.into() });
    }
}
