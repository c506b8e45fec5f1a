//! Makes a value from a pattern's text, with a reader that shares nothing with the product's.

use ledgerproof_core::ContractId;
use ledgerproof_fixtures::val;
use stellar_xdr::{Int256Parts, ScVal, UInt256Parts};

const AWKWARD: &[u8] = b"a\0\xff\\x00\xc3\xa9";
const AWKWARD_AS_TEXT: &str = r"a\x00\xff\\x00é";
const U256_MAX: &str =
    "115792089237316195423570985008687907853269984665640564039457584007913129639935";
const I256_MIN: &str =
    "-57896044618658097711785492504343953926634992332820282019728792003956564819968";

pub(super) struct Sample<'a> {
    rest: &'a str,
    /// The value of every `i128`.
    signed: i128,
    /// The text of each number and string that was put in.
    pub(super) texts: Vec<String>,
    addresses: u8,
}

impl<'a> Sample<'a> {
    pub(super) fn new(signed: i128) -> Self {
        Self { rest: "", signed, texts: Vec::new(), addresses: 100 }
    }

    pub(super) fn of(&mut self, pattern: &'a str) -> Vec<ScVal> {
        self.rest = pattern;
        self.items().into_iter().map(|(_, value)| value).collect()
    }

    fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(token);
        rest.map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn word(&mut self) -> &'a str {
        self.eat("");
        self.until(|c| !c.is_alphanumeric() && c != '_')
    }

    fn items(&mut self) -> Vec<(&'a str, ScVal)> {
        let mut items = Vec::new();
        while ![")", "}", "]"].iter().any(|end| self.eat(end)) && !self.rest.is_empty() {
            if self.eat("...") && self.rest.is_empty() {
                break;
            }
            items.push(self.item());
            let _ = self.eat(",") || self.eat("=>");
        }
        items
    }

    fn item(&mut self) -> (&'a str, ScVal) {
        let start = self.rest;
        let name = self.word();
        if !self.eat(":") {
            self.rest = start;
            return ("", self.value());
        }
        (name, self.value())
    }

    fn value(&mut self) -> ScVal {
        let value = if self.eat("()") {
            ScVal::Void
        } else if self.eat("(") || self.eat("[") {
            val::vec(self.items().into_iter().map(|(_, value)| value))
        } else if self.eat("{") {
            match &*self.items() {
                [("", key), ("", value)] => val::map_of([(key.clone(), value.clone())]),
                members => val::map(members.iter().cloned()),
            }
        } else if self.eat("'") {
            (val::sym(self.until(|c| c == '\'')), self.eat("'")).0
        } else if self.eat("\"") {
            (val::string(self.until(|c| c == '"')), self.eat("\"")).0
        } else {
            self.scalar()
        };
        self.eat("?");
        value
    }

    fn scalar(&mut self) -> ScVal {
        let all = u64::MAX;
        let (value, text) = match self.word() {
            "each" => return val::vec([self.item().1]),
            "xdr" => return val::bytes(ledgerproof_fixtures::encode(&self.item().1)),
            "_" => return ScVal::Void,
            "bool" => return true.into(),
            "symbol" => return val::sym("word"),
            "address" | "contract" => {
                self.addresses += 1;
                return val::address(ContractId([self.addresses; 32]));
            }
            "bytes" | "bytes32" => (val::bytes([0xab; 32]), "ab".repeat(32)),
            "string" => (val::string(AWKWARD), AWKWARD_AS_TEXT.into()),
            "u32" => (u32::MAX.into(), u32::MAX.to_string()),
            "i32" => (i32::MIN.into(), i32::MIN.to_string()),
            "u64" => (all.into(), all.to_string()),
            "u128" => (u128::MAX.into(), u128::MAX.to_string()),
            "i128" => (self.signed.into(), self.signed.to_string()),
            "u256" => (
                ScVal::U256(UInt256Parts { hi_hi: all, hi_lo: all, lo_hi: all, lo_lo: all }),
                U256_MAX.into(),
            ),
            "any" | "i256" => (
                ScVal::I256(Int256Parts { hi_hi: i64::MIN, ..Default::default() }),
                I256_MIN.into(),
            ),
            other => panic!("no sample of {other:?} before {:?}", self.rest),
        };
        self.texts.push(text);
        value
    }
}
