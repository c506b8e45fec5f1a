use crate::decoder::{DecodeError, Decoder, Event, Operation, Output, Source, value};

pub(super) const SOURCE: Source = Source {
    decoder: || Box::new(Sorocredit),
    ..source!(
        "sorocredit", version 1, AllowList,
        "An unbranded USDC credit contract. It has no published source, so the fields' meanings \
         are inferred. Its `Liquidation` is a scheduled settlement and no sign of distress. A \
         statement's `amount` looks like cents: do not add it to token amounts."
    )
};

struct Sorocredit;

impl Decoder for Sorocredit {
    fn event(&self, event: &Event, _: Operation, out: &mut Output) -> Result<(), DecodeError> {
        let name = value::text(event.fields()?.get("name"));
        let uuid = name.as_deref().and_then(|name| name.strip_prefix("Collateral-"));
        out.record_with(event, uuid.map(|uuid| ("uuid", uuid.into())))
    }
}
