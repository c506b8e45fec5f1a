use std::fmt;

use super::Quorum;
use crate::{Network, text::printable};

/// The validators that the user trusts. They never come from an archive or a proof.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Validators {
    /// `pubnet`, `testnet`, or a file's path.
    pub name: String,
    /// `None` if a file does not say.
    pub network: Option<Network>,
    pub quorum: Quorum,
}

/// A list of validators is of another network than the data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", printable(.0))]
pub struct OtherNetwork(String);

impl Validators {
    /// The first tier, as stellar/packages listed it in March 2026.
    pub fn pubnet() -> Self {
        Self::shipped(Network::pubnet(), include_str!("pubnet.txt"))
    }

    pub fn testnet() -> Self {
        Self::shipped(Network::testnet(), include_str!("testnet.txt"))
    }

    /// The list that ships for this network, if one does.
    pub fn of(network: &Network) -> Option<Self> {
        [Self::pubnet(), Self::testnet()]
            .into_iter()
            .find(|it| it.network.as_ref() == Some(network))
    }

    /// The list, for use on `network` and no other.
    pub fn on(self, network: &Network) -> Result<Self, OtherNetwork> {
        match &self.network {
            Some(actual) if actual != network => Err(OtherNetwork(format!(
                "the list {} is of the network \"{actual}\", not \"{network}\"",
                self.name
            ))),
            _ => Ok(Self { network: Some(network.clone()), ..self }),
        }
    }

    /// Each line has an organisation's domain, and then its keys.
    fn shipped(network: Network, list: &str) -> Self {
        let keys = |line: &str| line.split(' ').filter_map(|key| key.parse().ok()).collect();
        let quorum = Quorum::byzantine(list.lines().map(keys).map(Quorum::majority).collect());
        Self { name: network.to_string(), network: Some(network), quorum }
    }
}

impl fmt::Display for Validators {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.quorum.all_keys().len();
        let plural = if keys == 1 { "" } else { "s" };
        write!(f, "the list {} ({keys} key{plural})", printable(&self.name))
    }
}
