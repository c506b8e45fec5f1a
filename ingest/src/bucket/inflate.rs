//! zstd under a cap. Every ledger of a galexie store passes through here.

use std::{cell::RefCell, io::Read};

use zstd::{stream::read::Decoder, zstd_safe::DCtx};

use super::Damage;

/// Galexie's frames do not state their size. Pubnet ledgers expand about eight times.
const GENEROUS_RATIO: usize = 16;

thread_local! {
    static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Decompresses `stored`, or gives `None` if it outgrows its cap. On passing `cap`, the output so
/// far is shown once to `raise`, which gives the final cap.
pub(super) fn inflate(
    stored: &[u8],
    cap: usize,
    raise: impl FnOnce(&[u8]) -> usize,
) -> Result<Option<Vec<u8>>, Damage> {
    CONTEXT.with_borrow_mut(|context| {
        // One call writes straight to the output, where streaming copies through a window.
        let mut raw = Vec::with_capacity(stored.len().saturating_mul(GENEROUS_RATIO).min(cap));
        if context.decompress(&mut raw, stored).is_err() {
            // Either the guess was too small or the data is damaged. Streaming tells which.
            raw.clear();
            let mut stream = Decoder::with_context(stored, context);
            if !read_within(&mut stream, &mut raw, cap)? {
                let cap = raise(&raw);
                if !read_within(&mut stream, &mut raw, cap)? {
                    return Ok(None);
                }
            }
        }
        // An exact fit would make the allocator copy most ledgers.
        raw.shrink_to(2 * raw.len());
        Ok(Some(raw))
    })
}

/// Whether `stream` ended before `raw` outgrew `cap`.
fn read_within(stream: &mut impl Read, raw: &mut Vec<u8>, cap: usize) -> Result<bool, Damage> {
    let room = cap.saturating_add(1).saturating_sub(raw.len());
    stream.take(room as u64).read_to_end(raw).map_err(|error| Damage::from_decompressor(&error))?;
    Ok(raw.len() <= cap)
}
