//! The classic order book and liquidity pools. Fills are read from operation results.

use stellar_xdr::{
    ClaimAtom, ManageBuyOfferResult, ManageSellOfferResult, OperationResult, OperationResultTr,
    PathPaymentStrictReceiveResult, PathPaymentStrictSendResult,
};

use crate::{
    Address,
    decoder::{Admission, DecodeError, Decoder, Needs, Operation, Output, Scope, Source},
    served::{ServedTable, Trade},
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { operations: Scope::All, ..Needs::NOTHING },
    tables: &[ServedTable::Trades],
    decoder: || Box::new(Sdex),
    ..Source::new(
        "sdex",
        1,
        Admission::Ledger,
        "Fills of the classic order book and liquidity pools, read from operation results.",
    )
};

struct Sdex;

impl Decoder for Sdex {
    fn operation(&self, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        let Some(row) = op.row() else { return Ok(()) };
        let Some(result) = &row.result_xdr else {
            return Ok(());
        };
        let OperationResult::OpInner(result) = op.decode(result)? else {
            return Ok(());
        };
        for (position, atom) in atoms(&result).iter().enumerate() {
            // An atom is written from the maker's side: what it sold, the taker bought.
            let (maker, bought, sold) = match atom {
                ClaimAtom::V0(atom) => (
                    Address::Account(atom.seller_ed25519.0),
                    (&atom.asset_sold, atom.amount_sold),
                    (&atom.asset_bought, atom.amount_bought),
                ),
                ClaimAtom::OrderBook(atom) => (
                    Address::from(&atom.seller_id),
                    (&atom.asset_sold, atom.amount_sold),
                    (&atom.asset_bought, atom.amount_bought),
                ),
                ClaimAtom::LiquidityPool(atom) => (
                    Address::LiquidityPool(atom.liquidity_pool_id.0.0),
                    (&atom.asset_sold, atom.amount_sold),
                    (&atom.asset_bought, atom.amount_bought),
                ),
            };
            let only_removed_an_offer = sold.1 == 0 && bought.1 == 0;
            if only_removed_an_offer {
                continue;
            }
            let trade = Trade {
                sold_asset: out.asset(sold.0.clone()),
                sold_amount: sold.1.into(),
                bought_asset: out.asset(bought.0.clone()),
                bought_amount: bought.1.into(),
                taker: row.source_account,
                maker: Some(maker),
                contract: None,
            };
            out.push(position, trade);
        }
        Ok(())
    }
}

/// Goes by the result's own type: a passive offer reports as an ordinary one.
fn atoms(result: &OperationResultTr) -> &[ClaimAtom] {
    use OperationResultTr as Of;
    match result {
        Of::PathPaymentStrictReceive(PathPaymentStrictReceiveResult::Success(it)) => &it.offers,
        Of::PathPaymentStrictSend(PathPaymentStrictSendResult::Success(it)) => &it.offers,
        Of::ManageSellOffer(ManageSellOfferResult::Success(it))
        | Of::CreatePassiveSellOffer(ManageSellOfferResult::Success(it))
        | Of::ManageBuyOffer(ManageBuyOfferResult::Success(it)) => &it.offers_claimed,
        _ => &[],
    }
}
