//! The second stage of a window: one source's rows, derived with a registry of the verifier's own.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use ledgerproof_core::{
    ClassicAsset, ContractId, LedgerRange, LedgerSeq, RangeSet,
    lake::{EventRow, Evidence},
    project::{LedgerInput, Projection, Projector},
    registry::Announced,
    served::{AnnotationTable, Place, ServedTable, UndecodedReason},
    table::{Label, Record},
};

use super::{Pass, SoundWindow, Survey, SurveyedSource};
use crate::observations::ObservationsByGate;

/// What every source is given of one window.
pub(super) struct WindowInput {
    window: Arc<SoundWindow>,
    /// For each contract, the ledger of each event that it emitted in a call.
    emitters: BTreeMap<ContractId, Vec<LedgerSeq>>,
}

impl WindowInput {
    pub(super) fn new(window: Arc<SoundWindow>) -> Self {
        let mut emitters = BTreeMap::<_, Vec<_>>::new();
        for event in window.inputs.iter().flat_map(LedgerInput::events) {
            if event.evidence != Evidence::Uncommitted
                && let Some(contract) = event.contract
            {
                emitters.entry(contract).or_default().push(event.ledger);
            }
        }
        Self { window, emitters }
    }
}

/// What one source made of some consecutive ledgers that are checked.
pub(crate) struct SourceDerivation<'a> {
    /// Its registry includes what these ledgers announce.
    pub(crate) source: &'a Deriver,
    /// The window that the ledgers are in.
    pub(crate) window: LedgerRange,
    pub(crate) ledgers: LedgerRange,
    pub(crate) inputs: &'a [LedgerInput],
    pub(crate) projection: &'a Projection,
    /// The emitter and the ledger of each call's event whose emitter was admitted by then.
    pub(crate) admitted_events: Vec<(ContractId, LedgerSeq)>,
}

impl SourceDerivation<'_> {
    /// Those of a window's ascending inputs that belong to these ledgers.
    pub(crate) fn select<'i>(&self, inputs: &'i [LedgerInput]) -> &'i [LedgerInput] {
        within(inputs, self.ledgers)
    }

    /// The admitted event at a place, after its emitter's role.
    pub(crate) fn event(&self, ledger: LedgerSeq, place: Place) -> Option<(Label, &EventRow)> {
        let is_at_place = |event: &&EventRow| {
            (event.tx_index, event.op_index, Some(event.event_index))
                == (place.tx_index, Some(place.op_index), place.event_index)
        };
        let input = within(self.inputs, LedgerRange::single(ledger)).first()?;
        let event = input.events().iter().find(is_at_place)?;
        let Deriver { projector, registry, .. } = self.source;
        Some((projector.contract_row(&event.contract?, registry)?.role, event))
    }
}

/// What one source should have stored for a window.
#[derive(Default)]
pub(crate) struct DerivedRows {
    pub(crate) ledgers: RangeSet,
    pub(crate) rows: BTreeMap<ServedTable, Vec<Record>>,
    pub(crate) annotations: BTreeMap<AnnotationTable, Vec<Record>>,
    pub(crate) assets: BTreeMap<ContractId, ClassicAsset>,
}

impl DerivedRows {
    fn add(&mut self, projection: &Projection) {
        for row in &projection.rows {
            self.rows.entry(row.table()).or_default().push(row.record());
        }
        for &table in AnnotationTable::ALL {
            let records = projection.annotations.records(table);
            self.annotations.entry(table).or_default().extend(records);
        }
        self.assets.extend(projection.assets.clone());
    }
}

/// Where a source's fresh derivation left something out, whichever gates ran.
#[derive(Clone, Default)]
pub(crate) struct Decoding {
    pub(crate) unrecognised: RangeSet,
    /// Also where an unadmitted contract may be the child of a factory whose history was not read.
    pub(crate) incomplete: RangeSet,
}

/// Takes one source through a pass, in ledger order.
pub(crate) struct Deriver {
    pub(crate) projector: Projector,
    pub(crate) registry: Announced,
    /// The checked ledgers that it has derived so far.
    pub(crate) checked: RangeSet,
    /// Where announcements were taken from the store, because their ledger was not derived.
    pub(crate) taken_as_stored: RangeSet,
    pub(super) decoding: Decoding,
    fresh: RangeSet,
    /// The stored announcements that lie ahead.
    stored: VecDeque<Record>,
    after_unread: Option<LedgerRange>,
}

impl Deriver {
    pub(super) fn new(source: &SurveyedSource, survey: &Survey) -> Self {
        let written = survey.written_by(source.name());
        let is_written = |row: &&Record| row.ledger().is_some_and(|it| written.contains(it));
        let mut stored: Vec<_> = source.announcements.iter().filter(is_written).cloned().collect();
        stored.sort_by_key(Record::ledger);
        Self {
            projector: source.projector.clone(),
            registry: Announced::default(),
            checked: RangeSet::new(),
            taken_as_stored: RangeSet::new(),
            decoding: Decoding::default(),
            fresh: source.fresh.clone(),
            stored: stored.into(),
            after_unread: (source.projector.factory_history())
                .and_then(|history| survey.served.after_unread(source.name(), history)),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.projector.name()
    }

    /// The ledgers in which the source admits a contract, if it does at all.
    pub(crate) fn admission(&self, contract: &ContractId) -> Option<LedgerRange> {
        let since = self.projector.contract_row(contract, &self.registry)?.ledger;
        Some(since.map_or(LedgerRange::ALL, LedgerRange::starting_at))
    }

    pub(super) fn derive(
        &mut self,
        pass: &Pass,
        input: &WindowInput,
    ) -> (DerivedRows, ObservationsByGate) {
        let window = &input.window;
        let ledgers = window.sequences().intersection(&self.fresh);
        let mut derived = DerivedRows { ledgers: ledgers.clone(), ..DerivedRows::default() };
        let mut seen = ObservationsByGate::default();
        for run in ledgers.ranges() {
            self.take_stored_before(run.first());
            self.stored.retain(|row| row.ledger().is_some_and(|ledger| ledger > run.last()));
            let inputs = within(&window.inputs, run);
            let projection = self.projector.survey(inputs, &self.registry);
            self.registry.learn(&projection.rows);
            derived.add(&projection);
            if !window.is_checked {
                continue;
            }
            self.checked.insert(run);
            self.note_undecoded(&projection);
            let derivation = SourceDerivation {
                source: self,
                window: window.range,
                ledgers: run,
                inputs,
                projection: &projection,
                admitted_events: self.admitted_events(input, run),
            };
            seen.merge(pass.each_gate(|gate, seen| {
                gate.check_derivation(&pass.context, &derivation, seen);
            }));
        }
        (derived, seen)
    }

    /// Adds the stored announcements that come after the last derived ledger.
    pub(super) fn complete_registry(&mut self) {
        self.take_stored_before(LedgerSeq(u32::MAX));
    }

    fn admitted_events(
        &self,
        input: &WindowInput,
        run: LedgerRange,
    ) -> Vec<(ContractId, LedgerSeq)> {
        let mut events = Vec::new();
        for (contract, ledgers) in &input.emitters {
            if let Some(admitted) = self.admission(contract).and_then(|it| it.intersection(run)) {
                let ledgers = ledgers.iter().filter(|ledger| admitted.contains(**ledger));
                events.extend(ledgers.map(|ledger| (*contract, *ledger)));
            }
        }
        events
    }

    fn note_undecoded(&mut self, projection: &Projection) {
        for undecoded in &projection.annotations.undecoded {
            let is_surely_foreign = undecoded.reason == UndecodedReason::Unadmitted
                && self.decoding.unrecognised.is_empty()
                && !self.after_unread.is_some_and(|it| it.contains(undecoded.ledger));
            if !is_surely_foreign {
                self.decoding.incomplete.insert(LedgerRange::single(undecoded.ledger));
            }
        }
        let unrecognised = projection.unrecognised.iter().map(|it| LedgerRange::single(it.ledger));
        self.decoding.unrecognised.extend(unrecognised);
    }

    /// Adds to the registry the stored announcements of the earlier ledgers that were not derived.
    fn take_stored_before(&mut self, ledger: LedgerSeq) {
        let count = self.stored.partition_point(|row| row.ledger() < Some(ledger));
        let rows: Vec<_> = self.stored.drain(..count).collect();
        let ledgers = rows.iter().filter_map(Record::ledger);
        self.taken_as_stored.extend(ledgers.map(LedgerRange::single));
        let stored = Announced::from_records(&rows);
        let new = stored.within(LedgerRange::ALL).filter(|it| self.registry.get(it).is_none());
        self.registry.update(&new.collect::<Vec<_>>(), &stored);
    }
}

fn within(inputs: &[LedgerInput], run: LedgerRange) -> &[LedgerInput] {
    let from = inputs.partition_point(|input| input.link().ledger < run.first());
    let to = inputs.partition_point(|input| input.link().ledger <= run.last());
    inputs.get(from..to).unwrap_or_default()
}
