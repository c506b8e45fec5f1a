//! Puts a ledger together again from the lake's XDR columns, trusting none of the others.

use bytes::Bytes;
use ledgerproof_core::{
    Hash,
    lake::{EventStage, LakeLedger, LakeTable, TransactionRow},
    table::Row,
};
use stellar_xdr::{ReadXdr, TransactionEnvelope, WriteXdr};

use super::{Coded, DecodedLedger, DecodedTx, ReferenceDecoder, transaction::operations};
use crate::rows::TableRef;
use ledgerproof_report::{Fault, Finding};

type Read<T> = Result<T, Box<Finding>>;

impl ReferenceDecoder {
    /// Fails with the first row whose XDR cannot be read. An event that belongs to no operation or
    /// transaction is left out, and so shows as a phantom.
    pub(crate) fn read_rows(&self, rows: &LakeLedger) -> Read<DecodedLedger<'_>> {
        let head = &rows.head;
        let header = self.cell(LakeTable::Ledgers, head, "header_xdr", &head.header_xdr)?;
        let transactions = rows.transactions.iter().map(|row| self.transaction(row));
        let mut transactions = transactions.collect::<Read<Vec<_>>>()?;
        for row in &rows.events {
            let event = self.cell(LakeTable::ContractEvents, row, "event_xdr", &row.event_xdr)?;
            let Some(tx) = transactions.get_mut(row.tx_index as usize) else { continue };
            match row.op_index {
                Some(index) => tx.events.get_mut(index as usize).map_or((), |it| it.push(event)),
                None if row.stage == EventStage::Operation => {}
                None => tx.own_events.push((row.stage, event)),
            }
        }
        Ok(DecodedLedger {
            decoder: self,
            header,
            claimed_hash: head.hash,
            meta_version: head.meta_version,
            tx_set_frame: head.tx_set_frame.clone(),
            has_diagnostics: head.has_diagnostics,
            transactions,
            changes: rows.changes.clone(),
        })
    }

    fn transaction(&self, row: &TransactionRow) -> Read<DecodedTx> {
        let table = LakeTable::Transactions;
        let envelope: Coded<TransactionEnvelope> =
            self.cell(table, row, "envelope_xdr", &row.envelope_xdr)?;
        let hash = envelope.value.hash(self.network.id().0);
        let originals = row.original_events_xdr.as_ref();
        Ok(DecodedTx {
            hash: Hash(hash.map_err(|error| unreadable(table, row, "envelope_xdr", &error))?),
            tx_set_offset: row.tx_set_offset,
            result: self.cell(table, row, "result_xdr", &row.result_xdr)?,
            // Decoded, so that no bytes of the events can be passed off as part of it.
            return_value: (row.return_value_xdr.as_ref())
                .map(|xdr| self.cell::<stellar_xdr::ScVal>(table, row, "return_value_xdr", xdr))
                .transpose()?
                .map(|value| value.xdr),
            original_events: originals
                .map(|xdr| self.cell(table, row, "original_events_xdr", xdr))
                .transpose()?,
            events: operations(&envelope.value).iter().map(|_| Vec::new()).collect(),
            own_events: Vec::new(),
            envelope,
        })
    }

    fn cell<T: ReadXdr + WriteXdr>(
        &self,
        table: LakeTable,
        row: &impl Row,
        column: &str,
        xdr: &Bytes,
    ) -> Read<Coded<T>> {
        Coded::decode(xdr, &self.limits).map_err(|error| unreadable(table, row, column, &error))
    }
}

fn unreadable(
    table: LakeTable,
    row: &impl Row,
    column: &str,
    error: &stellar_xdr::Error,
) -> Box<Finding> {
    let record = row.record();
    let finding = TableRef::from(table)
        .about(&record, Fault::Unreadable, format!("{column} cannot be decoded: {error}"))
        .column(column, "well-formed XDR", record.get(column).clone());
    Box::new(finding)
}
