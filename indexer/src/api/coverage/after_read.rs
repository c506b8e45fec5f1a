//! The gaps that are read after an answer's rows, in one statement and so at one moment: what the
//! sources left undecoded, and what has been replaced or pruned since the snapshot.

use ledgerproof_core::{
    LedgerRange, RangeSet,
    served::{ServedTable, Trade, UndecodedReason},
};
use ledgerproof_ingest::served::ServedFacts;
use sqlx::FromRow;

use super::{Question, Reason, emitter};
use crate::api::{
    database::{ends, ledger},
    problem::Result,
    route::Call,
    snapshot::Source,
};

/// For each source and reason. Beyond this many rows, the rest of the range counts as a gap.
const MAX_UNDECODED_ROWS: i64 = 10_000;

/// A stranger is a contract that is not admitted, though its events have a source's shapes.
/// It matters only once a factory's event could have been missed: after a ledger that was
/// not read, or an event that was not understood. Where one token is asked about, the others'
/// unreadable events are not even read, or any stranger could use up the limit.
const GAPS: &str = "\
    SELECT source, reason, lower(run), upper(run) - 1 \
    FROM unnest($3::text[], $4::bigint[], $5::text[]) AS asked(source, unread, contract), \
        unnest($6::text[]) AS reason, LATERAL ( \
            SELECT coalesce(range_agg(int8range(ledger, ledger, '[]')) FILTER (WHERE \
                    coalesce(found.contract = asked.contract, true) \
                    AND coalesce(kind = ANY($7), true) AND coalesce(tx_hash = $8, true)), '{}') \
                + CASE WHEN count(*) < $9 THEN '{}' \
                    ELSE int8multirange(int8range(max(ledger), $2, '[]')) END AS runs \
            FROM ((SELECT * FROM undecoded u \
                WHERE reason.reason = 'unreadable' AND u.reason = 'unreadable' \
                    AND u.source = asked.source AND u.contract = asked.contract \
                    AND ledger BETWEEN $1 AND $2 \
                ORDER BY ledger LIMIT $9) \
            UNION ALL (SELECT * FROM undecoded u \
                WHERE u.source = asked.source AND u.reason = reason.reason AND ledger <= $2 \
                    AND (reason.reason <> 'unreadable' OR asked.contract IS NULL) \
                    AND ledger >= greatest($1, CASE WHEN reason.reason = 'unadmitted' THEN \
                        least(unread, (SELECT min(ledger) FROM undecoded \
                            WHERE source = asked.source AND reason = 'unrecognised')) END) \
                ORDER BY ledger LIMIT $9)) found \
        ) gaps, unnest(runs) AS run \
    UNION ALL SELECT unnest(replaced), 'replaced', first_ledger, last_ledger \
        FROM changes WHERE position > $10 \
    UNION ALL SELECT '', 'floor', floor, floor FROM facts";

pub(super) async fn gaps(
    call: &Call,
    question: &Question<'_>,
    asked: &[(&String, &Source)],
    kept: &RangeSet,
) -> Result<Vec<(String, Reason, RangeSet)>> {
    let Some(range) = kept.span() else { return Ok(Vec::new()) };
    let (snapshot, [first, last]) = (&call.snapshot, ends(range));
    let names: Vec<_> = asked.iter().map(|(name, _)| name.as_str()).collect();
    let unread = asked.iter().map(|(_, it)| it.after_unread.map_or(i64::MAX, |it| ends(it)[0]));
    let emitters = names.iter().map(|name| emitter(call, name).map(|it| it.to_string()));
    let query = sqlx::query(GAPS)
        .bind(first)
        .bind(last)
        .bind(&names)
        .bind(unread.collect::<Vec<_>>())
        .bind(emitters.collect::<Vec<_>>())
        .bind(reasons(question))
        .bind(kinds(call, question))
        .bind(question.transaction.map(|it| it.outer.to_string()))
        .bind(MAX_UNDECODED_ROWS)
        .bind(snapshot.position);

    let mut gaps = Vec::new();
    for row in call.api.database.rows(query).await? {
        let (source, what, first, last): (String, String, i64, i64) =
            FromRow::from_row(&row).map_err(|error| call.api.database.map_error(error))?;
        if what == "floor" {
            let facts = ServedFacts { floor: Some(ledger(first)), ..ServedFacts::default() };
            let pruned = kept.difference(&question.basis.kept(&facts, range));
            gaps.extend(asked.iter().map(|it| (it.0.clone(), Reason::Pruned, pruned.clone())));
        } else if let Some(ledgers) = LedgerRange::new(ledger(first), ledger(last))
            && names.contains(&source.as_str())
        {
            let reason = UndecodedReason::named(&what).map_or(Reason::Stale, Reason::from);
            gaps.push((source, reason, kept.within(ledgers)));
        }
    }
    Ok(gaps)
}

/// An unreadable token event has its row in `protocol_events`, and lacks only a transfer's.
fn reasons(question: &Question) -> Vec<&'static str> {
    let has_transfers = [ServedTable::TokenTransfers, ServedTable::Movements]
        .iter()
        .any(|it| question.basis.tables.contains(it));
    let all = UndecodedReason::ALL.iter();
    all.filter(|it| has_transfers || **it != UndecodedReason::Unreadable)
        .map(|it| it.name())
        .collect()
}

/// The kinds of event that can give the rows asked for. `None` for any.
fn kinds<'a>(call: &'a Call, question: &Question) -> Option<Vec<&'a str>> {
    match question.basis.tables {
        [ServedTable::Trades] => Some(Trade::EVENT_KINDS.to_vec()),
        [ServedTable::ProtocolEvents] => call.params.text("kind").map(|kind| vec![kind]),
        _ => None,
    }
}

impl From<UndecodedReason> for Reason {
    fn from(reason: UndecodedReason) -> Self {
        match reason {
            UndecodedReason::Unrecognised => Self::NotUnderstood,
            UndecodedReason::Unadmitted => Self::FactoryHistoryUnread,
            UndecodedReason::Unreadable => Self::UnreadableTokenEvent,
        }
    }
}
