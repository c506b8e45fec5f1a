//! From one `LedgerCloseMeta` to its lake rows, by way of every hash check.

mod call_proof;
mod changes;
mod error;
mod events;
mod header;
mod rewrite;
mod transaction;
mod tx_set;

use bytes::Bytes;

pub use self::error::{Check, ExtractError};
use self::{error::CheckFailure, header::Header, transaction::AppliedTx, tx_set::CheckedTxSet};
use crate::{
    Hash, Limits, Network,
    lake::{EXTRACTOR_VERSION, LakeLedger, LedgerRow},
    xdr::{Node, Outline, Part},
};

/// Checks a ledger's hashes and takes it apart. The rows share `meta`'s memory.
///
/// Whether the ledger follows the one before is for the caller to check, with
/// [`Link`](crate::lake::Link). Needs [`Limits::stack_bytes`] of stack.
#[allow(clippy::needless_pass_by_value, reason = "the rows take over the buffer")]
pub fn extract(
    meta: Bytes,
    network: &Network,
    limits: &Limits,
) -> Result<LakeLedger, ExtractError> {
    extract_some(&meta, None, network, limits)
}

/// As [`extract`], for a ledger that has every result, but the envelope and the meta of one
/// transaction only. The envelope is held to its result's hash, and the rows are that transaction's.
pub(crate) fn extract_transaction(
    meta: &Bytes,
    tx_index: u32,
    network: &Network,
    limits: &Limits,
) -> Result<LakeLedger, ExtractError> {
    extract_some(meta, Some(tx_index), network, limits)
}

fn extract_some(
    meta: &Bytes,
    only: Option<u32>,
    network: &Network,
    limits: &Limits,
) -> Result<LakeLedger, ExtractError> {
    let unnamed = |problem: CheckFailure| problem.in_ledger(None);
    let outline = Outline::of_whole_ledger(meta, limits).map_err(|error| unnamed(error.into()))?;
    let header = Header::read(outline.root(), limits).map_err(unnamed)?;
    let ledger = Extraction { meta, root: outline.root(), header, network, limits };
    ledger.rows(only).map_err(|problem| problem.in_ledger(Some(ledger.header.sequence)))
}

/// The well-known network under which a ledger's transactions have their hashes. `None` if there
/// is none, or if the ledger has no transaction to tell by.
pub fn recognise_network(meta: &[u8], limits: &Limits) -> Option<Network> {
    let outline = Outline::of_whole_ledger(meta, limits).ok()?;
    Network::well_known().find(|network| tx_set::is_signed_for(outline.root(), network))
}

/// One ledger on its way to rows.
struct Extraction<'a> {
    meta: &'a Bytes,
    root: Node<'a>,
    header: Header<'a>,
    network: &'a Network,
    limits: &'a Limits,
}

impl<'a> Extraction<'a> {
    fn rows(&self, only: Option<u32>) -> Result<LakeLedger, CheckFailure> {
        self.header.check_hash()?;
        let set = self.root.child(Part::TxSet)?;
        let (set, applied) = if let Some(tx_index) = only {
            self.check_results()?;
            CheckedTxSet::of_one(set, self.root, tx_index, self.network)?
        } else {
            let set = CheckedTxSet::check(set, &self.header)?;
            self.check_results()?;
            let applied = set.in_apply_order(self.root, self.network)?;
            (set, applied)
        };

        let mut ledger = LakeLedger::new(self.head(&set, &applied));
        ledger.transactions.reserve_exact(applied.len());
        ledger.operations.reserve_exact(applied.iter().map(AppliedTx::operation_count).sum());
        let mut events = events::Events::default();
        for tx in &applied {
            tx.check_meta_fits()?;
            let call = self.prove_call(tx)?;
            self.add_operations(tx, &mut ledger.operations)?;
            self.add_events(tx, call.as_ref(), &mut events)?;
            ledger.transactions.push(self.transaction_row(tx, &set, call)?);
            ledger.head.classic_trade_count += tx.trade_count();
        }
        ledger.head.op_count = count(ledger.operations.len());
        (ledger.head.op_event_count, ledger.head.tx_event_count) = events.counts();
        ledger.events = events.into_ordered();
        ledger.changes = self.changes(&applied)?;
        ledger.head.entry_change_count = count(ledger.changes.len());
        ledger.head.digest = ledger.digest();
        Ok(ledger)
    }

    fn check_results(&self) -> Result<(), CheckFailure> {
        let pairs = self.root.children(Part::Applied).map(|tx| tx.child(Part::ResultPair));
        let pairs = pairs.collect::<Result<Vec<_>, _>>()?;
        let count = count(pairs.len()).to_be_bytes();
        let hash = Hash::of([&count[..]].into_iter().chain(pairs.iter().map(|pair| pair.bytes())));
        Check::Results.require(hash == self.header.results_hash, "results do not match the header")
    }

    /// The `ledgers` row, less what is only known once the other rows are.
    fn head(&self, set: &CheckedTxSet, applied: &[AppliedTx]) -> LedgerRow {
        LedgerRow {
            ledger: self.header.sequence,
            hash: self.header.hash,
            previous_hash: self.header.previous_hash,
            closed_at: self.header.closed_at,
            protocol_version: self.header.protocol,
            tx_count: count(applied.len()),
            successful_tx_count: count(applied.iter().filter(|tx| tx.successful).count()),
            op_count: 0,
            op_event_count: 0,
            tx_event_count: 0,
            entry_change_count: 0,
            classic_trade_count: 0,
            header_xdr: self.share(self.header.node),
            tx_set_frame: set.frame(),
            meta_version: self.header.meta_version,
            // The setting that emits classic events also emits a fee event for each transaction.
            has_classic_events: applied.is_empty()
                || applied.iter().any(|tx| tx.meta.find(Part::TxEvent).is_some()),
            has_diagnostics: applied.iter().any(|tx| tx.meta.find(Part::Diagnostic).is_some()),
            extractor_version: EXTRACTOR_VERSION,
            digest: Hash::default(),
        }
    }

    fn share(&self, node: Node<'a>) -> Bytes {
        self.meta.slice(node.range())
    }
}

/// A ledger is at most `u32::MAX` bytes, so every count and offset in it fits.
fn count(value: usize) -> u32 {
    u32::try_from(value).unwrap_or(u32::MAX)
}
