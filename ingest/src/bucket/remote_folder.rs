//! Files under one URL or S3 prefix, for a reader that knows their names.

use super::{
    BucketError, BucketOptions, HttpUrl,
    galexie::S3,
    http::HttpClient,
    remote::{Attempt, Body},
};

pub(crate) struct RemoteFolder(Client);

enum Client {
    Http(HttpUrl, HttpClient),
    S3(S3),
}

impl RemoteFolder {
    pub(crate) fn on_http(root: &HttpUrl, options: &BucketOptions) -> Result<Self, BucketError> {
        let client = HttpClient::new(&root.to_string(), &root.join(""), options)?;
        Ok(Self(Client::Http(root.clone(), client)))
    }

    pub(crate) async fn on_s3(
        bucket: &str,
        prefix: &str,
        options: &BucketOptions,
    ) -> Result<Self, BucketError> {
        Ok(Self(Client::S3(S3::connect_unlisted(bucket, prefix, options).await?)))
    }

    /// One try. The caller retries, since a body can break off too.
    pub(crate) async fn body(&self, key: &str) -> Attempt<Body> {
        match &self.0 {
            Client::Http(root, client) => {
                client.body(&format!("{root}/{key}"), &root.join(key), None).await
            }
            Client::S3(s3) => s3.body(key).await,
        }
    }
}
