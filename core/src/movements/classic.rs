//! The rule for each operation other than a call.

use stellar_xdr::{
    AccountMergeResult, Asset, ClaimAtom, ClaimableBalanceId, CreateClaimableBalanceResult,
    InflationResult, ManageBuyOfferResult, ManageSellOfferResult, MuxedAccount,
    OperationBody as Body, OperationResultTr as Outcome, PathPaymentStrictReceiveResult,
    PathPaymentStrictSendResult, SimplePaymentResult, TrustLineFlags,
};

use super::{
    Basis, Lacks,
    recorder::{Flow, Recorder},
};
use crate::{Address, Party};

/// A trustline with neither flag can hold no pool shares.
const ANY_AUTHORIZATION: u32 = TrustLineFlags::AuthorizedFlag as u32
    | TrustLineFlags::AuthorizedToMaintainLiabilitiesFlag as u32;

impl Recorder<'_> {
    pub(super) fn classic_operation(&mut self, body: &Body, result: &Outcome) {
        let actor = self.actor;
        match (body, result) {
            (Body::CreateAccount(op), _) => {
                self.pay((&op.destination).into(), &Asset::Native, op.starting_balance);
            }
            (Body::Payment(op), _) => self.pay((&op.destination).into(), &op.asset, op.amount),
            (
                Body::PathPaymentStrictReceive(op),
                Outcome::PathPaymentStrictReceive(PathPaymentStrictReceiveResult::Success(path)),
            ) => self.path_payment(&path.offers, &op.destination, &path.last),
            (
                Body::PathPaymentStrictSend(op),
                Outcome::PathPaymentStrictSend(PathPaymentStrictSendResult::Success(path)),
            ) => self.path_payment(&path.offers, &op.destination, &path.last),
            // A passive offer reports as an ordinary one.
            (
                Body::ManageSellOffer(_)
                | Body::ManageBuyOffer(_)
                | Body::CreatePassiveSellOffer(_),
                Outcome::ManageSellOffer(ManageSellOfferResult::Success(offer))
                | Outcome::CreatePassiveSellOffer(ManageSellOfferResult::Success(offer))
                | Outcome::ManageBuyOffer(ManageBuyOfferResult::Success(offer)),
            ) => self.fills(&offer.offers_claimed),
            (
                Body::AccountMerge(to),
                Outcome::AccountMerge(AccountMergeResult::Success(amount)),
            ) => {
                self.pay(to.into(), &Asset::Native, *amount);
            }
            (Body::Inflation, Outcome::Inflation(InflationResult::Success(payouts))) => {
                for payout in payouts {
                    let flow = Flow::Mint((&payout.destination).into());
                    self.classic(flow, &Asset::Native, payout.amount, Basis::Hashed);
                }
            }
            (Body::Clawback(op), _) => {
                self.classic(
                    Flow::Clawback((&op.from).into()),
                    &op.asset,
                    op.amount,
                    Basis::Hashed,
                );
            }
            (
                Body::CreateClaimableBalance(op),
                Outcome::CreateClaimableBalance(CreateClaimableBalanceResult::Success(id)),
            ) => self.pay(balance_address(id).into(), &op.asset, op.amount),
            (Body::ClaimClaimableBalance(op), _) => {
                let balance = balance_address(&op.balance_id);
                self.empty_balance(balance, Flow::Transfer(balance.into(), actor));
            }
            (Body::ClawbackClaimableBalance(op), _) => {
                let balance = balance_address(&op.balance_id);
                self.empty_balance(balance, Flow::Clawback(balance.into()));
            }
            (Body::LiquidityPoolDeposit(op), _) => self.deposit(&op.liquidity_pool_id),
            (Body::LiquidityPoolWithdraw(op), _) => self.withdrawal(&op.liquidity_pool_id),
            (Body::AllowTrust(op), _) if op.authorize & ANY_AUTHORIZATION == 0 => {
                self.revocation((&op.trustor).into());
            }
            (Body::SetTrustLineFlags(op), _)
                if op.clear_flags & ANY_AUTHORIZATION != 0
                    && op.set_flags & ANY_AUTHORIZATION == 0 =>
            {
                self.revocation((&op.trustor).into());
            }
            // A sponsored reserve is a floor on a balance, and not a holding.
            (
                Body::AllowTrust(_)
                | Body::SetTrustLineFlags(_)
                | Body::SetOptions(_)
                | Body::ChangeTrust(_)
                | Body::ManageData(_)
                | Body::BumpSequence(_)
                | Body::BeginSponsoringFutureReserves(_)
                | Body::EndSponsoringFutureReserves
                | Body::RevokeSponsorship(_)
                | Body::ExtendFootprintTtl(_)
                | Body::RestoreFootprint(_),
                _,
            ) => {}
            _ => self.gap(Lacks::Xdr),
        }
    }

    fn pay(&mut self, to: Party, asset: &Asset, amount: i64) {
        self.classic(Flow::Transfer(self.actor, to), asset, amount, Basis::Hashed);
    }

    /// The assets on the way pass through the actor, and cancel.
    fn path_payment(&mut self, fills: &[ClaimAtom], to: &MuxedAccount, last: &SimplePaymentResult) {
        self.fills(fills);
        self.pay(to.into(), &last.asset, last.amount);
    }

    /// An atom is written from the maker's side: what it bought, the actor paid.
    fn fills(&mut self, fills: &[ClaimAtom]) {
        let first = self.out.movements.len();
        for fill in fills {
            let (maker, paid, received) = match fill {
                ClaimAtom::V0(atom) => (
                    Address::Account(atom.seller_ed25519.0),
                    (&atom.asset_bought, atom.amount_bought),
                    (&atom.asset_sold, atom.amount_sold),
                ),
                ClaimAtom::OrderBook(atom) => (
                    Address::from(&atom.seller_id),
                    (&atom.asset_bought, atom.amount_bought),
                    (&atom.asset_sold, atom.amount_sold),
                ),
                ClaimAtom::LiquidityPool(atom) => (
                    Address::LiquidityPool(atom.liquidity_pool_id.0.0),
                    (&atom.asset_bought, atom.amount_bought),
                    (&atom.asset_sold, atom.amount_sold),
                ),
            };
            self.pay(maker.into(), paid.0, paid.1);
            let back = Flow::Transfer(maker.into(), self.actor);
            self.classic(back, received.0, received.1, Basis::Hashed);
        }
        self.out.movements[first..].iter_mut().for_each(|movement| movement.is_fill = true);
    }
}

fn balance_address(id: &ClaimableBalanceId) -> Address {
    let ClaimableBalanceId::ClaimableBalanceIdTypeV0(id) = id;
    Address::ClaimableBalance(id.0)
}
