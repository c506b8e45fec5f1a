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
    let mut frames = Frames { input, index, announced: claimed.map(LedgerRange::single) };
    while !frames.input.peek(1)?.is_empty() {
        frames.read_one()?;
    }
    frames.mark_announced_damaged(None, &Damage::Truncated)
}

struct Frames<'a, 'b> {
    input: &'a mut Window<'b>,
    index: &'a mut Index,
    /// The ledgers that must come next, because a batch announced them.
    announced: Option<LedgerRange>,
}

impl Frames<'_, '_> {
    fn read_one(&mut self) -> Result<(), Fault> {
        let start = self.input.peek(HEADER_BYTES)?;
        let framing =
            if self.announced.is_some() { Some(Framing::Bare) } else { Framing::expected(start) };
        let Some(framing) = framing else { return self.skip_damaged(None, Damage::NotALedger) };
        let in_header = framing.verified_sequence(start);
        let record_len = record_len(start);
        let batch_header = batch::read_header(start);
        self.input.consume(framing.len());
        match (framing, batch_header) {
            (Framing::Batch, Ok(ledgers)) => self.announced = Some(ledgers),
            (Framing::Batch, Err(damage)) => return self.skip_damaged(in_header, damage),
            _ => {}
        }

        let expected = self.announced.map(LedgerRange::first);
        self.announced = self.announced.and_then(|announced| announced.after(announced.first()));
        let measured = self.measure()?.and_then(|measured| {
            let Measured { ledger: found, len } = measured;
            match expected {
                Some(expected) if expected != found => Err(Damage::Misplaced { expected, found }),
                _ if found < FIRST_EXPORTED => Err(Damage::NotALedger),
                _ if framing == Framing::Record && record_len != Some(len) => {
                    Err(Damage::RecordMark)
                }
                _ => Ok(measured),
            }
        });
        let Measured { ledger, len } = match measured {
            Ok(measured) => measured,
            Err(damage) => return self.skip_damaged(expected.or(in_header), damage),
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
            let measured = measure_ledger(ahead, &limits);
            let held = ahead.len();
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
    fn skip_damaged(&mut self, ledger: Option<LedgerSeq>, damage: Damage) -> Result<(), Fault> {
        let give_up_at = self.input.position() + SEARCH_BYTES;
        let mut step = 1;
        let next = loop {
            self.input.consume(step);
            let ahead = self.input.peek(HEADER_BYTES)?;
            if ahead.is_empty() {
                break None;
            }
            // Damaged bytes can look like a record mark, so reading resumes after the mark.
            if let Some(framing) = Framing::certain(ahead).filter(|it| *it != Framing::Record) {
                break if framing == Framing::Bare {
                    framing.verified_sequence(ahead)
                } else {
                    None
                };
            }
            // No framing has eight zero bytes this near its start, so a run of them is skipped.
            let zeros = ahead.iter().take(HEADER_BYTES).take_while(|byte| **byte == 0).count();
            step = zeros.saturating_sub(8).max(1);
            if self.input.position() > give_up_at {
                return Err(Fault::Damaged(damage));
            }
        };
        self.index.mark_damaged(ledger, damage.clone())?;
        self.mark_announced_damaged(next, &damage)
    }

    /// Records as lost the ledgers that the batch announced, up to `resume`.
    fn mark_announced_damaged(
        &mut self,
        resume: Option<LedgerSeq>,
        damage: &Damage,
    ) -> Result<(), Fault> {
        let Some(announced) = self.announced else { return Ok(()) };
        let resume = resume.filter(|resume| announced.contains(*resume));
        self.announced = resume.and_then(|resume| LedgerRange::new(resume, announced.last()));
        let mut lost = announced.ledgers().take_while(|ledger| Some(*ledger) != resume);
        lost.try_for_each(|ledger| self.index.mark_damaged(Some(ledger), damage.clone()))
    }
}
