//! Fills a bucket on a test's own S3 server.

use std::{fs, path::Path};

use aws_sdk_s3::{
    Client, Config,
    config::{BehaviorVersion, Credentials, Region},
};
use futures::{StreamExt, stream};
use ledgerproof_ingest::bucket::{BucketOptions, Location};
use ledgerproof_services::s3::{self, S3Options};

pub(crate) struct TestS3 {
    client: Client,
    bucket: String,
    /// Reach the server with its keys.
    pub(crate) options: BucketOptions,
}

impl TestS3 {
    pub(crate) async fn create(
        url: &str,
        access_key: &str,
        secret_key: &str,
        bucket: &str,
    ) -> Self {
        let config = Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .endpoint_url(url)
            .region(Region::new("us-east-1"))
            .force_path_style(true)
            .credentials_provider(Credentials::new(access_key, secret_key, None, None, "test"));
        let client = Client::from_conf(config.build());
        client.create_bucket().bucket(bucket).send().await.unwrap();
        let keys = s3::Credentials { access_key: access_key.into(), secret_key: secret_key.into() };
        let s3 = S3Options {
            endpoint: Some(url.into()),
            region: Some("us-east-1".into()),
            credentials: Some(keys),
            anonymous: false,
        };
        let options = BucketOptions { s3, ..BucketOptions::default() };
        Self { client, bucket: bucket.into(), options }
    }

    pub(crate) fn location(&self, prefix: &str) -> Location {
        format!("s3://{}/{prefix}", self.bucket).parse().unwrap()
    }

    pub(crate) async fn put(&self, key: &str, bytes: Vec<u8>) {
        let request = self.client.put_object().bucket(&self.bucket).key(key);
        request.body(bytes.into()).send().await.unwrap();
    }

    /// Copies everything under `folder` to `prefix`, which may be empty.
    pub(crate) async fn upload(&self, folder: &Path, prefix: &str) {
        let mut files = Vec::new();
        let mut pending = vec![folder.to_owned()];
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else {
                files.push(path);
            }
        }
        let upload = async |path: std::path::PathBuf| {
            let key = Path::new(prefix).join(path.strip_prefix(folder).unwrap());
            self.put(key.to_str().unwrap(), fs::read(&path).unwrap()).await;
        };
        stream::iter(files).for_each_concurrent(8, upload).await;
    }

    /// Lets anyone list and read.
    pub(crate) async fn make_public(&self) {
        let arn = format!("arn:aws:s3:::{}", self.bucket);
        let policy = serde_json::json!({"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Principal": {"AWS": ["*"]},
            "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": [arn, format!("{arn}/*")],
        }]});
        let request = self.client.put_bucket_policy().bucket(&self.bucket);
        request.policy(policy.to_string()).send().await.unwrap();
    }
}
