use std::{fs::File, io::Read};

use ledgerproof_core::{consensus::Validators, text::printable};
use ledgerproof_services::text;

use super::{ArchiveError, error::Result};

/// stellar-core's own example, with all its comments, takes about 40 KB.
const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// `pubnet`, `testnet`, or else the path of a `stellar-core.cfg`.
pub fn read_validators(name: &str) -> Result<Validators> {
    let shipped = [Validators::pubnet(), Validators::testnet()];
    if let Some(list) = shipped.into_iter().find(|it| it.name.eq_ignore_ascii_case(name)) {
        return Ok(list);
    }
    let refuse = |why: String| ArchiveError::Validators { name: printable(name), why };
    let mut bytes = Vec::new();
    let read = File::open(name)
        .and_then(|file| text::reader(file).take(MAX_CONFIG_BYTES + 1).read_to_end(&mut bytes));
    let len = read.map_err(|error| {
        refuse(format!("{error}. Give pubnet, testnet or the path of a stellar-core.cfg"))
    })?;
    if len as u64 > MAX_CONFIG_BYTES {
        return Err(refuse("it is far larger than a stellar-core.cfg".to_owned()));
    }
    // Keys and settings are ASCII, so a comment in an older encoding does no harm.
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    Validators::from_config(name, &text).map_err(|error| refuse(error.to_string()))
}
