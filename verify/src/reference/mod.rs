//! The verifier's own reader of ledgers.
//!
//! It shares no code with extraction: it decodes with `stellar-xdr` and works out every column
//! again. A [`DecodedLedger`] is put together from the bucket or from the lake's XDR columns, and then
//! says which rows it should have and which of its hashes do not hold.

mod call;
mod changes;
mod from_meta;
mod from_rows;
mod hashes;
mod mentions;
mod rows;
mod transaction;

use std::{cell::RefCell, collections::BTreeMap};

use bytes::Bytes;
use ledgerproof_core::{
    Hash, LedgerSeq, Limits, Network,
    lake::{EntryChangeRow, EventStage, LedgerRow},
    table::{BadCell, Label},
    xdr,
};
use stellar_xdr::{
    ContractEvent, LedgerHeader, LedgerUpgrade, ReadXdr, TransactionEnvelope, TransactionResult,
    WriteXdr,
};

pub(crate) use self::changes::rederived_change;

/// Decodes ledgers of one network, independently of extraction.
#[derive(Clone)]
pub(crate) struct ReferenceDecoder {
    pub(crate) network: Network,
    pub(crate) limits: Limits,
}

/// Why a ledger cannot be put together.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReferenceError {
    #[error("its XDR cannot be read: {0}")]
    Xdr(#[from] stellar_xdr::Error),
    #[error(transparent)]
    Cell(#[from] BadCell),
    #[error("its envelopes and results do not pair up under this network's passphrase")]
    Unpaired,
}

/// A ledger reduced to the values from which all its rows follow.
pub(crate) struct DecodedLedger<'a> {
    decoder: &'a ReferenceDecoder,
    header: Coded<LedgerHeader>,
    claimed_hash: Hash,
    meta_version: u32,
    tx_set_frame: Bytes,
    has_diagnostics: bool,
    /// In apply order.
    transactions: Vec<DecodedTx>,
    changes: Vec<EntryChangeRow>,
}

struct DecodedTx {
    hash: Hash,
    envelope: Coded<TransactionEnvelope>,
    tx_set_offset: u32,
    result: Coded<TransactionResult>,
    return_value: Option<Bytes>,
    /// A call's events as emitted, where the export has others.
    original_events: Option<Coded<stellar_xdr::VecM<ContractEvent>>>,
    /// One list for each operation.
    events: Vec<Vec<Coded<ContractEvent>>>,
    own_events: Vec<(EventStage, Coded<ContractEvent>)>,
}

/// A value with its bytes. Hashes are taken of the bytes, since decoding can hide damage.
struct Coded<T> {
    value: T,
    xdr: Bytes,
}

impl<T: ReadXdr + WriteXdr> Coded<T> {
    fn decode(xdr: &Bytes, limits: &Limits) -> Result<Self, stellar_xdr::Error> {
        Ok(Self { value: xdr::decode(xdr, limits)?, xdr: xdr.clone() })
    }

    fn encode(value: T) -> Result<Self, stellar_xdr::Error> {
        Ok(Self { xdr: encode(&value)?, value })
    }
}

impl DecodedLedger<'_> {
    fn sequence(&self) -> LedgerSeq {
        LedgerSeq(self.header.value.ledger_seq)
    }

    fn applied_protocol(&self) -> u32 {
        applied_protocol(&self.header.value, &self.decoder.limits)
    }
}

/// The newest protocol that a ledger's transactions can have run under: upgrades come after them.
pub(crate) fn applied_protocol(header: &LedgerHeader, limits: &Limits) -> u32 {
    let is_upgraded =
        header.scp_value.upgrades.iter().any(|upgrade| {
            matches!(xdr::decode(&upgrade.0, limits), Ok(LedgerUpgrade::Version(_)))
        });
    header.ledger_version.saturating_sub(is_upgraded.into())
}

/// A row that disagrees with its own header is no evidence against its neighbours.
pub(crate) fn agrees_with_header(head: &LedgerRow, limits: &Limits) -> bool {
    xdr::decode::<LedgerHeader>(&head.header_xdr, limits).is_ok_and(|header| {
        Hash::of([&head.header_xdr]) == head.hash
            && header.previous_ledger_hash.0 == head.previous_hash.0
            && header.ledger_seq == head.ledger.0
    })
}

fn encode(value: &impl WriteXdr) -> Result<Bytes, stellar_xdr::Error> {
    // Most events, keys and entries fit, and so are written without growing.
    const USUAL_BYTES: usize = 256;
    let mut out =
        stellar_xdr::Limited::new(Vec::with_capacity(USUAL_BYTES), stellar_xdr::Limits::none());
    value.write_xdr(&mut out)?;
    Ok(out.inner.into())
}

fn count(items: usize) -> u32 {
    u32::try_from(items).unwrap_or(u32::MAX)
}

/// The lake's spelling of an XDR enum's arm.
fn label(arm: &'static str) -> Label {
    thread_local! {
        /// A ledger has thousands of rows, and XDR a few dozen arms.
        static SPELT: RefCell<BTreeMap<&'static str, Label>> = RefCell::default();
    }
    let spell = || heck::ToSnakeCase::to_snake_case(arm).into();
    SPELT.with_borrow_mut(|spelt| spelt.entry(arm).or_insert_with(spell).clone())
}

/// Builds a lake row from all its columns, in order. A column that this reader does not know makes
/// that fail, so none can be added to the lake and go unchecked.
macro_rules! row {
    ($row:ident { $($column:ident: $value:expr,)* }) => {{
        use ledgerproof_core::table::{Field, Row};
        debug_assert!($row::COLUMNS.iter().map(|it| it.name).eq([$(stringify!($column)),*]));
        $row::from_cells([$(Field::cell(&$value)),*].into_iter())
    }};
}
use row;
