//! XLM is conserved: what the entries hold, with the fee pool, changes as the header's total does.
//! Movements play no part in this.

use std::collections::BTreeMap;

use ledgerproof_core::{
    Network,
    lake::{LakeTable, LedgerRow},
    xdr,
};
use ledgerproof_report::Fault;
use stellar_xdr::LedgerHeader;

use super::{
    Audit, Step,
    entries::{Change, Holding},
};
use crate::{reference::applied_protocol, rows::TableRef};

/// Before it, an operation could act on a stale copy of its source account, and inflation added
/// its payouts to the total in place of the new coins.
const FIRST_SOUND_PROTOCOL: u32 = 8;
/// One week's new coins, in trillionths of the total.
const INFLATION_RATE: i128 = 190_721_000;
/// The XLM that corrupt restores destroyed, which pubnet's upgrade to protocol 24 put in the fee pool.
const RETURNED_BY_PROTOCOL_24: i128 = 31_879_035;

/// What the entries say went into the fee pool, and came out of it.
#[derive(Default)]
struct FeePoolFlows {
    fees: i128,
    /// Of each inflation, in order.
    payouts: Vec<i128>,
}

impl Audit<'_> {
    pub(super) fn count_lumens(&mut self, changes: &[Change], previous: Option<&LedgerRow>) {
        let limits = self.decoder.limits;
        // Both have been decoded before, or their ledgers would not be sound.
        let decode = |head: &LedgerRow| xdr::decode::<LedgerHeader>(&head.header_xdr, &limits).ok();
        let Some(header) = decode(&self.ledger.head) else { return };
        let is_sound = applied_protocol(&header, &limits) >= FIRST_SOUND_PROTOCOL;
        let flows = self.follow_lumens(changes, is_sound);
        let Some(before) = previous.and_then(decode) else { return };

        let mut fee_pool = i128::from(before.fee_pool).saturating_add(flows.fees);
        let mut total = i128::from(before.total_coins);
        for paid in flows.payouts {
            let new_coins = total.saturating_mul(INFLATION_RATE) / 1_000_000_000_000;
            fee_pool = fee_pool.saturating_add(new_coins).saturating_sub(paid);
            total = total.saturating_add(if is_sound { new_coins } else { paid });
        }
        if (before.ledger_version, header.ledger_version) == (23, 24)
            && self.decoder.network == Network::pubnet()
        {
            fee_pool = fee_pool.saturating_add(RETURNED_BY_PROTOCOL_24);
        }
        let counts =
            [("fee_pool", fee_pool, header.fee_pool), ("total_coins", total, header.total_coins)];
        for (field, expected, found) in counts {
            if expected != i128::from(found) {
                let what = "XLM is not conserved: the header does not follow from the previous one \
                            and the entry changes";
                let finding = TableRef::from(LakeTable::Ledgers)
                    .at(self.ledger.sequence(), Fault::Different, what)
                    .column(field, expected.to_string(), found.to_string());
                self.findings.push(finding);
            }
        }
    }

    /// Only fees and inflation may change how much XLM the entries hold.
    fn follow_lumens(&mut self, changes: &[Change], is_sound: bool) -> FeePoolFlows {
        let mut gains = BTreeMap::<Step, i128>::new();
        for change in changes.iter().filter(|change| change.gain != 0) {
            if matches!(change.holding, Holding::Asset { asset, .. } if asset == self.assets.lumens)
            {
                let gain = gains.entry(change.step).or_default();
                *gain = gain.saturating_add(change.gain);
            }
        }
        let mut flows = FeePoolFlows::default();
        let operations = self.ledger.operations.iter();
        for inflation in operations.filter(|op| op.successful && &*op.op_type == "inflation") {
            let step = Step::new(inflation.tx_index, Some(inflation.op_index));
            flows.payouts.push(gains.remove(&step).unwrap_or(0));
        }
        for (step, gain) in gains.into_iter().filter(|(_, gain)| *gain != 0) {
            match step {
                Step::Fee { .. } => flows.fees = flows.fees.saturating_sub(gain),
                Step::Operation { .. } if !is_sound => self.notes.push(format!(
                    "ledger {}, {step}: XLM changed by {gain:+} stroops, as it could before protocol 8; \
                     no header counts this",
                    self.ledger.sequence()
                )),
                _ => {
                    let what = "XLM is not conserved: the entries' gains and losses differ";
                    let finding = self.finding(LakeTable::EntryChanges, step, Fault::Different, what);
                    self.findings.push(finding.column("change", "0", gain.to_string()));
                }
            }
        }
        flows
    }
}
