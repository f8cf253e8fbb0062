//! `urlParse` and `urlJoin`, by the rules of Go's `net/url`. The `url` crate follows the browsers'
//! standard instead, which rewrites hosts and paths and refuses relative references.

use std::net::Ipv6Addr;

use bytes::Bytes;
use data_encoding::HEXLOWER_PERMISSIVE;

use super::split_once;
use crate::env::Env;
use crate::error::{Fault, Result};
use crate::functions::Table;
use crate::value::{Map, MapType, Value};

// The punctuation that each part may hold unescaped, besides `-_.~`.
const HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
const USER: &[u8] = b"$&+,;=";
const PATH: &[u8] = b"$&+,/:;=@";
const FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";

pub(super) fn register(table: &mut Table) {
    table.with_env("urlParse", parse);
    table.with_env("urlJoin", join);
}

fn is_plain(byte: u8, punctuation: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || punctuation.contains(&byte)
}

fn escape(text: &[u8], punctuation: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for &byte in text {
        if is_plain(byte, punctuation) {
            out.push(byte);
        } else {
            out.push(b'%');
            out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789ABCDEF"[usize::from(digit)]));
        }
    }
    out
}

fn unescape(text: &[u8], may_be_escaped: fn(u8) -> bool) -> Result<Vec<u8>> {
    let mut parts = text.split(|byte| *byte == b'%');
    let mut out = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let mut byte = [0];
        let is_hex =
            part.get(..2).is_some_and(|digits| HEXLOWER_PERMISSIVE.decode_mut(digits, &mut byte).is_ok());
        if !is_hex || !may_be_escaped(byte[0]) {
            return Err("the URL has an invalid % escape".into());
        }
        out.extend(byte.iter().chain(&part[2..]));
    }
    Ok(out)
}

fn split_last(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    text.iter().rposition(|byte| *byte == separator).map(|at| (&text[..at], &text[at + 1..]))
}

fn colon_in_first_segment(path: &[u8]) -> bool {
    path.iter().take_while(|byte| **byte != b'/').any(|byte| *byte == b':')
}

fn parse(env: &mut Env<'_>, url: Bytes) -> Result<Map> {
    env.budget.scan(url.len())?;
    env.budget.allocate(3 * url.len())?;
    let (rest, fragment) = split_once(&url, b"#").unwrap_or((&url, b""));
    if rest.iter().any(u8::is_ascii_control) {
        return Err("the URL has a control character".into());
    }
    let is_scheme = |text: &[u8]| {
        text.first().is_some_and(u8::is_ascii_alphabetic)
            && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
    };
    let (scheme, rest) =
        split_once(rest, b":").filter(|(scheme, _)| is_scheme(scheme)).unwrap_or((b"", rest));
    let scheme = scheme.to_ascii_lowercase();
    let (mut path, query) = split_once(rest, b"?").unwrap_or((rest, b""));
    let (mut opaque, mut user, mut host) = (&b""[..], Vec::new(), Vec::new());
    if !scheme.is_empty() && !path.starts_with(b"/") {
        opaque = std::mem::take(&mut path);
    } else if colon_in_first_segment(path) {
        return Err("the URL has no valid scheme before its colon".into());
    } else if let Some(rest) =
        path.strip_prefix(b"//").filter(|rest| !scheme.is_empty() || !rest.starts_with(b"/"))
    {
        let authority;
        (authority, path) = rest.split_at(rest.iter().position(|byte| *byte == b'/').unwrap_or(rest.len()));
        let (user_text, host_text) = split_last(authority, b'@').unwrap_or((b"", authority));
        (user, host) = (normalise_user(user_text)?, parse_host(host_text, &scheme)?);
    }
    let parts = [
        ("scheme", scheme),
        ("hostname", hostname(&host).into()),
        ("host", host),
        ("path", unescape(path, |_| true)?),
        ("query", query.into()),
        ("opaque", opaque.into()),
        ("fragment", unescape(fragment, |_| true)?),
        ("userinfo", user),
    ];
    Ok(Map::new(MapType::Any, parts.map(|(key, text)| (key.into(), Value::string(text)))))
}

fn normalise_user(text: &[u8]) -> Result<Vec<u8>> {
    if !text.iter().all(|byte| is_plain(*byte, b"!$&'()*+,;=:%@")) {
        return Err("the URL's user or password has a character that must be escaped".into());
    }
    let parts = text.splitn(2, |byte| *byte == b':').map(|part| Ok(escape(&unescape(part, |_| true)?, USER)));
    Ok(parts.collect::<Result<Vec<_>>>()?.join(&b':'))
}

fn is_port(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

fn parse_host(text: &[u8], scheme: &[u8]) -> Result<Vec<u8>> {
    let invalid = || Fault::from("the URL has an invalid host or port");
    if text.iter().skip(1).any(|byte| *byte == b'[')
        || text.iter().any(|byte| byte.is_ascii() && *byte != b'%' && !is_plain(*byte, HOST))
    {
        return Err(invalid());
    }
    let Some(literal) = text.strip_prefix(b"[") else {
        // Other schemes list several hosts, as in `mongodb://a:1,b:2`.
        let port = if matches!(scheme, b"http" | b"https") {
            split_once(text, b":")
        } else {
            split_last(text, b':')
        };
        if port.is_some_and(|(_, port)| !is_port(port)) {
            return Err(invalid());
        }
        return unescape(text, |byte| byte == b'%' || !byte.is_ascii());
    };
    let (inside, port) = split_last(literal, b']').ok_or_else(invalid)?;
    let address = split_once(inside, b"%25")
        .filter(|(_, zone)| !zone.is_empty())
        .map_or(inside, |(address, _)| address);
    let is_address = str::from_utf8(address).is_ok_and(|address| address.parse::<Ipv6Addr>().is_ok());
    if !is_address || !(port.is_empty() || port.strip_prefix(b":").is_some_and(is_port)) {
        return Err(invalid());
    }
    unescape(text, |byte| b"% ".contains(&byte) || is_plain(byte, HOST))
}

fn hostname(host: &[u8]) -> &[u8] {
    let name = split_last(host, b':').filter(|(_, port)| is_port(port)).map_or(host, |(name, _)| name);
    name.strip_prefix(b"[").and_then(|name| name.strip_suffix(b"]")).unwrap_or(name)
}

fn join(env: &mut Env<'_>, parts: Map) -> Result<Vec<u8>> {
    let mut part = |key: &str| match parts.get(key.as_bytes()) {
        None => Ok(Bytes::new()),
        Some(Value::String(text)) => env.budget.scan(text.len()).map(|()| text),
        Some(other) => Err(Fault::described(format!("{key} must be a string, not {}", other.type_name()))),
    };
    let (scheme, opaque, host, path) = (part("scheme")?, part("opaque")?, part("host")?, part("path")?);
    let (user, query, fragment) = (normalise_user(&part("userinfo")?)?, part("query")?, part("fragment")?);
    let around = |before: &str, text: &[u8], after: &str| {
        if text.is_empty() { Vec::new() } else { [before.as_bytes(), text, after.as_bytes()].concat() }
    };
    let mut url = around("", &scheme, ":");
    url.extend(&opaque);
    if opaque.is_empty() {
        if !host.is_empty() || !user.is_empty() || !scheme.is_empty() && !path.is_empty() {
            url.extend([b"//".to_vec(), around("", &user, "@"), escape(&host, HOST)].concat());
        }
        if !host.is_empty() && path.first().is_some_and(|first| *first != b'/') {
            url.push(b'/');
        } else if url.is_empty() && colon_in_first_segment(&path) {
            url.extend(b"./");
        }
        url.extend(if path == "*" { path.into() } else { escape(&path, PATH) });
    }
    Ok([url, around("?", &query, ""), around("#", &escape(&fragment, FRAGMENT), "")].concat())
}
