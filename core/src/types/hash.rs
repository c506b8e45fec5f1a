use std::{fmt, str::FromStr};

use sha2::{Digest, Sha256};

use super::{ParseError, written_as_text};

/// A SHA-256 hash, written as plain hex.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// The hash of the pieces, one after another.
    pub fn of<T: AsRef<[u8]>>(pieces: impl IntoIterator<Item = T>) -> Self {
        let mut hasher = Sha256::new();
        for piece in pieces {
            hasher.update(piece);
        }
        Self(hasher.finalize().into())
    }

    /// The first eight bytes, as a key for indexes.
    pub fn prefix(&self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|index| self.0[index]))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Hash {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        hex::FromHex::from_hex(text)
            .map(Self)
            .map_err(|_| ParseError::new(text, "a hash of 64 hex digits"))
    }
}

written_as_text!(Hash);
