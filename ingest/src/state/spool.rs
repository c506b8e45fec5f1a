//! Holds entries on disk until their buckets have been hashed, so that each bucket is read once.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, IntoInnerError, Read, Seek, Write},
};

use ledgerproof_core::state::StateEntry;

use super::StateError;

const BUFFER_BYTES: usize = 256 << 10;

/// Each entry follows a word that has its length, and in the lowest bit whether it is archived.
pub(super) struct Spool(BufWriter<File>);

impl Spool {
    /// The file has no name, so it goes with the process however that ends.
    pub(super) fn new() -> Result<Self, StateError> {
        Ok(Self(BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?)))
    }

    pub(super) fn push(&mut self, entry: StateEntry) -> Result<(), StateError> {
        let word = entry.xdr.len() << 1 | usize::from(entry.archived);
        self.0.write_all(&word.to_ne_bytes())?;
        Ok(self.0.write_all(entry.xdr)?)
    }

    pub(super) fn into_entries(self) -> Result<Entries, StateError> {
        let mut file = self.0.into_inner().map_err(IntoInnerError::into_error)?;
        file.rewind()?;
        Ok(Entries { file: BufReader::with_capacity(BUFFER_BYTES, file), xdr: Vec::new() })
    }
}

/// Entries whose buckets have all been hashed.
pub struct Entries {
    file: BufReader<File>,
    xdr: Vec<u8>,
}

impl Entries {
    /// It blocks.
    pub fn next_entry(&mut self) -> Result<Option<StateEntry<'_>>, StateError> {
        if self.file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut word = [0; size_of::<usize>()];
        self.file.read_exact(&mut word)?;
        let word = usize::from_ne_bytes(word);
        self.xdr.resize(word >> 1, 0);
        self.file.read_exact(&mut self.xdr)?;
        Ok(Some(StateEntry { xdr: &self.xdr, archived: word & 1 == 1 }))
    }
}
