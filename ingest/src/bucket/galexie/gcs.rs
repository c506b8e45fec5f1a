//! A galexie store on Google Cloud Storage, through its XML API.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Deserialize;
use url::Url;

use super::{
    gcs_tokens::Tokens,
    storage::{Page, Start, Storage, as_folder},
};
use crate::bucket::{BucketError, BucketOptions, http::HttpClient};

const GOOGLE_ENDPOINT: &str = "https://storage.googleapis.com";
/// The variable that Google's own clients take another endpoint from.
const ENDPOINT_VARIABLE: &str = "STORAGE_EMULATOR_HOST";
/// A full page of a listing takes under 1 MiB.
const MAX_LISTING_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct Gcs {
    client: Arc<HttpClient>,
    /// `None` for a public bucket.
    tokens: Option<Arc<Tokens>>,
    endpoint: Url,
    bucket: String,
    /// Empty, or ends in a slash.
    root: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListBucketResult {
    #[serde(default)]
    contents: Vec<Contents>,
    #[serde(default)]
    common_prefixes: Vec<CommonPrefix>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Contents {
    key: String,
    size: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CommonPrefix {
    prefix: String,
}

impl Gcs {
    /// Looks for credentials only if the bucket is not public, since off Google's cloud that
    /// ends in a wait for the metadata server.
    pub(super) async fn connect(
        bucket: &str,
        prefix: &str,
        options: &BucketOptions,
    ) -> Result<Self, BucketError> {
        let name = format!("gs://{bucket}");
        let endpoint = endpoint(options).ok_or_else(|| {
            let why = "must be an http:// or https:// URL with no password";
            BucketError::usage(&name, format!("{ENDPOINT_VARIABLE} {why}"))
        })?;
        let mut store = Self {
            client: Arc::new(HttpClient::new(&name, &endpoint, options)?),
            tokens: None,
            endpoint,
            bucket: bucket.to_owned(),
            root: as_folder(prefix),
        };
        match store.list("", &Start::After(String::new()), 1).await {
            Err(BucketError::Denied { .. }) if !options.s3.anonymous => {
                store.tokens = Some(Arc::new(Tokens::find(name, &store.endpoint, options).await?));
            }
            listed => drop(listed?),
        }
        Ok(store)
    }

    /// Another prefix of the same bucket.
    pub(super) fn at(&self, prefix: &str) -> Self {
        Self { root: as_folder(prefix), ..self.clone() }
    }

    fn url<'a>(&'a self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push(&self.bucket).extend(segments);
        }
        url
    }

    fn name(&self, key: &str) -> String {
        format!("gs://{}/{}{key}", self.bucket, self.root)
    }

    async fn get(&self, key: &str, url: &Url, cap: usize) -> Result<Option<Bytes>, BucketError> {
        let token = match &self.tokens {
            Some(tokens) => Some(tokens.current().await?),
            None => None,
        };
        self.client.get(&self.name(key), url, token.as_deref(), cap).await
    }
}

#[async_trait]
impl Storage for Gcs {
    async fn list(&self, folder: &str, start: &Start, limit: usize) -> Result<Page, BucketError> {
        let prefix = format!("{}{folder}", self.root);
        let limit = limit.to_string();
        let mut url = self.url([]);
        url.query_pairs_mut()
            .extend_pairs([("list-type", "2"), ("delimiter", "/")])
            .extend_pairs([("prefix", &prefix), ("max-keys", &limit)])
            .extend_pairs(match start {
                Start::After(name) if name.is_empty() => None,
                Start::After(name) => Some(("start-after", format!("{prefix}{name}"))),
                Start::Token(token) => Some(("continuation-token", token.clone())),
            });
        let no_listing = |why: String| {
            BucketError::usage(&self.name(folder), format!("the reply is no listing: {why}"))
        };
        let xml = self.get(folder, &url, MAX_LISTING_BYTES).await?;
        let xml = xml.ok_or_else(|| no_listing("it is too large".into()))?;
        let reply: ListBucketResult =
            quick_xml::de::from_reader(&*xml).map_err(|error| no_listing(error.to_string()))?;
        Ok(Page::from_keys(
            &prefix,
            reply.contents.iter().map(|file| (file.key.as_str(), file.size)),
            reply.common_prefixes.iter().map(|folder| folder.prefix.as_str()),
            reply.next_continuation_token.as_deref(),
        ))
    }

    async fn read(&self, key: &str, cap: usize) -> Result<Option<Bytes>, BucketError> {
        let path = format!("{}{key}", self.root);
        self.get(key, &self.url(path.split('/')), cap).await
    }
}

/// `None` if the one that is set is not usable.
fn endpoint(options: &BucketOptions) -> Option<Url> {
    let variable = || std::env::var(ENDPOINT_VARIABLE).ok().filter(|host| !host.is_empty());
    let text = match options.gcs_endpoint.clone().or_else(variable) {
        None => GOOGLE_ENDPOINT.to_owned(),
        Some(url) if url.contains("://") => url,
        Some(host) => format!("http://{host}"),
    };
    let url = Url::parse(&text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
}
