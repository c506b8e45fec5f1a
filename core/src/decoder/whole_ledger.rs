//! What the sources that read a whole ledger are shown.

use std::collections::BTreeMap;

use stellar_xdr::ReadXdr;

use super::{Context, LedgerInput, Sink, Watch};
use crate::{
    Address, ClassicAsset, ContractId, Network,
    lake::{ChangeKind, EntryChangeRow, EventRow, Evidence},
    movements::{Derived, Deriver, Gap, Movement, Unreadable},
    served::{self, Fact, Origin, ServedRow, Undecoded, UndecodedReason},
    xdr,
};

pub(crate) struct WholeLedger<'a, 'p> {
    pub(crate) context: &'a Context,
    pub(crate) ledger: &'a LedgerInput,
    pub(crate) sink: Sink<'p>,
    /// Each becomes a finding.
    pub(crate) gaps: Vec<Gap>,
}

impl<'a> WholeLedger<'a, '_> {
    /// The first and last change of each wanted entry, in the order of the first. Those of fees and
    /// failed transactions count. An eviction does not: it archives an entry as it is.
    pub(crate) fn changed_entries(
        &self,
        is_wanted: impl Fn(&EntryChangeRow) -> bool,
    ) -> Vec<(&'a EntryChangeRow, &'a EntryChangeRow)> {
        let mut ends = BTreeMap::<&[u8], (&EntryChangeRow, &EntryChangeRow)>::new();
        let shown = self.ledger.changes.iter().filter(|row| self.context.needs.takes_change(row));
        for row in shown.filter(|row| row.change != ChangeKind::Evicted && is_wanted(row)) {
            ends.entry(&row.key_xdr).or_insert((row, row)).1 = row;
        }
        let mut ends: Vec<_> = ends.into_values().collect();
        ends.sort_by_key(|(first, _)| first.position);
        ends
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &'a EventRow> + use<'a> {
        let needs = self.context.needs;
        self.ledger.events.iter().filter(move |row| needs.takes_event(row))
    }

    /// Empty unless the source needs whole transactions.
    pub(crate) fn movements(&self) -> Derived {
        let Context { network, limits, needs, .. } = self.context;
        let LedgerInput { whole, events, changes, .. } = self.ledger;
        let mut derived = Derived::default();
        if let Some((head, transactions)) = whole.as_ref().filter(|_| needs.transactions) {
            Deriver::new(network, limits).rows(head, transactions, events, changes, &mut derived);
        }
        derived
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

    pub(crate) fn watches_holder(&self, holder: Address) -> bool {
        self.context.accounts.contains(&holder)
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

    /// A classic asset's key, watched or not. Its name goes into the dictionary.
    pub(crate) fn asset(&mut self, asset: &ClassicAsset) -> ContractId {
        let key = asset.contract_id(&self.context.network);
        self.sink.assets.entry(key).or_insert_with(|| asset.clone());
        key
    }

    pub(crate) fn push_movement(&mut self, movement: &Movement) {
        if let Some(asset) = &movement.classic {
            self.sink.assets.entry(movement.asset).or_insert_with(|| asset.clone());
        }
        self.sink.rows.push(movement.row(self.ledger.link().closed_at));
    }

    /// Unlike a gap it does not fail `verify`, because anyone can emit such an event.
    pub(crate) fn note_unreadable(&mut self, event: &Unreadable) {
        self.sink.undecoded.insert(Undecoded {
            source: self.context.name.clone(),
            ledger: self.ledger.link().ledger,
            tx_hash: Some(event.tx_hash),
            contract: Some(event.token),
            kind: None,
            reason: UndecodedReason::Unreadable,
        });
    }

    /// Adds a row about an entry. Its id is the ledger's, then the position of the entry's first
    /// change, and then `side`.
    pub(crate) fn push(&mut self, position: u32, side: usize, fact: impl Into<Fact>) {
        let link = self.ledger.link();
        let start = u64::from(link.ledger.0) << 32;
        let origin = Origin {
            source: self.context.name.clone(),
            id: served::id(format_args!("{start:019}-{position:010}-{side:05}")),
            ledger: link.ledger,
            closed_at: link.closed_at,
            evidence: Evidence::Uncommitted,
        };
        self.sink.rows.push(ServedRow { origin, place: None, fact: fact.into() });
    }
}
