//! Finds the values that can't be read again, and stores them in the hub or says where adoption will stop.

use futures::{StreamExt, stream};
use keyfleet_api::{external_secret::CreationPolicy, records::Carried};
use keyfleet_render::carry;

use super::{Outcome, hub::Hub, item::Item, live, pushed, source::Source};

const READS_AT_ONCE: usize = 16;

/// Reads the live targets of one source. It does so with or without `--carry-values`, so that both print the same.
pub async fn read(
    source: &Source,
    items: &[Item],
    is_compared: bool,
    carries: bool,
    outcome: &mut Outcome,
) -> Vec<Item> {
    let read = async |item: &Item| {
        if carries && pushed::replaces_generated(item) {
            let mut item = item.clone();
            item.live.carried = Some(pushed::read(source, &item, items).await?);
            return Ok(vec![item]);
        }
        live::read(source, item, items, is_compared).await
    };
    let results: Vec<_> = stream::iter(items.iter().map(read)).buffered(READS_AT_ONCE).collect().await;
    let mut read = Vec::new();
    for (item, result) in items.iter().zip(results) {
        match result {
            Ok(parts) => {
                if parts.len() > 1 {
                    let names = Vec::from_iter(parts.iter().map(Item::name)).join(", ");
                    outcome.note(
                        &item.title,
                        &format!("its namespaces keep their own values, so it becomes {names}"),
                    );
                }
                read.extend(parts);
            }
            Err(error) => {
                let cause = format!("its live values can't be read: {error:#}");
                if carries {
                    outcome.fail(&item.title, &cause)
                } else {
                    outcome.note(&item.title, &cause)
                }
                let mut unread = item.clone();
                unread.live.carried = None;
                read.push(unread);
            }
        }
    }
    read
}

pub async fn store(hub: &Hub, items: &[Item], outcome: &mut Outcome) {
    for item in items {
        let Some(carried) = item.live.carried.as_ref().filter(|carried| !carried.is_empty()) else {
            continue;
        };
        match hub.carry(item, carried).await {
            Ok(true) => outcome.note(&item.title, &summary(item, carried)),
            Ok(false) => outcome.note(&item.title, "the hub delivers it already, so nothing is carried"),
            Err(error) => outcome.fail(&item.title, &format!("its values are not carried: {error:#}")),
        }
    }
}

fn summary(item: &Item, carried: &Carried) -> String {
    let mut text = format!("carried its values into the hub, for {}", item.name());
    // The keys themselves are not named, as a template may have made one from a value.
    if carried.outputs.values().any(|output| !output.is_random) {
        text += "; what some keys were made from does not show, so they last only until their template or an input changes";
    }
    text
}

/// Names the resources whose adoption will stop, as their values are not carried.
pub async fn warn(sources: &[Source], items: &[Item], outcome: &mut Outcome) {
    for item in items.iter().filter(|item| !item.live.owners.contains(&item.subject())) {
        let Some(spec) = item.spec().filter(|it| it.target().creation_policy != CreationPolicy::None) else {
            continue;
        };
        let source = &sources[item.source];
        let has_values = match item.live.carried.as_ref().filter(|_| source.cluster.is_some()) {
            _ if item.kind() == "PushSecret" => pushed::replaces_generated(item),
            Some(carried) => !carried.is_empty(),
            None => carry::may_be_irreplaceable(&spec, &live::templates(source, item, &spec).await),
        };
        let generators = Vec::from_iter(spec.generations().into_iter().map(|it| it.generator)).join(", ");
        let why = match () {
            () if !has_values => continue,
            () if !generators.is_empty() => {
                format!("as ESO's value from {generators} can't be generated again")
            }
            () if carry::keeps_old_values(&spec) => {
                "where ESO has kept an older value than the store's".to_owned()
            }
            () => "as a template uses a salt, a random function or the clock".to_owned(),
        };
        outcome.note(
            &item.title,
            &format!("adoption will stop, {why}; run this with --from-cluster --carry-values"),
        );
    }
}
