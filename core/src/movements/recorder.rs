//! Writes down one transaction's movements.

use stellar_xdr::{Asset, OperationType};

use super::{
    Basis, Derived, Deriver, Gap, Kind, Lacks, Movement, PROTOCOL_WITH_GROSS_FEES, Transaction,
    wire::{Applied, Operation},
};
use crate::{Address, ClassicAsset, ContractId, Party, lake::Evidence, xdr};

/// From this protocol on, an operation cannot act on a stale copy of its source account.
const FIRST_SOUND_PROTOCOL: u32 = 8;

/// Who loses an amount, and who gains it.
#[derive(Clone, Copy)]
pub(super) enum Flow {
    Transfer(Party, Party),
    Mint(Party),
    Burn(Party),
    Clawback(Party),
    Fee(Party),
}

pub(super) struct Recorder<'a> {
    pub(super) deriver: &'a mut Deriver,
    pub(super) tx: &'a Transaction<'a>,
    pub(super) head: &'a Applied,
    pub(super) out: &'a mut Derived,
    /// The current operation's source, or before any the fee's payer.
    pub(super) actor: Party,
    pub(super) op_index: Option<u32>,
    op_type: Option<&'static str>,
    position: u32,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        deriver: &'a mut Deriver,
        tx: &'a Transaction<'a>,
        head: &'a Applied,
        out: &'a mut Derived,
    ) -> Self {
        let actor = head.payer;
        Self { deriver, tx, head, out, actor, op_index: None, op_type: None, position: 0 }
    }

    pub(super) fn fee(&mut self) {
        let (mut amount, mut basis) = (self.head.fee_charged, Basis::Hashed);
        if self.tx.protocol == PROTOCOL_WITH_GROSS_FEES && self.head.is_soroban_fee_bump {
            match self.tx.net_fee {
                Some(net_fee) => (amount, basis) = (net_fee, Basis::Changes),
                None => self.gap(Lacks::Refund),
            }
        }
        self.classic(Flow::Fee(self.actor), &Asset::Native, amount, basis);
    }

    pub(super) fn operation(&mut self, index: u32, operation: &Operation) {
        self.actor = operation.source.as_ref().unwrap_or(&self.head.source).into();
        self.op_index = Some(index);
        self.op_type = xdr::operation_type_name(operation.kind as i32);
        self.position = 0;

        let may_be_stale =
            self.tx.protocol < FIRST_SOUND_PROTOCOL && operation.kind != OperationType::Inflation;
        let surplus = if may_be_stale { self.lumen_surplus() } else { 0 };
        if surplus > 0 {
            self.classic(Flow::Mint(self.actor), &Asset::Native, surplus, Basis::Changes);
        }
        self.corrupt_restores();
        match &operation.body {
            Some(body) => self.classic_operation(body, &operation.result),
            None => self.call(),
        }
        if surplus < 0 {
            self.classic(Flow::Burn(self.actor), &Asset::Native, -surplus, Basis::Changes);
        }
    }

    pub(super) fn unreadable_operation(&mut self, index: u32) {
        let source = Address::from(&self.head.source);
        self.out.gaps.push(Gap::new(self.tx, Some(index), source, Lacks::Xdr));
    }

    pub(super) fn gap(&mut self, lacks: Lacks) {
        self.out.gaps.push(Gap::new(self.tx, self.op_index, self.actor.address, lacks));
    }

    /// Adds a movement of a classic asset.
    pub(super) fn classic(
        &mut self,
        flow: Flow,
        asset: &Asset,
        amount: impl Into<i128>,
        basis: Basis,
    ) {
        let asset = ClassicAsset::from(asset.clone());
        let key = self.deriver.key(&asset);
        let movement = self.movement(flow, key, Some(asset), amount.into(), basis);
        self.out.movements.push(movement);
    }

    /// The operation's next movement.
    pub(super) fn movement(
        &mut self,
        flow: Flow,
        asset: ContractId,
        classic: Option<ClassicAsset>,
        amount: i128,
        basis: Basis,
    ) -> Movement {
        let (kind, from, to) = match flow {
            Flow::Transfer(from, to) => {
                // An issuer holds none of its own asset.
                let issuer = classic.as_ref().and_then(ClassicAsset::issuer);
                let kind = match (issuer == Some(from.address), issuer == Some(to.address)) {
                    (true, false) => Kind::Mint,
                    (false, true) => Kind::Burn,
                    _ => Kind::Transfer,
                };
                (kind, Some(from), Some(to))
            }
            Flow::Mint(to) => (Kind::Mint, None, Some(to)),
            Flow::Burn(from) => (Kind::Burn, Some(from), None),
            Flow::Clawback(from) => (Kind::Clawback, Some(from), None),
            Flow::Fee(payer) => (Kind::Fee, Some(payer), None),
        };
        let position = self.position;
        self.position += 1;
        Movement {
            ledger: self.tx.ledger,
            tx_hash: self.tx.hash,
            tx_index: self.tx.index,
            op_index: self.op_index,
            op_type: self.op_type,
            position,
            kind,
            from: if kind == Kind::Mint { None } else { from.map(|party| party.address) },
            to: if kind == Kind::Burn { None } else { to.map(|party| party.address) },
            from_muxed: from.and_then(|party| party.muxed),
            to_muxed: to.and_then(|party| party.muxed),
            asset,
            classic,
            amount,
            memo: self.head.memo,
            is_fill: false,
            basis,
            evidence: match basis {
                Basis::Hashed | Basis::Call => Evidence::Proven,
                Basis::Earlier | Basis::Changes => Evidence::Uncommitted,
            },
            corrects_restore: false,
        }
    }
}
