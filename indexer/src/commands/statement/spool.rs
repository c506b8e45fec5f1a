//! Holds a statement's lines in a temporary file, and gives them back an asset at a time.

use std::{collections::BTreeMap, fs::File, io::Write, os::unix::fs::FileExt};

use anyhow::{Context as _, Result};
use ledgerproof_core::{ContractId, table::Json};

/// All assets' lines together.
const MAX_BUFFERED_BYTES: usize = 8 << 20;
const FASTEST_COMPRESSION: i32 = 1;

pub(super) struct Spool {
    file: File,
    file_bytes: u64,
    buffered_bytes: usize,
    assets: BTreeMap<ContractId, Lines>,
}

/// One asset's lines as JSON: the older in compressed blocks of the file, the newest in memory.
#[derive(Default)]
struct Lines {
    /// Each block's offset and length.
    blocks: Vec<(u64, usize)>,
    buffer: Vec<u8>,
}

impl Spool {
    pub(super) fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file for the lines")?;
        Ok(Self { file, file_bytes: 0, buffered_bytes: 0, assets: BTreeMap::new() })
    }

    pub(super) fn push(&mut self, asset: ContractId, change: i128, cells: &[Json]) -> Result<()> {
        let buffer = &mut self.assets.entry(asset).or_default().buffer;
        let before = buffer.len();
        serde_json::to_writer(&mut *buffer, &(change, cells))?;
        self.buffered_bytes += buffer.len() - before;
        if self.buffered_bytes > MAX_BUFFERED_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        for lines in self.assets.values_mut().filter(|lines| !lines.buffer.is_empty()) {
            let block =
                zstd::bulk::compress(&std::mem::take(&mut lines.buffer), FASTEST_COMPRESSION)?;
            self.file.write_all(&block).context("cannot keep the lines in a temporary file")?;
            lines.blocks.push((self.file_bytes, block.len()));
            self.file_bytes += block.len() as u64;
        }
        self.buffered_bytes = 0;
        Ok(())
    }

    /// Shows each of an asset's lines, in the order in which they were pushed.
    pub(super) fn drain(
        &mut self,
        asset: ContractId,
        mut show: impl FnMut(i128, Vec<Json>) -> Result<()>,
    ) -> Result<()> {
        let Lines { blocks, buffer } = self.assets.remove(&asset).unwrap_or_default();
        let mut show_all = |json: &[u8]| {
            for line in serde_json::Deserializer::from_slice(json).into_iter() {
                let (change, cells): (i128, Vec<Json>) = line?;
                show(change, cells)?;
            }
            anyhow::Ok(())
        };
        for (offset, len) in blocks {
            let mut block = vec![0; len];
            self.file.read_exact_at(&mut block, offset)?;
            show_all(&zstd::decode_all(block.as_slice())?)?;
        }
        show_all(&buffer)
    }
}
