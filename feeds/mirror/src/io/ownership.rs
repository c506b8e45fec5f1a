//! A database belongs to one source, so that no other's sync overwrites and deletes its rows.

use std::sync::Arc;

use super::{
    Mirror,
    session::WriterSession,
    source::Upstream,
    store::{MirrorDatabase, OWNER_KEY, SavedState},
    walk::KeysetWalk,
};
use crate::{
    Error,
    model::{owner::Owner, query::Filter},
};

/// Of each entity, to recognise the source of a database that records none.
const SAMPLED_IDS: usize = 100;

impl Mirror {
    /// Gives the database to the file's source, as after that has moved to another URL.
    pub async fn adopt(&self) -> Result<(), Error> {
        let source = self.source().await?;
        let store = self.store().await?;
        let session = WriterSession::begin(&store, source.settings).await?;
        session.run(Box::pin(self.record_owner(&session))).await
    }

    pub(super) fn owner(&self) -> Owner {
        Owner::of(&self.config.url)
    }

    /// Every writer's first step.
    pub(super) async fn claim(
        &self,
        session: &WriterSession<'_>,
        source: &Upstream<'_>,
    ) -> Result<(), Error> {
        self.ensure_owner(session.store, &session.saved, source).await?;
        if session.saved.owner.is_none() {
            self.record_owner(session).await?;
        }
        Ok(())
    }

    async fn record_owner(&self, session: &WriterSession<'_>) -> Result<(), Error> {
        session.store.save(OWNER_KEY, session.next_version(), &self.owner()).await
    }

    /// A database that records no source is this one's if this one has most of its ids.
    pub(super) async fn ensure_owner(
        &self,
        store: &MirrorDatabase,
        saved: &SavedState,
        source: &Upstream<'_>,
    ) -> Result<(), Error> {
        if saved.owner.is_some() {
            return self.owner().ensure_matches(saved.owner.as_ref());
        }
        // A source that is re-indexing lacks its own rows.
        source.require_progress(saved.reached())?;
        let mut sampled = 0;
        let mut found = 0;
        for name in saved.entities() {
            let Some(listing) = source.catalogue.entities.get(name) else { continue };
            let entity = Arc::new(source.catalogue.rekey(listing.ids_only(name)));
            let mut ids = store.sample_ids(name, SAMPLED_IDS).await?;
            if ids.is_empty() {
                continue;
            }
            sampled += ids.len();
            found += ids.len();
            let asked = Filter::among(&listing.ids_only(name), ids.iter());
            let mut walk = KeysetWalk::by_id(source, &entity, asked);
            while let Some(batch) = walk.next().await? {
                ids.retain(|id| batch.rows.iter().all(|row| entity.id_in(&row.id) != id));
            }
            found -= ids.len();
        }
        let is_served = |name: &String| source.catalogue.entities.contains_key(name);
        if saved.entities().next().is_some() && !saved.entities().any(is_served) {
            return Err(Error::OtherSource("this source has none of its entities".to_owned()));
        }
        if found * 2 < sampled {
            let why = format!("this source has {found} of {sampled} ids sampled from it");
            return Err(Error::OtherSource(why));
        }
        Ok(())
    }
}
