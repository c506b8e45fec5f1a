//! The addresses that a ledger mentions, read in place from its rows' XDR.

use std::ops::BitOr;

use stellar_xdr::{
    ClaimAtomType, ContractExecutableType, CryptoKeyType, HostFunctionType, LedgerEntryType,
    OperationType, ScAddressType, ScValType,
};

use super::{EventRow, Evidence, LakeLedger};
use crate::{Address, ClassicAsset};

/// A set of the ways in which a ledger can mention an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Roles(u8);

impl Roles {
    /// A party of any kind: a source, a payer, a counterparty, the owner of a changed classic
    /// entry, a called contract, or an address in a call's event or in a changed storage key.
    pub const ACCOUNT: Self = Self(1);
    /// The contract of any event.
    pub const EMITTER: Self = Self(2);
    /// The contract whose data changed.
    pub const STORAGE: Self = Self(4);
    pub const ANY: Self = Self(7);

    pub fn bits(self) -> u8 {
        self.0
    }
}

impl BitOr for Roles {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// One address in one role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    /// [`Address::prefix`].
    pub prefix: u64,
    pub role: Roles,
}

impl Mention {
    pub fn new(address: impl Into<Address>, role: Roles) -> Self {
        Self { prefix: address.into().prefix(), role }
    }
}

impl LakeLedger {
    /// Ascending, each once. They include both sides of every movement, and the holder of every
    /// balance that changes.
    pub fn mentions(&self) -> Vec<Mention> {
        let found = Vec::with_capacity(2 * self.operations.len() + self.changes.len());
        let mut scanner = Scanner { rest: &[], found };
        for tx in &self.transactions {
            scanner.add(Mention::new(tx.source_account, Roles::ACCOUNT));
            if let Some(payer) = tx.fee_account {
                scanner.add(Mention::new(payer, Roles::ACCOUNT));
            }
        }
        for operation in &self.operations {
            scanner.add(Mention::new(operation.source_account, Roles::ACCOUNT));
            scanner.over(&operation.body_xdr).operation();
            if operation.successful
                && let Some(result) = &operation.result_xdr
            {
                scanner.over(result).result();
            }
        }
        for event in &self.events {
            if let Some(emitter) = event.contract {
                scanner.add(Mention::new(emitter, Roles::EMITTER));
            }
            // Classic and fee events name nobody whom their transaction does not.
            if event.evidence != Evidence::Uncommitted {
                scanner.over(&event.event_xdr).event(event);
            }
        }
        for change in &self.changes {
            scanner.over(&change.key_xdr).ledger_key();
        }
        let mut found = scanner.found;
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// Each step gives `None` where the XDR is malformed, which extraction has ruled out.
struct Scanner<'a> {
    rest: &'a [u8],
    found: Vec<Mention>,
}

impl<'a> Scanner<'a> {
    fn over(&mut self, xdr: &'a [u8]) -> &mut Self {
        self.rest = xdr;
        self
    }

    fn add(&mut self, mention: Mention) {
        // Neighbouring rows mostly repeat an address, and fewer are quicker to sort.
        if self.found.last() != Some(&mention) {
            self.found.push(mention);
        }
    }

    fn operation(&mut self) -> Option<()> {
        use OperationType as Op;
        match self.tag()? {
            Op::CreateAccount
            | Op::AllowTrust
            | Op::SetTrustLineFlags
            | Op::BeginSponsoringFutureReserves
            | Op::ClaimClaimableBalance
            | Op::ClawbackClaimableBalance => self.tagged_party(),
            Op::Payment | Op::AccountMerge => self.muxed_account(),
            Op::PathPaymentStrictReceive | Op::PathPaymentStrictSend => {
                self.asset_and_amount()?;
                self.muxed_account()
            }
            Op::Clawback => {
                self.asset()?;
                self.muxed_account()
            }
            Op::LiquidityPoolDeposit | Op::LiquidityPoolWithdraw => self.key(Roles::ACCOUNT),
            Op::InvokeHostFunction => match self.tag()? {
                HostFunctionType::InvokeContract => self.address(Roles::ACCOUNT),
                _ => Some(()),
            },
            _ => Some(()),
        }
    }

    /// The result of an operation that succeeded.
    fn result(&mut self) -> Option<()> {
        use OperationType as Op;
        self.skip(4)?;
        let operation: OperationType = self.tag()?;
        self.skip(4)?;
        match operation {
            Op::PathPaymentStrictReceive
            | Op::PathPaymentStrictSend
            | Op::ManageSellOffer
            | Op::ManageBuyOffer
            | Op::CreatePassiveSellOffer => (0..self.word()?).try_for_each(|_| self.fill()),
            Op::Inflation => (0..self.word()?).try_for_each(|_| {
                self.tagged_party()?;
                self.skip(8)
            }),
            Op::CreateClaimableBalance => self.tagged_party(),
            _ => Some(()),
        }
    }

    fn fill(&mut self) -> Option<()> {
        let kind: ClaimAtomType = self.tag()?;
        if kind == ClaimAtomType::OrderBook {
            self.skip(4)?;
        }
        self.key(Roles::ACCOUNT)?;
        if kind != ClaimAtomType::LiquidityPool {
            self.skip(8)?;
        }
        self.asset_and_amount()?;
        self.asset_and_amount()
    }

    fn event(&mut self, row: &EventRow) -> Option<()> {
        self.skip(if row.contract.is_some() { 48 } else { 16 })?;
        let mut last_topic = self.rest;
        for _ in 0..self.word()? {
            last_topic = self.rest;
            self.value()?;
        }
        self.value()?;
        // An event that changes an asset's supply has its issuer only in the asset's name.
        if matches!(&*row.topic, "mint" | "burn" | "clawback")
            && self.over(last_topic).tag() == Some(ScValType::String)
        {
            let asset: ClassicAsset = str::from_utf8(self.opaque()?).ok()?.parse().ok()?;
            self.add(Mention::new(asset.issuer()?, Roles::ACCOUNT));
        }
        Some(())
    }

    fn ledger_key(&mut self) -> Option<()> {
        use LedgerEntryType as Entry;
        const POOL_SHARE: u32 = 3;
        match self.tag()? {
            Entry::Account | Entry::Offer | Entry::Data | Entry::ClaimableBalance => {
                self.tagged_party()
            }
            Entry::Trustline => {
                self.tagged_party()?;
                if self.word()? == POOL_SHARE { self.key(Roles::ACCOUNT) } else { Some(()) }
            }
            Entry::LiquidityPool => self.key(Roles::ACCOUNT),
            Entry::ContractData => {
                self.address(Roles::STORAGE)?;
                self.value()
            }
            Entry::ContractCode | Entry::ConfigSetting | Entry::Ttl => Some(()),
        }
    }

    /// Every address in an `SCVal`, at any depth. A container's items follow it directly, so a
    /// count takes the place of recursion.
    fn value(&mut self) -> Option<()> {
        use ScValType as Val;
        let mut pending = 1_u64;
        while pending > 0 {
            pending -= 1;
            match self.tag()? {
                Val::Void | Val::LedgerKeyContractInstance => {}
                Val::Bool | Val::U32 | Val::I32 => self.skip(4)?,
                Val::Error
                | Val::U64
                | Val::I64
                | Val::Timepoint
                | Val::Duration
                | Val::LedgerKeyNonce => self.skip(8)?,
                Val::U128 | Val::I128 => self.skip(16)?,
                Val::U256 | Val::I256 => self.skip(32)?,
                Val::Bytes | Val::String | Val::Symbol | Val::ExecutableTag => _ = self.opaque()?,
                Val::Address => self.address(Roles::ACCOUNT)?,
                Val::Vec => pending += self.optional_length()?,
                Val::Map => pending += 2 * self.optional_length()?,
                Val::ContractInstance => {
                    self.executable()?;
                    pending += 2 * self.optional_length()?;
                }
            }
        }
        Some(())
    }

    fn executable(&mut self) -> Option<()> {
        match self.tag()? {
            ContractExecutableType::Wasm => self.skip(32),
            ContractExecutableType::StellarAsset => Some(()),
            ContractExecutableType::ExternalRef => {
                self.address(Roles::ACCOUNT)?;
                self.opaque().map(drop)
            }
        }
    }

    /// An `SCAddress`. Only a contract can have another role than that of a party.
    fn address(&mut self, contract_role: Roles) -> Option<()> {
        let (before_key, role) = match self.tag()? {
            ScAddressType::Contract => (0, contract_role),
            ScAddressType::MuxedContract => (8, contract_role),
            ScAddressType::LiquidityPool => (0, Roles::ACCOUNT),
            ScAddressType::Account | ScAddressType::ClaimableBalance => (4, Roles::ACCOUNT),
            ScAddressType::MuxedAccount => (8, Roles::ACCOUNT),
        };
        self.skip(before_key)?;
        self.key(role)
    }

    fn muxed_account(&mut self) -> Option<()> {
        if self.tag::<CryptoKeyType>()? == CryptoKeyType::MuxedEd25519 {
            self.skip(8)?;
        }
        self.key(Roles::ACCOUNT)
    }

    /// An `AccountID` or a `ClaimableBalanceID`: each is a union of one arm.
    fn tagged_party(&mut self) -> Option<()> {
        self.skip(4)?;
        self.key(Roles::ACCOUNT)
    }

    fn key(&mut self, role: Roles) -> Option<()> {
        let prefix = u64::from_be_bytes(*self.rest.split_off(..32)?.first_chunk()?);
        self.add(Mention { prefix, role });
        Some(())
    }

    fn asset(&mut self) -> Option<()> {
        // The code and the issuer, by the asset's type.
        let length = *[0, 40, 48].get(self.word()? as usize)?;
        self.skip(length)
    }

    fn asset_and_amount(&mut self) -> Option<()> {
        self.asset()?;
        self.skip(8)
    }

    fn optional_length(&mut self) -> Option<u64> {
        if self.word()? == 0 { Some(0) } else { self.word().map(u64::from) }
    }

    fn opaque(&mut self) -> Option<&'a [u8]> {
        let length = self.word()? as usize;
        self.rest.split_off(..length.checked_next_multiple_of(4)?)?.get(..length)
    }

    fn tag<T: TryFrom<i32>>(&mut self) -> Option<T> {
        self.word()?.cast_signed().try_into().ok()
    }

    fn word(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.rest.split_off(..4)?.try_into().ok()?))
    }

    fn skip(&mut self, bytes: usize) -> Option<()> {
        self.rest.split_off(..bytes).map(drop)
    }
}
