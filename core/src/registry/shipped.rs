//! The pubnet contracts that come with a source.

use std::collections::BTreeSet;

use super::{Listed, Member, Reason};
use crate::{Hash, Network, ParseError};

const WASM: &str = "wasm ";

/// One contract a line: `root` or `shipped`, its role, its address, then any tokens. Audited code
/// is `wasm`, a note on what runs it, and its hash. A line that starts with `#` is a comment.
#[derive(Clone, Copy)]
pub(crate) struct Shipped(pub(crate) &'static str);

impl Shipped {
    /// Trust belongs to a network. A generated chain has stand-ins for the roots, and any other
    /// network starts with nothing.
    pub(crate) fn on(self, network: &Network) -> Result<Listed, ParseError> {
        let is_pubnet = *network == Network::pubnet();
        let is_generated = *network == Network::generated();
        let mut listed = Listed::new();
        let is_contract = |line: &&str| !line.starts_with('#') && !line.starts_with(WASM);
        for line in self.0.lines().filter(|line| !line.is_empty()).filter(is_contract) {
            let mut member = parse(line)?;
            if is_generated && member.reason == Reason::Root {
                member.contract = network.stand_in(member.contract);
                member.tokens = member.tokens.iter().map(|it| network.stand_in(*it)).collect();
            } else if !is_pubnet {
                continue;
            }
            listed.insert(member.contract, member);
        }
        Ok(listed)
    }

    /// Code is the same on every network.
    pub(crate) fn audited(self) -> Result<BTreeSet<Hash>, ParseError> {
        let lines = self.0.lines().filter(|line| line.starts_with(WASM));
        lines.filter_map(|line| line.split_whitespace().last()).map(str::parse).collect()
    }
}

fn parse(line: &str) -> Result<Member, ParseError> {
    let malformed = || ParseError::new(line, "a reason, a role and a contract");
    let words: Vec<_> = line.split_whitespace().collect();
    let [reason, role, contract, tokens @ ..] = words.as_slice() else {
        return Err(malformed());
    };
    Ok(Member {
        contract: contract.parse()?,
        role: (*role).to_owned(),
        tokens: tokens.iter().map(|token| token.parse()).collect::<Result<_, _>>()?,
        reason: Reason::named(reason).ok_or_else(malformed)?,
        parent: None,
    })
}
