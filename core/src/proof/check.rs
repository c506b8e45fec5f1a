//! Holds everything that a proof states to what its bytes give.

use std::{collections::BTreeMap, fmt::Display};

use stellar_xdr::LedgerHeader;

use super::{CheckedRow, Checkpoint, MAX_LATER_HEADERS, Proof, ProofError, Verdict, rows};
use crate::{
    Hash, LedgerSeq, Limits, Timestamp,
    lake::LakeLedger,
    served::ServedTable,
    table::{Json, Kind},
};

impl Proof {
    /// Recomputes every hash and derives the rows again. `trusted` must be the hash of one of the
    /// proof's headers. Needs [`Limits::stack_bytes`] of stack.
    pub fn check(&self, trusted: Option<Hash>, limits: &Limits) -> Result<Verdict, ProofError> {
        let (ledger, chain) = self.check_hashes(limits)?;
        let anchor = trusted.map(|trusted| {
            let anchor = chain.iter().copied().find(|header| header.hash == trusted);
            anchor.ok_or(ProofError::Untrusted { trusted, last: self.to.sequence })
        });
        let trusted = anchor.transpose()?;
        let derived = rows::derive(&ledger, &self.claims, &self.network, limits)?;
        if let Some(difference) = self.first_difference(&derived.rows) {
            return Err(ProofError::Rows(difference + &self.version_note(&derived.versions)));
        }
        Ok(Verdict {
            network: self.network.clone(),
            tx_hash: self.tx_hash,
            inner_tx_hash: ledger.transactions.first().and_then(|tx| tx.inner_tx_hash),
            successful: ledger.transactions.first().is_some_and(|tx| tx.successful),
            ledger: self.ledger,
            closed_at: ledger.head.closed_at,
            to: self.to,
            trusted,
            proven_events: self.committed.call.as_ref().map(|call| call.events_xdr.len()),
            exported_events: self.uncommitted.iter().map(|it| it.events_xdr.len()).sum(),
            entry_changes: ledger.changes.len(),
            rows: derived.rows,
        })
    }

    /// The transaction's lake rows, and every header's hash from its ledger's on.
    pub(super) fn check_hashes(
        &self,
        limits: &Limits,
    ) -> Result<(LakeLedger, Vec<Checkpoint>), ProofError> {
        if self.committed.later_headers_xdr.len() > MAX_LATER_HEADERS {
            return Err(ProofError::TooManyHeaders);
        }
        let ledger = self.extract(limits)?;
        same("the ledger", &self.ledger.sequence, &ledger.sequence())?;
        let (mut chain, mut last) = (vec![self.ledger], self.ledger);
        for bytes in &self.committed.later_headers_xdr {
            let header: LedgerHeader = bytes.read("later_headers_xdr", limits)?;
            let sequence = LedgerSeq(header.ledger_seq);
            if header.previous_ledger_hash.0 != last.hash.0
                || last.sequence.next() != Some(sequence)
            {
                return Err(ProofError::BrokenLink(last.sequence));
            }
            last = Checkpoint { sequence, hash: Hash::of([&bytes.0]) };
            chain.push(last);
        }
        same("the last ledger", &self.to.sequence, &last.sequence)?;
        same("the last hash", &self.to.hash, &last.hash)?;
        Ok((ledger, chain))
    }

    /// The order of rows says nothing, since each has its `id`.
    fn first_difference(&self, derived: &[CheckedRow]) -> Option<String> {
        let key = |table, row: &Json| (table, row["source"].to_string(), row["id"].to_string());
        let mut unstated: BTreeMap<_, _> = derived
            .iter()
            .map(|it| (it.table, it.json()))
            .map(|(table, row)| (key(table, &row), row))
            .collect();
        for (&table, rows) in &self.rows {
            for stated in rows {
                let stated = &with_plain_times(table, stated);
                let id = &stated["id"];
                let Some(row) = unstated.remove(&key(table, stated)) else {
                    return Some(format!("the proof adds a row {id} to {table}"));
                };
                let mut columns = [&row, stated].into_iter().filter_map(Json::as_object).flatten();
                if let Some((name, _)) = columns.find(|(name, _)| row.get(name) != stated.get(name))
                {
                    let [stated, found] = [stated, &row]
                        .map(|row| row.get(name).map_or("absent".into(), Json::to_string));
                    return Some(format!("in {table} {id}, {name} is {found}, not {stated}"));
                }
            }
        }
        let ((table, _, id), _) = unstated.pop_first()?;
        Some(format!("the proof leaves out the row {id} of {table}"))
    }

    fn version_note(&self, ours: &BTreeMap<String, u32>) -> String {
        let differs = ours.iter().find(|(name, version)| self.versions.get(*name) != Some(version));
        differs.map_or_else(String::new, |(name, version)| {
            format!(
                ". The proof says that it was not made with version {version} of {name}, which \
                 this release has: check it with the release that made it, or prove it again"
            )
        })
    }
}

/// Some tools spell a time another way when they save JSON. It is the same time.
fn with_plain_times(table: ServedTable, row: &Json) -> Json {
    let mut row = row.clone();
    for column in table.columns().iter().filter(|column| column.kind == Kind::Time) {
        if let Some(Json::String(text)) = row.get_mut(column.name)
            && let Ok(time) = text.parse::<Timestamp>()
        {
            *text = time.to_string();
        }
    }
    row
}

fn same<T: PartialEq + Display>(
    field: &'static str,
    stated: &T,
    found: &T,
) -> Result<(), ProofError> {
    if stated == found {
        return Ok(());
    }
    Err(ProofError::Misstated { field, stated: stated.to_string(), found: found.to_string() })
}
