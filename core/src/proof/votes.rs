//! The validators' votes that a proof may carry, so that its checker needs no trusted hash.

use super::{
    Checkpoint, Proof, ProofError, Verdict,
    file::{FORMAT, SetXdr, Votes, Xdr},
};
use crate::{
    Limits, Network,
    consensus::{Certificate, Header, Validators},
};

impl Proof {
    /// What the file states as its last header.
    pub fn last_header(&self) -> Checkpoint {
        self.to
    }

    /// What the file states as its network.
    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn has_votes(&self) -> bool {
        self.votes.is_some()
    }

    /// Leads on through `later`, which follow its last header, to the header that `certificate`
    /// anchors.
    pub fn with_votes(
        mut self,
        later: &[Header],
        certificate: &Certificate,
    ) -> Result<Self, ProofError> {
        for header in later {
            self.committed.later_headers_xdr.push(Xdr::of(&header.xdr)?);
            self.to = Checkpoint { sequence: header.ledger(), hash: header.hash };
        }
        self.votes = Some(Votes {
            envelopes_xdr: certificate.votes.iter().map(Xdr::of).collect::<Result<_, _>>()?,
            tx_set_xdr: certificate.tx_set.as_ref().map(SetXdr::of).transpose()?,
        });
        self.check_size()?;
        Ok(self)
    }

    /// As [`Self::check`], trusting the header that a quorum of `validators` built on.
    pub fn check_votes(
        &self,
        validators: &Validators,
        limits: &Limits,
    ) -> Result<Verdict, ProofError> {
        self.check_size()?;
        let votes = self.votes.as_ref().filter(|_| self.format == FORMAT);
        let Votes { envelopes_xdr, tx_set_xdr } = votes.ok_or(ProofError::NoVotes)?;
        let validators = validators.clone().on(&self.network)?;
        let votes = envelopes_xdr.iter().map(|vote| vote.read("envelopes_xdr", limits));
        let certificate = Certificate {
            votes: votes.collect::<Result<_, _>>()?,
            tx_set: tx_set_xdr.as_ref().map(|set| set.read("tx_set_xdr", limits)).transpose()?,
        };
        let signed =
            certificate.check(self.to.sequence, self.to.hash, &validators, &self.network)?;
        let verdict = self.check(signed.hash, limits)?;
        Ok(Verdict { signed: Some(signed), ..verdict })
    }
}
