use stellar_xdr::{LedgerKey, ScVal};

use crate::{
    ClassicAsset,
    decoder::{
        Admission, DecodeError, Decoder, Event, Needs, Operation, Output, Scope, Source, value,
    },
    lake::{ChangeKind, EntryChangeRow},
    served::{ServedTable, TokenTransfer, TransferKind},
    token::{self, corrupt_restores},
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { events: Scope::All, changes: Scope::Calls, ..Needs::NOTHING },
    // Entry changes only add the rows of corrupt restores.
    holds_without_changes: |_| true,
    tables: &[ServedTable::TokenTransfers, ServedTable::ProtocolEvents],
    events: include_str!("events.txt"),
    decoder: || Box::new(Sep41),
    ..Source::new(
        "sep41",
        2,
        Admission::Watch,
        "Transfers, mints, burns and clawbacks of watched assets, each under the contract that \
         emitted it. `classic` is set only if that contract's address derives from the asset \
         that the event names; any other token's events are its own claims. Classic operations \
         have events only in exports made with them. Fees are not transfers. Topics after the \
         parties are ignored. An event that uses a token's topic with another shape, or a negative \
         amount, is kept as an `unfit_` kind; if it opens like a movement, `/v1` calls that token's \
         transfers incomplete. Each of the 24 balances that protocol 23 restored \
         with a wrong amount (CAP-76) is a mint or burn of the difference, with evidence \
         `uncommitted`, whether or not the export has an event for it.",
    )
};

struct Sep41;

impl Decoder for Sep41 {
    fn operation(&self, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        let restores = op.changes().filter(|row| row.change == ChangeKind::Restored);
        for (position, restore) in restores.enumerate() {
            if let Some(correction) = missing_correction(restore, op, out) {
                out.mark_uncommitted();
                out.push(position, correction);
            }
        }
        Ok(())
    }

    fn event(&self, event: &Event, op: Operation, out: &mut Output) -> Result<(), DecodeError> {
        let Some(kind) = TransferKind::named(event.kind()) else {
            out.record(event);
            if event.kind().strip_prefix("unfit_").and_then(TransferKind::named).is_some() {
                out.note_unreadable(event);
            }
            return Ok(());
        };
        let fields = event.fields()?;
        let amount = fields.amount("amount")?;
        let further = value::items(fields.get("named"));
        // The holder is the first address, or the second if an admin comes first. A third address
        // makes it impossible to tell which.
        let is_ambiguous = matches!(kind, TransferKind::Mint | TransferKind::Clawback)
            && matches!(further, [ScVal::Address(_), ..]);
        if amount.is_negative() || is_ambiguous {
            let data = [("data".to_owned(), fields.json().into())].into_iter().collect();
            out.record_as(format!("unfit_{kind}").into(), event, 0, data);
            out.note_unreadable(event);
            return Ok(());
        }
        let asset = further.first().and_then(token::named_asset);
        let asset = asset.filter(|it| it.contract_id(op.network()) == event.contract());
        let (from, to) = (value::address(fields.get("from")), value::address(fields.get("to")));
        // Before protocol 23 the issuer's own payments were transfers, though they change supply.
        let issuer = asset.as_ref().and_then(ClassicAsset::issuer);
        let (kind, from_address, to_address) = match kind {
            TransferKind::Transfer if from == issuer && to != issuer => {
                (TransferKind::Mint, None, to)
            }
            TransferKind::Transfer if to == issuer && from != issuer => {
                (TransferKind::Burn, from, None)
            }
            _ => (kind, from, to),
        };
        let muxed = fields.get("to_muxed_id");
        let to_muxed_type = muxed_type(muxed);
        let transfer = TokenTransfer {
            asset: event.contract(),
            classic: asset.map(|asset| out.asset(asset)).is_some(),
            kind,
            from_address,
            to_address,
            amount,
            to_muxed_id: to_muxed_type
                .map(|_| value::text(muxed).unwrap_or_else(|| value::json(muxed).to_string())),
            to_muxed_type: to_muxed_type.map(Into::into),
        };
        out.push(0, transfer);
        Ok(())
    }
}

/// The mint or burn that a corrupt restore amounts to, unless the export has an event for it.
fn missing_correction(
    restore: &EntryChangeRow,
    op: Operation,
    out: &mut Output,
) -> Option<TokenTransfer> {
    restore.contract.filter(|token| op.watches(token))?;
    let LedgerKey::ContractData(key) = op.decode(&restore.key_xdr).ok()? else { return None };
    let holder = token::balance_holder(&key.key)?;
    let listed = corrupt_restores::listed(restore, holder, op.network())?;
    let decode = |bytes: &[u8]| op.decode(bytes).ok();
    if corrupt_restores::exported_gain(restore, holder, op.events(), decode).is_some() {
        return None;
    }
    let (kind, from_address, to_address) = if listed.gain > 0 {
        (TransferKind::Mint, None, Some(holder))
    } else {
        (TransferKind::Burn, Some(holder), None)
    };
    Some(TokenTransfer {
        asset: out.asset(listed.asset.clone()),
        classic: true,
        kind,
        from_address,
        to_address,
        amount: listed.gain.unsigned_abs().into(),
        to_muxed_id: None,
        to_muxed_type: None,
    })
}

fn muxed_type(id: &ScVal) -> Option<&'static str> {
    match id {
        ScVal::Void => None,
        ScVal::U64(_) => Some("id"),
        ScVal::String(_) => Some("text"),
        ScVal::Bytes(_) => Some("hash"),
        _ => Some("other"),
    }
}
