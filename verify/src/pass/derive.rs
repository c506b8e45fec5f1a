//! The second stage of a window: one source's rows, derived with a registry of its own.

use std::collections::{BTreeMap, VecDeque};

use ledgerproof_core::{
    ClassicAsset, ContractId, LedgerRange, LedgerSeq, RangeSet,
    lake::{Evidence, LakeTable},
    project::{LedgerInput, Lookalike, Needs, Projection, Projector},
    registry::Announced,
    served::{AnnotationTable, ServedTable, UndecodedReason},
    table::Record,
};

use super::survey::{Source, Survey};
use crate::{
    Gate,
    gates::{parity, recognition},
    tally::{Seen, Subject},
};

/// Anyone can deploy look-alikes, so only so many are remembered.
const MAX_LOOKALIKES: usize = 1_000;

/// What every source is given of one window.
pub(super) struct Given {
    pub(super) inputs: Vec<LedgerInput>,
    pub(super) lake_inputs: Vec<(Needs, Vec<LedgerInput>)>,
    /// For each contract, the ledger of each event that it emitted in a call.
    emitters: BTreeMap<ContractId, Vec<LedgerSeq>>,
    pub(super) is_checked: bool,
}

impl Given {
    pub(super) fn new(
        inputs: Vec<LedgerInput>,
        lake_inputs: Vec<(Needs, Vec<LedgerInput>)>,
        is_checked: bool,
    ) -> Self {
        let mut emitters = BTreeMap::<_, Vec<_>>::new();
        let events = inputs.iter().flat_map(LedgerInput::events);
        for event in events.filter(|event| event.evidence != Evidence::Uncommitted) {
            event
                .contract
                .into_iter()
                .for_each(|it| emitters.entry(it).or_default().push(event.ledger));
        }
        Self { inputs, lake_inputs, emitters, is_checked }
    }
}

/// What one source should have stored for a window.
#[derive(Default)]
pub(super) struct Derived {
    pub(super) ledgers: RangeSet,
    pub(super) rows: BTreeMap<ServedTable, Vec<Record>>,
    pub(super) annotations: BTreeMap<AnnotationTable, Vec<Record>>,
    pub(super) assets: BTreeMap<ContractId, ClassicAsset>,
}

/// Where a source's fresh derivation left something out, whichever gates ran.
#[derive(Clone, Default)]
pub(crate) struct Decoding {
    pub(crate) unrecognised: RangeSet,
    /// Also where a stranger may be the contract of a factory whose history was not read.
    pub(crate) incomplete: RangeSet,
}

/// Takes one source through a pass, in ledger order.
pub(super) struct Deriver {
    pub(super) projector: Projector,
    fresh: RangeSet,
    pub(super) registry: Announced,
    /// Stored announcements that lie ahead. One is believed only if its ledger cannot be derived.
    stored: VecDeque<Record>,
    /// Where that happened.
    pub(super) believed: RangeSet,
    pub(super) checked: RangeSet,
    pub(super) decoding: Decoding,
    after_unread: Option<LedgerRange>,
    pub(super) lookalikes: BTreeMap<ContractId, Lookalike>,
    /// From a contract's first act to its last, for each run of checked ledgers by its first.
    pub(super) activity: BTreeMap<(ContractId, LedgerSeq), LedgerRange>,
}

impl Deriver {
    pub(super) fn new(source: &Source, survey: &Survey) -> Self {
        let written = survey.written_by(source.name());
        let is_written = |row: &&Record| row.ledger().is_some_and(|it| written.contains(it));
        let mut stored: Vec<_> = source.announcements.iter().filter(is_written).cloned().collect();
        stored.sort_by_key(Record::ledger);
        Self {
            projector: source.projector.clone(),
            fresh: source.fresh.clone(),
            registry: Announced::default(),
            stored: stored.into(),
            believed: RangeSet::new(),
            checked: RangeSet::new(),
            decoding: Decoding::default(),
            after_unread: (source.projector.factory_history())
                .and_then(|history| survey.served.after_unread(source.name(), history)),
            lookalikes: BTreeMap::new(),
            activity: BTreeMap::new(),
        }
    }

    pub(super) fn name(&self) -> &str {
        self.projector.name()
    }

    pub(super) fn derive(&mut self, given: &Given) -> (Derived, Seen) {
        let (mut derived, mut seen) = (Derived::default(), Seen::default());
        let available: RangeSet = given.inputs.iter().map(|input| input.link().ledger).collect();
        derived.ledgers = available.intersection(&self.fresh);
        for run in derived.ledgers.clone().ranges() {
            self.believe_before(run.first());
            self.stored.retain(|row| row.ledger().is_some_and(|ledger| ledger > run.last()));
            let projection = self.projector.survey(within(&given.inputs, run), &self.registry);
            self.registry.learn(&projection.rows);
            for row in &projection.rows {
                derived.rows.entry(row.table()).or_default().push(row.record());
            }
            for &table in AnnotationTable::ALL {
                let records = projection.annotations.records(table);
                derived.annotations.entry(table).or_default().extend(records);
            }
            derived.assets.extend(projection.assets.clone());
            if given.is_checked {
                self.checked.insert(run);
                self.note_undecoded(&projection);
                self.check_parity(given, run, &projection, &mut seen);
                self.check_recognition(given, run, projection, &mut seen);
            }
        }
        for gate in
            [Gate::Parity, Gate::Recognition, Gate::Wasm].into_iter().filter(|_| given.is_checked)
        {
            seen.checked.push((gate, Subject::Source(self.name().into()), derived.ledgers.clone()));
        }
        if !derived.ledgers.is_empty() {
            seen.read_tables(Gate::Recognition, [LakeTable::ContractEvents, LakeTable::Operations]);
            seen.read_tables(Gate::Wasm, [LakeTable::ContractEvents, LakeTable::EntryChanges]);
        }
        (derived, seen)
    }

    fn note_undecoded(&mut self, projection: &Projection) {
        for undecoded in &projection.annotations.undecoded {
            let ledger = LedgerRange::single(undecoded.ledger);
            let is_foreign = undecoded.reason == UndecodedReason::Unadmitted
                && self.decoding.unrecognised.is_empty()
                && !self.after_unread.is_some_and(|it| it.contains(undecoded.ledger));
            self.decoding.incomplete.extend((!is_foreign).then_some(ledger));
        }
        let unrecognised = projection.unrecognised.iter().map(|it| LedgerRange::single(it.ledger));
        self.decoding.unrecognised.extend(unrecognised);
    }

    /// Takes the stored word for the ledgers before this one that were not derived.
    pub(super) fn believe_before(&mut self, ledger: LedgerSeq) {
        let due = self.stored.partition_point(|row| row.ledger() < Some(ledger));
        let rows: Vec<_> = self.stored.drain(..due).collect();
        self.believed.extend(rows.iter().filter_map(Record::ledger).map(LedgerRange::single));
        let stored = Announced::from_records(&rows);
        let new = stored.within(LedgerRange::ALL).filter(|it| self.registry.get(it).is_none());
        self.registry.update(&new.collect::<Vec<_>>(), &stored);
    }

    /// Notes that a contract acted in a checked ledger. Returns whether it was admitted by then.
    pub(super) fn note_activity(&mut self, contract: ContractId, ledger: LedgerSeq) -> bool {
        let Some(run) = self.checked.ranges().rev().find(|run| run.first() <= ledger) else {
            return false;
        };
        let is_admitted = run.contains(ledger)
            && (self.activity.get(&(contract, run.first())).is_some_and(|it| it.first() <= ledger)
                || (self.projector.contract_row(&contract, &self.registry))
                    .is_some_and(|row| row.ledger <= Some(ledger)));
        if is_admitted {
            let now = LedgerRange::single(ledger);
            let active = self.activity.entry((contract, run.first())).or_insert(now);
            *active = active.hull(now);
        }
        is_admitted
    }

    /// A source at the tip is given what all sources need, and in a rebuild maybe only its own.
    fn check_parity(&self, given: &Given, run: LedgerRange, live: &Projection, seen: &mut Seen) {
        seen.find(Gate::Parity, parity::check_writer(&self.projector, &live.rows));
        let needs = self.projector.needs();
        let mut enough = given.lake_inputs.iter().filter(|(read, _)| read.union(needs) == *read);
        let inputs = enough.next().map(|(_, inputs)| within(inputs, run));
        if let Some(inputs) = inputs.filter(|inputs| inputs.len() as u64 == run.len()) {
            let from_lake = self.projector.project(inputs, &self.registry);
            seen.find(Gate::Parity, parity::compare_rows(&live.rows, &from_lake.rows));
        }
    }

    fn check_recognition(
        &mut self,
        given: &Given,
        run: LedgerRange,
        projection: Projection,
        seen: &mut Seen,
    ) {
        let unrecognised = projection.unrecognised.iter();
        seen.find(Gate::Recognition, unrecognised.map(|it| recognition::finding(self.name(), it)));
        for (&contract, ledgers) in &given.emitters {
            if self.projector.contract_row(&contract, &self.registry).is_some() {
                let ledgers = ledgers.iter().filter(|ledger| run.contains(**ledger));
                let admitted = ledgers.filter(|it| self.note_activity(contract, **it)).count();
                seen.count(Gate::Recognition, admitted);
            }
        }
        for (contract, lookalike) in projection.lookalikes {
            let has_room = self.lookalikes.len() < MAX_LOOKALIKES;
            match self.lookalikes.get_mut(&contract) {
                Some(known) => known.merge(lookalike),
                None if has_room => drop(self.lookalikes.insert(contract, lookalike)),
                None => {}
            }
        }
    }
}

fn within(inputs: &[LedgerInput], run: LedgerRange) -> &[LedgerInput] {
    let from = inputs.partition_point(|input| input.link().ledger < run.first());
    let to = inputs.partition_point(|input| input.link().ledger <= run.last());
    inputs.get(from..to).unwrap_or_default()
}
