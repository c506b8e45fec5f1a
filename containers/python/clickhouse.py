"""Runs ClickHouse's own HTTP and TCP handlers, from the chdb wheel.

Usage: python -m clickhouse FOLDER HOST HTTP_PORT TCP_PORT

Takes the variables of ClickHouse's own image: CLICKHOUSE_USER and CLICKHOUSE_PASSWORD. The data is
in FOLDER/data. As a server does, it also reads the files in FOLDER/config.d and FOLDER/users.d.
"""

import hashlib
import os
import signal
import sys
from pathlib import Path
from xml.sax.saxutils import escape

# Importing it opens a connection, which reads any config.xml in the current folder.
from chdb import _chdb

CONFIG = """\
<!-- Written at each start. Put your own settings in config.d/. -->
<clickhouse>
    <listen_host>{host}</listen_host>
    <http_port>{http_port}</http_port>
    <tcp_port>{tcp_port}</tcp_port>
    <users_config>users.xml</users_config>
</clickhouse>
"""

# The engine logs in as `default` to run SERVE, and cannot give a password. That user gets one
# session, which SERVE holds for as long as the ports are open, so no client can log in as it.
USERS = """\
<!-- Written at each start. Put your own users in users.d/. -->
<clickhouse>
    <profiles>
        <default><implicit_select>0</implicit_select></default>
        <listener><max_sessions_for_user>1</max_sessions_for_user></listener>
    </profiles>
    <users>
        <default>
            <no_password/>
            <profile>listener</profile>
            <networks><ip>127.0.0.1</ip></networks>
            <grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants>
        </default>
        <{user}>
            <password_sha256_hex>{password_hash}</password_sha256_hex>
            <profile>default</profile>
            <grants>
                <query>GRANT ALL ON *.*</query>
                <!-- Unlike a server, this engine does not confine files to one folder. -->
                <query>REVOKE FILE ON *.*</query>
            </grants>
        </{user}>
    </users>
</clickhouse>
"""

# The handlers last only as long as the query that started them.
SERVE = """
SYSTEM START LISTEN HTTP;
SYSTEM START LISTEN TCP;
SELECT 'Ready for connections' INTO OUTFILE '/dev/stdout' APPEND;
SELECT sleep(1e9) SETTINGS function_sleep_max_microseconds_per_block = 0;
"""


def main() -> None:
    folder, host, http_port, tcp_port = sys.argv[1:]
    user = os.environ["CLICKHOUSE_USER"]
    password_hash = hashlib.sha256(os.environb.pop(b"CLICKHOUSE_PASSWORD")).hexdigest()
    data = Path(folder, "data").absolute()
    data.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    config = CONFIG.format(host=escape(host), http_port=int(http_port), tcp_port=int(tcp_port))
    Path("config.xml").write_text(config)
    Path("users.xml").write_text(USERS.format(user=user, password_hash=password_hash))
    # No Python handler can run during the query. Parts on disk need no orderly shutdown.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _chdb.query(SERVE, "TabSeparated", path=str(data))
    sys.exit("the server has stopped")


if __name__ == "__main__":
    main()
