//! The packed, big-endian messages that cross the bridge.

use ethnum::U256;
use serde_json::Map;

use self::Segment::{Amount, Number, Word};
use crate::{decoder::value, table::Json};

#[derive(Clone, Copy)]
enum Segment {
    Number,
    Word,
    Amount,
}

const HEADER: &[(&str, Segment)] = &[
    ("version", Number),
    ("source_domain", Number),
    ("destination_domain", Number),
    ("nonce", Word),
    ("sender", Word),
    ("recipient", Word),
    ("destination_caller", Word),
    ("min_finality_threshold", Number),
    ("finality_threshold_executed", Number),
];

const BURN: &[(&str, Segment)] = &[
    ("version", Number),
    ("burn_token", Word),
    ("mint_recipient", Word),
    ("amount", Amount),
    ("message_sender", Word),
    ("max_fee", Amount),
    ("fee_executed", Amount),
    ("expiration_block", Amount),
];

/// A message's header, and its body.
pub(super) fn header(message: &[u8]) -> Option<(Json, &[u8])> {
    unpack(message, HEADER).map(|(header, body)| (header.into(), body))
}

pub(super) fn burn(body: &[u8]) -> Option<Json> {
    let (mut fields, hook) = unpack(body, BURN)?;
    fields.insert("hook_data".into(), hex::encode(hook).into());
    if let Some(recipient) = forward_recipient(hook) {
        fields.insert("hook_forward_recipient".into(), recipient.into());
    }
    Some(fields.into())
}

/// The forwarder's hook ends with a length and then a strkey as text.
fn forward_recipient(hook: &[u8]) -> Option<String> {
    const LENGTH_AT: usize = 28;
    let (length, text) = hook.get(LENGTH_AT..)?.split_first_chunk()?;
    let text = text.get(..u32::from_be_bytes(*length).try_into().ok()?)?;
    stellar_strkey::Strkey::from_string(str::from_utf8(text).ok()?)
        .ok()
        .map(|_| value::escape(text))
}

fn unpack<'a>(
    mut rest: &'a [u8],
    layout: &[(&str, Segment)],
) -> Option<(Map<String, Json>, &'a [u8])> {
    let mut fields = Map::new();
    for (name, part) in layout {
        let value = match part {
            Number => u32::from_be_bytes(take(&mut rest)?).into(),
            Word => hex::encode(take::<32>(&mut rest)?).into(),
            Amount => U256::from_be_bytes(take(&mut rest)?).to_string().into(),
        };
        fields.insert((*name).to_owned(), value);
    }
    Some((fields, rest))
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*taken)
}
