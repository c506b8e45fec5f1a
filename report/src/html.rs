//! The report as one page. The template escapes everything that it is given.

use askama::Template;
use ledgerproof_core::{LedgerRange, RangeSet, text::printable};

use crate::{AuditSection, CoverageRow, LedgerState, Report, VerdictSection};

/// A strip has this many cells at most, so the page's size does not grow with the chain.
const CELLS: u64 = 240;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a, A: AuditSection, V: VerdictSection> {
    report: &'a Report<A, V>,
    strips: Vec<Strip>,
    /// `None` if the report has no verdict.
    caption: Option<String>,
}

struct Strip {
    name: String,
    summary: String,
    segments: Vec<Segment>,
}

/// Neighbouring cells in one state.
struct Segment {
    state: LedgerState,
    cells: u64,
    ledgers: LedgerRange,
    /// Ledgers that nobody asked for come before it, and are not drawn to scale.
    follows_gap: bool,
}

pub(crate) fn render<A: AuditSection, V: VerdictSection>(report: &Report<A, V>) -> String {
    let chart = report.verdict.as_ref().map(V::chart);
    let strips = chart.as_ref().map(|chart| strips(&chart.rows)).unwrap_or_default();
    let page = Page { report, strips, caption: chart.map(|chart| chart.caption) };
    page.render().unwrap_or_else(|error| error.to_string())
}

fn strips(rows: &[CoverageRow]) -> Vec<Strip> {
    // Unattested code is a remark on ledgers, and may name some that are no longer stored.
    let states = rows.iter().flat_map(|row| &row.states);
    let stored = states.filter(|(state, _)| *state != LedgerState::Unattested);
    let cells = cells(&stored.flat_map(|(_, ledgers)| ledgers.ranges()).collect());
    let strip = |row: &CoverageRow| Strip {
        name: printable(&row.name),
        summary: row.summary.clone(),
        segments: segments(row, &cells),
    };
    rows.iter().map(strip).collect()
}

/// Shares the ledgers out evenly. Gaps take no room, or scattered ledgers would be invisible.
fn cells(all: &RangeSet) -> Vec<LedgerRange> {
    let size = u32::try_from(all.len().div_ceil(CELLS)).unwrap_or(u32::MAX);
    let pieces: Vec<_> = all.ranges().flat_map(|range| range.chunks(size)).collect();
    let per_cell = usize::try_from((pieces.len() as u64).div_ceil(2 * CELLS)).unwrap_or(1).max(1);
    pieces.chunks(per_cell).filter_map(|run| Some(run.first()?.hull(*run.last()?))).collect()
}

/// A cell shows the worst state of any ledger in it.
fn segments(row: &CoverageRow, cells: &[LedgerRange]) -> Vec<Segment> {
    let mut segments: Vec<Segment> = Vec::new();
    for &cell in cells {
        let present = row.states.iter().filter(|(_, ledgers)| !ledgers.within(cell).is_empty());
        let state = present.map(|(state, _)| *state).min().unwrap_or(LedgerState::Missing);
        let follows_gap =
            segments.last().is_some_and(|last| last.ledgers.last().next() != Some(cell.first()));
        match segments.last_mut() {
            Some(last) if last.state == state && !follows_gap => {
                last.cells += 1;
                last.ledgers = last.ledgers.hull(cell);
            }
            _ => segments.push(Segment { state, cells: 1, ledgers: cell, follows_gap }),
        }
    }
    segments
}
