//! What each candle is worth, at prices of its own time.

use std::collections::{BTreeMap, btree_map::Entry};

use ledgerproof_core::{
    ContractId, Timestamp,
    price::{Price, Units, weighted_median},
    rollup::Period,
};

use super::extremes::Valued;
use crate::api::{
    pricer::{Node, Pricer, Worth},
    problem::Result,
    route::Call,
};

/// Each venue's volumes of XLM, `$1`, and of the dollar asset `$2`, in the periods that start at `$4`.
const XLM_CANDLES: &str = r#"SELECT place,
        (CASE base WHEN $1 THEN base_volume ELSE quote_volume END)::text,
        (CASE base WHEN $1 THEN quote_volume ELSE base_volume END)::text
    FROM unnest($4::timestamptz[]) WITH ORDINALITY AS asked(start, place), LATERAL (
        SELECT * FROM candles WHERE (base, quote, period, starts_at) =
            (least($1 COLLATE "C", $2), greatest($1 COLLATE "C", $2), $3, start)
        OFFSET 0) candle
    WHERE source NOT IN (SELECT source FROM sources WHERE NOT enabled)"#;

/// The sides that may value a candle, each with its dollar price.
type Worths = Vec<(usize, Worth)>;

/// Takes each candle's start and its two volumes.
pub(super) async fn value(
    call: &Call,
    pricer: &Pricer<'_>,
    sides: [ContractId; 2],
    period: Period,
    candles: &[(Timestamp, [Units; 2])],
) -> Result<Vec<Valued>> {
    let nodes = sides.map(Node::Asset);
    let starts: Vec<_> = candles.iter().map(|(start, _)| *start).collect();
    let mut worths = Vec::<Worths>::new();
    if let Some([_, hub]) = pricer.by_hub(nodes[0], nodes[1]) {
        let rates = if pricer.is_dollar(hub) {
            vec![Some(Worth::of_a_dollar()); starts.len()]
        } else {
            xlm_rates(call, pricer, period.max(Period::Hour), &starts).await?
        };
        let side = usize::from(hub == nodes[1]);
        worths.extend(
            rates.into_iter().map(|it| it.map(|worth| (side, worth)).into_iter().collect()),
        );
    } else {
        let mut by_day = BTreeMap::new();
        for start in &starts {
            let end = Period::Day.end(*start).min(pricer.end());
            worths.push(match by_day.entry(end) {
                Entry::Occupied(known) => Vec::clone(known.get()),
                Entry::Vacant(new) => new.insert(firm_prices(call, sides, end).await?).clone(),
            });
        }
    }
    let valued = |((start, volumes), worths): (&(Timestamp, [Units; 2]), Worths)| {
        let value =
            |(side, worth): (usize, Worth)| Some((worth.value(&volumes[side])?, (side, worth)));
        let (dollars, by) = worths.into_iter().find_map(value).unzip();
        Valued { start: *start, dollars, by }
    };
    Ok(candles.iter().zip(worths).map(valued).collect())
}

/// In the order of their addresses, so that a market is worth the same either way round.
async fn firm_prices(call: &Call, sides: [ContractId; 2], at: Timestamp) -> Result<Worths> {
    let pricer = Pricer::passing(call, at).await?;
    let mut worths = Vec::new();
    for side in if sides[0] < sides[1] { [1, 0] } else { [0, 1] } {
        worths.extend(pricer.worth(Node::Asset(sides[side])).await?.map(|it| (side, it)));
    }
    Ok(worths)
}

/// For the period in which each time falls: the median of the venues' average prices, weighted by
/// their XLM. To raise it, one must trade most of that XLM at the raised price.
async fn xlm_rates(
    call: &Call,
    pricer: &Pricer<'_>,
    period: Period,
    times: &[Timestamp],
) -> Result<Vec<Option<Worth>>> {
    let starts: Vec<_> = times.iter().map(|it| period.start(*it).to_string()).collect();
    let (xlm, dollars) = (pricer.declared().xlm, &pricer.declared().dollars);
    let lumens = pricer.token(xlm).await?;
    let mut venues = vec![Vec::new(); times.len()];
    for &dollar in dollars {
        let token = pricer.token(dollar).await?;
        let query = sqlx::query_as(XLM_CANDLES).bind(xlm.to_string()).bind(dollar.to_string());
        let rows: Vec<(i64, String, String)> =
            call.api.database.all(query.bind(period.name()).bind(&starts)).await?;
        for (place, sold, paid) in rows {
            let (sold, paid) = (lumens.units(&sold)?, token.units(&paid)?);
            if let Some(of_period) =
                usize::try_from(place - 1).ok().and_then(|at| venues.get_mut(at))
            {
                of_period.extend(Price::of(&paid, &sold).map(|price| (price, sold)));
            }
        }
    }
    let rate = |venues: &Vec<(Price, Units)>| {
        let (averages, weights): (Vec<_>, Vec<_>) =
            venues.iter().map(|(it, sold)| (it, sold.clone())).unzip();
        Some(Worth::of_xlm(weighted_median(averages.into_iter(), &weights)?.clone(), false))
    };
    Ok(venues.iter().map(rate).collect())
}
