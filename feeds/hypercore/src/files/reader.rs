//! One reading of a file, from its start or from where an earlier one stopped.

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use sha2::{Digest, Sha256};

use super::{
    DEFAULT_MAX_LINE_BYTES, NodeFile,
    lines::{Lines, Piece, Position},
    plain,
};
use crate::{
    Normaliser, Rows,
    error::{Error, Result},
    normalise::{BYTE_ORDER_MARK, CopyPolicy, Micros, NormaliserState, StoredBlocks},
};

pub(crate) struct FileReader<'a> {
    file: &'a NodeFile,
    lines: Lines,
    normaliser: Normaliser,
    /// Whether the end of the input completes the last block.
    seals: bool,
}

impl NodeFile {
    /// Starts reading at `position`, giving rows the `source_file` that is `name`.
    pub(crate) fn read(
        &self,
        name: &str,
        cursor: NormaliserState,
        position: Position,
    ) -> Result<FileReader<'_>> {
        let normaliser = Normaliser::new(self.stream, self.mode, name).resumed_at(cursor);
        Ok(FileReader {
            file: self,
            lines: self.lines(position)?,
            normaliser,
            seals: self.is_sealed,
        })
    }

    /// The SHA-256 of the first line, once there is one. That line has the node's clock to the
    /// nanosecond, so it tells a file from another of the same name, and stays as the file grows.
    pub(crate) fn fingerprint(&self) -> Result<Option<String>> {
        let hash = |line: &[u8]| hex::encode(Sha256::digest(line));
        let mut lines = self.lines(Position::default())?;
        lines.max_line_bytes = DEFAULT_MAX_LINE_BYTES;
        while let Some(piece) = lines.next().map_err(Error::unreadable(&self.path))? {
            let text = match &piece {
                Piece::Lines(text) => text,
                Piece::TooLong(start) => start.as_slice(),
            };
            let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
            let mut lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
            if let Some(line) = lines.find(|line| !line.is_empty()) {
                return Ok(Some(hash(line)));
            }
        }
        Ok(None)
    }

    fn lines(&self, position: Position) -> Result<Lines> {
        let plain =
            plain::open(&self.path, position.bytes).map_err(Error::unreadable(&self.path))?;
        Ok(Lines::new(plain, position, self.is_sealed, self.max_line_bytes))
    }
}

impl FileReader<'_> {
    /// Hashes bytes whose rows are already stored.
    pub(crate) fn skip(&mut self, bytes: u64) -> Result<()> {
        self.lines.skip(bytes).map_err(Error::unreadable(&self.file.path))
    }

    pub(crate) fn limit_lines(&mut self, max_line_bytes: usize) {
        self.lines.max_line_bytes = max_line_bytes;
    }

    pub(crate) fn set_copy_policy(&mut self, copies: CopyPolicy) {
        self.normaliser.set_copy_policy(copies);
    }

    /// Answers [`Rows::wanted_block`].
    pub(crate) fn supply_stored_blocks(&mut self, window: StoredBlocks) {
        self.normaliser.supply_stored_blocks(window);
    }

    /// Ends the input after `bytes`, as an earlier reading ended it.
    pub(crate) fn stop_after(&mut self, bytes: u64, seals: bool) {
        self.lines.source.set_limit(bytes);
        self.lines.is_final = true;
        self.seals = seals;
    }

    /// Lifts [`Self::stop_after`].
    pub(crate) fn read_to_end(&mut self) {
        self.lines.source.set_limit(u64::MAX);
        self.lines.is_final = self.file.is_sealed;
        self.seals = self.file.is_sealed;
    }

    pub(crate) fn next(&mut self, now: Micros) -> Result<Option<Rows>> {
        let limit = self.lines.max_line_bytes;
        let offset = self.lines.position.bytes;
        let rows = match self.lines.next().map_err(Error::unreadable(&self.file.path))? {
            Some(Piece::Lines(lines)) => {
                let read = self.normaliser.read_at(lines, offset, now);
                read.map(|(rows, used)| {
                    self.lines.keep_only(used);
                    rows
                })
            }
            Some(Piece::TooLong(start)) => {
                let why = format!("longer than max-line-bytes ({limit}): only its start is kept");
                self.normaliser.refuse(&start, &why, now)
            }
            None if self.seals && self.normaliser.cursor().has_open_block() => {
                self.normaliser.seal()
            }
            None => return Ok(None),
        };
        rows.map(Some).map_err(|error| self.failure(error))
    }

    pub(crate) fn open_block(&self) -> Result<RecordBatch> {
        self.normaliser.open_block().map_err(|error| self.failure(error))
    }

    pub(crate) fn cursor(&self) -> &NormaliserState {
        self.normaliser.cursor()
    }

    pub(crate) fn position(&self) -> &Position {
        &self.lines.position
    }

    /// After the last rows: whether the file ends in a line that is still being written.
    pub(crate) fn is_mid_line(&self) -> bool {
        self.lines.is_mid_line()
    }

    fn failure(&self, error: ArrowError) -> Error {
        Error::unreadable(&self.file.path)(io::Error::other(error))
    }
}
