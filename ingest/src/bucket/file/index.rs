//! Records where each ledger of a file lies, and which were lost.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    rc::Rc,
};

use ledgerproof_core::{LedgerRange, LedgerSeq, Limits};

use super::{Fault, Indexed, read_at};
use crate::bucket::{Damage, FIRST_EXPORTED};

/// Bounds the index of a file that announces ledgers and holds none. Above any real batch.
const MAX_LOSSES: usize = 100_000;

pub(super) enum Slot {
    Intact { offset: u64, len: usize },
    Damaged(Box<Damage>),
}

impl Slot {
    pub(super) fn damage(&self) -> Option<&Damage> {
        match self {
            Self::Intact { .. } => None,
            Self::Damaged(damage) => Some(damage),
        }
    }
}

/// A lost record whose number could not be read, with the ledgers around it in the file.
struct Unnumbered {
    damage: Damage,
    before: Option<LedgerSeq>,
    after: Option<LedgerSeq>,
}

pub(super) struct Index {
    pub(super) limits: Limits,
    /// Rises with every ledger, so that a reader can tell a long file from a bomb.
    pub(super) progress: Rc<Cell<u64>>,
    data: File,
    /// The size of the temporary file, once `data` is one.
    spooled: Option<u64>,
    slots: BTreeMap<LedgerSeq, Slot>,
    unnumbered: Vec<Unnumbered>,
    previous: Option<LedgerSeq>,
    losses: usize,
    just_lost: bool,
}

impl Index {
    pub(super) fn new(file: &File, limits: Limits) -> io::Result<Self> {
        Ok(Self {
            limits,
            progress: Rc::default(),
            data: file.try_clone()?,
            spooled: None,
            slots: BTreeMap::new(),
            unnumbered: Vec::new(),
            previous: None,
            losses: 0,
            just_lost: false,
        })
    }

    /// Copies ledgers to a temporary file from now on. Call it before the first is added.
    pub(super) fn spool(&mut self) -> io::Result<()> {
        if self.spooled.is_none() {
            self.data = tempfile::tempfile().map_err(spool_error)?;
            self.spooled = Some(0);
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// `position` is where `xdr` lies in the file, and is unused when spooling.
    pub(super) fn add(&mut self, ledger: LedgerSeq, xdr: &[u8], position: u64) -> io::Result<()> {
        match self.slots.get(&ledger) {
            None => {
                let offset = self.spooled.unwrap_or(position);
                if let Some(spooled) = &mut self.spooled {
                    self.data.write_all(xdr).map_err(spool_error)?;
                    *spooled += xdr.len() as u64;
                }
                self.slots.insert(ledger, Slot::Intact { offset, len: xdr.len() });
            }
            Some(&Slot::Intact { offset, len }) if read_at(&self.data, offset, len)? != xdr => {
                self.slots.insert(ledger, Slot::Damaged(Box::new(Damage::Conflict)));
            }
            Some(_) => {}
        }
        self.reached(ledger);
        self.just_lost = false;
        Ok(())
    }

    /// Records damage. Unnumbered damage straight after other damage counts as part of it.
    pub(super) fn mark_damaged(
        &mut self,
        ledger: Option<LedgerSeq>,
        damage: Damage,
    ) -> Result<(), Fault> {
        self.losses += 1;
        if self.losses > MAX_LOSSES {
            return Err(Fault::Damaged(damage));
        }
        match ledger.filter(|ledger| *ledger >= FIRST_EXPORTED) {
            Some(ledger) => {
                self.slots.insert(ledger, Slot::Damaged(Box::new(damage)));
                self.reached(ledger);
            }
            None if !self.just_lost => {
                self.unnumbered.push(Unnumbered { damage, before: self.previous, after: None });
            }
            None => {}
        }
        self.just_lost = true;
        Ok(())
    }

    fn reached(&mut self, ledger: LedgerSeq) {
        if let Some(last) = self.unnumbered.last_mut() {
            last.after.get_or_insert(ledger);
        }
        self.previous = Some(ledger);
        self.progress.set(self.progress.get() + 1);
    }

    /// Gives each unnumbered loss a number, so that it is listed. If one has none to take, the
    /// whole file is refused: damage is never dropped.
    pub(super) fn finish(mut self) -> Result<Indexed, Fault> {
        for Unnumbered { damage, before, after } in self.unnumbered {
            let up = |from: Option<LedgerSeq>| Some((from?, from?.next()?));
            let down = |from: Option<LedgerSeq>| Some((from?, from?.previous()?));
            let guesses = if after.is_some() && after < before {
                [down(before), up(after), None, None]
            } else {
                [up(before), down(after), down(before), up(after)]
            };
            let free = |ledger| ledger >= FIRST_EXPORTED && !self.slots.contains_key(&ledger);
            let Some((neighbour, ledger)) = guesses.into_iter().flatten().find(|it| free(it.1))
            else {
                return Err(Fault::Damaged(damage));
            };
            let damage = Damage::Unnumbered { neighbour, damage: Box::new(damage) };
            self.slots.insert(ledger, Slot::Damaged(Box::new(damage)));
        }
        let slots =
            self.slots.into_iter().map(|(ledger, slot)| (LedgerRange::single(ledger), slot));
        Ok((slots.collect(), self.data))
    }
}

#[allow(clippy::needless_pass_by_value, reason = "shaped for map_err")]
fn spool_error(cause: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let problem = format!("cannot decode it to a temporary file in {}: {cause}", folder.display());
    io::Error::new(io::ErrorKind::InvalidInput, problem)
}
