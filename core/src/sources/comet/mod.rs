use super::swap;
use crate::{
    decoder::{DecodeError, Decoder, Event, Operation, Output, Source},
    served::ServedTable,
};

pub(super) const SOURCE: Source = Source {
    tables: &[ServedTable::Trades, ServedTable::ProtocolEvents],
    decoder: || Box::new(Comet),
    ..source!(
        "comet", version 1, AllowList,
        "Comet's weighted pools. The first build accepts a swap of a token for itself, which is \
         recorded and is no trade. `join_pool` and `exit_pool` come once for each token."
    )
};

struct Comet;

impl Decoder for Comet {
    fn event(&self, event: &Event, _: Operation, out: &mut Output) -> Result<(), DecodeError> {
        out.record(event);
        if event.kind() == "swap" {
            let fields = event.fields()?;
            let sold = swap::leg(fields, "token_in", "token_amount_in")?;
            let bought = swap::leg(fields, "token_out", "token_amount_out")?;
            swap::trade(event, fields.address("caller")?, sold, bought, out);
        }
        Ok(())
    }
}
