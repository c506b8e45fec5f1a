use crate::decoder::{DecodeError, Decoder, Event, Operation, Output, Source};

pub(super) const SOURCE: Source = Source {
    decoder: || Box::new(Rozo),
    ..source!(
        "rozo", version 1, AllowList,
        "The payment contracts of Rozo's bridge. Much of its traffic goes round them as classic \
         payments, so this is not its whole volume. A memo is any bytes, and is not unique."
    )
};

struct Rozo;

impl Decoder for Rozo {
    /// A payment names no token: it is the contract's one token in the registry.
    fn event(&self, event: &Event, _: Operation, out: &mut Output) -> Result<(), DecodeError> {
        let token = if event.kind() == "payment" { event.emitter.tokens.first() } else { None };
        out.record_with(event, token.map(|token| ("token", token.to_string().into())))
    }
}
