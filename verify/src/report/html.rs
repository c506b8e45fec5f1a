//! The report as one page. The template escapes everything that it is given.

use askama::Template;
use ledgerproof_core::{LedgerRange, RangeSet, text::printable};

use super::Report;
use crate::{Standing, Verdict};

/// A strip has this many cells at most, so the page's size does not grow with the chain.
const CELLS: u64 = 240;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    strips: Vec<Strip>,
    anchored: Option<String>,
}

struct Strip {
    name: String,
    summary: String,
    segments: Vec<Segment>,
}

/// Neighbouring cells in one state.
struct Segment {
    state: &'static str,
    cells: u64,
    ledgers: LedgerRange,
    /// Ledgers that nobody asked for come before it, and are not drawn to scale.
    follows_gap: bool,
}

pub(super) fn render(report: &Report) -> String {
    let verdict = report.verdict.as_ref();
    let strips = verdict.map(strips).unwrap_or_default();
    let page = Page { report, strips, anchored: verdict.map(Verdict::anchoring) };
    page.render().unwrap_or_else(|error| error.to_string())
}

fn strips(verdict: &Verdict) -> Vec<Strip> {
    let all = verdict.standings().fold(RangeSet::new(), |all, it| all.union(&it.ledgers()));
    let cells = cells(&all);
    let strip = |standing: &Standing| Strip {
        name: printable(&standing.name),
        summary: standing.summary(verdict.at),
        segments: segments(standing, &cells),
    };
    verdict.standings().map(strip).collect()
}

/// Shares the ledgers out evenly. Gaps take no room, or scattered ledgers would be invisible.
fn cells(all: &RangeSet) -> Vec<LedgerRange> {
    let size = u32::try_from(all.len().div_ceil(CELLS)).unwrap_or(u32::MAX);
    let pieces: Vec<_> = all.ranges().flat_map(|range| range.chunks(size)).collect();
    let per_cell = usize::try_from((pieces.len() as u64).div_ceil(2 * CELLS)).unwrap_or(1).max(1);
    pieces.chunks(per_cell).filter_map(|run| Some(run.first()?.hull(*run.last()?))).collect()
}

/// A cell shows the worst state of any ledger in it.
fn segments(standing: &Standing, cells: &[LedgerRange]) -> Vec<Segment> {
    let states = [
        ("failed", standing.failures()),
        ("stale", standing.stale.clone()),
        ("unverified", standing.unverified.clone()),
        ("missing", standing.missing.clone()),
        ("unattested", standing.unattested.clone()),
        ("verified", standing.verified_ledgers()),
    ];
    let mut segments: Vec<Segment> = Vec::new();
    for &cell in cells {
        let worst = states.iter().find(|(_, ledgers)| !ledgers.within(cell).is_empty());
        let state = worst.map_or("missing", |(state, _)| state);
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
