//! Keyset walks. Each page resumes from the last row received, and only an empty page is the end.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::try_join};
use tokio::time::Instant;

use super::source::Upstream;
use crate::{
    Error,
    model::{
        entity::Entity,
        findings,
        observation::Observation,
        query::{Filter, Order},
        state::Position,
    },
};

/// Shared out among the workers. Each holds a batch that it writes and one that it fetches.
const ALL_BATCHES_BYTES: usize = 40 << 20;
/// Large enough for ClickHouse to merge with ease, and small enough to look up in one query.
const BATCH_ROWS: usize = 25_000;
/// The most fetching that a crash can waste, on a slow source.
const BATCH_TIME: Duration = Duration::from_secs(10);

/// Where a walk stands.
#[derive(Clone, Debug, Default)]
pub(super) struct WalkPosition {
    /// The cursor's value, in a walk by a field.
    value: Option<String>,
    pub(super) after: Option<String>,
    /// Every row with `value` has been read.
    is_drained: bool,
    /// Every row with the id of `after` has been read.
    is_id_drained: bool,
}

impl WalkPosition {
    pub(super) fn position(self) -> Option<Position> {
        Some(Position { value: self.value?, after: self.after })
    }
}

pub(super) struct RowBatch {
    pub(super) rows: Vec<Observation>,
    /// Where to resume once the rows are stored.
    pub(super) place: WalkPosition,
    pub(super) is_last: bool,
}

/// Yields batches in order. It is never more than one batch ahead of its reader.
pub(super) struct KeysetWalk<'a> {
    source: &'a Upstream<'a>,
    entity: &'a Arc<Entity>,
    filter: Filter,
    by_field: Option<&'a str>,
    place: WalkPosition,
    ahead: Option<RowBatch>,
    /// Raised after the rows that came before it.
    end: Option<Result<(), Error>>,
}

impl<'a> KeysetWalk<'a> {
    pub(super) fn by_id(source: &'a Upstream<'a>, entity: &'a Arc<Entity>, filter: Filter) -> Self {
        let place = WalkPosition::default();
        Self { source, entity, filter, by_field: None, place, ahead: None, end: None }
    }

    pub(super) fn after(self, after: Option<String>) -> Self {
        Self { place: WalkPosition { after, ..WalkPosition::default() }, ..self }
    }

    /// Orders the walk by a field, then by id.
    pub(super) fn rising(self, field: &'a str, from: Option<Position>) -> Self {
        let (value, after) = from.map_or((None, None), |from| (Some(from.value), from.after));
        Self {
            by_field: Some(field),
            place: WalkPosition { value, after, ..WalkPosition::default() },
            ..self
        }
    }

    /// `None` only once the walk has finished.
    pub(super) async fn next(&mut self) -> Result<Option<RowBatch>, Error> {
        self.fetch_ahead().await;
        match self.ahead.take() {
            Some(batch) => Ok(Some(batch)),
            None => self.end.take().transpose().map(|_| None),
        }
    }

    /// Fetches the next batch while `work` runs.
    pub(super) async fn during<T>(
        &mut self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        Ok(try_join(work, self.fetch_ahead().map(Ok)).await?.0)
    }

    async fn fetch_ahead(&mut self) {
        if self.ahead.is_some() || self.end.is_some() {
            return;
        }
        let budget = ALL_BATCHES_BYTES / self.source.settings.workers as usize;
        let mut rows = Vec::new();
        let mut bytes = 0;
        let began = Instant::now();
        while self.end.is_none()
            && rows.len() < BATCH_ROWS
            && bytes < budget
            && began.elapsed() < BATCH_TIME
        {
            match self.step().await {
                Ok(Some(page)) => {
                    bytes += page.iter().map(Observation::bytes).sum::<usize>();
                    rows.extend(page);
                }
                ended => self.end = Some(ended.map(drop)),
            }
        }
        let is_last = matches!(self.end, Some(Ok(())));
        if is_last || self.end.is_none() || !rows.is_empty() {
            self.ahead = Some(RowBatch { rows, place: self.place.clone(), is_last });
        }
    }

    async fn step(&mut self) -> Result<Option<Vec<Observation>>, Error> {
        let filter = self.filter.clone();
        let Some(field) = self.by_field else { return self.next_ids(filter).await };
        match &self.place {
            WalkPosition { value: None, .. } => self.next_values(field, filter).await,
            WalkPosition { value: Some(value), is_drained: true, .. } => {
                self.next_values(field, filter.and(field, "_gt", value)).await
            }
            WalkPosition { value: Some(value), after: None, .. } => {
                self.next_values(field, filter.and(field, "_gte", value)).await
            }
            // One `_or` over value and id would do, but Postgres cannot serve it from an index.
            WalkPosition { value: Some(value), .. } => {
                let rows = self.next_ids(filter.and(field, "_eq", value)).await?;
                self.place.is_drained = rows.is_none();
                Ok(Some(rows.unwrap_or_default()))
            }
        }
    }

    /// Refuses a page that has a key twice: one of those rows would overwrite the other.
    async fn page(&self, filter: &Filter, order: Order<'_>) -> Result<Vec<Observation>, Error> {
        let rows = self.source.page(self.entity, filter, order).await?;
        match rows.windows(2).find(|pair| pair[0].id == pair[1].id) {
            Some(pair) => Err(findings::key_repeats(self.entity, &pair[0].id).into()),
            None => Ok(rows),
        }
    }

    /// A page may end among rows that share an id. Those are left for the next page, unless they
    /// fill this one: then the rest of that id is asked for first.
    async fn next_ids(&mut self, filter: Filter) -> Result<Option<Vec<Observation>>, Error> {
        let entity = self.entity;
        let after = self.place.after.as_deref();
        let unfinished = if self.place.is_id_drained { None } else { after };
        let mut rows = match unfinished.and_then(|key| filter.clone().rest_of_id(entity, key)) {
            Some(rest) => self.page(&rest, Order::Id).await?,
            None => Vec::new(),
        };
        if rows.is_empty() {
            rows = self.page(&filter.after(entity, after), Order::Id).await?;
        }
        if rows.iter().any(|row| Some(&*row.id) == after) {
            let name = &entity.name;
            return Err(Error::Protocol(format!("it ignores the filter on the ids of {name}")));
        }
        let Some(last) = rows.last() else { return Ok(None) };
        let last_id = entity.id_in(&last.id);
        let earlier = rows.iter().rposition(|row| entity.id_in(&row.id) != last_id);
        self.place.is_id_drained = false;
        if let (Some(earlier), Some(_)) = (earlier, &entity.key_field) {
            rows.truncate(earlier + 1);
            self.place.is_id_drained = true;
        }
        self.place.after = rows.last().map(|row| row.id.clone());
        Ok(Some(rows))
    }

    /// A page may end among rows that share a value. Those are left for the next page, unless
    /// they fill this one: then the walk goes through them by id.
    async fn next_values(
        &mut self,
        field: &str,
        filter: Filter,
    ) -> Result<Option<Vec<Observation>>, Error> {
        let mut rows = self.page(&filter, Order::Rising(field)).await?;
        let Some(last) = rows.last() else { return Ok(None) };
        let value = last.value(field);
        let mut after = Some(last.id.clone());
        let below = rows.iter().rposition(|row| row.value(field) != value);
        if value != self.place.value
            && let Some(below) = below
        {
            rows.truncate(below + 1);
            after = None;
        }
        self.place = WalkPosition { value, after, ..WalkPosition::default() };
        Ok(Some(rows))
    }
}
