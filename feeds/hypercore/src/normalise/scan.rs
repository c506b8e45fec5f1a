//! Walks one line of JSON without allocating. Escapes and unknown values go to `serde_json`.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::violation::{Validated, Violation};

pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The next byte that is not white space.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\t' | b'\r') => self.at += 1,
                byte => return byte.copied(),
            }
        }
    }

    #[inline]
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    #[inline]
    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        let is_next = self.peek() == word.bytes().next() && self.rest().starts_with(word);
        self.at += if is_next { word.len() } else { 0 };
        is_next
    }

    #[inline]
    pub(super) fn require(&mut self, byte: u8, expected: &str) -> Validated {
        if self.eat(byte) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    /// Calls `member` for each key of an object, which must read the key's value.
    #[inline]
    pub(super) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Validated,
    ) -> Validated {
        self.require(b'{', "an object")?;
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            let key = self.string()?;
            self.require(b':', "`:`")?;
            member(self, &key).map_err(|violation| violation.under(&key))?;
            if !self.eat(b',') {
                return self.require(b'}', "`,` or `}`");
            }
        }
    }

    /// Calls `item` with each index of an array, and returns its length.
    #[inline]
    pub(super) fn array(
        &mut self,
        mut item: impl FnMut(&mut Self, usize) -> Validated,
    ) -> Validated<usize> {
        self.require(b'[', "an array")?;
        if self.eat(b']') {
            return Ok(0);
        }
        let mut len = 0;
        loop {
            item(self, len).map_err(|violation| violation.under(&format!("[{len}]")))?;
            len += 1;
            if !self.eat(b',') {
                return self.require(b']', "`,` or `]`").map(|()| len);
            }
        }
    }

    #[inline]
    pub(super) fn string(&mut self) -> Validated<Cow<'a, str>> {
        self.require(b'"', "a string")?;
        let rest = self.rest();
        if let Some((plain, after)) = rest.split_at_checked(plain_len(rest.as_bytes()))
            && after.starts_with('"')
        {
            self.at += plain.len() + 1;
            return Ok(Cow::Borrowed(plain));
        }
        self.at -= 1;
        self.escaped_string().map(Cow::Owned)
    }

    #[cold]
    fn escaped_string(&mut self) -> Validated<String> {
        let raw = self.raw()?;
        serde_json::from_str(raw).map_err(|_| Violation::expected("Unicode text", raw))
    }

    #[inline]
    pub(super) fn integer(&mut self) -> Validated<i64> {
        let sign = usize::from(self.peek() == Some(b'-'));
        let rest = self.rest();
        let digits = rest.bytes().skip(sign).take_while(u8::is_ascii_digit).count();
        let (number, after) = rest.split_at_checked(sign + digits).unwrap_or_default();
        let is_padded = digits > 1 && number.as_bytes().get(sign) == Some(&b'0');
        match number.parse() {
            Ok(value) if !is_padded && !after.starts_with(['.', 'e', 'E']) => {
                self.at += number.len();
                Ok(value)
            }
            _ => Err(self.unexpected("a 64-bit integer")),
        }
    }

    #[inline]
    pub(super) fn bool(&mut self) -> Validated<bool> {
        if self.eat_word("false") {
            Ok(false)
        } else if self.eat_word("true") {
            Ok(true)
        } else {
            Err(self.unexpected("true or false"))
        }
    }

    /// Any value, as it was written.
    pub(super) fn raw(&mut self) -> Validated<&'a str> {
        self.peek();
        let raw = self.next_value().ok_or_else(|| self.unexpected("valid JSON"))?;
        self.at += raw.len();
        Ok(raw)
    }

    pub(super) fn end(&mut self) -> Validated {
        self.peek().map_or(Ok(()), |_| Err(self.unexpected("the end of the line")))
    }

    #[cold]
    pub(super) fn unexpected(&self, expected: &str) -> Violation {
        Violation::expected(expected, self.next_value().unwrap_or(self.rest()))
    }

    fn next_value(&self) -> Option<&'a str> {
        let mut values = serde_json::Deserializer::from_str(self.rest()).into_iter::<&RawValue>();
        values.next()?.ok().map(RawValue::get)
    }

    #[inline]
    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }
}

/// The number of bytes before the first quote, backslash or control character, eight at a time.
#[inline]
fn plain_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xFF;
    // Sets the top bit of the first byte that is under `limit`, and of none before it.
    let under = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES * 0x80);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let quotes = under(word ^ (ONES * u64::from(b'"')), 1);
        let backslashes = under(word ^ (ONES * u64::from(b'\\')), 1);
        let special = quotes | backslashes | under(word, u64::from(b' '));
        if special != 0 {
            return index * 8 + special.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| !matches!(byte, b'"' | b'\\' | ..b' ');
    words.len() * 8 + tail.iter().take_while(is_plain).count()
}
