//! Clusters against resources.

use keyfleet_proto::v1::Cluster;
use maud::{Markup, html};

use super::{resource_link, resource_place, state};
use crate::{
    commands::ui::{
        picture::{Picture, Window},
        query::Query,
    },
    output::{one_line, table::synced},
};

pub fn render(query: &Query, Picture { rows, columns, cells, .. }: &Picture) -> Markup {
    html! {
        h2 { "Clusters and targets" }
        nav aria-label="Pages" {
            (pager("clusters", rows, |rows| Query { rows, ..query.clone() }))
            (pager("resources", columns, |columns| Query { columns, ..query.clone() }))
        }
        @if rows.total > 0 {
            div #grid .scroll tabindex="0" role="region" aria-label="Clusters against resources, trouble first" {
                table {
                    thead { tr {
                        th scope="col" { "Cluster" }
                        @for column in &columns.entries {
                            th scope="col" title=(one_line(&column.message)) {
                                (resource_link("column", &column.resource))
                                (resource_place(&column.resource))
                                small { (synced(column.targets)) ", " (column.reason) }
                            }
                        }
                    } }
                    tbody {
                        @for row in &rows.entries {
                            tr {
                                (heading(query, row))
                                @for column in &columns.entries {
                                    @match cells.get(&(row.name.clone(), column.resource.clone().unwrap_or_default())) {
                                        Some(target) => { td title=(one_line(&target.message)) { (state(target.state())) } }
                                        None => { td .absent { span aria-hidden="true" { "–" } span .unseen { "Not placed" } } }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn heading(query: &Query, cluster: &Cluster) -> Markup {
    let mut labels = Vec::from_iter(cluster.labels.iter().map(|(key, value)| format!("{key}={value}")));
    labels.sort();
    let remark = match cluster {
        Cluster { since: None, .. } => "",
        Cluster { joined: false, .. } => "not joined",
        Cluster { connected: false, .. } => "offline",
        Cluster { paused: true, .. } => "paused",
        _ => "",
    };
    let alone = Query { cluster: cluster.name.clone(), rows: 0, ..query.clone() };
    html! {
        th scope="row" {
            a id={"row-" (cluster.name)} href=(alone.address()) { (cluster.name) }
            @if !remark.is_empty() { " " em { (remark) } }
            " " small title=(labels.join(" ")) { (labels.join(" ")) }
        }
    }
}

fn pager<T>(what: &str, window: &Window<T>, at: impl Fn(usize) -> Query) -> Markup {
    let last = window.skipped + window.entries.len();
    html! {
        span {
            @if window.total == 0 {
                "No " (what) " match."
            } @else {
                (window.skipped + 1) "–" (last) " of " (window.total) " " (what)
            }
            @if window.page > 0 { a id={"previous-" (what)} href=(at(window.page - 1).address()) { "Previous " (what) } }
            @if last < window.total { a id={"next-" (what)} href=(at(window.page + 1).address()) { "Next " (what) } }
        }
    }
}
