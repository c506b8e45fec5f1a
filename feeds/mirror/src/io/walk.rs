//! Keyset walks. Each page resumes from the last row received, and only an empty page is the end.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::try_join};
use tokio::time::Instant;

use super::source::Source;
use crate::{
    Error,
    model::{
        entity::Entity,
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
pub(super) struct Place {
    /// The cursor's value, in a walk by a field.
    value: Option<String>,
    pub(super) after: Option<String>,
    /// Every row with `value` has been read.
    is_drained: bool,
}

impl Place {
    pub(super) fn position(self) -> Option<Position> {
        Some(Position { value: self.value?, after: self.after })
    }
}

pub(super) struct Batch {
    pub(super) rows: Vec<Observation>,
    /// Where to resume once the rows are stored.
    pub(super) place: Place,
    pub(super) is_last: bool,
}

/// Yields batches in order. It is never more than one batch ahead of its reader.
pub(super) struct Walk<'a> {
    source: &'a Source<'a>,
    entity: &'a Arc<Entity>,
    filter: Filter,
    by_field: Option<&'a str>,
    place: Place,
    ahead: Option<Batch>,
    /// Raised after the rows that came before it.
    end: Option<Result<(), Error>>,
}

impl<'a> Walk<'a> {
    pub(super) fn by_id(source: &'a Source<'a>, entity: &'a Arc<Entity>, filter: Filter) -> Self {
        let place = Place::default();
        Self { source, entity, filter, by_field: None, place, ahead: None, end: None }
    }

    pub(super) fn after(self, after: Option<String>) -> Self {
        Self { place: Place { after, ..Place::default() }, ..self }
    }

    /// Orders the walk by a field, then by id.
    pub(super) fn rising(self, field: &'a str, from: Option<Position>) -> Self {
        let (value, after) = from.map_or((None, None), |from| (Some(from.value), from.after));
        Self { by_field: Some(field), place: Place { value, after, is_drained: false }, ..self }
    }

    /// `None` only once the walk has finished.
    pub(super) async fn next(&mut self) -> Result<Option<Batch>, Error> {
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
        let (mut rows, mut bytes, began) = (Vec::new(), 0, Instant::now());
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
            self.ahead = Some(Batch { rows, place: self.place.clone(), is_last });
        }
    }

    async fn step(&mut self) -> Result<Option<Vec<Observation>>, Error> {
        let filter = self.filter.clone();
        let Some(field) = self.by_field else { return self.next_ids(filter).await };
        match &self.place {
            Place { value: None, .. } => self.next_values(field, filter).await,
            Place { value: Some(value), is_drained: true, .. } => {
                self.next_values(field, filter.and(field, "_gt", value)).await
            }
            Place { value: Some(value), after: None, .. } => {
                self.next_values(field, filter.and(field, "_gte", value)).await
            }
            // One `_or` over value and id would do, but Postgres cannot serve it from an index.
            Place { value: Some(value), .. } => {
                let rows = self.next_ids(filter.and(field, "_eq", value)).await?;
                self.place.is_drained = rows.is_none();
                Ok(Some(rows.unwrap_or_default()))
            }
        }
    }

    async fn next_ids(&mut self, filter: Filter) -> Result<Option<Vec<Observation>>, Error> {
        let after = self.place.after.as_deref();
        let filter = filter.after(self.entity, after);
        let rows = self.source.page(self.entity, &filter, Order::Id).await?;
        if rows.iter().any(|row| Some(&*row.id) == after) {
            let name = &self.entity.name;
            return Err(Error::Protocol(format!("it ignores the filter on the ids of {name}")));
        }
        let Some(last) = rows.last() else { return Ok(None) };
        self.place.after = Some(last.id.clone());
        Ok(Some(rows))
    }

    /// A page may end among rows that share a value. Those are left for the next page, unless
    /// they fill this one: then the walk goes through them by id.
    async fn next_values(
        &mut self,
        field: &str,
        filter: Filter,
    ) -> Result<Option<Vec<Observation>>, Error> {
        let mut rows = self.source.page(self.entity, &filter, Order::Rising(field)).await?;
        let Some(last) = rows.last() else { return Ok(None) };
        let (value, mut after) = (last.value(field), Some(last.id.clone()));
        let below = rows.iter().rposition(|row| row.value(field) != value);
        if let Some(below) = below.filter(|_| value != self.place.value) {
            rows.truncate(below + 1);
            after = None;
        }
        self.place = Place { value, after, is_drained: false };
        Ok(Some(rows))
    }
}
