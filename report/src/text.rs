//! The report for a terminal.

use std::fmt;

use ledgerproof_core::text::printable;

use crate::{AuditSection, Capped, Finding, GateReport, Report, VerdictSection, as_text};

/// A terminal gets fewer of each gate's items than the other formats.
const SHOWN_FINDINGS: usize = 20;
const SHOWN_OTHERS: usize = 3;

impl<A: AuditSection, V: VerdictSection> fmt::Display for Report<A, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", printable(&self.subject))?;
        let width = self.gates.iter().map(|gate| gate.name.len()).max().unwrap_or(0);
        for gate in &self.gates {
            let name = printable(&gate.name);
            let status = gate.status().name();
            writeln!(f, "{name:width$}  {status:7}  {}", printable(&gate.summary()))?;
        }
        for gate in &self.gates {
            details(f, gate)?;
        }
        for unchecked in &self.unchecked {
            writeln!(f, "\nnot checked: {unchecked}")?;
        }
        if self.audit.is_some() {
            writeln!(f)?;
        }
        for (label, line) in self.audit_lines() {
            writeln!(f, "{label:8}  {line}")?;
        }
        if let Some(verdict) = &self.verdict {
            writeln!(f, "\n{verdict}")?;
        }
        for caveat in &self.caveats {
            write!(f, "\n{}", printable(caveat))?;
        }
        writeln!(f, "{}\n{}", if self.caveats.is_empty() { "" } else { "\n" }, self.conclusion())
    }
}

fn details(f: &mut fmt::Formatter<'_>, gate: &GateReport) -> fmt::Result {
    let name = printable(&gate.name);
    for finding in gate.findings.kept().iter().take(SHOWN_FINDINGS) {
        writeln!(f, "\n{name}: {finding}")?;
    }
    more(f, &name, &gate.findings, SHOWN_FINDINGS, "findings")?;
    for warning in gate.warnings.kept().iter().take(SHOWN_OTHERS) {
        writeln!(f, "\n{name} warning: {warning}")?;
    }
    more(f, &name, &gate.warnings, SHOWN_OTHERS, "warnings")?;
    if gate.notes.count() > 0 {
        writeln!(f)?;
    }
    for note in gate.notes.kept().iter().take(SHOWN_OTHERS) {
        writeln!(f, "{name} note: {}", printable(note))?;
    }
    more(f, &name, &gate.notes, SHOWN_OTHERS, "notes")
}

fn more<T>(
    f: &mut fmt::Formatter<'_>,
    gate: &str,
    items: &Capped<T>,
    shown: usize,
    noun: &str,
) -> fmt::Result {
    match items.count() - items.kept().len().min(shown) as u64 {
        0 => Ok(()),
        rest => writeln!(f, "{gate}: {rest} more of {} {noun} are not shown", items.count()),
    }
}

impl Finding {
    /// The ledger, the table and the row.
    pub(crate) fn place(&self) -> String {
        let ledgers = self.ledgers().map(|range| match range.len() {
            1 => format!("ledger {range}"),
            _ => format!("ledgers {range}"),
        });
        let table = format!("{} {}", self.store.name(), self.table);
        let names_source = self.row.as_ref().is_some_and(|row| row.starts_with("source="));
        let source = if names_source { None } else { self.source.clone() };
        let parts = [ledgers, Some(table), source, self.row.clone()];
        printable(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    pub(crate) fn settings_lines(&self) -> Vec<String> {
        self.settings.iter().flat_map(|it| it.lines()).map(printable).collect()
    }

    /// Each column with its expected and its found value, where it has one.
    pub(crate) fn differences(&self) -> Vec<(String, Option<String>, Option<String>)> {
        let only_found = self.found.keys().filter(|name| !self.expected.contains_key(*name));
        let shown = |value| printable(&as_text(value));
        (self.expected.keys().chain(only_found))
            .map(|it| {
                (printable(it), self.expected.get(it).map(shown), self.found.get(it).map(shown))
            })
            .collect()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  {}", self.place(), printable(&self.message))?;
        for (column, expected, found) in self.differences() {
            for (side, value) in [("expected", expected), ("found", found)] {
                if let Some(value) = value {
                    write!(f, "\n  {side:8}  {column} = {value}")?;
                }
            }
        }
        if !self.mend.is_empty() {
            write!(f, "\n  mend      {}", printable(&self.mend))?;
        }
        for line in self.settings_lines() {
            write!(f, "\n            {line}")?;
        }
        Ok(())
    }
}
