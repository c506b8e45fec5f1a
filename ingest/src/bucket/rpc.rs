//! Reads replies to RPC's `getLedgers`, as a stream: a saved one can be larger than memory.

use std::{fmt, io::Read};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use bytes::Bytes;
use ledgerproof_core::LedgerSeq;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Base64 with or without its padding.
pub(super) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// One page of `getLedgers`. Its ledgers are as the server sent them: unchecked.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct RpcReply {
    /// Each `LedgerCloseMeta`, with the sequence that the server gave for it.
    pub ledgers: Vec<(LedgerSeq, Bytes)>,
    pub cursor: Option<String>,
    pub latest_ledger: Option<LedgerSeq>,
}

/// Why a reply gave no ledgers.
#[derive(Debug, thiserror::Error)]
pub enum RpcError {
    #[error("the RPC server answered with error {code}: {message:?}")]
    Refused { code: i64, message: String },
    #[error("the reply has its ledgers as JSON; ask for them with xdrFormat base64")]
    JsonFormat,
    #[error("the JSON is not a reply to getLedgers")]
    OtherJson,
    #[error("the reply is malformed")]
    Malformed(#[source] serde_json::Error),
}

impl RpcReply {
    /// Reads a whole reply, or its `result`.
    pub fn parse(json: &[u8]) -> Result<Self, RpcError> {
        let mut ledgers = Vec::new();
        let mut keep = |claimed: Option<LedgerSeq>, base64: &str| {
            let xdr = BASE64.decode(base64).map_err(|error| format!("metadataXdr: {error}"))?;
            match claimed {
                Some(ledger) if !xdr.is_empty() => ledgers.push((ledger, xdr.into())),
                _ => return Err("a ledger lacks its sequence or its meta".into()),
            }
            Ok(())
        };
        let mut reader = ReplyReader::new(&mut keep);
        reader.read(json)?;
        let ReplyReader { cursor, latest_ledger, saw_ledgers, .. } = reader;
        if saw_ledgers {
            Ok(Self { ledgers, cursor, latest_ledger })
        } else {
            Err(RpcError::OtherJson)
        }
    }
}

/// Takes a ledger's claimed sequence and its base64. An error ends the reading.
type Sink<'a> = &'a mut dyn FnMut(Option<LedgerSeq>, &str) -> Result<(), String>;

/// Finds the ledgers in a reply, or in any part of one.
pub(super) struct ReplyReader<'a> {
    sink: Sink<'a>,
    /// The sequence of a ledger that was begun and not finished.
    pub(super) unfinished: Option<LedgerSeq>,
    pub(super) saw_ledgers: bool,
    cursor: Option<String>,
    latest_ledger: Option<LedgerSeq>,
    refusal: Option<RpcError>,
}

impl<'a> ReplyReader<'a> {
    pub(super) fn new(sink: Sink<'a>) -> Self {
        Self {
            sink,
            unfinished: None,
            saw_ledgers: false,
            cursor: None,
            latest_ledger: None,
            refusal: None,
        }
    }

    /// Reads one JSON object or array, and not a byte beyond it.
    pub(super) fn read(&mut self, json: impl Read) -> Result<(), RpcError> {
        let read = self.deserialize(&mut serde_json::Deserializer::from_reader(json));
        self.refusal.take().map_or(read.map_err(RpcError::Malformed), Err)
    }

    fn take<E: de::Error>(&mut self, base64: &str) -> Result<(), E> {
        (self.sink)(self.unfinished.take(), base64).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for &mut ReplyReader<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut ReplyReader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a reply to getLedgers, or a part of one")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: de::Error>(self, base64: &str) -> Result<(), E> {
        self.take(base64)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut metadata = None;
        let mut has_header = false;
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "result" => fields.next_value_seed(&mut *self)?,
                "ledgers" => {
                    self.saw_ledgers = true;
                    fields.next_value_seed(&mut *self)?;
                }
                "sequence" => self.unfinished = sequence(&fields.next_value()?),
                "metadataXdr" => {
                    self.saw_ledgers = true;
                    metadata = Some(fields.next_value::<String>()?);
                }
                "metadataJson" => {
                    self.refusal = Some(RpcError::JsonFormat);
                    return Err(de::Error::custom("unwanted format"));
                }
                "error" => self.refusal = self.refusal.take().or(refusal(&fields.next_value()?)),
                "cursor" => self.cursor = fields.next_value::<Value>()?.as_str().map(Into::into),
                "latestLedger" => self.latest_ledger = sequence(&fields.next_value()?),
                other => {
                    has_header |= other == "headerXdr";
                    fields.next_value::<IgnoredAny>()?;
                }
            }
        }
        match metadata {
            Some(base64) => self.take(&base64),
            // A ledger that lacks its meta must not pass unnoticed.
            None if self.saw_ledgers && (has_header || self.unfinished.is_some()) => self.take(""),
            None => {
                self.unfinished = None;
                Ok(())
            }
        }
    }
}

fn sequence(value: &Value) -> Option<LedgerSeq> {
    match value {
        Value::String(digits) => digits.parse().ok(),
        number => number.as_u64()?.try_into().ok().map(LedgerSeq),
    }
}

fn refusal(error: &Value) -> Option<RpcError> {
    let message = error.get("message").unwrap_or(error).as_str().unwrap_or_default().to_owned();
    let code = error.get("code").and_then(Value::as_i64).unwrap_or_default();
    (!error.is_null()).then_some(RpcError::Refused { code, message })
}
