//! Bounds on what one input may cost.

/// Input beyond these is refused with the limit's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size of one decompressed ledger: `max-ledger-bytes`.
    pub ledger_bytes: usize,
    /// How deep XDR values may nest: `max-xdr-depth`.
    pub xdr_depth: u32,
}

impl Default for Limits {
    fn default() -> Self {
        // A busy ledger is 1.5 MB, and stellar-core accepts 1,500 levels.
        Self { ledger_bytes: 256 << 20, xdr_depth: 2_000 }
    }
}

impl Limits {
    /// The stack that a thread needs to read, decode and drop the deepest value allowed.
    pub fn stack_bytes(&self) -> usize {
        // Unoptimised, the full decoder is the hungriest reader. Untouched stack costs no memory.
        const BYTES_PER_LEVEL: usize = 32 << 10;
        const BASE: usize = 8 << 20;
        BYTES_PER_LEVEL.saturating_mul(self.xdr_depth as usize).saturating_add(BASE)
    }
}
