//! Made-up lines of a streaming node, about as varied as real ones.

use jiff::Timestamp;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

pub(crate) fn line(local: Timestamp, time: Timestamp, block: i64, event: &str) -> String {
    let [local, time] = [local, time].map(zoneless);
    format!(
        r#"{{"local_time":"{local}","block_time":"{time}","block_number":{block},"events":[{event}]}}"#
    ) + "\n"
}

fn zoneless(time: Timestamp) -> String {
    format!("{time:.9}").replace('Z', "")
}

/// One of 2,000 users, a market among 200, a side and a price.
pub(crate) fn actor(rng: &mut ChaCha8Rng) -> (String, String, char, String) {
    let user =
        rng.random_range(1..2000_u128).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835);
    let coin = rng.random_range(0..200);
    let price = format!("{}.{}", coin * 400 + rng.random_range(0..300), rng.random_range(0..10));
    (
        format!("0x5eaac7c4{user:032x}"),
        format!("C{coin}"),
        ['A', 'B'][rng.random_range(0..2)],
        price,
    )
}

pub(crate) fn diff(rng: &mut ChaCha8Rng, oid: i64, _: Timestamp) -> String {
    let ((user, coin, side, px), sz) = (actor(rng), rng.random_range(1..99_999));
    let diff = match rng.random_range(0..100) {
        0 => format!(r#"{{"update":{{"origSz":"1.{sz}","newSz":"0.{sz}"}}}}"#),
        1..=50 => format!(r#"{{"new":{{"sz":"0.{sz}"}}}}"#),
        _ => r#""remove""#.to_owned(),
    };
    format!(
        r#"{{"user":"{user}","oid":{oid},"coin":"{coin}","side":"{side}","px":"{px}","raw_book_diff":{diff}}}"#
    )
}

pub(crate) fn status(rng: &mut ChaCha8Rng, oid: i64, time: Timestamp) -> String {
    let ((user, coin, side, px), sz) = (actor(rng), rng.random_range(1..99_999));
    let [cloid, high, low]: [u128; 3] = rng.random();
    let hash = if oid % 3 == 0 { format!(r#""0x{high:032x}{low:032x}""#) } else { "null".into() };
    let status = ["open", "canceled", "badAloPxRejected"][rng.random_range(0..3)];
    let millis = time.as_millisecond();
    let time = zoneless(time);
    format!(
        r#"{{"time":"{time}","user":"{user}","hash":{hash},"builder":null,"status":"{status}","order":{{"coin":"{coin}","side":"{side}","limitPx":"{px}","sz":"0.{sz}","oid":{oid},"timestamp":{millis},"triggerCondition":"N/A","isTrigger":false,"triggerPx":"0.0","children":[],"isPositionTpsl":false,"reduceOnly":false,"orderType":"Limit","origSz":"0.{sz}","tif":"Alo","cloid":"0x{cloid:032x}"}}}}"#
    )
}
