//! Splits plain XDR into ledgers: bare, in batches, or behind record marks.

use std::io::{self, BufRead};

use ledgerproof_core::{
    LedgerRange, LedgerSeq,
    xdr::{Measured, measure_ledger},
};

use super::{
    Fault,
    header::{Framing, HEADER_BYTES, record_len},
    index::Index,
    window::Window,
};
use crate::bucket::{Damage, FIRST_EXPORTED, batch};

/// A ledger's length is known only by walking it. This much holds nearly any on the first try.
const FIRST_TRY_BYTES: usize = 2 << 20;
/// How far to look for the ledger after a damaged one: several times the largest seen.
const SEARCH_BYTES: u64 = 16 << 20;

/// Reads to the end of `input`. After damage it goes on at the next header that matches its hash.
/// `claimed` is the ledger that the input is said to be, if it is just one.
pub(super) fn read(
    input: &mut Window<'_>,
    index: &mut Index,
    claimed: Option<LedgerSeq>,
) -> Result<(), Fault> {
    let mut frames = Frames { input, index, owed: claimed.map(LedgerRange::single) };
    while !frames.input.peek(1)?.is_empty() {
        frames.read_one()?;
    }
    frames.lose_owed(None, &Damage::Truncated)
}

struct Frames<'a, 'b> {
    input: &'a mut Window<'b>,
    index: &'a mut Index,
    /// The ledgers that must come next, because a batch announced them.
    owed: Option<LedgerRange>,
}

impl Frames<'_, '_> {
    fn read_one(&mut self) -> Result<(), Fault> {
        let start = self.input.peek(HEADER_BYTES)?;
        let framing =
            if self.owed.is_some() { Some(Framing::Bare) } else { Framing::expected(start) };
        let Some(framing) = framing else { return self.lose(None, Damage::NotALedger) };
        let sealed = framing.sealed_ledger(start);
        let (marked, announced) = (record_len(start), batch::read_header(start));
        self.input.consume(framing.len());
        match (framing, announced) {
            (Framing::Batch, Ok(ledgers)) => self.owed = Some(ledgers),
            (Framing::Batch, Err(damage)) => return self.lose(sealed, damage),
            _ => {}
        }

        let expected = self.owed.map(LedgerRange::first);
        self.owed = self.owed.and_then(|owed| owed.after(owed.first()));
        let measured = self.measure()?.and_then(|measured| {
            let (found, len) = (measured.ledger, measured.len);
            match expected {
                Some(expected) if expected != found => Err(Damage::Misplaced { expected, found }),
                _ if found < FIRST_EXPORTED => Err(Damage::NotALedger),
                _ if framing == Framing::Record && marked != Some(len) => Err(Damage::RecordMark),
                _ => Ok(measured),
            }
        });
        let Measured { ledger, len } = match measured {
            Ok(measured) => measured,
            Err(damage) => return self.lose(expected.or(sealed), damage),
        };
        let position = self.input.position();
        self.index.add(ledger, &self.input.peek(len)?[..len], position)?;
        self.input.consume(len);
        Ok(())
    }

    /// Walks the ledger ahead, reading further for as long as it seems cut short.
    fn measure(&mut self) -> io::Result<Result<Measured, Damage>> {
        let limits = self.index.limits;
        // One byte beyond the limit lets the walker tell a large ledger from a truncated one.
        let most = limits.ledger_bytes.saturating_add(1);
        let mut wanted = FIRST_TRY_BYTES.min(most);
        let mut ahead = self.input.peek(1)?;
        loop {
            let (measured, held) = (measure_ledger(ahead, &limits), ahead.len());
            if !measured.is_err_and(|error| error.is_truncated()) {
                return Ok(measured.map_err(Damage::from));
            }
            wanted = wanted.max(held.saturating_mul(2).min(most));
            ahead = self.input.peek(wanted)?;
            if ahead.len() == held {
                return Ok(Err(Damage::Truncated));
            }
        }
    }

    /// Records the loss of what lies ahead, and moves on to the next ledger.
    fn lose(&mut self, ledger: Option<LedgerSeq>, damage: Damage) -> Result<(), Fault> {
        let give_up_at = self.input.position() + SEARCH_BYTES;
        let mut step = 1;
        let next = loop {
            self.input.consume(step);
            let ahead = self.input.peek(HEADER_BYTES)?;
            if ahead.is_empty() {
                break None;
            }
            // Debris can pass for a record mark, so a record is resumed behind its mark.
            if let Some(framing) = Framing::certain(ahead).filter(|it| *it != Framing::Record) {
                break framing.sealed_ledger(ahead).filter(|_| framing == Framing::Bare);
            }
            // No framing has eight zero bytes this near its start, so a run of them is skipped.
            let zeros = ahead.iter().take(HEADER_BYTES).take_while(|byte| **byte == 0).count();
            step = zeros.saturating_sub(8).max(1);
            if self.input.position() > give_up_at {
                return Err(Fault::Damaged(damage));
            }
        };
        self.index.lose(ledger, damage.clone())?;
        self.lose_owed(next, &damage)
    }

    /// Gives up what the batch still owes, as far as `resume`.
    fn lose_owed(&mut self, resume: Option<LedgerSeq>, damage: &Damage) -> Result<(), Fault> {
        let Some(owed) = self.owed else { return Ok(()) };
        let resume = resume.filter(|resume| owed.contains(*resume));
        self.owed = resume.and_then(|resume| LedgerRange::new(resume, owed.last()));
        let mut lost = owed.ledgers().take_while(|ledger| Some(*ledger) != resume);
        lost.try_for_each(|ledger| self.index.lose(Some(ledger), damage.clone()))
    }
}
