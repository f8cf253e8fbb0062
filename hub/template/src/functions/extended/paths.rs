//! Slash-separated paths, as text. Nothing here looks at a file.

use bytes::Bytes;

use crate::env::Env;
use crate::functions::Table;

pub(super) fn register(table: &mut Table) {
    let mut add = |names, function: fn(&[u8]) -> Vec<u8>| {
        table.with_env(names, move |env: &mut Env<'_>, path: Bytes| {
            env.budget.scan(path.len()).map(|()| function(&path))
        });
    };
    add("base osBase", base);
    add("dir osDir", |path| clean(split(path).0));
    add("clean osClean", clean);
    add("ext osExt", extension);
    table.pure("isAbs osIsAbs", |path: Bytes| path.starts_with(b"/"));
}

fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1))
}

fn base(path: &[u8]) -> Vec<u8> {
    let nameless = if path.is_empty() { b"." } else { b"/" };
    path.rsplit(|byte| *byte == b'/').find(|name| !name.is_empty()).unwrap_or(nameless).into()
}

fn extension(path: &[u8]) -> Vec<u8> {
    let name = split(path).1;
    name[name.iter().rposition(|byte| *byte == b'.').unwrap_or(name.len())..].into()
}

fn clean(path: &[u8]) -> Vec<u8> {
    let is_rooted = path.starts_with(b"/");
    let mut names: Vec<&[u8]> = Vec::new();
    for name in path.split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." if is_rooted || names.last().is_some_and(|last| *last != b"..") => _ = names.pop(),
            _ => names.push(name),
        }
    }
    let prefix = if is_rooted {
        "/"
    } else if names.is_empty() {
        "."
    } else {
        ""
    };
    [prefix.as_bytes(), &names.join(&b'/')].concat()
}
