//! What a proof whose hashes hold does and does not show.

use std::{cmp::Ordering, fmt};

use serde::Serialize;

use super::{Checkpoint, ProofError};
use crate::{
    ClassicAsset, Hash, Network, Timestamp,
    consensus::Anchored,
    served::{ServedRow, ServedTable},
    table::{Json, Record, labels},
    text::printable,
};

/// What a proof says that it is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Subject {
    pub network: Network,
    pub tx_hash: Hash,
    /// A fee bump's inner hash.
    pub inner_tx_hash: Option<Hash>,
    pub successful: bool,
    pub ledger: Checkpoint,
    pub closed_at: Timestamp,
    /// The proof's last header.
    pub to: Checkpoint,
}

/// The findings on a proof that leads to a trusted hash. As text, it says each of them in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub trusted: Checkpoint,
    /// The votes by which that header is trusted. `None` if its hash was given.
    pub signed: Option<Anchored>,
    #[serde(flatten)]
    pub subject: Subject,
    /// Only a proof with its ledger's whole set covers the transaction's signatures.
    pub proven_signatures: bool,
    /// How many events the call emitted. `None` if no call's events and return value are proven.
    pub proven_events: Option<usize>,
    /// Events that the export added or rewrote.
    pub exported_events: usize,
    pub entry_changes: usize,
    pub rows: Vec<CheckedRow>,
    pub unsupported: Vec<UnsupportedRow>,
    /// Why some events of admitted contracts gave no row.
    pub undecoded: Vec<String>,
    /// Where money may have moved in ways that no hash covers.
    pub gaps: Vec<String>,
}

/// A row that the file states, and that its contents do not give.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UnsupportedRow {
    pub table: ServedTable,
    pub source: String,
    pub id: String,
    pub why: String,
    /// It says only that an earlier decoder could not read an event that this one reads. It is not
    /// proven, and does not fail the proof.
    pub outdated: bool,
}

/// A row that the proof's contents give.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CheckedRow {
    pub table: ServedTable,
    /// It follows from the header's hash and from this release's own lists and decoders.
    pub proven: bool,
    pub rests_on: Vec<Basis>,
    /// The file states it. One that an earlier release wrote may not.
    pub stated: bool,
    pub row: Record,
    /// For a movement of a classic asset, the name from which its `asset` derives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asset_name: Option<ClassicAsset>,
}

labels! {
    /// What a row needs, beside the bytes that the header commits to.
    Basis {
        /// Nothing.
        Ledger = "ledger",
        /// The trust roots, contracts and tokens that ship with this release.
        ShippedList = "shipped_list",
        /// The contract's address derives from a shipped trust root's.
        Derivation = "derivation",
        /// A shipped contract announced the contract in this very transaction.
        Announcement = "announcement",
        /// The proof's word on the registry or the settings. Not proven.
        Claim = "claim",
        /// Entry changes or events that the header does not commit to. Not proven.
        Uncommitted = "uncommitted",
    }
}

impl Basis {
    fn in_words(self) -> &'static str {
        match self {
            Self::Ledger => "committed bytes alone",
            Self::ShippedList => "this release's list of the source's contracts and their tokens",
            Self::Derivation => "the contract's address, which derives from a shipped trust root",
            Self::Announcement => "a shipped contract's announcement in this transaction",
            Self::Claim => "the proof's own claim about the source's contracts, tokens or settings",
            Self::Uncommitted => "entry changes or events that the header does not commit to",
        }
    }
}

impl CheckedRow {
    pub(super) fn new(row: &ServedRow, rests_on: Vec<Basis>) -> Self {
        let proven = !rests_on.iter().any(|it| matches!(it, Basis::Claim | Basis::Uncommitted));
        Self {
            table: row.table(),
            proven,
            rests_on,
            stated: false,
            row: row.record(),
            asset_name: None,
        }
    }

    /// Chain order, with the movements last, since their ids are of another form.
    pub(super) fn order(&self, other: &Self) -> Ordering {
        let key =
            |it: &Self| (it.table == ServedTable::Movements, it.row.text("id").map(str::to_owned));
        key(self).cmp(&key(other))
    }

    pub(super) fn key(&self) -> (ServedTable, String, String) {
        let text = |column| self.row.text(column).unwrap_or_default().to_owned();
        (self.table, text("source"), text("id"))
    }

    pub(super) fn json(&self) -> Json {
        self.row.fields().map(|(name, value)| (name, value.clone())).collect()
    }
}

impl fmt::Display for CheckedRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |column| printable(self.row.text(column).unwrap_or_default());
        let bases: Vec<_> = self.rests_on.iter().map(|basis| basis.in_words()).collect();
        let note = if self.stated { "" } else { " (the file does not state it)" };
        let is_movement = self.table == ServedTable::Movements;
        let source = if is_movement { String::new() } else { text("source") + " " };
        writeln!(f, "  {source}{} {}{note}", self.table, text("id"))?;
        writeln!(f, "      rests on {}", bases.join(", and on "))?;
        // The columns up to this one say where the row comes from, as the verdict already has.
        let last_of_origin = if is_movement { "tx_index" } else { "event_index" };
        let own = self.row.fields().skip_while(|(name, _)| *name != last_of_origin).skip(1);
        for (name, value) in own.filter(|(_, value)| !value.is_null()) {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            writeln!(f, "      {name:<14} {}", printable(&value))?;
            if let Some(asset) = self.asset_name.as_ref().filter(|_| name == "asset") {
                writeln!(f, "      {:<14} {asset}", "asset_name")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for UnsupportedRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { table, source, id, why, .. } = self;
        f.write_str(&printable(&format!("{source} {table} {id}: {why}")))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = if self.successful { "succeeded" } else { "FAILED" };
        writeln!(f, "transaction  {} ({outcome})", self.tx_hash)?;
        if let Some(inner) = self.inner_tx_hash {
            writeln!(f, "fee bump of  {inner}")?;
        }
        writeln!(f, "network      {}", printable(&self.network.to_string()))?;
        writeln!(f, "ledger       {}, closed at {}", self.ledger.sequence, self.closed_at)?;
        writeln!(f, "ledger hash  {}", self.ledger.hash)
    }
}

impl Verdict {
    /// The first stated row that fails the proof. The other rows keep their standing.
    pub fn failure(&self) -> Option<ProofError> {
        self.unsupported
            .iter()
            .find(|row| !row.outdated)
            .map(|row| ProofError::Rows(row.to_string()))
    }

    fn write_rows(&self, f: &mut fmt::Formatter<'_>, proven: bool) -> fmt::Result {
        self.rows.iter().filter(|row| row.proven == proven).try_for_each(|row| write!(f, "{row}"))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let anchored = match &self.signed {
            Some(signed) => format!("is anchored at {signed}"),
            None => format!("leads to the trusted hash of ledger {}", self.trusted.sequence),
        };
        if self.failure().is_some() {
            writeln!(
                f,
                "The proof FAILS: it {anchored}, but states rows that are not the transaction's."
            )?;
        } else if self.unsupported.is_empty() {
            writeln!(f, "The proof holds, and {anchored}.")?;
        } else {
            writeln!(f, "The proof {anchored}, but some rows that it states no longer follow.")?;
        }
        writeln!(f, "\n{}", self.subject)?;

        let signatures = if self.proven_signatures { ", its signatures" } else { "" };
        writeln!(f, "Proven:\n  the transaction{signatures} and its result")?;
        if let Some(events) = self.proven_events {
            writeln!(f, "  the call's return value, and its events as emitted ({events})")?;
        }
        self.write_rows(f, true)?;

        writeln!(f, "\nNot proven:")?;
        for row in &self.unsupported {
            writeln!(f, "  {row}")?;
        }
        self.write_rows(f, false)?;
        for gap in &self.gaps {
            writeln!(f, "  all that was moved by {gap}")?;
        }
        for why in &self.undecoded {
            writeln!(f, "  an event that was not understood, by {}", printable(why))?;
        }
        if !self.proven_signatures {
            writeln!(f, "  which keys signed the transaction: its hash leaves its signatures out")?;
        }
        if self.exported_events > 0 {
            writeln!(f, "  events that the export added or rewrote ({})", self.exported_events)?;
        }
        if self.entry_changes > 0 {
            writeln!(f, "  entry changes ({}): no header commits to them", self.entry_changes)?;
        }
        writeln!(
            f,
            "  that these are all the rows: other claims, entry changes or events could give more"
        )
    }
}
