//! The Secrets, ConfigMaps and ServiceAccounts that resources refer to, which must now be on the hub.
//!
//! Two clusters may each have a `vault-token` that opens something else. Those get different names.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    hub::Hub,
    inventory::Identity,
    item::{Item, Reference},
    naming::{list, with_cluster},
    source::{Content, Source},
};

/// What one reference means in one source: its content in each namespace where it is looked up.
type Contents = BTreeMap<String, Content>;

/// Points the items at the names that these objects need on the hub. Gives a note for each that is not there, and
/// the positions of the items that refer to one which could not be compared with the hub's.
pub async fn settle(
    sources: &[Source],
    items: &mut [Item],
    hub: Option<&Hub>,
) -> (Vec<String>, BTreeSet<usize>) {
    let mut uses = BTreeMap::<Identity, Vec<(usize, Reference)>>::new();
    for (position, item) in items.iter().enumerate() {
        for reference in item.references().into_iter().filter(Reference::is_core) {
            uses.entry(reference.identity()).or_default().push((position, reference));
        }
    }
    let (mut notes, mut unverified) = (Vec::new(), BTreeSet::new());
    for ((kind, _, name), uses) in uses {
        let mut groups = Vec::<(Contents, Vec<usize>)>::new();
        for (index, source) in
            sources.iter().enumerate().filter(|(_, it)| sources.len() > 1 || !it.is_local())
        {
            let own = uses.iter().filter(|(position, _)| items[*position].source == index);
            let namespaces =
                own.flat_map(|(position, reference)| namespaces(items, &items[*position], reference));
            let mut contents = Contents::new();
            for namespace in BTreeSet::from_iter(namespaces) {
                contents.insert(namespace.clone(), source.content(&kind, &namespace, &name).await);
            }
            let is_known = !contents.values().any(|content| *content == Content::Unknown);
            match groups.iter_mut().find(|(other, _)| is_known && *other == contents) {
                _ if contents.is_empty() => {}
                Some((_, members)) => members.push(index),
                None => groups.push((contents, vec![index])),
            }
        }
        for (contents, members) in &groups {
            let clusters =
                BTreeSet::from_iter(members.iter().flat_map(|index| sources[*index].destinations()));
            let is_own = members.iter().all(|index| sources[*index].is_own);
            let present = compare(hub, &kind, &name, contents).await;
            let stays = match present {
                _ if !is_own || contents.values().all(has_nothing_to_copy) => true,
                Presence::Equal => true,
                Presence::Differs => false,
                Presence::Missing => groups.len() == 1 && members.len() > 1,
                Presence::Unknown => groups.len() == 1,
            };
            let new = if stays { name.clone() } else { with_cluster(&name, &clusters) };
            let present = if stays { present } else { compare(hub, &kind, &new, contents).await };
            let mut users = BTreeSet::new();
            for (position, reference) in &uses {
                if members.contains(&items[*position].source) {
                    items[*position].repoint(reference, &new);
                    users.insert(format!("{}: {}", items[*position].title, reference.field()));
                    let may_be_another = matches!(present, Presence::Unknown | Presence::Differs);
                    unverified.extend((stays && may_be_another).then_some(*position));
                }
            }
            let state = match present {
                Presence::Equal => continue,
                Presence::Missing => "which the hub's cluster lacks",
                Presence::Differs => "which has other content in the hub's cluster",
                Presence::Unknown => "which must be in the hub's cluster",
            };
            let (from, within) = (list(&clusters), Vec::from_iter(contents.keys().cloned()).join(", "));
            let copy = if stays { "copy it".to_owned() } else { format!("copy {name} under that name") };
            notes.extend(users.into_iter().map(|user| {
                format!("{user} needs {kind} {new} in namespace {within}, {state}; {copy} from {from}")
            }));
        }
    }
    (notes, unverified)
}

/// It does not exist, or is a ServiceAccount that names no identity in a cloud.
fn has_nothing_to_copy(content: &Content) -> bool {
    *content == Content::Absent || *content == Content::Known([].into())
}

fn namespaces(items: &[Item], user: &Item, reference: &Reference) -> Vec<String> {
    if let Some(namespace) = &reference.namespace {
        return vec![namespace.clone()];
    }
    let uses_store = |other: &&Item| {
        other.source == user.source && other.references().iter().any(|to| to.identity() == user.identity())
    };
    items.iter().filter(uses_store).map(|consumer| consumer.namespace.clone()).collect()
}

/// How an object stands on the hub, from the best case to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Presence {
    Equal,
    Unknown,
    Missing,
    Differs,
}

async fn compare(hub: Option<&Hub>, kind: &str, name: &str, contents: &Contents) -> Presence {
    let Some(hub) = hub else { return Presence::Unknown };
    let mut worst = Presence::Equal;
    for (namespace, ours) in contents {
        worst = worst.max(match (hub.content(kind, namespace, name).await, ours) {
            (Content::Absent, _) => Presence::Missing,
            (Content::Known(theirs), Content::Known(ours)) if theirs == *ours => Presence::Equal,
            (Content::Known(_), Content::Known(_)) => Presence::Differs,
            _ => Presence::Unknown,
        });
    }
    worst
}
