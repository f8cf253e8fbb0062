//! The HTTP client of providers: guarded, bounded, and with errors that quote nothing a server sent.

use std::time::Duration;

use reqwest::{
    Certificate, Identity, Method, Proxy, RequestBuilder, StatusCode,
    header::{HeaderMap, HeaderValue, RETRY_AFTER},
    redirect::{Action, Attempt, Policy},
};
use serde::Deserialize;
use url::Url;

use crate::{
    Error, ErrorKind,
    credentials::Credential,
    error::Failure,
    guard::{Guard, literal_address},
};

pub(crate) const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_REDIRECTS: usize = 3;

/// A server, and how to reach and recognise it.
#[derive(Hash)]
pub(crate) struct Endpoint {
    url: Url,
    guard: Guard,
    /// In DER. If there are none, the system's roots are trusted.
    pub roots: Vec<Vec<u8>>,
    /// A certificate chain and its key, in PEM.
    pub identity: Option<Credential>,
    pub route: Route,
    pub follows_redirects: bool,
}

#[derive(Hash)]
pub(crate) enum Route {
    /// As `HTTPS_PROXY` and its kin say.
    Environment,
    Direct,
    Proxy(Url),
}

impl Endpoint {
    pub fn new(url: &str, guard: Guard) -> Result<Self, Error> {
        let url = admitted_url(url, &guard)?;
        if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some()
        {
            return Err(Error::invalid("the URL must have no user, password, query or fragment"));
        }
        // A proxy would resolve names out of the guard's sight, and has a loopback of its own.
        let is_direct = guard.checks_addresses() || literal_address(&url).is_some_and(|ip| ip.is_loopback());
        let route = if is_direct { Route::Direct } else { Route::Environment };
        Ok(Self { url, guard, roots: Vec::new(), identity: None, route, follows_redirects: false })
    }

    pub fn address(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub fn client(self) -> Result<Client, Error> {
        install_crypto_provider();
        let Self { url, guard, roots, identity, route, follows_redirects } = self;
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("keyfleet/", env!("CARGO_PKG_VERSION")))
            .referer(false)
            .dns_resolver(guard.clone())
            .redirect(match follows_redirects {
                true => Policy::custom(move |attempt| redirect(attempt, &guard)),
                false => Policy::none(),
            });
        // Plain HTTP has to work on a system that has no roots.
        if !roots.is_empty() || url.scheme() == "http" {
            let roots: Result<Vec<_>, _> = roots.iter().map(|der| Certificate::from_der(der)).collect();
            builder =
                builder.tls_certs_only(roots.map_err(|_| Error::invalid("a CA certificate is malformed"))?);
        }
        if let Some(pem) = identity {
            let identity = Identity::from_pem(pem.expose().as_bytes());
            builder = builder.identity(
                identity.map_err(|_| Error::invalid("the client certificate or its key is not in PEM"))?,
            );
        }
        builder = match route {
            Route::Environment => builder,
            Route::Direct => builder.no_proxy(),
            Route::Proxy(url) => builder.proxy(Proxy::all(url).map_err(|_| Error::invalid("bad proxy URL"))?),
        };
        let inner = builder
            .build()
            .map_err(|error| Error::invalid(format!("can't set up TLS: {}", cause(&error))))?;
        Ok(Client { inner, base: url })
    }
}

pub(crate) fn admitted_url(text: &str, guard: &Guard) -> Result<Url, Error> {
    let url = Url::parse(text.trim()).map_err(|error| Error::invalid(format!("not a URL: {error}")))?;
    guard.admit(&url).map(|()| url)
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is our only provider")]
pub(crate) fn install_crypto_provider() {
    // Fails only if one is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The credential goes along, so only the redirects by which a standby names its leader are followed.
fn redirect(attempt: Attempt, guard: &Guard) -> Action {
    let leaves_tls =
        attempt.url().scheme() != "https" && attempt.previous().iter().any(|url| url.scheme() == "https");
    if !matches!(attempt.status().as_u16(), 307 | 308) || attempt.previous().len() > MAX_REDIRECTS {
        attempt.stop()
    } else if leaves_tls {
        attempt.error(Error::invalid("refused a redirect from HTTPS to HTTP"))
    } else if let Err(error) = guard.admit(attempt.url()) {
        attempt.error(error.within("refused a redirect"))
    } else {
        attempt.follow()
    }
}

/// Splits a user's path into segments that can't lead out of the place where they are put.
pub(crate) fn segments(path: &str) -> Result<Vec<&str>, Error> {
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    // URLs drop tabs and line breaks, which could hide a `..`.
    if path.contains(char::is_control) || segments.iter().any(|segment| matches!(*segment, "." | "..")) {
        return Err(Error::invalid("a path must not hold control characters, or `.` or `..` as a segment"));
    }
    Ok(segments)
}

pub(crate) fn sensitive_header(text: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::from_str(text)
        .map_err(|_| Error::invalid("holds a character that no HTTP header can"))?;
    value.set_sensitive(true);
    Ok(value)
}

#[derive(Clone)]
pub(crate) struct Client {
    inner: reqwest::Client,
    base: Url,
}

impl Client {
    /// `path` is below the server's URL. Each segment is percent-encoded, and so is the query.
    pub fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path.split('/'));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.inner.request(method, url)
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        let mut response = request.send().await.map_err(|error| self.broken(&error))?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(&error))? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                let message = format!("the reply is over {} MiB", MAX_REPLY_BYTES >> 20);
                return Err(Failure::request(ErrorKind::Invalid, message));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status, headers, body })
    }

    fn broken(&self, error: &reqwest::Error) -> Failure {
        let refusal = chain(error).find_map(|error| error.downcast_ref::<Error>()).cloned();
        Failure::store(refusal.unwrap_or_else(|| {
            let origin = self.base.origin().ascii_serialization();
            Error::new(ErrorKind::Unavailable, format!("no answer from {origin}: {}", cause(error)))
        }))
    }
}

fn chain(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(std::error::Error::source(error), |error| error.source())
}

/// The innermost error says what happened. The outer ones only add the URL.
fn cause(error: &reqwest::Error) -> String {
    chain(error).last().map_or_else(|| "the request failed".to_owned(), ToString::to_string)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    /// Gives no reason, as serde's would quote the body.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }

    /// What the status means where a provider knows no better.
    pub fn failure(&self, message: String) -> Failure {
        let store = |kind, message| Failure::Store {
            error: Error::new(kind, message),
            retry_after: retry_after(&self.headers),
        };
        match self.status.as_u16() {
            401 => store(ErrorKind::Denied, message),
            429 => store(ErrorKind::Throttled, message),
            408 | 500.. => store(ErrorKind::Unavailable, message),
            403 => Failure::request(ErrorKind::Denied, message),
            400 | 405 | 414 | 422 => Failure::request(ErrorKind::Invalid, message),
            _ => Failure::request(ErrorKind::Unavailable, message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let read = |text: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]));
        assert_eq!(read("120"), Some(Duration::from_secs(120)));
        assert!(read("Fri, 01 Jan 2500 00:00:00 GMT").is_some());
        assert_eq!(read("Sat, 01 Jan 2000 00:00:00 GMT"), None);
        assert_eq!(read("soon"), None);
    }
}
