//! Derives a transaction's rows, and finds out what each rests on by taking things away.
//!
//! A row is proven only if it is also derived from the committed bytes and this release's own lists
//! alone. That is not enough where a decoder would take missing data for data that never existed,
//! so a source that reads what was taken away proves nothing, unless it declares otherwise.

use std::collections::{BTreeMap, BTreeSet};

use stellar_xdr::{HostFunction, OperationBody};

use super::{Basis, CheckedRow, ProofError, file::Claims, limits::check_call};
use crate::{
    LedgerSeq, Limits, Network,
    lake::{Evidence, LakeLedger},
    project::{
        Admission, LedgerInput, Needs, Projection, Projector, Scope, SourceError, SourceSettings,
        Watch,
    },
    registry::{Announced, Reason},
    served::{Fact, Place, ServedRow, ServedTable},
    sources, xdr,
};

/// The tables whose rows say what one transaction did. The others are a ledger's, or bookkeeping.
pub const PROVABLE_TABLES: &[ServedTable] = &[
    ServedTable::Trades,
    ServedTable::OracleUpdates,
    ServedTable::ProtocolEvents,
    ServedTable::TokenTransfers,
    ServedTable::Announcements,
    ServedTable::Movements,
];

/// Where members are put down as announced, so that they count in every ledger.
const BEFORE_ALL: LedgerSeq = LedgerSeq(0);

const EVERYTHING: Needs =
    Needs { operations: Scope::All, events: Scope::All, changes: Scope::All, ..Needs::NOTHING };

#[derive(Default)]
pub(super) struct Derived {
    pub(super) rows: Vec<CheckedRow>,
    /// Further rows, which come out only with the export's entry changes or events taken away.
    pub(super) without_export: Vec<CheckedRow>,
    /// Why some of the transaction's events gave no row.
    pub(super) undecoded: Vec<String>,
    /// Where hashed bytes do not give all the movements.
    pub(super) gaps: Vec<String>,
    pub(super) versions: BTreeMap<String, u32>,
}

/// Runs every built-in source, so that a proof cannot leave one out, and those that it declares.
pub(super) fn derive(
    ledger: &LakeLedger,
    claims: &BTreeMap<String, Claims>,
    network: &Network,
    limits: &Limits,
) -> Result<Derived, ProofError> {
    check_call(ledger, claims)?;
    let tx = Transaction::new(ledger, limits);
    let built_in = sources::names();
    let mut derived = Derived::default();
    let no_claims = Claims::default();
    for name in built_in.iter().chain(claims.keys()).collect::<BTreeSet<_>>() {
        let projector =
            |settings: &SourceSettings| sources::projector(name, settings, network, limits);
        let claims = claims.get(name).unwrap_or(&no_claims);
        let shipped = built_in.contains(name).then(|| projector(&unclaimed())).transpose()?;
        let claimed = match (&claims.settings, &shipped) {
            (None, Some(shipped)) => shipped.clone(),
            (settings, _) => projector(&settings.clone().unwrap_or_default())?,
        };
        derived.versions.insert(name.clone(), claimed.version());
        if name == ServedTable::Movements.name() {
            derived.add_movements(ledger, network, limits);
            continue;
        }
        let own = shipped.map(|shipped| Unclaimed::derive(&shipped, &tx)).unwrap_or_default();
        derived.add(&claimed, claims, &own, &tx);
    }
    derived.rows.sort_by(CheckedRow::order);
    Ok(derived)
}

/// The settings that claim nothing. Watching an asset selects rows and shapes none.
fn unclaimed() -> SourceSettings {
    SourceSettings { watch: Watch::All, ..SourceSettings::default() }
}

/// A deployment's settings as a proof must state them. `None` if they claim nothing.
pub(super) fn to_claim(settings: &SourceSettings) -> Option<SourceSettings> {
    let contracts = settings.unshipped();
    let declaration = settings.declaration.clone();
    Some(SourceSettings { contracts, declaration, ..unclaimed() }).filter(|it| *it != unclaimed())
}

/// One transaction, with and without what the header does not commit to.
struct Transaction<'a> {
    ledger: &'a LakeLedger,
    exported: [LedgerInput; 1],
    committed: [LedgerInput; 1],
    /// Else even a proven event's number, which its rows carry, is the export's word.
    has_only_proven_events: bool,
    /// The function that it calls, if any.
    function: Vec<u8>,
}

impl<'a> Transaction<'a> {
    fn new(ledger: &'a LakeLedger, limits: &Limits) -> Self {
        let has_only_proven_events = ledger.events.iter().all(|it| it.evidence == Evidence::Proven);
        let events = if has_only_proven_events { Scope::All } else { Scope::Nothing };
        let committed = Needs { events, changes: Scope::Nothing, ..EVERYTHING };
        Self {
            ledger,
            exported: [LedgerInput::of(ledger, EVERYTHING)],
            committed: [LedgerInput::of(ledger, committed)],
            has_only_proven_events,
            function: called_function(ledger, limits).unwrap_or_default(),
        }
    }

    /// Whether a row that the source makes of the committed bytes is true whatever the rest was.
    fn committed_bytes_suffice(&self, projector: &Projector) -> bool {
        let needs = projector.needs();
        let holds_without_changes = sources::named(projector.name())
            .is_some_and(|source| (source.holds_without_changes)(&self.function));
        (needs.events == Scope::Nothing || self.has_only_proven_events)
            && (needs.changes == Scope::Nothing || holds_without_changes)
    }
}

fn called_function(ledger: &LakeLedger, limits: &Limits) -> Option<Vec<u8>> {
    let body = xdr::decode(&ledger.operations.first()?.body_xdr, limits).ok()?;
    let OperationBody::InvokeHostFunction(invocation) = body else { return None };
    let HostFunction::InvokeContract(call) = invocation.host_function else { return None };
    Some(call.function_name.to_vec())
}

/// By table and id.
type RowsByKey = BTreeMap<(ServedTable, String), ServedRow>;

fn provable_rows(projection: Projection) -> RowsByKey {
    let rows = projection.rows.into_iter().filter(|row| PROVABLE_TABLES.contains(&row.table()));
    rows.map(|row| (key(&row), row)).collect()
}

fn project(projector: &Projector, input: &[LedgerInput], announced: &Announced) -> RowsByKey {
    provable_rows(projector.project(input, announced))
}

fn key(row: &ServedRow) -> (ServedTable, String) {
    (row.table(), row.origin.id.clone())
}

fn is_derivation(row: &ServedRow) -> bool {
    matches!(&row.fact, Fact::Announcement(it) if it.reason == Reason::Derived)
}

fn holds(rows: &RowsByKey, row: &ServedRow) -> bool {
    rows.get(&key(row)) == Some(row)
}

/// What a source makes of a transaction if it takes none of the proof's claims.
#[derive(Default)]
struct Unclaimed {
    exported: RowsByKey,
    /// Contracts whose address proves them. Entry changes only told where to look.
    derived: Announced,
    proven: RowsByKey,
    /// Contracts that a proven event of this transaction announced.
    announced: Announced,
    has_registry: bool,
}

impl Unclaimed {
    fn derive(shipped: &Projector, tx: &Transaction) -> Self {
        let exported = project(shipped, &tx.exported, &Announced::default());
        let mut derivations = exported.clone();
        derivations.retain(|_, row| tx.has_only_proven_events && is_derivation(row));
        let mut derived = Announced::default();
        let mut announced = Announced::default();
        derived.learn(&backdated(derivations.values()));
        let mut proven = project(shipped, &tx.committed, &derived);
        let suffice = tx.committed_bytes_suffice(shipped);
        proven.retain(|_, row| {
            suffice && row.origin.evidence == Evidence::Proven && holds(&exported, row)
        });
        announced.learn(proven.values());
        proven.extend(derivations);
        let has_registry = sources::named(shipped.name()).is_some_and(|source| {
            !matches!(source.admission, Admission::Ledger | Admission::Watch)
        });
        Self { exported, derived, proven, announced, has_registry }
    }

    fn basis(&self, row: &ServedRow, tx: &Transaction) -> Basis {
        if !self.has_registry {
            return Basis::Ledger;
        }
        let is_at = |place: Place, op_index, event_index| {
            (op_index, Some(event_index)) == (Some(place.op_index), place.event_index)
        };
        let mut events = tx.ledger.events.iter();
        let event =
            row.place.and_then(|place| events.find(|it| is_at(place, it.op_index, it.event_index)));
        match event.and_then(|event| event.contract) {
            Some(emitter) if self.derived.get(&emitter).is_some() => Basis::Derivation,
            Some(emitter) if self.announced.get(&emitter).is_some() => Basis::Announcement,
            _ => Basis::ShippedList,
        }
    }
}

/// The rows as if they were old, so that what they announce has been known all along.
fn backdated<'a>(rows: impl Iterator<Item = &'a ServedRow>) -> Vec<ServedRow> {
    let backdate = |mut row: ServedRow| {
        row.origin.ledger = BEFORE_ALL;
        row
    };
    rows.cloned().map(backdate).collect()
}

impl Derived {
    /// Adds the source's rows under the proof's claims, and the proven rows that those would hide.
    fn add(&mut self, claimed: &Projector, claims: &Claims, own: &Unclaimed, tx: &Transaction) {
        let mut known = Announced::default();
        for claim in &claims.announced {
            known.add(BEFORE_ALL, claim.member.clone());
        }
        let projection = claimed.project(&tx.exported, &known);
        let undecoded = projection.unrecognised.iter();
        self.undecoded.extend(undecoded.map(|it| format!("{}: {}", claimed.name(), it.why)));
        let mut rows = provable_rows(projection);
        known.learn(&backdated(own.proven.values().filter(|row| is_derivation(row))));
        let without_export = project(claimed, &tx.committed, &known);
        // A contract is derived once, so a later transaction has no such row.
        for (key, row) in own.proven.iter().filter(|(_, row)| !is_derivation(row)) {
            rows.entry(key.clone()).or_insert_with(|| row.clone());
        }
        let suffice = tx.committed_bytes_suffice(claimed);
        let rests_on = |row: &ServedRow| {
            if holds(&own.proven, row) {
                return vec![own.basis(row, tx)];
            }
            let is_committed =
                suffice && row.origin.evidence == Evidence::Proven && holds(&without_export, row);
            match (holds(&own.exported, row), is_committed) {
                (true, _) => vec![Basis::Uncommitted],
                (false, true) => vec![Basis::Claim],
                (false, false) => vec![Basis::Claim, Basis::Uncommitted],
            }
        };
        self.rows.extend(rows.values().map(|row| CheckedRow::new(row, rests_on(row))));
        let further = without_export.iter().filter(|(key, _)| !rows.contains_key(key));
        self.without_export
            .extend(further.map(|(_, row)| CheckedRow::new(row, vec![Basis::Uncommitted])));
    }
}

impl From<SourceError> for ProofError {
    fn from(error: SourceError) -> Self {
        Self::Malformed(format!("claims: {error}"))
    }
}
