//! `status`: reads the saved progress and the source's head, and no entity's rows.

use super::{Mirror, source::Upstream};
use crate::{
    Error, MirrorStatus, SourceHealth,
    model::{entity::Entity, status::StatusInput},
};

impl Mirror {
    /// An unreachable source is a status, not an error.
    pub async fn status(&self) -> Result<MirrorStatus, Error> {
        let settings = &self.config.settings;
        let (source, source_error) = match self.source().await {
            Ok(source) => (Some(source), None),
            Err(error @ Error::Unreachable(_)) => (None, Some(error.to_string())),
            Err(error) => return Err(error),
        };
        let store = self.store().await?;
        let saved = store.saved_if_any(settings.chain_id).await?;
        self.owner().ensure_matches(saved.owner.as_ref())?;
        let head = source.as_ref().and_then(Upstream::head);
        let catalogue = source.as_ref().map(|source| &source.catalogue);
        let reading = StatusInput { settings, head, now: store.now() };
        let entity = |entity: &Entity| {
            let state = saved.of(&entity.name);
            let mut entity = state.widen(entity);
            if let Some(catalogue) = catalogue {
                entity = catalogue.rekey(entity);
            }
            reading.entity(&entity, &state)
        };
        Ok(MirrorStatus {
            source: if source_error.is_some() {
                SourceHealth::Unreachable
            } else {
                reading.source(saved.source)
            },
            source_error,
            chain_tip: head.map(|head| head.tip),
            source_progress: head.map(|head| head.progress),
            entities: self.config.entities.iter().map(entity).collect(),
            left_out: catalogue.map(|it| it.left_out(&self.config)).unwrap_or_default(),
            has_writer: store.exists().await? && store.has_writer().await?,
        })
    }
}
