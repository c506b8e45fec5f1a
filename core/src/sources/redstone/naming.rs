//! Which feed each price of an event belongs to.
//!
//! The event lists the accepted feeds in the order of the call, and leaves out the rejected ones.

use std::collections::BTreeSet;

use stellar_xdr::ScVal;

use super::payload::Payload;
use crate::decoder::{DecodeError, Event, Operation, Output, shape::Fields, value};

type FeedId = Vec<u8>;

/// One feed for each of the event's rows.
pub(super) fn feeds(
    event: &Event,
    op: Operation,
    out: &mut Output,
) -> Result<Vec<FeedId>, DecodeError> {
    let prices = &event.rows;
    let changed = changed_feeds(event, op);
    let unnamed = || DecodeError::new("neither the call nor the entry changes name the prices");
    let Some((offered, payload)) = arguments(event, op) else {
        out.mark_uncommitted();
        return by_stored_value(prices, changed).ok_or_else(unnamed);
    };
    let has_changed = |feed: &&FeedId| changed.iter().any(|(id, _)| id == *feed);
    let accepted: Vec<_> = offered.iter().filter(has_changed).cloned().collect();
    if offered.len() == prices.len() {
        let agrees = changed.is_empty() || [changed.len(), accepted.len()] == [prices.len(); 2];
        return agrees.then_some(offered).ok_or_else(unnamed);
    }
    let signed = Payload::parse(payload).and_then(|payload| by_median(prices, &offered, &payload));
    if accepted.len() != prices.len() {
        return signed.ok_or_else(unnamed);
    }
    if signed.as_ref() != Some(&accepted) {
        out.mark_uncommitted();
    }
    Ok(accepted)
}

/// The feeds and the payload of the operation's own call, if that is what made the event.
fn arguments<'a>(event: &Event, op: Operation<'a>) -> Option<(Vec<FeedId>, &'a [u8])> {
    let is_call = |it: &&Event| it.index.is_none() && it.contract() == event.contract();
    let call = op.understood.iter().find(is_call)?.rows.first()?;
    let ScVal::Bytes(payload) = call.get("payload") else { return None };
    let feeds = value::items(call.get("feed_ids")).iter().filter_map(value::text_bytes);
    let feeds: Vec<_> = feeds.map(<[u8]>::to_vec).collect();
    let are_distinct = feeds.iter().collect::<BTreeSet<_>>().len() == feeds.len();
    (are_distinct && call.get("updater") == event.rows.first()?.get("updater"))
        .then_some((feeds, payload.as_slice()))
}

/// A rejected feed can be written back unchanged.
fn changed_feeds(event: &Event, op: Operation) -> Vec<(FeedId, ScVal)> {
    let changed =
        op.written(event.contract()).filter(|(it, before)| before.as_ref() != Some(&it.val));
    changed
        .filter_map(|(entry, _)| match entry.key {
            ScVal::String(feed) => Some((feed.to_vec(), entry.val)),
            _ => None,
        })
        .collect()
}

/// An entry holds just what the event published, so feeds with equal entries can go in any order.
fn by_stored_value(prices: &[Fields], mut changed: Vec<(FeedId, ScVal)>) -> Option<Vec<FeedId>> {
    let holds = |stored: &ScVal, price: &Fields| {
        let ScVal::Map(Some(stored)) = stored else { return false };
        let names = ["price", "package_timestamp", "write_timestamp"];
        names.iter().all(|name| value::entry(stored, name) == Some(price.get(name)))
    };
    let named = prices.iter().map(|price| {
        let index = changed.iter().position(|(_, stored)| holds(stored, price))?;
        Some(changed.remove(index).0)
    });
    let feeds = named.collect::<Option<_>>()?;
    let has_rival = changed.iter().any(|(_, stored)| prices.iter().any(|it| holds(stored, it)));
    (!has_rival).then_some(feeds)
}

/// Matching from the front and from the back agree exactly when there is only one way to match.
fn by_median(prices: &[Fields], offered: &[FeedId], payload: &Payload) -> Option<Vec<FeedId>> {
    let matches = |feed: &FeedId, price: &Fields| {
        let median =
            price.u64("package_timestamp").ok().and_then(|time| payload.median(feed, time));
        median.is_some() && median == value::u256(price.get("price"))
    };
    let mut forward = offered.iter();
    let mut backward = offered.iter().rev();
    let earliest = prices.iter().map(|price| forward.find(|feed| matches(feed, price)).cloned());
    let earliest: Vec<_> = earliest.collect::<Option<_>>()?;
    let mut from_the_back = prices.iter().zip(&earliest).rev();
    from_the_back
        .all(|(price, named)| backward.find(|feed| matches(feed, price)) == Some(named))
        .then_some(earliest)
}
