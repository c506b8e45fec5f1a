//! A Postgres URL's options. The driver drops those that it does not know, even ones that guard the
//! password, so each is honoured or refused here.

use std::{env, net::IpAddr};

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use crate::address::unsupported_option;

/// What to add to an error of a server that has no TLS.
pub const TLS_ADVICE: &str = "Off loopback TLS is required, unless the URL has sslmode=disable";

const ROOT_CERTIFICATE: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];

/// Options that the driver acts on, beside those of [`ROOT_CERTIFICATE`].
const SUPPORTED: [&str; 15] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "ssl-cert",
    "ssl-key",
    "ssl-mode",
    "sslcert",
    "sslkey",
    "sslmode",
    "statement-cache-capacity",
    "user",
];

/// libpq's options that the driver lacks, each with its variable and the values that ask for
/// nothing more than the driver does.
const UNSUPPORTED: [(&str, &str, &[&str]); 7] = [
    ("channel_binding", "PGCHANNELBINDING", &["disable", "prefer"]),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("requiressl", "PGREQUIRESSL", &["0"]),
    ("sslcrl", "PGSSLCRL", &[]),
    ("sslnegotiation", "PGSSLNEGOTIATION", &["postgres"]),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", &["any"]),
];

/// Reads a Postgres URL, beside libpq's variables. No error quotes a password.
pub fn connect_options(url: &str) -> Result<PgConnectOptions, String> {
    let mut url = Url::parse(url).map_err(|error| format!("its URL is bad: {error}"))?;
    let given: Vec<_> =
        url.query_pairs().map(|(name, value)| (name.to_lowercase(), value.into_owned())).collect();
    // As in libpq, the last of a repeated option counts.
    let setting = |names: &[&str], variable: &str| {
        let in_url = given.iter().rev().find(|(name, _)| names.contains(&name.as_str()));
        let in_url = in_url.map(|(_, value)| value.clone());
        in_url.or_else(|| env::var(variable).ok()).filter(|value| !value.is_empty())
    };
    for (name, variable, harmless) in UNSUPPORTED {
        if setting(&[name], variable).is_some_and(|value| !harmless.contains(&value.as_str())) {
            return Err(format!(
                "{name} (or {variable}) cannot be honoured, so remove it. sslmode=verify-full \
                 makes sure of the server before the password is sent"
            ));
        }
    }
    let for_driver = given.iter().filter(|(name, _)| UNSUPPORTED.iter().all(|(it, ..)| it != name));
    if let Some((name, _)) = for_driver.clone().find(|(name, _)| !is_supported(name)) {
        return Err(unsupported_option(name));
    }
    url.query_pairs_mut().clear().extend_pairs(for_driver);
    let options = PgConnectOptions::from_url(&url).map_err(|error| error.to_string())?;

    let address = setting(&["hostaddr"], "PGHOSTADDR");
    let is_local = is_local(&options, address.as_deref());
    let mode = if given.iter().any(|(name, _)| ["sslmode", "ssl-mode"].contains(&name.as_str())) {
        options.get_ssl_mode()
    } else {
        default_ssl_mode(is_local)?
    };
    // As in libpq, a root certificate is there to be checked.
    let mode = match (mode, setting(&ROOT_CERTIFICATE, "PGSSLROOTCERT")) {
        (PgSslMode::Require, Some(_)) => PgSslMode::VerifyCa,
        (PgSslMode::Prefer, Some(_)) if options.get_socket().is_none() => PgSslMode::VerifyCa,
        _ => mode,
    };
    // By default PgBouncer refuses this startup parameter, which only Postgres 11 and older need.
    Ok(options.ssl_mode(mode).extra_float_digits(None))
}

fn is_supported(name: &str) -> bool {
    SUPPORTED.contains(&name)
        || ROOT_CERTIFICATE.contains(&name)
        || (name.starts_with("options[") && name.ends_with(']'))
}

fn is_local(options: &PgConnectOptions, address: Option<&str>) -> bool {
    let host = address.unwrap_or(options.get_host());
    options.get_socket().is_some()
        || host.starts_with('/')
        || host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Off loopback, `PGSSLMODE` can ask for more than TLS but not for less.
fn default_ssl_mode(is_local: bool) -> Result<PgSslMode, String> {
    let variable = env::var("PGSSLMODE").ok().filter(|value| !value.is_empty());
    let mode = variable.map_or(Ok(PgSslMode::Prefer), |value| value.parse());
    Ok(match mode.map_err(|error| format!("PGSSLMODE: {error}"))? {
        PgSslMode::Disable | PgSslMode::Allow | PgSslMode::Prefer if !is_local => {
            PgSslMode::Require
        }
        mode => mode,
    })
}
