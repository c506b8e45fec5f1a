//! A folder served as an S3 bucket on loopback, with a delay before each reply.

use std::{collections::BTreeMap, fmt::Write, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, Uri},
    serve::ListenerExt,
};
use tokio::{net::TcpListener, task::JoinSet};

use crate::buckets::Folder;

const BUCKET: &str = "bench";

/// Serves until it is dropped.
pub(crate) struct S3 {
    /// What names the bucket to the binary.
    pub(crate) words: String,
    _server: JoinSet<std::io::Result<()>>,
}

struct Objects {
    folder: PathBuf,
    /// Keys of galexie need no escaping, in a URL or in XML.
    sizes: BTreeMap<String, u64>,
    delay: Duration,
}

impl S3 {
    pub(crate) async fn serve(folder: &Folder, delay: Duration) -> Result<Self> {
        let with_size = |key: String| Ok((key.clone(), folder.0.join(key).metadata()?.len()));
        let sizes = folder.keys()?.into_iter().map(with_size).collect::<Result<_>>()?;
        let objects = Arc::new(Objects { folder: folder.0.clone(), sizes, delay });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let endpoint = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
        let mut server = JoinSet::new();
        let router = Router::new().fallback(answer).with_state(objects);
        server.spawn(axum::serve(listener, router).into_future());
        let words = format!("s3://{BUCKET} --s3-endpoint {endpoint} --s3-region local --anonymous");
        Ok(Self { words, _server: server })
    }
}

async fn answer(
    State(objects): State<Arc<Objects>>,
    uri: Uri,
) -> Result<Vec<u8>, (StatusCode, &'static str)> {
    const MISSING: (StatusCode, &str) =
        (StatusCode::NOT_FOUND, "<Error><Code>NoSuchKey</Code></Error>");
    if !objects.delay.is_zero() {
        tokio::time::sleep(objects.delay).await;
    }
    match uri.path().splitn(3, '/').nth(2).unwrap_or_default() {
        "" => Ok(objects.list(uri.query().unwrap_or_default()).into()),
        key if objects.sizes.contains_key(key) => {
            tokio::fs::read(objects.folder.join(key)).await.map_err(|_| MISSING)
        }
        _ => Err(MISSING),
    }
}

impl Objects {
    /// `ListObjectsV2`, with `/` as the delimiter.
    fn list(&self, query: &str) -> String {
        let query: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let given = |name: &str| query.get(name).map_or("", AsRef::as_ref);
        let prefix = given("prefix");
        let after = given("continuation-token").max(given("start-after"));
        let mut page: Vec<_> = (self.sizes.iter())
            .filter(|(key, _)| key.as_str() > after)
            .filter_map(|(key, size)| match key.strip_prefix(prefix)?.find('/') {
                Some(slash) => Some((&key[..=prefix.len() + slash], None)),
                None => Some((key.as_str(), Some(size))),
            })
            .filter(|(name, _)| *name != after)
            .collect();
        page.dedup();

        let (page, rest) =
            page.split_at(given("max-keys").parse::<usize>().unwrap_or(1_000).min(page.len()));
        let mut xml = String::new();
        for (name, size) in page {
            _ = match size {
                Some(size) => {
                    write!(xml, "<Contents><Key>{name}</Key><Size>{size}</Size></Contents>")
                }
                None => write!(xml, "<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"),
            };
        }
        if let Some((last, _)) = page.last()
            && !rest.is_empty()
        {
            _ = write!(xml, "<NextContinuationToken>{last}</NextContinuationToken>");
        }
        format!("<ListBucketResult>{xml}</ListBucketResult>")
    }
}
