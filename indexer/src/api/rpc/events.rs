//! `getEvents`.

use futures::future::try_join_all;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet, Timestamp,
    lake::Roles,
    rpc::{self, Event, EventFilters, EventId},
};
use ledgerproof_ingest::lake::{MentionQuery, Order};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Result, Rpc, RpcError, base64, base64_each,
    history::{CloseTimes, History},
    paging::{Page, PageLimits, Paging, Start},
    scan::first_of,
};
use crate::api::problem::Problem;

const LIMITS: PageLimits = PageLimits { default: 100, max: 10_000 };

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params {
    /// Exclusive.
    end_ledger: Option<u32>,
    filters: Option<EventFilters>,
}

impl Rpc {
    pub(super) async fn get_events(&self, paging: Paging, params: Params) -> Result<Value> {
        let (start, mut page) = paging.open::<EventId>(LIMITS)?;
        let length = length(&start, params.end_ledger.filter(|end| *end != 0))?;
        let history = self.history().await?;
        let run = history.run_from(&start, |cursor| cursor.resumes_in())?;
        let mut cursor = match start {
            Start::After(cursor) => cursor,
            Start::Ledger(first) => EventId::end_of(first.previous().unwrap_or(first)),
        };
        if let Some(run) = run.filter(|_| length > 0) {
            let filters = params.filters.unwrap_or_default();
            cursor =
                self.fill(&mut page, cursor, first_of(run, length), &filters, &history).await?;
        }
        Ok(history.describe(page.finish("events", &cursor), CloseTimes::Strings))
    }

    /// Adds the events after `cursor`, and gives the cursor for the next page.
    async fn fill(
        &self,
        page: &mut Page,
        mut cursor: EventId,
        range: LedgerRange,
        filters: &EventFilters,
        history: &History,
    ) -> Result<EventId> {
        let mut scan = self.scan_rows(&self.candidates(range, filters).await?, &history.network)?;
        while let Some(ledger) = scan.next(page).await? {
            for event in rpc::events(&ledger, filters, self.limits()) {
                let event = event.map_err(|error| Problem::internal(&error))?;
                if event.id > cursor && page.push(describe(&event, ledger.head.closed_at)) {
                    cursor = event.id;
                }
                if page.is_full() {
                    return Ok(cursor);
                }
            }
            cursor = EventId::end_of(ledger.sequence());
        }
        Ok(if scan.is_complete() { EventId::end_of(range.last()) } else { cursor })
    }

    /// The ledgers that may have a matching event. The index knows each ledger's emitters.
    async fn candidates(&self, range: LedgerRange, filters: &EventFilters) -> Result<RangeSet> {
        let Some(contracts) = filters.contracts() else { return Ok(range.into()) };
        let lake = self.lake()?;
        let lookups = contracts.into_iter().map(|contract| {
            lake.mentions(MentionQuery {
                address: contract.into(),
                roles: Roles::EMITTER,
                range,
                order: Order::Ascending,
                limit: u32::try_from(range.len()).unwrap_or(u32::MAX),
            })
        });
        let mut ledgers = RangeSet::new();
        for page in try_join_all(lookups).await? {
            ledgers.extend(page.ledgers.into_iter().map(LedgerRange::single));
            ledgers.extend(page.unindexed.ranges());
        }
        Ok(ledgers)
    }
}

/// How many ledgers were asked for.
fn length(start: &Start<EventId>, end: Option<u32>) -> Result<usize> {
    match (start, end) {
        (_, None) => Ok(usize::MAX),
        (Start::After(_), Some(_)) => {
            Err(RpcError::invalid_params("endLedger and a cursor cannot both be set"))
        }
        (Start::Ledger(LedgerSeq(first)), Some(end)) => (end.checked_sub(*first))
            .map(|length| length as usize)
            .ok_or_else(|| RpcError::invalid_params("endLedger is before startLedger")),
    }
}

fn describe(event: &Event, closed_at: Timestamp) -> Value {
    json!({
        "type": event.kind_name(),
        "ledger": event.id.ledger,
        "ledgerClosedAt": closed_at,
        "contractId": event.contract.map(|it| it.to_string()).unwrap_or_default(),
        "id": event.id.to_string(),
        "transactionIndex": event.id.transaction,
        "operationIndex": event.id.operation,
        "txHash": event.tx_hash,
        "topic": base64_each(&event.topics),
        "value": base64(&event.value),
    })
}
