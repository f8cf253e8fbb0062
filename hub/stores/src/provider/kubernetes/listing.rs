//! Lists the names of Secrets. It asks for a table, which holds no values and stays small whatever they are.

use keyfleet_api::external_secret::{Find, is_valid_key, is_valid_name};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Error,
    http::Reply,
    provider::{Folder, Key, Listed, Listing, Page, Search, refuse_path},
};

pub(super) const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
const PAGE_SIZE: &str = "500";

pub(super) fn search(find: &Find) -> Result<Search, Error> {
    refuse_path(find, "kubernetes")?;
    if find.name.is_none() && find.tags.is_empty() {
        return Err(Error::invalid("find: the kubernetes provider needs name or tags"));
    }
    let mut terms = Vec::new();
    for (key, value) in &find.tags {
        // Anything else could be an operator in the selector.
        if !key.splitn(2, '/').all(is_valid_key) || !(value.is_empty() || is_valid_key(value)) {
            return Err(Error::invalid(format!("find.tags: {key:?}: {value:?} is not a label")));
        }
        terms.push(format!("{key}={value}"));
    }
    let root = Folder { selector: terms.join(","), ..Folder::default() };
    Ok(Search { root, prefix: String::new(), converts_keys: true })
}

pub(super) fn query<'a>(folder: &'a Folder, cursor: &'a str) -> Vec<(&'a str, &'a str)> {
    let all = [
        ("includeObject", "None"),
        ("limit", PAGE_SIZE),
        ("labelSelector", &folder.selector),
        ("continue", cursor),
    ];
    all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

pub(super) fn page(reply: &Reply) -> Option<Page> {
    #[derive(Deserialize)]
    struct Table {
        kind: String,
        metadata: Value,
        rows: Option<Vec<Row>>,
    }
    #[derive(Deserialize)]
    struct Row {
        cells: Vec<Value>,
    }
    let table = reply.json().filter(|table: &Table| reply.status.is_success() && table.kind == "Table")?;
    let listed = |row: &Row| {
        let name = row.cells.first()?.as_str().filter(|name| is_valid_name(name))?;
        Some(Listed::new(name, Key::named(name)))
    };
    let secrets = table.rows.iter().flatten().map(listed).collect::<Option<_>>()?;
    let next = table.metadata["continue"].as_str().filter(|cursor| !cursor.is_empty());
    Some(Page { listing: Listing { secrets, folders: Vec::new() }, next: next.map(str::to_owned) })
}
