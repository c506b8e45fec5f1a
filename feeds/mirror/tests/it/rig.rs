//! A source, a database of its own, and a mirror file between them.

use std::time::Duration;

use ledgerproof_containers::testing::TestStores;
use ledgerproof_mirror::{
    Counts, Depth, MassDeletion, Mirror, MirrorConfig, MirrorCredentials, MirrorOutcome, WriteMode,
};
use ledgerproof_services::{ClickHouse, Connection};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::hasura::{Hasura, Table, World};

pub(crate) const BLOCK_CURSOR: &str =
    "tier = 'block_cursor'\ncursor = 'blockNumber'\ndeletable = false";
pub(crate) const FIELD_CURSOR: &str = "tier = 'field_cursor'\ncursor = 'updatedAt'";
pub(crate) const DUAL: &str = "tier = 'dual'\ncursor = 'blockNumber'";
pub(crate) const FULL_RESCAN: &str = "tier = 'full_rescan'";

/// The entity of most tests.
pub(crate) const ITEM: &str = "Item";
const FIELDS: &[(&str, &str)] =
    &[("blockNumber", "Int!"), ("updatedAt", "Int"), ("value", "numeric")];
/// Far below the mirror's `page_rows`, so that every walk meets the silent cap.
pub(crate) const CAP: usize = 5;

pub(crate) struct Rig {
    pub(crate) api: Hasura,
    pub(crate) lake: String,
    pub(crate) database: String,
    pub(crate) settings: String,
    pub(crate) entities: String,
    server: Connection,
}

pub(crate) fn clickhouse(url: &str) -> ClickHouse {
    ClickHouse::new(url).unwrap()
}

impl Rig {
    pub(crate) async fn empty() -> Self {
        let api = Hasura::start().await;
        let lake = TestStores::new().lake_url();
        api.world().row_cap = CAP;
        Self {
            api,
            database: lake.rsplit('/').next().unwrap().to_owned(),
            settings: "attempts = 2\nlease_seconds = 3".to_owned(),
            entities: String::new(),
            server: clickhouse(&lake).connect().await.unwrap(),
            lake,
        }
    }

    /// `Item` in a tier, with rows `r0`, `r1` and so on, ten blocks apart from block 0.
    pub(crate) async fn with(tier: &str, rows: u64) -> Self {
        let mut rig = Self::empty().await;
        rig.add(ITEM, tier);
        for row in 0..rows {
            rig.put(&format!("r{row}"), row * 10, "1");
        }
        rig
    }

    pub(crate) fn add(&mut self, entity: &str, tier: &str) {
        self.api.world().create(entity, FIELDS);
        let fields: Vec<_> = FIELDS.iter().map(|(name, of)| format!("{name} = '{of}'")).collect();
        let fields = fields.join("\n");
        self.entities = format!(
            "{}\n[entities.{entity}]\n{tier}\n[entities.{entity}.fields]\nid = 'String!'\n{fields}",
            self.entities
        );
    }

    /// As Envio serves an entity for each chain. The file is not told of the key.
    pub(crate) fn add_per_chain(&mut self, entity: &str, tier: &str) {
        self.add(entity, tier);
        let mut world = self.api.world();
        world.table(entity).add_field("chainId", "Int!");
        world.table(entity).primary_key.push("chainId".to_owned());
    }

    /// Another source, whose file names this one's database.
    pub(crate) async fn rival(&self) -> Self {
        let mut rival = Self::empty().await;
        rival.database.clone_from(&self.database);
        rival.entities.clone_from(&self.entities);
        rival.api.world().tables.clone_from(&self.api.world().tables);
        rival.api.world().advance_to(self.api.world().progress);
        rival
    }

    pub(crate) fn set(&mut self, setting: &str) {
        let key = format!("{} =", setting.split(' ').next().unwrap());
        let others = self.settings.lines().filter(|line| !line.starts_with(&key));
        self.settings = others.chain([setting]).collect::<Vec<_>>().join("\n");
    }

    /// Takes the entities from what `init` writes.
    pub(crate) async fn init(&mut self) {
        let file = ledgerproof_mirror::init(&self.api.url, None, MirrorCredentials::default())
            .await
            .unwrap();
        file[file.find("\n[entities").unwrap()..].clone_into(&mut self.entities);
    }

    pub(crate) fn items<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        change(self.api.world().table(ITEM))
    }

    pub(crate) fn put(&self, id: &str, block: u64, value: &str) {
        put(&mut self.api.world(), id, block, value);
    }

    pub(crate) fn file(&self) -> String {
        let Self { api, database, settings, entities, .. } = self;
        let chain =
            api.world().chains.first().map(|it| format!("chain_id = {it}")).unwrap_or_default();
        format!(
            "url = '{}'\n{chain}\ndatabase = '{database}'\nrequests_per_second = 100000\n{settings}\n{entities}",
            api.url
        )
    }

    pub(crate) fn mirror(&self) -> Mirror {
        self.mirror_at(&self.lake)
    }

    pub(crate) fn mirror_at(&self, lake: &str) -> Mirror {
        let config = MirrorConfig::parse(self.file().as_bytes()).unwrap();
        Mirror::new(config, MirrorCredentials::default(), clickhouse(lake)).unwrap()
    }

    pub(crate) async fn sync(&self) -> Counts {
        clean(&self.mirror().sync(&[]).await.unwrap())
    }

    pub(crate) async fn reconcile(&self) -> MirrorOutcome {
        self.mirror().reconcile(&[], MassDeletion::Refuse, WriteMode::Write).await.unwrap()
    }

    pub(crate) async fn repair(&self, blocks: &str, mass: MassDeletion) -> MirrorOutcome {
        self.mirror().repair(ITEM, blocks.parse().unwrap(), mass, WriteMode::Write).await.unwrap()
    }

    /// What `check` finds, as `gate fault row`.
    pub(crate) async fn findings(&self) -> Vec<String> {
        let report = self.mirror().check(&[], Depth::AllRows).await.unwrap();
        let lines = report.findings().map(|(gate, it)| {
            format!("{gate} {:?} {}", it.fault, it.row.as_deref().unwrap_or("-"))
        });
        let mut lines: Vec<_> = lines.collect();
        assert_eq!(report.ok(), lines.is_empty(), "{report}");
        lines.sort();
        lines
    }

    /// `DB` stands for the database.
    pub(crate) async fn execute(&self, sql: &str) {
        self.server.execute(&sql.replace("DB", &self.database)).await.unwrap();
    }

    /// Rows as JSON arrays, in byte order of their text.
    pub(crate) async fn select(&self, columns: &str, from: &str) -> Value {
        let sql = format!(
            "SELECT formatRowNoNewline('JSONCompactEachRow', {columns}) AS line FROM {} ORDER BY line",
            from.replace("DB", &self.database)
        );
        let lines: Vec<String> = self.server.fetch(&sql).await.unwrap();
        lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
    }

    pub(crate) async fn has_database(&self) -> bool {
        self.select("name", "system.databases WHERE name = 'DB'").await != json!([])
    }

    pub(crate) async fn ids(&self) -> usize {
        self.select("id", "DB.item").await.as_array().unwrap().len()
    }

    /// The `value` of each raw version of a row, oldest first.
    pub(crate) async fn history(&self, id: &str) -> Value {
        let value = "if(deleted, 'deleted', JSONExtractString(payload, 'value'))";
        let from = format!(
            "(SELECT arrayMap(it -> it.2, arraySort(groupArray((version, {value})))) AS values \
             FROM DB.raw_entities WHERE id = '{id}')"
        );
        self.select("values", &from).await[0][0].take()
    }

    /// The views equal the source, and no raw version repeats the one before it.
    pub(crate) async fn assert_mirrored(&self) {
        let tables = self.api.world().tables.clone();
        for (name, table) in tables {
            let view = format!("DB.{}", name.to_lowercase());
            let is_per_chain = table.fields.get(4).is_some_and(|(name, _)| name == "chainId");
            let (chain, width) = if is_per_chain { (", chain_id", 5) } else { ("", 4) };
            let shown =
                self.select(&format!("id, block_number, updated_at, value{chain}"), &view).await;
            let mut shown: Vec<_> =
                shown.as_array().unwrap().iter().map(Value::to_string).collect();
            let mut served: Vec<_> =
                table.rows().map(|row| json!(row[..width]).to_string()).collect();
            shown.sort();
            served.sort();
            assert_eq!(shown, served, "{name}");
        }
        let repeats = "(SELECT entity, id, arraySort(groupArray((version, deleted, payload))) AS log \
             FROM DB.raw_entities GROUP BY entity, id) \
             WHERE length(arrayCompact(arrayMap(it -> it.3, log))) < length(log) OR log[1].2";
        assert_eq!(self.select("entity, id, log", repeats).await, json!([]));
    }
}

/// A row of `Item` that was last updated in its block.
pub(crate) fn put(world: &mut World, id: &str, block: u64, value: &str) {
    world.table(ITEM).put(json!([id, block, block, value]));
}

pub(crate) fn clean(outcome: &MirrorOutcome) -> Counts {
    assert!(outcome.ok(), "{outcome}");
    outcome.total()
}

/// The message of an outcome's one finding.
pub(crate) fn refusal(outcome: &MirrorOutcome) -> &str {
    assert_eq!(outcome.findings.len(), 1, "{outcome}");
    &outcome.findings[0].message
}

/// Whether a request is for a page of a walk by id, other than its first.
pub(crate) fn is_later_page(body: &str) -> bool {
    body.contains(r#""id":{"_gt""#)
}

/// Far beyond what any wait here needs: it only turns a hang into a failure.
pub(crate) const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(200)).await;
        }
    };
    timeout(PATIENCE, wait).await.unwrap();
}
