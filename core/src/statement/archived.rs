//! A holder's activity from envelopes and results alone, as a history archive has them.
//!
//! They name every operation that can touch a holder. So where they do not say what one moved, they
//! at least say that something is missing.

use std::collections::{BTreeMap, BTreeSet};

use stellar_xdr::{FeeBumpTransactionInnerTx, LedgerKey, TransactionEnvelope, TransactionExt};

use super::activity::{Activity, names, own_movements};
use crate::{
    Address, ClassicAsset, ContractId, Limits, Network,
    consensus::ArchivedLedger,
    decoder::value::encode,
    lake::{Evidence, LakeLedger},
    movements::{self, Derived, Deriver, Lacks, Movement, Transaction},
    state::StateBalance,
    token,
};

/// Reads a holder's activity from consecutive ledgers. Needs [`Limits::stack_bytes`] of stack.
pub struct ArchivedActivity {
    holder: Address,
    network: Network,
    limits: Limits,
    deriver: Deriver,
    /// The claimable balances that name the holder, and whose contents are proven.
    claimable: BTreeMap<Address, (ClassicAsset, i64)>,
    /// The contracts of the assets that the holder issues.
    issued: BTreeSet<ContractId>,
    /// The transactions of the last ledger read whose movements need its meta.
    underived: BTreeSet<u32>,
}

impl ArchivedActivity {
    /// `opening` is the holder's state before the first ledger.
    pub fn new(
        holder: Address,
        opening: &[StateBalance],
        network: &Network,
        limits: &Limits,
    ) -> Self {
        let contents = |it: &StateBalance| {
            Some((holder, (it.name.clone()?, it.balance.ok()?.to_i128()?.try_into().ok()?)))
        };
        let claimable = match holder {
            Address::ClaimableBalance(_) => opening.iter().filter_map(contents).collect(),
            _ => BTreeMap::new(),
        };
        Self {
            holder,
            network: network.clone(),
            limits: *limits,
            deriver: Deriver::new(network, limits),
            claimable,
            issued: BTreeSet::new(),
            underived: BTreeSet::new(),
        }
    }

    /// The key of a contract's balance does not name the issuer, so an issuer needs its assets'
    /// contracts. Take them from after the last ledger, since one can be deployed on the way.
    pub fn issuing(self, issued: BTreeSet<ContractId>) -> Self {
        Self { issued, ..self }
    }

    pub fn read(&mut self, ledger: &ArchivedLedger) -> Activity {
        let sequence = ledger.header.ledger();
        let mut movements = Vec::new();
        let mut missing = Vec::new();
        self.underived.clear();
        for (tx, index) in ledger.transactions.iter().zip(0..) {
            let envelope = encode(&tx.envelope);
            let result = encode(&tx.result);
            let protocol = ledger.applied_protocol;
            let hashed =
                Transaction::hashed(sequence, protocol, index, tx.hash, &envelope, &result);
            let mut derived = Derived::default();
            let known = Transaction { balances: Some(&self.claimable), ..hashed };
            self.deriver.transaction(&known, &mut derived);

            let is_named = names(&envelope, self.holder) || names(&result, self.holder);
            derived.movements.iter().for_each(|it| self.track_claimable(it, is_named));
            movements.extend(own_movements(derived.movements, self.holder));
            let (holder, issued) = (self.holder, &self.issued);
            for gap in derived.gaps.iter().filter(|gap| concerns(gap, &tx.envelope, holder, issued))
            {
                missing.push(gap.to_string());
                self.underived.insert(index);
            }
        }
        let closed_at = ledger.header.closed_at();
        let unread_tokens = BTreeSet::new();
        Activity { ledger: sequence, closed_at, movements, entries: None, unread_tokens, missing }
    }

    /// Whether the last ledger read has movements that only its meta can give.
    pub fn needs_meta(&self) -> bool {
        !self.underived.is_empty()
    }

    /// The last ledger's activity again, from its meta. The caller has held that to the header.
    pub fn complete(&self, meta: &LakeLedger) -> Activity {
        let mut activity = Activity::of_ledger(meta, self.holder, &self.network, &self.limits);
        // No header commits to them. The checkpoints' balances check the movements instead.
        activity.entries = None;
        let rewritten = meta.events.iter().filter(|row| row.evidence == Evidence::Unproven);
        let rewritten: BTreeSet<u32> = rewritten.map(|row| row.tx_index).collect();
        // A false bucket can give any call such events, and so invent lines that cancel out.
        let mut relied_on = self.underived.clone();
        relied_on.extend(activity.movements.iter().map(|movement| movement.tx_index));
        let unproven = meta
            .transactions
            .iter()
            .filter(|tx| rewritten.contains(&tx.tx_index) && relied_on.contains(&tx.tx_index));
        activity.missing.extend(unproven.map(|tx| {
            format!("transaction {}: the bucket has its call's events only rewritten", tx.tx_hash)
        }));
        activity
    }

    fn track_claimable(&mut self, movement: &Movement, names_holder: bool) {
        if let Some(claimed) = movement.from {
            self.claimable.remove(&claimed);
        }
        if let Some(created @ Address::ClaimableBalance(_)) = movement.to
            && let (Some(asset), Ok(amount)) = (&movement.classic, movement.amount.try_into())
            && names_holder
        {
            self.claimable.insert(created, (asset.clone(), amount));
        }
    }
}

/// Whether what could not be derived can have moved the holder's money.
fn concerns(
    gap: &movements::Gap,
    envelope: &TransactionEnvelope,
    holder: Address,
    issued: &BTreeSet<ContractId>,
) -> bool {
    match gap.lacks {
        Lacks::Events => {
            read_write_footprint(envelope).iter().any(|key| holds_for(key, holder, issued))
        }
        Lacks::Balance(other) | Lacks::Pool(other) => holder == gap.actor || holder == other,
        // It pays from pools into new claimable balances, and the result names neither.
        Lacks::Revocation(trustor) => {
            holder == trustor
                || matches!(holder, Address::LiquidityPool(_) | Address::ClaimableBalance(_))
        }
        Lacks::StaleAccount | Lacks::Refund => holder == gap.actor,
        Lacks::Xdr => true,
    }
}

fn read_write_footprint(envelope: &TransactionEnvelope) -> &[LedgerKey] {
    let tx = match envelope {
        TransactionEnvelope::TxV0(_) => return &[],
        TransactionEnvelope::Tx(signed) => &signed.tx,
        TransactionEnvelope::TxFeeBump(bump) => {
            let FeeBumpTransactionInnerTx::Tx(signed) = &bump.tx.inner_tx;
            &signed.tx
        }
    };
    match &tx.ext {
        TransactionExt::V0 => &[],
        TransactionExt::V1(data) => data.resources.footprint.read_write.as_slice(),
    }
}

/// Whether the entry under a key can hold a balance of the holder's.
fn holds_for(key: &LedgerKey, holder: Address, issued: &BTreeSet<ContractId>) -> bool {
    match key {
        LedgerKey::Account(key) => Address::from(&key.account_id) == holder,
        // As its owner, or as the issuer who is the other side of a mint or a burn.
        LedgerKey::Trustline(key) => names(&encode(key), holder),
        LedgerKey::ContractData(key) => {
            let contract = Address::from(&key.contract).contract();
            let is_issued = contract.is_some_and(|it| issued.contains(&it));
            (is_issued && token::balance_holder(&key.key).is_some())
                || names(&encode(&key.key), holder)
        }
        _ => false,
    }
}
