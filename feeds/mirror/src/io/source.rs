//! The source as one run sees it: what it serves, and how far it has indexed.

use std::sync::{Arc, Mutex};

use super::{http::Http, locked};
use crate::{
    Error,
    model::{
        catalogue::Catalogue,
        config::MirrorSettings,
        entity::Entity,
        findings,
        introspection::INTROSPECTION,
        observation::Observation,
        query::{self, Filter, HeadRoot, Order},
        reply::{self, Head},
    },
};

pub(super) struct Upstream<'a> {
    http: &'a Http,
    pub(super) settings: &'a MirrorSettings,
    pub(super) catalogue: Catalogue,
    seen: Mutex<SeenProgress>,
}

#[derive(Default)]
struct SeenProgress {
    latest: Option<Head>,
    /// The highest progress, in this run or an earlier one.
    reached: u64,
}

impl<'a> Upstream<'a> {
    pub(super) async fn open(http: &'a Http, settings: &'a MirrorSettings) -> Result<Self, Error> {
        let catalogue = introspect(http).await?;
        let source = Self { http, settings, catalogue, seen: Mutex::default() };
        source.refresh().await?;
        Ok(source)
    }

    /// The head that came with the last reply. Every later walk sees all rows up to it.
    pub(super) fn head(&self) -> Option<Head> {
        locked(&self.seen).latest
    }

    pub(super) fn progress(&self) -> Option<u64> {
        self.head().map(|head| head.progress)
    }

    pub(super) async fn refresh(&self) -> Result<(), Error> {
        self.record_head(&heads(self.http, self.head_root()).await?)
    }

    pub(super) async fn has_new_schema(&self) -> Result<bool, Error> {
        Ok(introspect(self.http).await? != self.catalogue)
    }

    /// Refuses a source that stands more than a reorg below `reached`, now or later.
    pub(super) fn require_progress(&self, reached: u64) -> Result<(), Error> {
        let mut seen = locked(&self.seen);
        seen.reached = seen.reached.max(reached);
        seen.latest.map_or(Ok(()), |head| self.check_not_reindexing(head, seen.reached))
    }

    /// One page, which carries the head: a re-indexing deployment may take over between any two.
    pub(super) async fn page(
        &self,
        entity: &Arc<Entity>,
        filter: &Filter,
        order: Order<'_>,
    ) -> Result<Vec<Observation>, Error> {
        let listing = self.catalogue.entities.get(&entity.name);
        let root = &listing.ok_or_else(|| findings::entity_gone(entity, None))?.root;
        let request =
            query::page(entity, root, filter, order, self.settings.page_rows, self.head_root());
        let entity = Arc::clone(entity);
        let page = self.http.ask(request, move |body| reply::page(&entity, body)).await?;
        self.record_head(&page.heads)?;
        Ok(page.rows)
    }

    fn head_root(&self) -> Option<HeadRoot> {
        self.settings.chain_id.and(self.catalogue.head_root)
    }

    fn record_head(&self, heads: &[Head]) -> Result<(), Error> {
        let Some(chain) = self.settings.chain_id else { return Ok(()) };
        if heads.is_empty() && self.head_root().is_some() {
            return Err(Error::Unreachable("it has not started to index".to_owned()));
        }
        let head = head_of(chain, heads)?;
        let mut seen = locked(&self.seen);
        self.check_not_reindexing(head, seen.reached)?;
        *seen = SeenProgress { latest: Some(head), reached: seen.reached.max(head.progress) };
        Ok(())
    }

    fn check_not_reindexing(&self, Head { progress, .. }: Head, reached: u64) -> Result<(), Error> {
        if progress + u64::from(self.settings.reorg_blocks) < reached {
            return Err(Error::Reindexing { progress, reached });
        }
        Ok(())
    }
}

pub(super) async fn introspect(http: &Http) -> Result<Catalogue, Error> {
    http.ask(query::plain(INTROSPECTION), Catalogue::parse).await
}

pub(super) async fn heads(http: &Http, root: Option<HeadRoot>) -> Result<Vec<Head>, Error> {
    match root {
        Some(root) => http.ask(query::plain(root.selection()), reply::heads).await,
        None => Ok(Vec::new()),
    }
}

pub(super) fn head_of(chain: u32, heads: &[Head]) -> Result<Head, Error> {
    heads.iter().copied().find(|head| head.chain == u64::from(chain)).ok_or_else(|| {
        Error::Usage(format!(
            "the source reports progress for {}, not chain {chain}",
            chains(heads)
        ))
    })
}

pub(super) fn chains(heads: &[Head]) -> String {
    let chains: Vec<_> = heads.iter().map(|head| format!("chain {}", head.chain)).collect();
    if chains.is_empty() { "no chain".to_owned() } else { chains.join(" and ") }
}
