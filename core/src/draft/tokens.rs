//! The events of SEP-41 and CAP-67, whose fields have names although no spec may give them.

use stellar_xdr::ScVal;

use super::layout::{Layout, Origin};
use crate::{
    ClassicAsset,
    decoder::{shape::parse, value},
};

const AMOUNT: &str = "amount: i128";
const MUXED: &str = "{amount: i128, to_muxed_id: u64 | bytes | string?}";

/// Older tokens put their admin first.
const EVENTS: [(&str, &str, &[&str]); 10] = [
    ("transfer", "from: address, to: address", &[AMOUNT, MUXED]),
    ("mint", "to: address", &[AMOUNT, MUXED]),
    ("mint", "admin: address, to: address", &[AMOUNT]),
    ("burn", "from: address", &[AMOUNT]),
    ("clawback", "from: address", &[AMOUNT]),
    ("clawback", "admin: address, from: address", &[AMOUNT]),
    ("approve", "from: address, spender: address", &["(amount: i128, live_until_ledger: u32)"]),
    ("set_authorized", "holder: address", &["authorized: bool"]),
    ("set_authorized", "admin: address, holder: address", &["authorized: bool"]),
    ("set_admin", "admin: address", &["new_admin: address"]),
];

pub(super) fn layouts() -> Vec<Layout> {
    let mut layouts = Vec::new();
    for (name, parties, bodies) in EVENTS {
        // A classic asset's contract names the asset in a last topic.
        for asset in ["", ", asset: string"] {
            let layout = |body: &&str| {
                let topics = parse::items(&format!("'{name}', {parties}{asset}")).ok()?;
                let (topics, body) = (topics.items().to_vec(), parse::pattern(body).ok()?);
                Some(Layout::new(name.as_bytes(), topics, body, Origin::TokenStandard))
            };
            layouts.extend(bodies.iter().filter_map(layout));
        }
    }
    layouts
}

/// Whether the last topic names a classic asset, as only that asset's contract has cause to.
pub(super) fn names_asset(topics: &ScVal) -> bool {
    let [ScVal::Symbol(first), .., ScVal::String(last)] = value::items(topics) else {
        return false;
    };
    EVENTS.iter().any(|(name, ..)| name.as_bytes() == first.as_slice())
        && last.to_utf8_string().is_ok_and(|name| name.parse::<ClassicAsset>().is_ok())
}

/// Drops the standard's events whose topics were never seen. A token that pays an account can pay
/// a muxed one too, so all the bodies of the others stay. An asset's contract can emit them all.
pub(super) fn without_unseen(mut layouts: Vec<Layout>, has_asset: bool) -> Vec<Layout> {
    let is_standard = |it: &Layout| it.origin == Origin::TokenStandard;
    let seen = layouts.iter().filter(|it| is_standard(it) && it.sightings.count > 0);
    let seen: Vec<_> = seen.map(|it| it.topics.clone()).collect();
    let is_of_asset = |it: &Layout| has_asset && it.fields().any(|(name, _)| name == "asset");
    layouts.retain(|it| !is_standard(it) || seen.contains(&it.topics) || is_of_asset(it));
    layouts
}
