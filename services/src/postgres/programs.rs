//! Pointing Postgres's own programs, such as `pg_dump`, at the database.

use std::{env, process::Command};

use sqlx::postgres::PgSslMode;

use super::Postgres;

/// The URL's options that are passed in a variable instead, or that libpq does not know.
const NOT_IN_URL: [&str; 4] = ["password", "sslmode", "ssl-mode", "statement-cache-capacity"];

impl Postgres {
    /// Makes a program that uses libpq connect as this client does. The password goes in a
    /// variable, because other users of the machine can read the arguments.
    pub fn configure_program(&self, program: &mut Command) {
        let mut url = self.0.url.url().clone();
        // It fails only for a URL with no host, which has no password either.
        _ = url.set_password(None);
        let is_passed = |option: &&str| {
            let name = option.split('=').next().unwrap_or_default().to_lowercase();
            !name.is_empty() && !NOT_IN_URL.contains(&name.as_str())
        };
        let options: Vec<_> =
            url.query().unwrap_or_default().split('&').filter(is_passed).collect();
        let options = options.join("&");
        url.set_query(if options.is_empty() { None } else { Some(&options) });
        program.args(["--no-password", "--dbname", url.as_str()]);
        program.envs(self.0.url.password().map(|password| ("PGPASSWORD", password)));
        program.envs(self.0.options.get_database().map(|name| ("PGDATABASE", name)));

        let mode = match self.0.options.get_ssl_mode() {
            PgSslMode::Disable => "disable",
            PgSslMode::Allow => "allow",
            PgSslMode::Prefer => "prefer",
            PgSslMode::Require => "require",
            PgSslMode::VerifyCa => "verify-ca",
            PgSslMode::VerifyFull => "verify-full",
        };
        program.env("PGSSLMODE", mode);
        if mode == "verify-full" && env::var_os("PGSSLROOTCERT").is_none() {
            // Unlike this client, libpq does not trust the system's certificates unless asked.
            program.env("PGSSLROOTCERT", env::var_os("SSL_CERT_FILE").unwrap_or("system".into()));
        }
    }
}
