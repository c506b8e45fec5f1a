use super::Source;
use crate::project::{Decoder, Event, Operation, Output, Unknown};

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
    fn event(&self, event: &Event, _: Operation, out: &mut Output) -> Result<(), Unknown> {
        let token = event.emitter.tokens.first().filter(|_| event.kind() == "payment");
        out.record_with(event, token.map(|token| ("token", token.to_string().into())))
    }
}
