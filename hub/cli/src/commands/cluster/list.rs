//! `keyfleet cluster list`

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use keyfleet_proto::v1::Cluster;
use serde_json::{Value, json};

use crate::{
    fleet::Fleet,
    output::{
        FormatFlag, Report, json,
        table::{age, synced, table, yes_no},
    },
    session::Session,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: FormatFlag,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    Clusters(Fleet::new(session).clusters().await?).print(args.output.format)
}

struct Clusters(Vec<Cluster>);

impl Report for Clusters {
    fn text(&self, now: Timestamp) -> String {
        let row = |cluster: &Cluster| {
            let agent = match (cluster.connected, cluster.joined) {
                (true, _) => "Connected",
                (false, true) => "Offline",
                (false, false) => "NotJoined",
            };
            let labels: BTreeSet<_> =
                cluster.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            [
                cluster.name.clone(),
                agent.to_owned(),
                age(cluster.since, now),
                yes_no(cluster.paused),
                synced(cluster.targets),
                cluster.agent_version.clone(),
                Vec::from_iter(labels).join(","),
            ]
        };
        table(["NAME", "AGENT", "FOR", "PAUSED", "SYNCED", "VERSION", "LABELS"], self.0.iter().map(row))
    }

    fn json(&self) -> Result<Value> {
        Ok(json!({"clusters": json::list(&self.0)?}))
    }
}

#[cfg(test)]
mod tests {
    use keyfleet_proto::v1::TargetCounts;

    use super::*;

    #[test]
    fn a_cluster_that_never_joined_is_told_from_one_that_left() {
        let offline = Cluster {
            name: "eu".into(),
            labels: [("region".into(), "eu".into()), ("env".into(), "prod".into())].into(),
            joined: true,
            paused: true,
            since: Some(prost_types::Timestamp { seconds: -300, nanos: 0 }),
            agent_version: "0.1.0".into(),
            targets: Some(TargetCounts { total: 2, offline: 2, ..Default::default() }),
            ..Default::default()
        };
        let clusters = Clusters(vec![offline, Cluster { name: "us".into(), ..Default::default() }]);
        let expected = "\
NAME   AGENT       FOR   PAUSED   SYNCED   VERSION   LABELS
eu     Offline     5m    yes      0/2      0.1.0     env=prod,region=eu
us     NotJoined   -     no       0/0      -         -";
        assert_eq!(clusters.text(Timestamp::UNIX_EPOCH), expected);
    }
}
