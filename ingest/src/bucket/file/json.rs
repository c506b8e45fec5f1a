//! Takes the ledgers from saved `getLedgers` replies, or parts of them, one after another.

use std::io;

use base64::Engine;
use ledgerproof_core::LedgerSeq;

use super::{Fault, frames, index::Index, window::Window};
use crate::bucket::{
    Damage, RpcError,
    rpc::{BASE64, ReplyReader},
};

/// The base64 of the smallest ledger. Less text than this cannot hide one.
const MIN_LEDGER_DIGITS: usize = 400;

pub(super) fn read(text: &mut Window<'_>, index: &mut Index) -> Result<(), Fault> {
    let mut is_reply = false;
    let mut is_damaged = false;
    loop {
        text.skip_while(|byte| byte.is_ascii_whitespace() || byte == b',')?;
        let stray = text.skip_while(|byte| !matches!(byte, b'{' | b'['))?;
        // A little text between values is harmless: the rest of a damaged reply, or a shell prompt.
        if stray > MIN_LEDGER_DIGITS {
            index.mark_damaged(None, Damage::NotALedger)?;
        }
        if text.peek(1)?.is_empty() {
            break;
        }

        let mut fault = None;
        let mut sink = |claimed, base64: &str| {
            add(index, claimed, base64).map_err(|error| {
                fault = Some(error);
                String::new()
            })
        };
        let mut reader = ReplyReader::new(&mut sink);
        let outcome = reader.read(&mut *text);
        let ReplyReader { saw_ledgers, unfinished, .. } = reader;
        is_reply |= saw_ledgers || !index.is_empty();
        match (fault, outcome) {
            (Some(fault), _) => return Err(fault),
            (None, Err(RpcError::Malformed(error))) if error.is_io() => {
                return Err(io::Error::from(error).into());
            }
            (None, Err(RpcError::Malformed(error))) if is_reply || error.is_syntax() => {
                is_damaged = true;
                let damage = if error.is_eof() {
                    Damage::Truncated
                } else {
                    Damage::Json(error.to_string())
                };
                // In JSON of another kind, a `sequence` is not a ledger's.
                index.mark_damaged(if is_reply { unfinished } else { None }, damage)?;
            }
            (None, Err(RpcError::Malformed(_))) => break,
            (None, Err(error)) => return Err(Fault::Rpc(error)),
            (None, Ok(())) => {}
        }
    }
    match (is_reply, index.is_empty() && !is_damaged) {
        (false, _) => Err(Fault::Rpc(RpcError::OtherJson)),
        (true, true) => Err(Fault::Foreign(Some("a getLedgers reply with no ledger in it"))),
        (true, false) => Ok(()),
    }
}

fn add(index: &mut Index, claimed: Option<LedgerSeq>, base64: &str) -> Result<(), Fault> {
    match BASE64.decode(base64) {
        Ok(xdr) if xdr.is_empty() => index.mark_damaged(claimed, Damage::NotALedger),
        Ok(xdr) => frames::read(&mut Window::new(&mut xdr.as_slice()), index, claimed),
        Err(error) => index.mark_damaged(claimed, Damage::Json(format!("metadataXdr: {error}"))),
    }
}
