//! What the index should hold for a ledger.

use std::collections::BTreeSet;

use ledgerproof_core::{
    Address, ClassicAsset,
    lake::{Mention, Roles},
    xdr,
};
use stellar_xdr::{
    ClaimAtom, ClaimableBalanceId, ContractEvent, ContractEventBody, ContractExecutable,
    CreateClaimableBalanceResult, HostFunction, InflationResult, LedgerKey, OperationBody as Body,
    OperationResult, OperationResultTr as Outcome, PoolId, ScMap, ScVal, TrustLineAsset,
};

use super::{DecodedLedger, DecodedTx, transaction::claims};

impl DecodedLedger<'_> {
    /// The prefixes of every transaction's hash and inner hash.
    pub(crate) fn hash_prefixes(&self) -> Result<BTreeSet<u64>, stellar_xdr::Error> {
        let mut prefixes = BTreeSet::new();
        for tx in &self.transactions {
            prefixes.insert(tx.hash.prefix());
            prefixes.extend(tx.inner_hash(&self.decoder.network)?.map(|hash| hash.prefix()));
        }
        Ok(prefixes)
    }

    /// `is_committed` tells by its transaction and index whether an event of a first operation is
    /// a call's own.
    pub(crate) fn mentions(
        &self,
        is_committed: impl Fn(u32, u32) -> bool,
    ) -> Result<BTreeSet<Mention>, stellar_xdr::Error> {
        let mut found = Mentions::default();
        for (tx, tx_index) in self.transactions.iter().zip(0..) {
            found.transaction(tx);
            for (event, index) in tx.events.first().into_iter().flatten().zip(0..) {
                if is_committed(tx_index, index) {
                    found.call_event(&event.value);
                }
            }
        }
        // An account's key recurs at every step of its transaction.
        let mut keys: Vec<_> = self.changes.iter().map(|change| &change.key_xdr).collect();
        keys.dedup();
        for key in keys {
            found.ledger_key(&xdr::decode(key, &self.decoder.limits)?);
        }
        Ok(found.0.into_iter().collect())
    }
}

#[derive(Default)]
struct Mentions(Vec<Mention>);

impl Mentions {
    fn party(&mut self, address: impl Into<Address>) {
        self.0.push(Mention::new(address, Roles::ACCOUNT));
    }

    fn transaction(&mut self, tx: &DecodedTx) {
        self.party(tx.source_account());
        let sources = tx.operations().iter().filter_map(|it| it.source_account.as_ref());
        let named = tx.operations().iter().filter_map(|it| named_party(&it.body));
        for address in sources.map(Address::from).chain(named).chain(tx.fee_account()) {
            self.party(address);
        }
        if tx.is_successful() {
            tx.operation_results().iter().for_each(|result| self.result(result));
        }
        let events = tx.events.iter().flatten().chain(tx.own_events.iter().map(|(_, it)| it));
        for emitter in events.filter_map(|event| event.value.contract_id.as_ref()) {
            self.0.push(Mention::new(Address::Contract(emitter.into()), Roles::EMITTER));
        }
    }

    fn result(&mut self, result: &OperationResult) {
        for atom in claims(result) {
            self.party(match atom {
                ClaimAtom::V0(claim) => Address::Account(claim.seller_ed25519.0),
                ClaimAtom::OrderBook(claim) => (&claim.seller_id).into(),
                ClaimAtom::LiquidityPool(claim) => pool(&claim.liquidity_pool_id),
            });
        }
        match result {
            OperationResult::OpInner(Outcome::Inflation(InflationResult::Success(payouts))) => {
                payouts.iter().for_each(|payout| self.party(&payout.destination));
            }
            OperationResult::OpInner(Outcome::CreateClaimableBalance(
                CreateClaimableBalanceResult::Success(id),
            )) => self.party(balance(id)),
            _ => {}
        }
    }

    fn call_event(&mut self, event: &ContractEvent) {
        let ContractEventBody::V0(body) = &event.body;
        self.values(body.topics.iter().chain([&body.data]).collect());
        let name = match body.topics.first() {
            Some(ScVal::Symbol(name)) => name.as_slice(),
            Some(ScVal::String(name)) => name.as_slice(),
            _ => return,
        };
        if matches!(name, b"mint" | b"burn" | b"clawback")
            && let Some(ScVal::String(label)) = body.topics.last()
            && let Ok(asset) = String::from_utf8_lossy(label.as_slice()).parse::<ClassicAsset>()
            && let Some(issuer) = asset.issuer()
        {
            self.party(issuer);
        }
    }

    fn ledger_key(&mut self, key: &LedgerKey) {
        match key {
            LedgerKey::Account(key) => self.party(&key.account_id),
            LedgerKey::Offer(key) => self.party(&key.seller_id),
            LedgerKey::Data(key) => self.party(&key.account_id),
            LedgerKey::ClaimableBalance(key) => self.party(balance(&key.balance_id)),
            LedgerKey::LiquidityPool(key) => self.party(pool(&key.liquidity_pool_id)),
            LedgerKey::Trustline(key) => {
                self.party(&key.account_id);
                if let TrustLineAsset::PoolShare(id) = &key.asset {
                    self.party(pool(id));
                }
            }
            LedgerKey::ContractData(key) => {
                match Address::from(&key.contract) {
                    Address::Contract(id) => self.0.push(Mention::new(id, Roles::STORAGE)),
                    // An account's nonces are stored under its own address.
                    owner => self.party(owner),
                }
                self.values(vec![&key.key]);
            }
            LedgerKey::ContractCode(_) | LedgerKey::ConfigSetting(_) | LedgerKey::Ttl(_) => {}
        }
    }

    fn values(&mut self, mut pending: Vec<&ScVal>) {
        while let Some(value) = pending.pop() {
            match value {
                ScVal::Address(address) => self.party(address),
                ScVal::Vec(Some(items)) => pending.extend(items.iter()),
                ScVal::Map(Some(map)) => pending.extend(keys_and_values(map)),
                ScVal::ContractInstance(instance) => {
                    if let ContractExecutable::ExternalRef(code) = &instance.executable {
                        self.party(&code.executable_owner);
                    }
                    pending.extend(instance.storage.iter().flat_map(keys_and_values));
                }
                _ => {}
            }
        }
    }
}

/// Whom an operation acts on, besides its source.
fn named_party(body: &Body) -> Option<Address> {
    Some(match body {
        Body::CreateAccount(op) => (&op.destination).into(),
        Body::Payment(op) => (&op.destination).into(),
        Body::PathPaymentStrictReceive(op) => (&op.destination).into(),
        Body::PathPaymentStrictSend(op) => (&op.destination).into(),
        Body::AccountMerge(destination) => destination.into(),
        Body::AllowTrust(op) => (&op.trustor).into(),
        Body::SetTrustLineFlags(op) => (&op.trustor).into(),
        Body::BeginSponsoringFutureReserves(op) => (&op.sponsored_id).into(),
        Body::Clawback(op) => (&op.from).into(),
        Body::ClaimClaimableBalance(op) => balance(&op.balance_id),
        Body::ClawbackClaimableBalance(op) => balance(&op.balance_id),
        Body::LiquidityPoolDeposit(op) => pool(&op.liquidity_pool_id),
        Body::LiquidityPoolWithdraw(op) => pool(&op.liquidity_pool_id),
        Body::InvokeHostFunction(op) => match &op.host_function {
            HostFunction::InvokeContract(call) => (&call.contract_address).into(),
            _ => return None,
        },
        _ => return None,
    })
}

fn keys_and_values(map: &ScMap) -> impl Iterator<Item = &ScVal> {
    map.iter().flat_map(|entry| [&entry.key, &entry.val])
}

fn pool(id: &PoolId) -> Address {
    Address::LiquidityPool(id.0.0)
}

fn balance(ClaimableBalanceId::ClaimableBalanceIdTypeV0(id): &ClaimableBalanceId) -> Address {
    Address::ClaimableBalance(id.0)
}
