//! What a proof holds, and how it is written.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use stellar_xdr::{ReadXdr, WriteXdr};

use super::{
    MAX_PROOF_BYTES, ProofError,
    json::{self, ScanError},
    limits::{MAX_JSON_VALUES, exceeded},
};
use crate::{
    Hash, LedgerSeq, Limits, Network, consensus::TxSet, project::SourceSettings, registry::Member,
    served::ServedTable, table::Verbatim, xdr,
};

pub(super) const FORMAT: &str = "ledgerproof-proof/2";
/// It has the ledger's whole set in place of one envelope, and no votes.
pub(super) const FIRST_FORMAT: &str = "ledgerproof-proof/1";

/// A proof as it is written. Nothing in it is known to be true until [`Proof::check`] says so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proof {
    pub(super) format: String,
    pub(super) network: Network,
    pub(super) tx_hash: Hash,
    pub(super) tx_index: u32,
    pub(super) ledger: Checkpoint,
    /// The last header: the ledger's own, unless later ones follow.
    pub(super) to: Checkpoint,
    pub(super) rows: Rows,
    /// The decoders that the rows were derived with. Like all else, they may be false.
    pub(super) versions: BTreeMap<String, u32>,
    /// By source.
    pub(super) claims: BTreeMap<String, Claims>,
    /// One for each operation that ran.
    pub(super) uncommitted: Vec<Effects>,
    pub(super) committed: Committed,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) votes: Option<Votes>,
}

pub(super) type Rows = BTreeMap<ServedTable, Vec<Verbatim>>;

/// A ledger and its header's hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub sequence: LedgerSeq,
    pub hash: Hash,
}

/// The bytes that the last header's hash covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Committed {
    pub(super) header_xdr: Xdr,
    pub(super) later_headers_xdr: Vec<Xdr>,
    /// `None` unless the transaction is a successful contract call whose events are known as emitted.
    pub(super) call: Option<Call>,
    /// They are hashed whole, so every result of the ledger is needed.
    pub(super) results_xdr: Xdr,
    /// Without its signatures. Its result has its hash, which covers all the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) envelope_xdr: Option<Xdr>,
    /// Only in the first format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) tx_set_xdr: Option<SetXdr>,
}

/// The votes for the ledger after the last header, and that ledger's set unless it is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Votes {
    pub(super) envelopes_xdr: Vec<Xdr>,
    pub(super) tx_set_xdr: Option<SetXdr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SetXdr {
    Plain(Xdr),
    Generalized(Xdr),
}

impl SetXdr {
    pub(super) fn of(set: &TxSet) -> Result<Self, stellar_xdr::Error> {
        match set {
            TxSet::Plain(set) => Xdr::of(set).map(Self::Plain),
            TxSet::Generalized(set) => Xdr::of(set).map(Self::Generalized),
        }
    }

    pub(super) fn read(&self, field: &str, limits: &Limits) -> Result<TxSet, ProofError> {
        match self {
            Self::Plain(set) => set.read(field, limits).map(TxSet::Plain),
            Self::Generalized(set) => set.read(field, limits).map(TxSet::Generalized),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    pub(super) return_value_xdr: Xdr,
    pub(super) events_xdr: Vec<Xdr>,
}

/// What the export says that one operation did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Effects {
    /// Empty for a call whose events were exported as emitted.
    pub(super) events_xdr: Vec<Xdr>,
    pub(super) changes_xdr: Vec<Xdr>,
}

/// What the prover's registry says of one source, beyond what ships with ledgerproof.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Claims {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) settings: Option<SourceSettings>,
    pub(super) announced: Vec<Claim>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Claim {
    /// Where to look for the announcement, which can have a proof of its own.
    pub(super) ledger: LedgerSeq,
    pub(super) member: Member,
}

impl Proof {
    /// Reads a proof's file in UTF-8, however an editor has laid it out.
    pub fn parse(saved: &[u8]) -> Result<Self, ProofError> {
        let other = |why: &str| ProofError::NotAProof(why.to_owned());
        if saved.len() > MAX_PROOF_BYTES {
            return Err(exceeded("bytes", MAX_PROOF_BYTES));
        }
        let text = str::from_utf8(saved).map_err(|_| other("it is not UTF-8 text"))?;
        let malformed = |error: serde_json::Error| ProofError::Malformed(error.to_string());
        let format = match json::scan(text) {
            Ok(()) => json::format_of(text),
            Err(ScanError::Invalid(error)) => Err(error),
            Err(ScanError::TooManyValues) => return Err(exceeded("JSON values", MAX_JSON_VALUES)),
        };
        match format {
            Ok(Some(format)) if format == FORMAT || format == FIRST_FORMAT => {}
            Ok(Some(format)) => {
                let format: String = format.chars().take(2 * FORMAT.len()).collect();
                return Err(other(&format!("its format is {format:?}, not {FORMAT:?}")));
            }
            Ok(None) => return Err(other("it has no \"format\"")),
            Err(error) if text.contains(FORMAT) || text.contains(FIRST_FORMAT) => {
                return Err(malformed(error));
            }
            Err(error) => return Err(other(&format!("it is not a JSON object: {error}"))),
        }
        serde_json::from_str(text).map_err(malformed)
    }
}

/// XDR, written as base64.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Xdr(pub(super) Bytes);

impl Xdr {
    pub(super) fn of(value: &impl WriteXdr) -> Result<Self, stellar_xdr::Error> {
        value.to_xdr(stellar_xdr::Limits::none()).map(|bytes| Self(bytes.into()))
    }

    /// The one value that encodes to exactly these bytes. The decoder alone would let several
    /// spellings of a boolean pass.
    pub(super) fn read<T: ReadXdr + WriteXdr>(
        &self,
        field: &str,
        limits: &Limits,
    ) -> Result<T, ProofError> {
        let exact = |value| Xdr::of(&value).is_ok_and(|again| again == *self).then_some(value);
        (xdr::decode(&self.0, limits))
            .and_then(|value| exact(value).ok_or(stellar_xdr::Error::Invalid))
            .map_err(|error| ProofError::Malformed(format!("{field}: {error}")))
    }
}

impl Serialize for Xdr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Xdr {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(from)?);
        let bytes = bytes.map_err(|error| de::Error::custom(format!("bad base64: {error}")))?;
        Ok(Self(bytes.into()))
    }
}

impl From<stellar_xdr::Error> for ProofError {
    fn from(error: stellar_xdr::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}
