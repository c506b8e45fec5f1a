mod message;

use stellar_xdr::ScVal;

use crate::{
    decoder::{DecodeError, Decoder, Event, Operation, Output, Source, value},
    table::Json,
};

pub(super) const SOURCE: Source = Source {
    decoder: || Box::new(Cctp),
    ..source!(
        "cctp", version 1, AllowList,
        "Circle's USDC bridge, version 2. Amounts have 6 decimals, but those of `mint_and_forward` \
         have 7, and it repeats the operation's `mint_and_withdraw`. Remote addresses are hex, and \
         domain 0 is Ethereum."
    )
};

struct Cctp;

impl Decoder for Cctp {
    fn event(&self, event: &Event, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        let fields = event.fields()?;
        let bytes = |name| match fields.get(name) {
            ScVal::Bytes(bytes) => bytes.as_slice(),
            _ => &[],
        };
        // Anyone can send a message with any body, so one that is no burn is not a finding.
        let added = match event.kind() {
            "message_sent" => {
                let (header, body) = message::header(bytes("message")).unzip();
                vec![("header", header), ("burn_message", body.and_then(message::burn))]
            }
            "message_received" => vec![("burn_message", message::burn(bytes("message_body")))],
            "mint_and_withdraw" => vec![("source_domain", source_domain(event, op))],
            _ => Vec::new(),
        };
        out.record_with(event, added.into_iter().map(|(name, value)| (name, value.into())))
    }
}

/// The message that caused a mint is reported after it.
fn source_domain(mint: &Event, op: Operation) -> Option<Json> {
    let mut later = op.understood.iter().filter(|event| event.index > mint.index);
    let received = later.find(|event| event.kind() == "message_received")?;
    Some(value::json(received.rows.first()?.get("source_domain")))
}
