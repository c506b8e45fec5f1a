use super::{EXCHANGE_TABLES, Source, swap, value};
use crate::project::{Decoder, Event, Operation, Output, Unknown};

pub(super) const SOURCE: Source = Source {
    tables: EXCHANGE_TABLES,
    decoder: || Box::new(Aquarius),
    ..source!(
        "aquarius", version 1, Factory,
        "Aquarius's constant-product, stable and concentrated pools. On a routed swap the taker is \
         the router, whose own event names the user. Amounts are never adjusted by `fee`, whose \
         token differs between builds."
    )
};

struct Aquarius;

impl Decoder for Aquarius {
    fn event(&self, event: &Event, _: Operation, out: &mut Output) -> Result<(), Unknown> {
        out.record(event);
        let fields = event.fields()?;
        let count = |name| value::items(fields.get(name)).len();
        match event.kind() {
            "trade" => {
                let sold = swap::leg(fields, "token_in", "amount_in")?;
                let bought = swap::leg(fields, "token_out", "amount_out")?;
                if sold.1.is_negative() || bought.1.is_negative() {
                    return Err(Unknown::new("a trade has a negative amount"));
                }
                swap::trade(event, fields.address("user")?, sold, bought, out);
            }
            "deposit_liquidity" | "withdraw_liquidity" if count("tokens") != count("amounts") => {
                return Err(Unknown::new("the event does not have one amount for each token"));
            }
            _ => {}
        }
        Ok(())
    }
}
