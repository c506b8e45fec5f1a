//! Which tables, sources and ledgers a reader asked for.

use std::slice;

use ledgerproof_core::{LedgerRange, LedgerSeq, served::ServedTable};

use crate::api::{
    coverage::{Basis, Caveat},
    list::Filter,
    params::Params,
    problem::{Problem, Result},
    route::Call,
    routes::movements,
};

const MOVEMENTS: &str = ServedTable::Movements.name();

pub(super) struct Selection {
    pub(super) tables: &'static [ServedTable],
    /// From the ledger that the reader starts at.
    pub(super) ledgers: LedgerRange,
    /// Those that the request uses. They are all of `movements`.
    pub(super) filters: Vec<Filter>,
    source: Option<String>,
}

impl Selection {
    /// A filter of movements implies their table.
    pub(super) fn asked(params: &Params) -> Result<Self> {
        let mut filters = movements::filters();
        filters.retain(|filter| params.text(filter.param().name).is_some());
        let (mut table, mut source) = (params.text("table"), params.text("source"));
        if let Some(filter) = filters.first() {
            if [table, source].into_iter().flatten().any(|name| name != MOVEMENTS) {
                let why = "it filters only the table and the source `movements`";
                return Err(Problem::parameter(filter.param().name, why));
            }
            (table, source) = (Some(MOVEMENTS), Some(MOVEMENTS));
        }
        let table = ServedTable::ALL.iter().find(|it| Some(it.name()) == table);
        Ok(Self {
            tables: table.map_or(ServedTable::ALL, slice::from_ref),
            ledgers: params
                .get::<LedgerSeq>("from")?
                .map_or(LedgerRange::ALL, LedgerRange::starting_at),
            filters,
            source: source.map(str::to_owned),
        })
    }

    pub(super) fn takes(&self, source: &str) -> bool {
        self.source.as_deref().is_none_or(|it| it == source)
    }

    pub(super) fn basis(&self) -> Basis {
        let basis = Basis::of(self.tables);
        let of_events = [ServedTable::TokenTransfers, ServedTable::ProtocolEvents];
        if self.tables.iter().any(|table| of_events.contains(table)) {
            basis.with(Caveat::CLASSIC_EVENTS)
        } else {
            basis
        }
    }

    /// Refuses a filtered stream that would stay silent whatever was paid.
    pub(super) fn require_kept(&self, call: &Call) -> Result<()> {
        let Some(filter) = self.filters.first() else { return Ok(()) };
        self.basis().require_watched(call)?;
        if call.snapshot.sources.get(MOVEMENTS).is_some_and(|source| source.enabled) {
            return Ok(());
        }
        let why = "the source `movements` is off: turn it on with `ingest --source movements`";
        Err(Problem::parameter(filter.param().name, why))
    }
}
