//! Trades against a pool contract.

use crate::{
    Address, Amount, ContractId,
    decoder::{DecodeError, Event, Output, shape::Fields},
    served::Trade,
};

/// One side of a swap.
pub(super) type Leg = (ContractId, Amount);

/// A swap is a trade only if it has a price: two different tokens, and some of each.
pub(super) fn trade(event: &Event, taker: Address, sold: Leg, bought: Leg, out: &mut Output) {
    let ((sold_asset, sold_amount), (bought_asset, bought_amount)) = (sold, bought);
    if sold_asset != bought_asset && sold_amount.is_positive() && bought_amount.is_positive() {
        let maker = None;
        let contract = Some(event.contract());
        let trade =
            Trade { sold_asset, sold_amount, bought_asset, bought_amount, taker, maker, contract };
        out.push(0, trade);
    }
}

pub(super) fn leg(fields: &Fields, token: &str, amount: &str) -> Result<Leg, DecodeError> {
    Ok((fields.contract(token)?, fields.amount(amount)?))
}

/// The two tokens of a pool whose swaps do not name them.
pub(super) fn tokens(event: &Event) -> Result<[ContractId; 2], DecodeError> {
    let error = |_| DecodeError::new("the registry does not have this pool's two tokens");
    event.emitter.tokens.as_slice().try_into().map_err(error)
}
