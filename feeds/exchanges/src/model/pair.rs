use std::{fmt, str::FromStr};

use serde::{Serialize, Serializer};

use super::Unreadable;

const MAX_SYMBOL_CHARS: usize = 32;

/// What a symbol with no separator may end in, longest first.
const QUOTES: &[&str] = &[
    "FDUSD", "PYUSD", "RLUSD", "USDT", "USDC", "BUSD", "TUSD", "EURC", "USD", "EUR", "GBP", "JPY",
    "CHF", "AUD", "CAD", "SGD", "TRY", "BRL", "ARS", "MXN", "PLN", "ZAR", "DAI", "BTC", "ETH",
    "BNB",
];

/// A market, written `BASE/QUOTE` in capitals whatever its venue calls it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub(super) base: String,
    pub(super) quote: String,
}

impl Pair {
    pub(super) fn joined(&self, separator: &str) -> String {
        [self.base.as_str(), &self.quote].join(separator)
    }

    /// Whether a venue's text names this pair, in any venue's spelling.
    pub(crate) fn is_named_in(&self, text: &str) -> bool {
        let spellings = ["/", "-", ""].map(|separator| self.joined(separator));
        let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '/' && c != '-');
        words.any(|word| spellings.contains(&word.to_uppercase()))
    }

    /// Reads a symbol such as `xlmusd`: as one of `known`, or else by the usual quote assets.
    pub(super) fn split(symbol: &str, known: &[Self]) -> Result<Self, Unreadable> {
        let symbol = symbol.to_uppercase();
        if let Some(pair) = known.iter().find(|pair| pair.joined("") == symbol) {
            return Ok(pair.clone());
        }
        let splits =
            QUOTES.iter().filter_map(|quote| Self::new(symbol.strip_suffix(quote)?, quote));
        // DOTUSD is DOT/USD, not DO/TUSD.
        let likeliest = splits.min_by_key(|pair| pair.base.len() < 3 && pair.quote != "USDT");
        likeliest.ok_or_else(|| {
            Unreadable::new(format!("cannot tell the quote of {symbol:?}: name it with --pair"))
        })
    }

    fn new(base: &str, quote: &str) -> Option<Self> {
        let is_symbol = |text: &str| {
            (1..=MAX_SYMBOL_CHARS).contains(&text.chars().count())
                && text.chars().all(char::is_alphanumeric)
        };
        (is_symbol(base) && is_symbol(quote))
            .then(|| Self { base: base.to_uppercase(), quote: quote.to_uppercase() })
    }
}

impl FromStr for Pair {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let pair =
            text.trim().split_once(['/', '-']).and_then(|(base, quote)| Self::new(base, quote));
        pair.ok_or_else(|| Unreadable::new(format!("{text:?} is no pair, such as XLM/USD")))
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.joined("/"))
    }
}

impl Serialize for Pair {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
