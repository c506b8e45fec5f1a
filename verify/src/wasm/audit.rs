//! Compares the code that contracts ran with their source's list of audited code.

use std::fmt;

use ledgerproof_core::{
    ContractId, LedgerRange, RangeSet, lake::Evidence, project::Projector, text::printable,
};
use serde::Serialize;

use super::{Code, Timelines, timeline::Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Attestation {
    Attested,
    /// The code is known, and no audit lists it.
    Unattested,
    /// The stored ledgers do not show the code.
    Unknown,
    /// The contract belongs to no source that lists audited code.
    NotRequired,
}

/// Ledgers in which one contract had one code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CodeSpan {
    pub source: Option<String>,
    pub contract: ContractId,
    pub ledgers: LedgerRange,
    pub code: Option<Code>,
    pub attestation: Attestation,
    /// That of the host's upgrade events, or `Uncommitted` if only entry changes show the code.
    pub evidence: Option<Evidence>,
}

impl CodeSpan {
    pub(super) fn new(
        source: Option<&Projector>,
        contract: ContractId,
        (ledgers, known): Span,
    ) -> Self {
        let (code, evidence) = known.unzip();
        let audited = source.map(Projector::audited).filter(|audited| !audited.is_empty());
        let attestation = match (code, audited) {
            (None | Some(Code::NamedBy(_) | Code::Unrecognised), _) => Attestation::Unknown,
            (_, None) => Attestation::NotRequired,
            (Some(Code::Wasm(hash)), Some(audited)) if audited.contains(&hash) => {
                Attestation::Attested
            }
            (Some(_), Some(_)) => Attestation::Unattested,
        };
        Self {
            source: source.map(|it| it.name().to_string()),
            contract,
            ledgers,
            code,
            attestation,
            evidence,
        }
    }

    pub(crate) fn code_name(&self) -> String {
        self.code.map_or("unknown".to_owned(), |code| code.to_string())
    }
}

impl fmt::Display for CodeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let attestation = match self.attestation {
            Attestation::Attested => "attested",
            Attestation::Unattested => "unattested",
            Attestation::Unknown => "unknown",
            Attestation::NotRequired => "no audit",
        };
        write!(f, "{}  {:17}  {attestation:10}  ", self.contract, self.ledgers.to_string())?;
        f.write_str(&self.code_name())?;
        self.source.iter().try_for_each(|source| write!(f, "  {}", printable(source)))
    }
}

/// The code that each contract had while it was active.
pub(crate) fn audit(
    source: &Projector,
    activity: &[(ContractId, LedgerRange)],
    timelines: &Timelines,
) -> Vec<CodeSpan> {
    let spans = activity.iter().flat_map(|&(contract, active)| {
        timelines.spans(&contract).into_iter().filter_map(move |(ledgers, code)| {
            Some(CodeSpan::new(Some(source), contract, (ledgers.intersection(active)?, code)))
        })
    });
    let mut spans: Vec<_> = spans.collect();
    spans.sort_by_key(|span| span.ledgers);
    spans
}

/// Where a source's rows may come from code that nobody has read.
pub(crate) struct Exposure {
    pub(crate) unattested: RangeSet,
    pub(crate) unknown: RangeSet,
}

impl Exposure {
    pub(crate) fn of(spans: &[CodeSpan]) -> Self {
        let with = |wanted| {
            spans.iter().filter(|it| it.attestation == wanted).map(|it| it.ledgers).collect()
        };
        Self { unattested: with(Attestation::Unattested), unknown: with(Attestation::Unknown) }
    }
}
