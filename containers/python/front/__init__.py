"""ClickHouse's HTTP interface over its embedded engine, chdb."""

import os

# Set before the engine loads: s3() must never go looking for cloud credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
