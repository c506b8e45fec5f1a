use std::{convert::Infallible, fmt, str::FromStr, sync::Arc};

use super::{ContractId, Hash, LedgerRange, LedgerSeq, written_as_text};

const PUBNET: &str = "Public Global Stellar Network ; September 2015";
const TESTNET: &str = "Test SDF Network ; September 2015";
const GENERATED: &str = "ledgerproof generated chain ; not a real network";

/// The networks that have a short name.
const NAMED: [(&str, &str); 3] =
    [("pubnet", PUBNET), ("testnet", TESTNET), ("generated", GENERATED)];

/// A network, told by its passphrase. Written as its short name, if it has one.
#[derive(Clone, PartialEq, Eq)]
pub struct Network {
    passphrase: Arc<str>,
    id: Hash,
}

impl Network {
    pub fn from_passphrase(passphrase: &str) -> Self {
        Self { passphrase: passphrase.into(), id: Hash::of([passphrase]) }
    }

    pub fn pubnet() -> Self {
        Self::from_passphrase(PUBNET)
    }

    pub fn testnet() -> Self {
        Self::from_passphrase(TESTNET)
    }

    /// The network of the chains that `fixture generate` makes.
    pub fn generated() -> Self {
        Self::from_passphrase(GENERATED)
    }

    /// The networks that can be recognised without being told.
    pub(crate) fn well_known() -> impl Iterator<Item = Self> {
        NAMED.into_iter().map(|(_, passphrase)| Self::from_passphrase(passphrase))
    }

    pub fn passphrase(&self) -> &str {
        &self.passphrase
    }

    pub fn id(&self) -> Hash {
        self.id
    }

    /// No contract acted before this ledger: protocol 20's first on pubnet, and where generated
    /// chains begin by default.
    pub(crate) fn first_with_contracts(&self) -> LedgerSeq {
        LedgerSeq(match self.passphrase() {
            PUBNET => 50_457_424,
            GENERATED => 1_024,
            _ => 2,
        })
    }

    /// From the first to the last ledger that restored an entry which a bug of protocol 23 had
    /// archived with an outdated value (CAP-76).
    pub fn corrupt_restore_ledgers(&self) -> Option<LedgerRange> {
        if *self != Self::pubnet() {
            return None;
        }
        LedgerRange::new(LedgerSeq(58_774_376), LedgerSeq(59_293_710))
    }

    /// The address that plays a pubnet contract's part here. Only generated chains trust it.
    pub fn stand_in(&self, on_pubnet: ContractId) -> ContractId {
        ContractId(Hash::of([self.id.0, on_pubnet.0]).0)
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = NAMED.iter().find(|(_, passphrase)| *passphrase == self.passphrase());
        f.write_str(named.map_or(self.passphrase(), |(name, _)| name))
    }
}

impl FromStr for Network {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let named = NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        Ok(Self::from_passphrase(named.map_or(text, |(_, passphrase)| passphrase)))
    }
}

written_as_text!(Network);
