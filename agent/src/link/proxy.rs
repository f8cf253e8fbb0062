//! An HTTP proxy on the way to the hub.

use std::{fmt, str::FromStr};

use anyhow::{Context, Error, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::{HttpConnector, proxy::Tunnel};
use percent_encoding::percent_decode_str;

/// Displays without its password.
pub struct Proxy {
    address: Uri,
    authorization: Option<HeaderValue>,
}

impl FromStr for Proxy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "must be http://HOST:PORT or http://USER:PASSWORD@HOST:PORT";
        let url: Uri = text.trim().parse().ok().context(FORM)?;
        ensure!(url.scheme_str() == Some("http") && url.path() == "/", FORM);
        let authority = url.authority().context(FORM)?.as_str();
        let (user, host) =
            authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        let basic = |user| BASE64_STANDARD.encode(percent_decode_str(user).collect::<Vec<_>>());
        Ok(Self {
            address: format!("http://{host}").parse().ok().context(FORM)?,
            authorization: user.map(|user| format!("Basic {}", basic(user)).try_into()).transpose()?,
        })
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

impl Proxy {
    pub(super) fn tunnel(&self) -> Tunnel<HttpConnector> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let tunnel = Tunnel::new(self.address.clone(), connector);
        self.authorization.iter().cloned().fold(tunnel, Tunnel::with_auth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_decoded_and_never_shown() {
        let proxy: Proxy = "http://me:p%40ss@proxy.example:3128\n".parse().unwrap();
        assert_eq!(proxy.to_string(), "http://proxy.example:3128/");
        assert_eq!(proxy.authorization.unwrap(), format!("Basic {}", BASE64_STANDARD.encode("me:p@ss")));
        for bad in
            ["me:hunter2@proxy.example", "https://me:hunter2@proxy.example", "http://me:hunter2/@proxy"]
        {
            let error = format!("{:#}", bad.parse::<Proxy>().err().unwrap());
            assert!(error.starts_with("must be") && !error.contains("hunter2"), "{error}");
        }
    }
}
