//! RedStone's signed payload. Each part ends with the sizes of what comes before it.

use std::collections::BTreeMap;

use ethnum::U256;

const MARKER: &[u8] = &[0x00, 0x00, 0x02, 0xed, 0x57, 0x01, 0x1e, 0x00, 0x00];
const SIGNATURE_BYTES: usize = 65;
const FEED_BYTES: usize = 32;

/// The signers' values, by feed and by time in milliseconds.
pub(super) struct Payload<'a>(BTreeMap<(&'a [u8], u64), Vec<U256>>);

impl<'a> Payload<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = ReverseReader(bytes.strip_suffix(MARKER)?);
        let metadata_bytes = rest.number(3)?;
        rest.take(metadata_bytes)?;
        let mut values = BTreeMap::<_, Vec<_>>::new();
        for _ in 0..rest.number::<u16>(2)? {
            rest.take(SIGNATURE_BYTES)?;
            let points = rest.number::<u32>(3)?;
            let value_bytes = rest.number(4)?;
            let time = rest.number(6)?;
            for _ in 0..points {
                let value = rest.number(value_bytes)?;
                let mut feed = rest.take(FEED_BYTES)?;
                while let Some(shorter) = feed.strip_suffix(&[0]) {
                    feed = shorter;
                }
                values.entry((feed, time)).or_default().push(value);
            }
        }
        for signed in values.values_mut() {
            signed.sort_unstable();
        }
        Some(Self(values))
    }

    /// Of an even count, the mean of the middle two, rounded down.
    pub(super) fn median(&self, feed: &[u8], time: u64) -> Option<U256> {
        let values = self.0.get(&(feed, time))?;
        let (low, high) =
            (values.get(values.len().checked_sub(1)? / 2)?, values.get(values.len() / 2)?);
        Some(low + (high - low) / 2)
    }
}

/// Bytes that are read from their end.
struct ReverseReader<'a>(&'a [u8]);

impl<'a> ReverseReader<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        let (rest, taken) = self.0.split_at_checked(self.0.len().checked_sub(len)?)?;
        self.0 = rest;
        Some(taken)
    }

    fn number<T: TryFrom<U256>>(&mut self, len: usize) -> Option<T> {
        let mut word = [0; 32];
        word.get_mut(32_usize.checked_sub(len)?..)?.copy_from_slice(self.take(len)?);
        U256::from_be_bytes(word).try_into().ok()
    }
}
